"""The `doan inspect` command."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from bank.errors import InputError
from pipeline.cli.options import AsJson

app = typer.Typer()


@app.command()
def inspect(
    path: Annotated[Path, typer.Argument(metavar="DATASET", help="A dataset's directory, or its table.")],
    pattern: Annotated[
        list[str] | None, typer.Option(help="Where paths give the labels, as '{camera}/{identity}/*'. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Files or directories to leave out. Repeatable.")
    ] = None,
    table: Annotated[str | None, typer.Option(help="The table to read, by its path from DATASET.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=HEADING", help="A field's column; no heading means none. Repeatable."),
    ] = None,
    box_format: Annotated[Literal["xywh", "xyxy", "cxcywh"] | None, typer.Option(help="The form of the boxes.")] = None,
    identity_scope: Annotated[
        Literal["dataset", "split"] | None, typer.Option(help="Where equal identity labels are one person.")
    ] = None,
    track_scope: Annotated[
        Literal["sequence", "scene", "global"] | None, typer.Option(help="Where equal track IDs are one person.")
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="A class of boxes to keep, by name or number. Repeatable.")
    ] = None,
    frame_offset: Annotated[
        int | None, typer.Option(help="The number in an image's name, minus its frame in gt.txt.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show how a dataset would be read: splits, identities, cameras and exclusions. Needs no project.

    In a project, the options are keys of ingest.layouts.NAME in params.yaml.
    """
    from pipeline.common.param_types import make_data_name
    from pipeline.datasets.params import SplitParams
    from pipeline.datasets.reading import read_dataset, resolve_dataset_directory
    from pipeline.datasets.remedies import format_set_options
    from pipeline.datasets.summary import format_summary, summarize_dataset

    options = {
        "pattern": pattern[0] if pattern and len(pattern) == 1 else pattern,
        "exclude": exclude,
        "table": table,
        "columns": _parse_columns(column) if column else None,
        "box_format": box_format,
        "identity_scope": identity_scope,
        "track_scope": track_scope,
        "classes": classes,
        "frame_offset": frame_offset,
    }
    directory = resolve_dataset_directory(path)
    name = make_data_name(directory)
    declaration: Any = {key: value for key, value in options.items() if value is not None}
    dataset = read_dataset(directory, name, {name: declaration}, SplitParams())
    summary = summarize_dataset(dataset)
    if as_json:
        print(json.dumps(summary | {"declaration": declaration}))
        return
    print(format_summary(name, dataset, summary))
    if declaration:
        print(f"To read it like this in a project, give `doan init`: {format_set_options(name, declaration)}")


def _parse_columns(assignments: list[str]) -> dict[str, str | None]:
    from pipeline.datasets.params import Column

    columns = {}
    for assignment in assignments:
        field, separator, heading = assignment.partition("=")
        if not separator or field not in get_args(Column):
            raise InputError(f"--column {assignment}: write FIELD=HEADING, with one of {', '.join(get_args(Column))}.")
        columns[field] = heading or None
    return columns
