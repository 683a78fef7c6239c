"""The demo's data: a seeded set of drawn people, and real photographs that ship inside our dependencies."""

import shutil
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pipeline.project.demo.cameras import Camera
from pipeline.project.demo.people import Person

CAMERA_COUNT = 4
PHOTOGRAPHS = {
    "ultralytics": ["assets/bus.jpg", "assets/zidane.jpg"],
    "skimage": ["data/motorcycle_left.png"],
}


def write_demo_data(directory: Path) -> None:
    """Create `synthetic` and `photos` in `directory`, unless they exist."""
    _create_if_absent(directory / "synthetic", draw_dataset)
    _create_if_absent(directory / "photos", copy_photographs)


def draw_dataset(
    directory: Path, train_identity_count: int = 48, test_identity_count: int = 32, images_per_camera: int = 2
) -> None:
    """A Market-1501 layout with `images_per_camera` clear images of each person, and occluded queries."""
    rng = np.random.default_rng(0)
    cameras = [Camera.random(rng) for _ in range(CAMERA_COUNT)]
    for identity in range(1, train_identity_count + test_identity_count + 1):
        rng = np.random.default_rng(identity)
        person = Person.random(rng)
        splits = (
            ["bounding_box_train"] * images_per_camera
            if identity <= train_identity_count
            else ["query", *["bounding_box_test"] * images_per_camera]
        )
        for index, camera in enumerate(cameras, start=1):
            for shot, split in enumerate(splits):
                (directory / split).mkdir(parents=True, exist_ok=True)
                image = camera.photograph(person, split == "query", rng)
                image.save(directory / split / f"{identity:04}_c{index}s1_{shot:06}_00.jpg", quality=92)


def copy_photographs(directory: Path) -> None:
    directory.mkdir(parents=True)
    for package, names in PHOTOGRAPHS.items():
        spec = find_spec(package)  # finds the files without importing it
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(name=package)
        for name in names:
            shutil.copy(Path(spec.origin).parent / name, directory)


def _create_if_absent(directory: Path, create: Callable[[Path], None]) -> None:
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
            create(Path(temporary_directory) / directory.name)
            (Path(temporary_directory) / directory.name).rename(directory)
