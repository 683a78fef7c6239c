"""The real `dvc`, with real models, on the tiny preset."""

import json
import re
import runpy
import shutil

import pytest
from PIL import Image, ImageOps
from safetensors.torch import save_file

from tests.support import make_image, pin_file, replace_in, run_command, run_repro


@pytest.fixture
def directory(checkout, tmp_path):
    return shutil.copytree(checkout, tmp_path / "copy", symlinks=True)


def test_a_second_run_only_checks_and_dvc_shows_the_results(directory):
    output = run_command("dvc", "repro", cwd=directory)
    assert re.findall(r"Running stage '(.*)'", output) == ["ingest-check"]
    assert "WARNING" not in output
    metrics = json.loads(run_command("dvc", "metrics", "show", "--json", cwd=directory))
    entry = metrics[""]["data"]["reports/metrics.json"]["data"]["people"]
    assert list(entry)[:7] == ["rank1", "rank3", "rank5", "rank10", "mAP", "mINP", "scored_queries"]
    assert entry["mAP_low"] <= entry["mAP"] <= entry["mAP_high"]
    assert entry["scored_queries"] == 12
    plots = json.loads(run_command("dvc", "plots", "show", "--json", cwd=directory))
    assert not plots.get("errors")
    curve = plots["data"]["reports/cmc/people.csv"][0]["content"]["data"]["values"]
    assert float(curve[0]["cmc"]) == pytest.approx(entry["rank1"], abs=1e-4)
    assert "reports/losses.csv" in plots["data"]


def get_changed_stages(directory):
    """The stages whose own dependencies have changed, apart from the check, which always runs."""
    return set(json.loads(run_command("dvc", "status", "--json", cwd=directory))) - {"ingest-check"}


def append_text(path, text):
    with path.open("a") as file:
        file.write(text)


def test_each_change_makes_only_the_affected_stages_stale(directory):
    for name in ("bank/errors.py", "pipeline/cli/main.py", "pipeline/project/sweep.py"):
        append_text(directory / name, "# edited\n")
    replace_in(directory / "params.yaml", "processes: 1", "processes: 2")
    assert get_changed_stages(directory) == set()
    replace_in(directory / "params.yaml", "max_rank: 20", "max_rank: 5")
    append_text(directory / "pipeline/stages/blur/entry.py", "# edited\n")
    assert get_changed_stages(directory) == {"blur", "evaluate"}
    replace_in(directory / "params.yaml", "max_hidden: 0.6", "max_hidden: 0.3")
    append_text(directory / "doan/training/new_loss.py", "# added\n")
    assert get_changed_stages(directory) == {"blur", "evaluate", "fuse", "train"}


def test_only_a_changed_output_reruns_the_next_stage(directory):
    append_text(directory / "pipeline/stages/blur/stage.py", "# edited\n")
    assert run_repro(directory) == ["ingest-check", "blur"]
    replace_in(directory / "params.yaml", "frequency: 7", "frequency: 5")
    assert run_repro(directory, "blur") == ["ingest-check", "blur"]
    assert get_changed_stages(directory) == {"train", "evaluate"}


def test_a_module_that_an_extension_imports_is_a_dependency_of_train(directory):
    (directory / "own_loss.py").write_text("import own_math\n")
    (directory / "own_math.py").write_text("")
    replace_in(directory / "params.yaml", "losses: {}", "losses: {own: {target: own_loss.Loss}}")
    run_repro(directory, "ingest-check")
    run_command("dvc", "commit", "--force", "train", "evaluate", cwd=directory)  # in place of training with it
    append_text(directory / "own_math.py", "# edited\n")
    run_repro(directory, "ingest-check")
    assert get_changed_stages(directory) == {"train", "evaluate"}


def mirror_first_image(directory):
    path = min(directory.iterdir())
    ImageOps.mirror(Image.open(path)).save(path)


