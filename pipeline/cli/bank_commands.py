"""`doan bank`: inspecting, merging, filtering and extending banks."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import bank as banks
from pipeline.cli.options import AsJson, Force, Output, check_output

if TYPE_CHECKING:
    from bank.reader import Bank

app = typer.Typer(help="Inspect, check and combine occluder banks.", no_args_is_help=True, rich_markup_mode=None)

BankFile = Annotated[Path, typer.Argument(metavar="BANK")]
Tolerance = Annotated[
    float, typer.Option(min=0, max=100, help="Cut-outs within this many grey levels RMS are duplicates.")
]
DEFAULT_TOLERANCE = 4.0


@app.command("info")
def print_info(file: BankFile, as_json: AsJson = False) -> None:
    """Print a bank's digest, classes, sources, licences and models."""
    from bank.editing import describe_bank

    summary = describe_bank(banks.Bank.open(file))
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    origins = summary.pop("origins")
    for name, value in [*summary.items(), *(entry for origin in origins for entry in origin.items())]:
        # As JSON, since a received bank's text must not reach the terminal as control codes.
        print(f"{name:<12} {json.dumps(value)}")


@app.command("show")
def write_contact_sheet(
    file: BankFile,
    output: Output = Path("bank.png"),
    count: Annotated[int, typer.Option(min=1, max=2000, help="The maximum number of cut-outs.")] = 88,
    force: Force = False,
) -> None:
    """Write a contact sheet, as a PNG."""
    from pipeline.rendering.bank_sheet import save_bank_sheet

    check_output(output, force, ".png")
    save_bank_sheet(output, banks.Bank.open(file), count)
    print(f"Wrote {output}")


@app.command("verify")
def verify_bank(file: BankFile) -> None:
    """Check a bank's structure, and its contents against its digest."""
    bank = banks.Bank.open(file)
    bank.verify()
    print(f"{file}: valid, with {len(bank):,} cut-outs and the digest {bank.digest}")


@app.command("merge")
def merge_banks(
    files: Annotated[list[Path], typer.Argument(metavar="BANK...")],
    output: Output,
    duplicates: Tolerance = DEFAULT_TOLERANCE,
    force: Force = False,
) -> None:
    """Merge banks, without duplicate cut-outs."""
    from bank import editing

    inputs = _open_inputs(files, output, force)
    editing.merge_banks(output, inputs, duplicates)
    _print_summary(output, inputs)


@app.command("filter")
def filter_bank(
    file: BankFile,
    output: Output,
    classes: Annotated[list[str] | None, typer.Option("--class", help="Keep this class. Repeatable.")] = None,
    no_people: Annotated[bool, typer.Option("--no-people", help="Drop people, who are personal data.")] = False,
    min_score: Annotated[float, typer.Option(min=0, max=1, help="The minimum detector confidence.")] = 0.0,
    min_size: Annotated[int, typer.Option(min=0, help="The minimum longer side, in pixels.")] = 0,
    max_size: Annotated[int | None, typer.Option(min=1, help="The maximum longer side, in pixels.")] = None,
    force: Force = False,
) -> None:
    """Keep cut-outs by class, score and size."""
    from bank import editing
    from bank.classes import PERSON

    inputs = _open_inputs([file], output, force)
    selection = editing.Selection(classes or (), [PERSON] if no_people else (), min_score, min_size, max_size)
    editing.filter_bank(output, inputs[0], selection)
    _print_summary(output, inputs)


@app.command("add")
def add_cutouts(
    file: Annotated[Path, typer.Argument(metavar="BANK", help="The bank to extend, or `new` to start one.")],
    cutouts: Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="RGBA files, or directories of them.")],
    output: Output,
    label: Annotated[str, typer.Option("--class", help="What they show, such as person or car.")],
    source: Annotated[str, typer.Option(help="The name of the collection, recorded in the bank.")] = "own",
    licence: Annotated[str, typer.Option(help="Its licence, recorded in the bank.")] = "unstated",
    max_size: Annotated[int, typer.Option(min=8, max=2048, help="Scale down to this longer side.")] = 256,
    duplicates: Tolerance = DEFAULT_TOLERANCE,
    force: Force = False,
) -> None:
    """Add your own cut-outs."""
    from bank import editing
    from bank.records import Origin
    from pipeline.inference.own_cutouts import read_cutouts

    inputs = _open_inputs([] if file == Path("new") else [file], output, force)
    origin = Origin(source, licence, {}, {"max_size": max_size})
    # In lower case, so that "Person" is also removed by --no-people.
    editing.merge_banks(output, inputs, duplicates, read_cutouts(cutouts, label.strip().lower(), origin, max_size))
    _print_summary(output, inputs)


def _open_inputs(files: list[Path], output: Path, force: bool) -> list[Bank]:
    check_output(output, force)
    return [banks.Bank.open(file) for file in files]


def _print_summary(output: Path, inputs: list[Bank]) -> None:
    origin = f", from banks of {sum(map(len, inputs)):,}" if inputs else ""
    print(f"Wrote {output}: {len(banks.Bank.open(output)):,} cut-outs{origin}")
