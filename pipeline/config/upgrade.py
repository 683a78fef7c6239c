"""Adding a release's new settings to an existing `params.yaml`."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node

from pipeline.config.file import Params, render_field, render_flow_value, render_section


def add_missing_settings(text: str, params: Params) -> str:
    """Insert the settings that `text` lacks, with their values in `params`, which was loaded from it.

    Only insertions are made, so the user's values, comments and layout stay as they are. A new setting goes at the
    start of its section, and a new section at the end of the file.
    """
    yaml = YAML(typ="safe", pure=True)
    root, present, values = yaml.compose(text), yaml.load(text), params.model_dump(mode="json")
    newline = "\r\n" if "\r\n" in text else "\n"
    insertions = [
        insertion
        for key, node in root.value
        for insertion in _list_insertions(text, key, node, getattr(params, key.value), present, values)
    ]
    if new_sections := [render_section(params, name) for name, _ in params if name not in present]:
        insertions.append((len(text), "\n" + "\n".join(new_sections)))
    for index, addition in sorted(insertions, reverse=True):
        text = text[:index] + addition.replace("\n", newline) + text[index:]
    return text


def _list_insertions(
    text: str, key: Node, node: MappingNode, section: Any, parent_present: dict[str, Any], parent_values: dict[str, Any]
) -> Iterator[tuple[int, str]]:
    """Yield (index in `text`, text to insert) for the dataclass `section`, which is written as `key: node`."""
    present, values = parent_present[key.value], parent_values[key.value]
    missing_fields = [field for field in fields(section) if field.name not in present]
    if node.flow_style:
        entries = [f"{field.name}: {render_flow_value(values[field.name])}, " for field in missing_fields]
        yield text.index("{", node.start_mark.index) + 1, "".join(entries)
    else:
        indent = " " * node.value[0][0].start_mark.column
        lines = [f"{indent}{line}\n" for field in missing_fields for line in render_field(section, field, values)]
        yield text.index("\n", key.end_mark.index) + 1, "".join(lines)
    for child_key, child_node in node.value:
        child = getattr(section, child_key.value, None)
        if is_dataclass(child):
            yield from _list_insertions(text, child_key, child_node, child, present, values)
