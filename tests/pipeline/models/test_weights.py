import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub
import pytest

from bank.errors import InputError
from pipeline.models.weights import WeightsUnavailableError, fetch_weights

BODY = b"weights" * 1000
DIGEST = hashlib.sha256(BODY).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The URL of a loopback server, and the list of paths that it receives requests for."""
    monkeypatch.setenv("DOAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    requested_paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requested_paths.append(self.path)
            self.send_response(404 if "absent" in self.path else 403 if "forbidden" in self.path else 200)
            self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(BODY[:100] if "truncated" in self.path else BODY)

    with HTTPServer(("127.0.0.1", 0), Handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{http_server.server_port}", requested_paths
        http_server.shutdown()


def test_a_url_is_downloaded_once_and_its_digest_is_recorded(server):
    url, requested_paths = server
    with ThreadPoolExecutor(4) as pool:
        for weights in pool.map(fetch_weights, [f"{url}/model.pt", f"{url}/model.pt@{DIGEST[:12]}"] * 2):
            assert weights.describe() == {"name": "model.pt", "sha256": DIGEST}
    assert requested_paths == ["/model.pt"]
    with pytest.raises(InputError, match="do not have the digest"):
        fetch_weights(f"{url}/model.pt@{'0' * 12}")


@pytest.mark.parametrize("filename", ["absent.pt", "truncated.pt"])
def test_a_failed_download_names_the_cache_path_and_caches_nothing(tmp_path, server, filename):
    url, _ = server
    with pytest.raises(WeightsUnavailableError, match="Save it as") as error:
        fetch_weights(f"{url}/{filename}")
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"]
    cache_path = Path(str(error.value).partition("Save it as ")[2])
    cache_path.parent.mkdir(parents=True, exist_ok=True)
    cache_path.write_bytes(BODY)
    assert fetch_weights(f"{url}/{filename}").sha256 == DIGEST


@pytest.mark.parametrize(
    ("repository", "message"),
    [("owner/forbidden", "HTTP 403 Forbidden.*gated"), ("owner/absent", "HTTP 404 Not Found")],
)
def test_the_hubs_http_status_is_reported(tmp_path, server, monkeypatch, repository, message):
    url, requested_paths = server
    download = partial(huggingface_hub.hf_hub_download, endpoint=url, cache_dir=tmp_path, token=False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    with pytest.raises(WeightsUnavailableError, match=message):
        fetch_weights(repository)
    assert f"/{repository}/resolve/main/config.json" in requested_paths


@pytest.mark.parametrize("filename", ["model.pth", "model.pth.tar", "model.pth.tar-60", "epoch=9.ckpt", "best@2.pt"])
def test_a_local_file_must_be_named_with_its_digest(tmp_path, filename):
    path = tmp_path / "me@lab" / filename
    with pytest.raises(WeightsUnavailableError, match="no such weights file"):
        fetch_weights(str(path))
    path.parent.mkdir()
    path.write_bytes(BODY)
    with pytest.raises(InputError, match=f"{filename}@{DIGEST[:12]}$"):
        fetch_weights(str(path))
    assert fetch_weights(f"{path}@{DIGEST[:12]}").describe() == {"name": filename, "sha256": DIGEST}
    path.write_bytes(b"retrained")
    with pytest.raises(InputError, match="do not have the digest"):
        fetch_weights(f"{path}@{DIGEST[:12]}")
