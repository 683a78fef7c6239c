"""Chooses the arguments of the evaluate stage. As a part of the stage's code, an edit here reruns it."""

from pipeline.config.file import render_params
from pipeline.execution.invocation import Invocation
from pipeline.leaks.checks import get_test_set_paths
from pipeline.stages.evaluate import stage


def run(invocation: Invocation) -> None:
    params = invocation.params
    settings = render_params(params, without="launch")  # which names a host
    stage.run(params.evaluate, params.fuse.bank, get_test_set_paths(params.ingest), settings, invocation.device)
