"""Builders and runners that several test files share."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

from bank.records import Occluder, Origin, Source
from bank.writer import write_bank

ROOT = Path(__file__).parents[1]
DVC_FILES = ("dvc.yaml", ".dvcignore", ".dvc/config", ".dvc/.gitignore")
FROM_FUSE = ["fuse", "blur", "train", "evaluate"]
ORIGIN = Origin("shapes", "CC0", {"detr": {"name": "a/b", "sha256": "0" * 64}}, {"min_size": 8})


def make_environment():
    """Variables that select this environment's programs."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, "DOAN_DEVICE": "cpu"}


def run_command(*command, cwd, env=None, ok=True):
    """Run a command, and return all that it printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=make_environment() | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (done.returncode == 0) == ok, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def run_repro(directory, *arguments, env=None):
    """The stages that `dvc repro` ran, in order."""
    return re.findall(r"Running stage '([^']+)'", run_command("dvc", "repro", *arguments, cwd=directory, env=env))


def commit_all(directory):
    run_command("git", "add", "-A", cwd=directory)
    run_command(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm", "Save", cwd=directory
    )


def replace_in(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def copy_checkout(directory):
    """A git repository with the working tree's code and configuration."""
    for package in ("bank", "doan", "pipeline"):
        shutil.copytree(ROOT / package, directory / package, ignore=shutil.ignore_patterns("__pycache__"))
    (directory / ".dvc").mkdir()
    for name in (*DVC_FILES, "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, directory / name)
    run_command("git", "init", "-q", cwd=directory)


def pin_file(path):
    return f"{path}@{hashlib.sha256(path.read_bytes()).hexdigest()}"


def make_image(seed, size=(128, 64)):
    """A smooth, colourful image unlike that of any other seed."""
    coarse = np.random.default_rng(seed).integers(256, size=(6, 4, 3), dtype=np.uint8)
    return cv2.resize(coarse, size[::-1])


def make_occluder(seed, label="person", size=(96, 36), score=0.9, photo=None):
    """An elliptical cut-out."""
    alpha = np.zeros(size, np.uint8)
    cv2.ellipse(alpha, (size[1] // 2, size[0] // 2), (size[1] // 2, size[0] // 2), 0, 0, 360, 255, -1)
    source = Source.from_image(f"photo-{seed}.jpg", make_image(seed + 10**6) if photo is None else photo, ORIGIN)
    return Occluder(np.dstack([make_image(seed, size), alpha]), label, score, source)


def make_bank(path, occluders=None):
    usual = [
        make_occluder(0),
        make_occluder(1, size=(200, 70), score=0.95),
        make_occluder(2, "car", (60, 140), 0.99),
        make_occluder(3, "handbag", (40, 40), 0.7),
    ]
    write_bank(path, occluders or usual, {})
    return path
