"""Finding the source files of a user's losses, heads, augmentations and backbone, without running them."""

import ast
import hashlib
import importlib.util
import json
import site
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from bank.errors import InputError
from pipeline.execution.code_digests import hash_named_files, list_untracked_modules
from pipeline.execution.definitions import PACKAGE_NAMES
from pipeline.stages.train.params import TrainParams


def make_project_importable() -> None:
    """Put the current directory first in `sys.path`, as `python -m` does. Loader workers inherit `sys.path`."""
    project_directory = str(Path.cwd())
    if sys.path[0] != project_directory:
        sys.path.insert(0, project_directory)
    importlib.invalidate_caches()


def list_extensions(params: TrainParams) -> list[str]:
    """Return the import paths in `params`, except a timm name with a tag, such as `resnet18.a1_in1k`."""
    import_paths, backbone = params.get_import_paths(), params.model.backbone
    if backbone in import_paths and not _is_importable(backbone):
        from doan.model.backbone import is_import_path  # imports timm, which takes seconds

        if not is_import_path(backbone):
            import_paths.remove(backbone)
    return import_paths


def hash_extensions(import_paths: Sequence[str]) -> str:
    """Digest `import_paths`, in order, with their modules and every module that those import, except libraries."""
    for import_path in import_paths:
        if not _is_importable(import_path):
            top_level_name = _get_top_level_name(import_path)
            raise InputError(
                f"{import_path}: no module named {top_level_name!r}. Put it in the project's directory, or correct "
                "the import path in the train section of params.yaml."
            )
    sources: dict[str, Path] = {}
    untracked_modules = list_untracked_modules()
    pending_names = [import_path.replace(":", ".") for import_path in import_paths]
    while pending_names:
        for module_name, path in _find_sources(pending_names.pop()):
            if module_name not in sources and path not in untracked_modules:
                sources[module_name] = path
                pending_names += _list_imports(module_name, path)
    source_digest = hash_named_files(dict(sorted(sources.items())))
    return hashlib.sha256(json.dumps([list(import_paths), source_digest]).encode()).hexdigest()


def _get_top_level_name(import_path: str) -> str:
    return import_path.replace(":", ".").partition(".")[0]


def _is_importable(import_path: str) -> bool:
    """Whether the top-level module of `import_path` exists. It is not imported."""
    return importlib.util.find_spec(_get_top_level_name(import_path)) is not None


def _find_sources(dotted_name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and file of each module that importing `dotted_name` runs: `a`, `a.b`, and so on."""
    top_level_name, *submodule_names = dotted_name.split(".")
    if top_level_name in sys.stdlib_module_names or top_level_name == "__main__":
        return
    spec = importlib.util.find_spec(top_level_name)  # imports nothing, because the name has no parent
    if spec is None:
        return
    library_directories = [*site.getsitepackages(), site.getusersitepackages()]
    for location in map(Path, spec.submodule_search_locations or [spec.origin or ""]):
        is_library = any(map(location.is_relative_to, library_directories))
        if is_library and top_level_name not in PACKAGE_NAMES:
            continue
        for depth in range(len(submodule_names) + 1):
            stem = location.with_suffix("").joinpath(*submodule_names[:depth])
            for path in (stem / "__init__.py", stem.with_suffix(".py")):
                if path.is_file():
                    yield ".".join([top_level_name, *submodule_names[:depth]]), path
                    break


def _list_imports(module_name: str, path: Path) -> Iterator[str]:
    """Yield the dotted name of everything that the module's `import` statements name, at any nesting level."""
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Correct this extension module.") from error
    package_parts = module_name.split(".") if path.name == "__init__.py" else module_name.split(".")[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package_parts):
            base_parts = package_parts[: len(package_parts) - node.level + 1] if node.level else []
            base_name = ".".join(filter(None, [*base_parts, node.module]))
            yield from (f"{base_name}.{alias.name}" for alias in node.names)
