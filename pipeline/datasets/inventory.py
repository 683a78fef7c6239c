"""The files of one dataset, and the account of those that are left out."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bank.errors import InputError, format_list
from doan.images import find_images
from pipeline.datasets import masks
from pipeline.datasets.params import Declaration, Layouts, SplitParams
from pipeline.datasets.remedies import format_options

TABLE_SUFFIXES = {".csv", ".tsv"}
BINARY_TABLE_SUFFIXES = {".ods", ".parquet", ".xls", ".xlsx"}
TEXT_SUFFIXES = {".json", ".jsonl", ".list", ".txt", ".xml", ".yaml", ".yml"}
MAX_SUGGESTED_EXCLUDES = 20


@dataclass
class Exclusion:
    unit: str  # "image", "table", "column" or "row"
    reason: str
    count: int
    example: str


class Inventory:
    """A dataset's images and annotation files, less its masks and the files that its declaration excludes.

    Readers take their files from here, and state here what they leave out and why.
    """

    def __init__(self, directory: Path, name: str, layouts: Layouts, split: SplitParams) -> None:
        self.directory = directory
        self.split = split
        self.declaration: Declaration = layouts.get(name, {})
        self.notes: list[str] = []
        self.explained_paths: set[Path] = set()
        self._name = name
        self._exclusions: dict[tuple[str, str], Exclusion] = {}

        images = self._apply_declared_excludes(find_images(directory))
        self.exclude_files(masks.find_masks(directory, images), masks.EXCLUSION_REASON)
        self.images = [path for path in images if path not in self.explained_paths]
        self.annotations = self._apply_declared_excludes(list(_find_annotations(directory)))
        self._images_in: dict[Path, list[Path]] = defaultdict(list)
        for image in self.images:
            self._images_in[image.parent].append(image)
        self._children: dict[Path, set[Path]] = defaultdict(set)
        for child in self._images_in:
            while child != directory:
                self._children[child.parent].add(child)
                child = child.parent

    @property
    def exclusions(self) -> list[Exclusion]:
        return list(self._exclusions.values())

    def list_subdirectories(self, directory: Path) -> list[Path]:
        """Return the children of `directory` that have images at any depth, in order of name."""
        return sorted(self._children.get(directory, ()))

    def find_subdirectory(self, directory: Path, *names: str) -> Path | None:
        """Return the first of `names` that is a child with images, in any letter case."""
        children = {child.name.lower(): child for child in self.list_subdirectories(directory)}
        return next((children[name] for name in names if name in children), None)

    def list_images(self, directory: Path | None) -> list[Path]:
        """Return the images in and below `directory`, in order of name."""
        if directory is None:
            return []
        children = self._children.get(directory, set())
        entries = sorted([*self._images_in.get(directory, ()), *children], key=lambda entry: entry.name)
        return [image for entry in entries for image in (self.list_images(entry) if entry in children else [entry])]

    def get_relative_name(self, path: Path) -> str:
        return path.relative_to(self.directory).as_posix()

    def exclude(self, unit: str, reason: str, count: int, example: str) -> None:
        """Report that `count` rows, columns or files are left out."""
        if count:
            self._exclusions.setdefault((unit, reason), Exclusion(unit, reason, 0, example)).count += count

    def exclude_files(self, paths: Iterable[Path], reason: str, unit: str = "image") -> None:
        """Report that `paths` are left out. A file is counted once, under its first reason."""
        if new_paths := [path for path in paths if path not in self.explained_paths]:
            self.exclude(unit, reason, len(new_paths), self.get_relative_name(new_paths[0]))
            self.explained_paths.update(new_paths)

    def format_remedy(self, **changes: Any) -> str:
        """Return the options that add `changes` to the declaration, as indented lines for an error message."""
        return format_options(self.directory, self._name, self.declaration, changes)

    def format_exclude_remedy(self, paths: Sequence[Path]) -> str:
        """Return the options that exclude `paths`, by directory where it has no other images."""
        unwanted_counts = Counter(parent for path in paths for parent in path.parents)
        whole_directories = {
            directory
            for directory, count in unwanted_counts.items()
            if self.directory in directory.parents and count == len(self.list_images(directory))
        }
        image_set = set(self.images)
        targets = dict.fromkeys(
            next((parent for parent in reversed(path.parents) if parent in whole_directories), path)
            if path in image_set
            else path
            for path in paths
        )
        patterns = [glob.escape(self.get_relative_name(target)) for target in targets]
        omitted_count = len(patterns) - MAX_SUGGESTED_EXCLUDES
        remainder = f"\n  and {omitted_count:,} more, for which a pattern can use *" if omitted_count > 0 else ""
        return self.format_remedy(exclude=patterns[:MAX_SUGGESTED_EXCLUDES]) + remainder

    def refuse_files(self, paths: Sequence[Path], problem: str) -> None:
        """Raise `InputError` if there are any `paths`. `problem` ends with a remedy other than excluding them."""
        if paths:
            raise InputError(
                f"{self.directory}: {problem}:{format_list(paths, 5)}\n"
                f"Or leave them out:{self.format_exclude_remedy(paths)}"
            )

    def _apply_declared_excludes(self, paths: list[Path]) -> list[Path]:
        for pattern in self.declaration.get("exclude", []):
            stem = pattern.removeprefix("./").rstrip("/")
            names = map(self.get_relative_name, paths)
            matches = [
                path
                for path, name in zip(paths, names, strict=True)
                if fnmatchcase(name, stem) or fnmatchcase(name, f"{stem}/*")
            ]
            unit = "table" if matches and _is_annotation(matches[0].name) else "image"
            self.exclude_files(matches, f"excluded by the pattern {pattern}", unit)
        return [path for path in paths if path not in self.explained_paths]


def _is_annotation(name: str) -> bool:
    return name[name.rfind(".") :].lower() in TABLE_SUFFIXES | BINARY_TABLE_SUFFIXES | TEXT_SUFFIXES


def _find_annotations(directory: Path) -> Iterator[Path]:
    """Yield the files that could hold labels. `find_images` has already refused cycles of links."""
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        subdirectories[:] = sorted(name for name in subdirectories if name[0] != "." and name != "__MACOSX")
        # Office's lock files start with ~$.
        yield from (
            Path(parent, name) for name in sorted(names) if _is_annotation(name) and not name.startswith((".", "~$"))
        )
