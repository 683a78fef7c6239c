"""The `doan` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bank.errors import InputError
from pipeline.cli import bank_commands, dataset_commands, model_commands
from pipeline.cli.options import Device
from pipeline.execution import process

# The top-level modules that the `pipeline` extra installs.
PIPELINE_EXTRA_MODULES = {
    "dulwich", "filelock", "matplotlib", "psutil", "pydantic", "ruamel", "segment_anything", "skimage", "tensorboard",
    "transformers", "ultralytics",
}  # fmt: skip

app = typer.Typer(
    help="Occluded person re-identification. Make a project with `doan init`, then run `dvc repro` in it, "
    "or run its stages one at a time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Override params.yaml for this run. Repeatable."),
]


@app.callback()
def register_backbone(
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="IMPORT_PATH", help="Import your own backbone class, so that a checkpoint that names it can load."
        ),
    ] = None,
) -> None:
    if backbone:
        from doan.model.backbone import register_backbone

        register_backbone(backbone)


def _run_stage(name: str, overrides: list[str] | None, device: str | None = None, workers: int | None = None) -> None:
    from pipeline.execution.runner import run_stage

    run_stage(name, overrides or (), device=device, worker_count=workers)


@app.command()
def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The project's directory.")] = Path(),
    preset: Annotated[
        str | None,
        typer.Option(
            help="demo, cpu, paper, tiny, or one of the papers' experiments. [default: cpu with data, else demo]"
        ),
    ] = None,
    train: Annotated[list[Path] | None, typer.Option(help="A training set. Repeatable.")] = None,
    test: Annotated[
        list[Path] | None, typer.Option(help="A test set. Repeatable. [default: the first --train]")
    ] = None,
    occluders: Annotated[
        Path | None, typer.Option(help="Photographs to cut the bank from. Alone, the project only builds a bank.")
    ] = None,
    bank: Annotated[Path | None, typer.Option(help="A finished bank, in place of --occluders.")] = None,
    model: Annotated[
        Path | None, typer.Option(help="A trained model: fine-tuned with --train, else evaluated.")
    ] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Change the preset. Repeatable.")
    ] = None,
    update: Annotated[bool, typer.Option("--update", help="Make a project adopt the installed code.")] = False,
) -> None:
    """Make a DVC project that links to your data."""
    from pipeline.project.creation import create_project, update_project
    from pipeline.project.linking import DataPaths

    data = DataPaths(train or [], test or [], occluders, bank, model)
    has_data = data != DataPaths()
    if update:
        if preset or overrides or has_data:
            raise InputError("--update changes no settings. Give it alone, and edit params.yaml for the rest.")
        update_project(directory)
    else:
        create_project(directory, preset or ("cpu" if has_data else "demo"), data, overrides or ())
    print(f"Run `dvc repro` in {directory.resolve()}")


@app.command()
def ingest(
    overrides: Overrides = None,
    train: Annotated[bool, typer.Option("--train", help="Only the training sets.")] = False,
    test: Annotated[str | None, typer.Option(metavar="NAME", help="Only this test set.")] = None,
) -> None:
    """Check the datasets' splits, and pack their images."""
    from pipeline.execution.runner import run_ingest

    run_ingest(overrides or (), train, test)


@app.command(hidden=True)
def ingest_check() -> None:
    """For DVC: check the installed code and the paths in params.yaml, and digest the extensions."""
    from pipeline.execution.check import run_check

    run_check()


@app.command(hidden=True)
def ingest_also(name: str) -> None:
    """For DVC: digest the contents of one further training set."""
    from pipeline.execution.runner import run_stage

    run_stage("ingest-also", item=name)


@app.command()
def segment(overrides: Overrides = None, device: Device = "auto") -> None:
    """Cut the occluder bank out of photographs."""
    _run_stage("segment", overrides, device)


@app.command()
def parse(overrides: Overrides = None, device: Device = "auto") -> None:
    """Label the body parts of each training image."""
    _run_stage("parse", overrides, device)


@app.command()
def fuse(overrides: Overrides = None) -> None:
    """Place occluders, and make the occlusion-aware labels."""
    _run_stage("fuse", overrides)


@app.command()
def blur(overrides: Overrides = None) -> None:
    """Pre-render MotionBlur variants."""
    _run_stage("blur", overrides)


@app.command()
def train(
    overrides: Overrides = None,
    device: Device = "auto",
    workers: Annotated[
        int | None,
        typer.Option(envvar="DOAN_WORKERS", min=0, help="Loader processes. [default: up to 8 with CUDA, else 0]"),
    ] = None,
) -> None:
    """Train DOAN."""
    _run_stage("train", overrides, device, workers)


@app.command()
def evaluate(overrides: Overrides = None, device: Device = "auto") -> None:
    """Score the model on each test set, and write the report."""
    _run_stage("evaluate", overrides, device)


@app.command()
def sweep(
    study: Annotated[
        str | None, typer.Argument(help="table4, motionblur or trail. [default: the project as it is]")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Runs of each row, from train.seed up.")] = 3,
    row: Annotated[list[str] | None, typer.Option(help="Only this row of the study. Repeatable.")] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="SECTION.KEY=A,B", help="Try each of these values. Repeatable.")
    ] = None,
) -> None:
    """Run an ablation or a sweep as DVC experiments, and tabulate it."""
    from pipeline.project.sweep import plan_rows, run_sweep

    run_sweep(study or "sweep", plan_rows(study, row or (), vary or ()), seeds)


@app.command()
def demo_data(directory: Annotated[Path, typer.Argument(metavar="DIR")] = Path("data")) -> None:
    """Draw the demo's synthetic people, and copy its photographs."""
    from pipeline.project.demo.dataset import write_demo_data

    write_demo_data(directory)


app.add_typer(dataset_commands.app)
app.add_typer(model_commands.app)
app.add_typer(bank_commands.app, name="bank")


def main() -> None:
    """Run a command. An error that the user can correct ends in a message, not a traceback."""
    process.configure_process()
    try:
        with process.handle_stop_signals():
            app(prog_name="doan")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space.")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in PIPELINE_EXTRA_MODULES:
            raise
        sys.exit(f'Error: this command needs {error.name}. In the checkout, run: pip install ".[pipeline]"')
