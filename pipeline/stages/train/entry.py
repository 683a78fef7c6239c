"""Chooses the arguments of the train stage. As a part of the stage's code, an edit here reruns it."""

from pipeline.execution.invocation import Invocation
from pipeline.leaks.checks import get_test_set_paths
from pipeline.stages.train import stage


def run(invocation: Invocation) -> None:
    params = invocation.params
    test_sets = get_test_set_paths(params.ingest)
    stage.run(
        params.train, params.fuse.bank, test_sets, invocation.provenance, invocation.device, invocation.worker_count
    )
