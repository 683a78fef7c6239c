"""Time this project against plain versions of the same work: `python -m benchmarks [NAME]... [--json]`."""

import contextlib
import importlib
import json
import sys
from typing import Annotated

import typer

from pipeline.execution import process

# name -> module and function
BENCHMARKS = {
    "train-step": ("network", "measure_train_step"),
    "embed": ("network", "measure_embed"),
    "loader": ("loading", "measure_loader"),
    "retrieval": ("ranking", "measure_retrieval"),
    "silhouettes": ("labelling", "measure_silhouettes"),
    "pose": ("labelling", "measure_pose"),
}
ON_REQUEST = {
    "epoch": ("loading", "measure_epoch"),
    "cpu-tuning": ("cpu_tuning", "measure_cpu_tuning"),
    "msmt": ("ranking", "measure_msmt"),
    "stages": ("stages", "measure_stages"),
}


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(BENCHMARKS | ON_REQUEST))] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    known = BENCHMARKS | ON_REQUEST
    if unknown := set(names or ()) - set(known):
        raise typer.BadParameter(f"{', '.join(unknown)} is none of {', '.join(known)}")
    process.configure_process()
    results = {}
    for name in names or BENCHMARKS:
        module, function = known[name]
        with contextlib.redirect_stdout(sys.stderr):
            figures = getattr(importlib.import_module(f"benchmarks.{module}"), function)()
        results[name] = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.3g}"))
        print(f"{name}: {json.dumps(results[name])}", file=sys.stderr if as_json else sys.stdout, flush=True)
    if as_json:
        print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)