def test_a_changed_training_image_makes_all_but_the_bank_stale(directory):
    mirror_first_image(directory / "data/people/bounding_box_train")
    assert run_repro(directory, "ingest") == ["ingest-check", "ingest"]
    assert get_changed_stages(directory) == {"ingest-test@people", "parse", "fuse", "blur", "train", "evaluate"}


def test_changed_and_new_test_sets_do_not_retrain(directory):
    mirror_first_image(directory / "data/people/query")
    shutil.copytree(directory / "data/people", directory / "data/more")
    replace_in(directory / "params.yaml", "tests: [people]", "tests: [people, more]")
    assert run_repro(directory) == ["ingest-check", "ingest", "ingest-test@people", "ingest-test@more", "evaluate"]
    assert list(json.loads((directory / "reports/metrics.json").read_text())) == ["people", "more"]


def test_changed_photographs_and_weights_make_only_their_stages_stale(directory):
    mirror_first_image(directory / "data/photos")
    replace_in(directory / "params.yaml", "dinov2: facebook/dinov2-small", "dinov2: facebook/dinov2-base")
    assert get_changed_stages(directory) == {"segment@photos", "parse"}


def test_missing_data_in_a_fresh_clone_is_explained_through_dvc(directory):
    for name in ("data", "artifacts"):
        shutil.rmtree(directory / name)
    output = run_command("dvc", "repro", cwd=directory, ok=False)
    assert all(text in output for text in ("ln -s", "data/people (ingest.train)", "data/photos (segment.photos)"))


def test_a_further_training_set_is_tracked(project):
    for index in range(8):
        (project / f"data/more/{index % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(make_image(index)).save(f"data/more/{index % 2}/{index}.png")
    replace_in(project / "params.yaml", "also_train: []", "also_train: [more]")
    replace_in(project / "params.yaml", "test_share: 0.25", "test_share: 0")
    assert run_repro(project, "ingest") == ["ingest-check", "ingest-also@more", "ingest"]
    mirror_first_image(project / "data/more/1")
    assert run_repro(project, "ingest") == ["ingest-check", "ingest-also@more", "ingest"]


def test_a_finished_model_is_scored_in_a_project_of_its_own(checkout, tiny_data, tmp_path, doan):
    doan("init", tmp_path / "p", "--model", checkout / "artifacts/model.safetensors", "--test", tiny_data / "people")
    assert run_repro(tmp_path / "p") == ["ingest-check", "ingest-test@people", "evaluate"]
    assert (tmp_path / "p/reports/metrics.json").read_text() == (checkout / "reports/metrics.json").read_text()


OWN_BACKBONE = """
import torch

class Net(torch.nn.Module):
    channels = (16, 16, 16, 16)

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Conv2d(3, 16, stride, stride) for stride in (4, 8, 16, 32))

    def forward(self, images):
        return [layer(images) for layer in self.layers]
"""


def test_a_checkpoint_with_a_users_backbone_is_scored_inside_a_parent_repository(prepared, doan, tmp_path):
    (prepared / "own_backbone.py").write_text(OWN_BACKBONE)
    save_file(runpy.run_path("own_backbone.py")["Net"]().state_dict(), "own.safetensors")
    model_settings = "{backbone: own_backbone.Net, size: [64, 32], mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}"
    doan(
        "train", f"--set=train.weights={pin_file(prepared / 'own.safetensors')}", f"--set=train.model={model_settings}"
    )

    directory = tmp_path / "repository/scores"
    directory.mkdir(parents=True)
    run_command("git", "init", "-q", cwd=directory.parent)
    shutil.copy("own_backbone.py", directory)
    data = ("--model", prepared / "artifacts/model.safetensors", "--test", tmp_path / "people")
    run_command("doan", "--backbone=own_backbone.Net", "init", *data, cwd=directory)
    assert run_repro(directory) == ["ingest-check", "ingest-test@people", "evaluate"]
    assert not (directory / ".git").exists()
