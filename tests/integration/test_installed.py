"""Projects outside the checkout, run by an installed copy of the package."""

import sys
from pathlib import Path

from tests.support import commit_all, copy_checkout, run_command, run_repro

PIP = (sys.executable, "-m", "pip", "--quiet")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index")
# Python imports this as it starts. It logs every name looked up, and every connection to an address.
CONNECTION_LOGGER = """
import os, sys
def log_connection(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto"):
        print(event, arguments, sys.argv, file=open(os.environ["CONNECTIONS"], "a"), flush=True)
open(os.environ["CONNECTIONS"], "a").close()
sys.addaudithook(log_connection)
"""


def install_package(directory, method):
    """The directory into which pip installs the working tree."""
    source, site = directory / "source", directory / "site"
    copy_checkout(source)
    commit_all(source)
    if method == "wheel":
        run_command(*PIP, "wheel", *OFFLINE, "-w", directory, source, cwd=directory)
    package = next(directory.glob("*.whl")) if method == "wheel" else f"git+{source.as_uri()}"
    run_command(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, package, cwd=directory)
    return site


def test_a_git_url_installs_the_same_files_as_the_wheel(tmp_path):
    wheel, git = (
        {path.relative_to(site): path.read_bytes() for path in site.glob("*/**/*.*") if "dist-info" not in str(path)
         if path.is_file()}
        for site in (install_package(tmp_path / method, method) for method in ("wheel", "git"))
    )  # fmt: skip
    assert wheel == git
    assert Path("pipeline/template/dvc.yaml") in git


def test_an_installed_copy_reproduces_the_checkouts_run_byte_for_byte_with_no_network(tmp_path, tiny_data, checkout):
    site, directory = install_package(tmp_path, "wheel"), tmp_path / "my $run's 人"
    (site / "sitecustomize.py").write_text(CONNECTION_LOGGER)
    env = {"PYTHONPATH": str(site), "CONNECTIONS": str(tmp_path / "connections")}
    assert str(site) in run_command("python", "-c", "import pipeline; print(pipeline.__file__)", cwd=tmp_path, env=env)

    data = ("--train", tiny_data / "people", "--occluders", tiny_data / "photos")
    run_command(site / "bin" / "doan", "init", directory, "--preset", "tiny", *data, cwd=tmp_path, env=env)
    assert len(run_repro(directory, env=env)) == 9
    assert run_repro(directory, env=env) == ["ingest-check"]
    assert (tmp_path / "connections").read_text() == ""

    outputs = [
        *checkout.glob("artifacts/**/*.h5"),
        checkout / "artifacts/model.safetensors",
        checkout / "reports/metrics.json",
        checkout / "reports/index.html",
        *checkout.glob("artifacts/provenance/*"),
    ]
    assert len(outputs) == 18
    for path in outputs:
        contents = (directory / path.relative_to(checkout)).read_bytes()
        assert contents == path.read_bytes(), path.name
        assert str(tmp_path.parent).encode() not in contents
    assert str(tmp_path.parent) not in (directory / "dvc.lock").read_text()

    with (site / "pipeline/stages/blur/stage.py").open("a") as file:
        file.write("# upgraded\n")
    assert "doan init --update" in run_command("dvc", "repro", "segment", cwd=directory, env=env, ok=False)
    run_command(site / "bin" / "doan", "init", "--update", cwd=directory, env=env)
    assert run_repro(directory, env=env) == ["ingest-check", "blur"]
