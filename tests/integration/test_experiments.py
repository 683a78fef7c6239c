"""The papers' presets, and sweeps through the real `dvc`."""

import functools
import json
import math
from dataclasses import replace
from pathlib import Path

import torch

from doan.model.network import DOAN
from doan.runtime.hardware import Hardware
from doan.training.batches import IdentityBatches
from doan.training.trainer import Trainer
from pipeline.project.catalogue import list_presets, load_preset
from pipeline.stages.train.samples import TrainingSamples
from tests.support import replace_in, run_command, run_repro

OWN_LOSS = """
import torch
from own_scale import SCALE

class Norm(torch.nn.Module):
    def forward(self, outputs, batch):
        return SCALE * outputs.parts.square().mean()
"""


def test_every_preset_takes_a_training_step_at_reduced_size(prepared, doan):
    doan("fuse", "--set=fuse.crowd_placements=1")
    reductions = ["train.model.size=[64, 32]", "train.batch_people=2", "train.batch_images=2", "train.epochs=1"]
    presets = {name: load_preset(name, reductions) for name in list_presets()}
    # Presets that differ only in their datasets take the same step.
    names_by_settings = {repr((p.train.model, p.parse.parts, p.train, p.blur)): name for name, p in presets.items()}
    build_model = functools.lru_cache(1)(DOAN)
    for _, name in sorted(names_by_settings.items()):
        params = presets[name]
        config = params.train.model
        doan("blur", f"--set=blur.length={params.blur.length}", f"--set=blur.frequency={params.blur.frequency}")
        samples = TrainingSamples("data/bank.h5", config.size, params.train.augment)
        batch = samples[next(iter(IdentityBatches(samples.dataset.identity_labels, params.train)))]
        model = build_model(config, params.parse.parts, 6)
        (losses,) = Trainer(model, 1, params.train, Hardware.choose("cpu", "fp32")).run([batch])
        assert math.isfinite(losses["total"]), name
        assert (losses["parsing"] > 0, losses["recovery"] > 0) == (config.pixel_classifier, config.recovery), name
        assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad), name


def test_the_rows_of_table_4_have_the_papers_components():
    published = ["", "PC", "PC OAL", "PC OAL PCA SA", "PC OAL PCA", "PC OAL SA", "OAR", "PC OAL PCA SA OAR"]
    for row, expected in enumerate(published, start=1):
        params = load_preset(f"table4-{row}").train
        with torch.device("meta"):
            modules = dict(DOAN(replace(params.model, backbone="resnet18"), 8, 2).named_modules())
        present = {
            "PC": "pixel_classifier" in modules,
            "OAL": "pixel_classifier" in modules and params.augment.occlude and params.augment.aware_labels,
            "PCA": "pixel_classifier.height_gate" in modules,
            "SA": "pixel_classifier.spatial_gate" in modules,
            "OAR": "decoder" in modules and params.augment.occlude,
        }
        assert " ".join(name for name, used in present.items() if used) == expected


def test_sweeps_reuse_the_preparation_restore_the_project_and_never_record_old_scores(project):
    Path("own_loss.py").write_text(OWN_LOSS)
    Path("own_scale.py").write_text("SCALE = 0.0\n")
    replace_in(Path("params.yaml"), "  epochs: 2", "  epochs: 1")
    replace_in(Path("params.yaml"), "losses: {}", "losses: {own: {target: own_loss.Norm, arguments: {}, weight: 1.0}}")
    settings = Path("params.yaml").read_text()
    output = run_command("doan", "sweep", "table4", "--row=1", "--row=8", "--seeds=1", cwd=project)
    assert [output.count(f"Running stage '{stage}'") for stage in ("parse", "fuse", "train")] == [1, 1, 2]

    results = json.loads(Path("reports/table4.json").read_text())
    for title, published in (("baseline", "65.6 / 52.8"), ("DOAN", "76.8 / 64.6")):
        (line,) = (line for line in output.splitlines() if line.startswith(f"{title}  "))
        assert f"/ {results[title]['0']['people']['mAP']:.1f}" in line
        assert line.endswith(published)
    assert Path("params.yaml").read_text() == settings
    assert run_repro(project) == ["ingest-check"]  # its own settings were one of the experiments, so the cache has them
    assert json.loads(Path("reports/metrics.json").read_text()) == results["DOAN"]["0"]

    Path("own_scale.py").write_text("SCALE = 1000.0\n")
    replace_in(Path("dvc.yaml"), "  train:\n", "  train:\n    frozen: true\n")
    replace_in(Path("dvc.yaml"), "  evaluate:\n", "  evaluate:\n    frozen: true\n")
    command = ("doan", "sweep", "table4", "--row=8", "--seeds=1")
    assert "was discarded" in run_command(*command, cwd=project, ok=False)
    for _ in range(2):
        replace_in(Path("dvc.yaml"), "    frozen: true\n", "")
    assert "Running stage 'train'" in run_command(*command, cwd=project)
    assert json.loads(Path("reports/table4.json").read_text()) == results
    assert json.loads(Path("reports/table4-2.json").read_text())["DOAN"] != results["DOAN"]
    assert len(run_command("dvc", "exp", "list", "--name-only", cwd=project).split()) == 3
