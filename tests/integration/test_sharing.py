"""One team pushes a bank, and another imports it."""

import shutil
import urllib.request

import pytest
from moto.server import ThreadedMotoServer

from bank import Bank
from tests.support import commit_all, make_bank, make_occluder, replace_in, run_command, run_repro

NO_PARTS = "--set=train.model.pixel_classifier=false"  # which spares the time of a parser


@pytest.fixture
def team_a(checkout, tmp_path):
    return shutil.copytree(checkout, tmp_path / "team-a", symlinks=True)


def publish(team_a, env=None):
    commit_all(team_a)
    run_command("dvc", "push", cwd=team_a, env=env)
    shutil.rmtree(team_a / ".dvc" / "cache")  # so that the bank can only come from the remote
    return Bank.open(team_a / "artifacts" / "bank.h5").digest


def push_and_clone(directory, *targets):
    """Push to a new remote, and return a fresh clone after `dvc pull`."""
    clone = directory.with_name(f"{directory.name}-clone")
    run_command("dvc", "remote", "add", "-d", "own", directory.with_name(f"{directory.name}-store"), cwd=directory)
    commit_all(directory)
    run_command("dvc", "push", *targets, cwd=directory)
    run_command("git", "clone", "-q", directory, clone, cwd=directory)
    run_command("dvc", "pull", "--allow-missing", cwd=clone)
    return clone


def import_bank(team_a, tiny_data, env=None):
    team_b = team_a.with_name("team-b")
    advice = run_command(
        "doan", "init", team_b, "--preset", "tiny", "--train", tiny_data / "people", NO_PARTS, cwd=team_a.parent
    )
    assert "dvc import REPOSITORY artifacts/bank.h5 -o data/bank.h5" in advice
    run_command("dvc", "import", team_a.as_uri(), "artifacts/bank.h5", "-o", "data/bank.h5", cwd=team_b, env=env)
    return team_b


def test_a_push_sends_no_image_of_a_dataset_and_no_name_or_path(team_a, tmp_path):
    run_command("dvc", "remote", "add", "-d", "store", tmp_path / "store", cwd=team_a)
    (team_a / "reports/parsing.json").write_text('{"nobody": ["bounding_box_train/0001.jpg"]}')
    run_command("dvc", "commit", "--force", "parse", cwd=team_a)
    publish(team_a)
    pushed = {path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file()}
    outputs = [path for name in ("artifacts", "reports") for path in (team_a / name).rglob("*") if path.is_file()]
    pushed_images = {
        path.name for path in outputs if path.suffix in (".h5", ".png", ".html") and path.read_bytes() in pushed
    }
    assert pushed_images == {"bank.h5", "bank.png", "parsing.h5", "occlusions.h5"}
    image_names = [path.stem for path in (team_a / "data/people").rglob("*.jpg")]
    for contents in [*pushed, (team_a / "dvc.lock").read_bytes()]:
        private_texts = [*image_names, "bounding_box", str(tmp_path.parent.parent)]
        assert [text for text in private_texts if text.encode() in contents] == []


def test_an_imported_bank_follows_its_updates_and_reaches_a_fresh_clone(team_a, tiny_data, tmp_path):
    run_command("dvc", "remote", "add", "-d", "store", tmp_path / "store", cwd=team_a)
    first_digest = publish(team_a)
    team_b = import_bank(team_a, tiny_data)
    replace_in(team_b / "params.yaml", "detr: facebook/detr-resnet-50", "detr: not/available")
    assert Bank.open(team_b / "data/bank.h5").digest == first_digest
    assert run_repro(team_b, "fuse") == ["ingest-check", "ingest", "parse", "fuse"]

    (team_a / "artifacts/bank.h5").unlink()
    make_bank(team_a / "artifacts/bank.h5")
    run_command("dvc", "commit", "--force", "segment", cwd=team_a)
    second_digest = publish(team_a)
    run_command("dvc", "update", "data/bank.h5.dvc", cwd=team_b)
    assert run_repro(team_b, "fuse") == ["ingest-check", "fuse"]

    added_digest = Bank.open(make_bank(team_b / "data/added.h5", [make_occluder(5)])).digest
    run_command("dvc", "add", "data/added.h5", cwd=team_b)
    clone = push_and_clone(team_b)
    assert Bank.open(clone / "data/bank.h5").digest == second_digest != first_digest
    assert Bank.open(clone / "data/added.h5").digest == added_digest


def test_a_project_of_photographs_builds_filters_and_publishes_a_bank(tiny_data, tmp_path, doan):
    directory = tmp_path / "street"
    doan("init", directory, "--occluders", tiny_data / "photos")
    command = "doan bank filter artifacts/bank.h5 --no-people -o artifacts/objects.h5"
    run_command(
        "dvc",
        "stage",
        "add",
        "-n",
        "objects",
        "-d",
        "artifacts/bank.h5",
        "-o",
        "artifacts/objects.h5",
        command,
        cwd=directory,
    )
    doan("init", directory, "--update")
    assert run_repro(directory) == ["ingest-check", "segment@photos", "objects"]
    labels = set(Bank.open(directory / "artifacts/bank.h5").labels)
    clone = push_and_clone(directory, "objects")
    assert set(Bank.open(clone / "artifacts/objects.h5").labels) == labels - {"person"} != labels
    assert not (clone / "artifacts/bank.h5").exists()


def test_a_bank_travels_through_an_s3_server(team_a, tiny_data):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        url = "http://{}:{}".format(*server.get_host_and_port())
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(urllib.request.Request(f"{url}/banks", method="PUT")).close()
        env = {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }
        run_command("dvc", "remote", "add", "-d", "store", "s3://banks/team-a", cwd=team_a)
        run_command("dvc", "remote", "modify", "store", "endpointurl", url, cwd=team_a)
        digest = publish(team_a, env)
        team_b = import_bank(team_a, tiny_data, env)
    finally:
        server.stop()
    assert digest in run_command("doan", "bank", "verify", "data/bank.h5", cwd=team_b)
