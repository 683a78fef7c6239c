"""Chooses the arguments of the segment stage. As a part of the stage's code, an edit here reruns it."""

from pipeline.common import paths
from pipeline.execution.invocation import Invocation
from pipeline.stages.segment import stage


def run(invocation: Invocation) -> None:
    params = invocation.params
    ingest = params.ingest
    # The test sets can only stop the stage, so they are no dependency of it.
    test_sets = {name: paths.DATA / name for name in ingest.tests if (paths.DATA / name).is_dir()}
    stage.run(
        params.segment,
        ingest.layouts,
        ingest.split,
        test_sets,
        ingest.training_sets,
        invocation.provenance,
        invocation.device,
    )
