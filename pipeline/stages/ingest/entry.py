"""Chooses the arguments of the ingest stage. As a part of the stage's code, an edit here reruns it."""

from pipeline.execution.invocation import Invocation
from pipeline.stages.ingest import stage


def run(invocation: Invocation) -> None:
    params, dataset_name = invocation.params.ingest, invocation.stage.item
    if dataset_name is None:
        stage.run_train(params)
    elif invocation.stage.name == "ingest-also":
        stage.run_watch(params, dataset_name)
    else:
        stage.run_test(params, dataset_name)
