"""Chooses the arguments of the blur stage. As a part of the stage's code, an edit here reruns it."""

from pipeline.execution.invocation import Invocation
from pipeline.stages.blur import stage


def run(invocation: Invocation) -> None:
    stage.run(invocation.params.blur)
