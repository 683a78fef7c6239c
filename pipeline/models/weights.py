"""Locating pre-trained weights: on Hugging Face, at a URL or on disk. Each file is downloaded once."""

import hashlib
import os
import re
import urllib.request
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path

import huggingface_hub
import huggingface_hub.constants
from filelock import FileLock
from huggingface_hub.errors import HfHubHTTPError

from bank.errors import InputError
from bank.storage.atomic import write_atomically
from bank.storage.digests import hash_file

WEIGHTS_SUFFIX = re.compile(r"\.(bin|ckpt|pt|pth|safetensors|tar(-\d+)?)$")  # torchreid appends the epoch to `.tar`
DIGEST_PREFIX_LENGTH = 12
DOWNLOAD_TIMEOUT_SECONDS = 60  # without any data
MAX_TIMEOUT_SECONDS = 86_400  # the Hub client's socket selector raises OverflowError past 2**31 milliseconds
HUB_REMEDIES: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Check the name, and run `hf auth login` if the model is private or gated",
    HTTPStatus.FORBIDDEN: (
        "If the model is gated, accept its terms and run `hf auth login`. Otherwise check whether a proxy blocks it"
    ),
    HTTPStatus.NOT_FOUND: "Check the name and the revision",
}


class WeightsUnavailableError(InputError):
    """The weights cannot be downloaded, or their file does not exist. Their name may still be correct."""


@dataclass(frozen=True)
class Weights:
    path: Path
    name: str  # safe to publish: it contains no local directory and no credentials
    sha256: str

    def describe(self) -> dict[str, str]:
        """The entry that identifies these weights in an output file."""
        return {"name": self.name, "sha256": self.sha256}


def fetch_weights(spec: str, directory: Path = Path()) -> Weights:
    """Resolve `owner/model[@revision]`, `https://…[@sha256]` or `path/to/file@sha256`, relative to `directory`.

    A local file must be followed by a prefix of its SHA-256: DVC tracks only the parameter, so the parameter has to
    change whenever the file does.
    """
    source, pin = _split_pin(spec)
    is_url = source.startswith(("https://", "http://"))
    if not is_url and not WEIGHTS_SUFFIX.search(source):
        path = _fetch_from_hub(source, pin or "main")
        return Weights(path, spec, hash_file(path))

    path = _fetch_from_url(source) if is_url else directory / Path(source).expanduser()
    if not path.is_file():
        raise WeightsUnavailableError(
            f"{path}: no such weights file. Put it there, or correct the path in params.yaml."
        )
    sha256 = hash_file(path)
    needs_digest = bool(pin) or not is_url
    digest_matches = len(pin) >= DIGEST_PREFIX_LENGTH and sha256.startswith(pin.lower())
    if needs_digest and not digest_matches:
        cause = f"these weights do not have the digest {pin}" if pin else "local weights must be named with a digest"
        raise InputError(
            f"{path}: {cause}. If it is the right file, name it as {source}@{sha256[:DIGEST_PREFIX_LENGTH]}"
        )
    return Weights(path, path.name, sha256)


def pin_weights(name: str, path: Path) -> str:
    """The `spec` of `fetch_weights` for the local file `path`, which a project refers to as `name`."""
    return f"{name}@{hash_file(path)[:DIGEST_PREFIX_LENGTH]}"


def get_cache_directory() -> Path:
    """The directory of downloads from URLs. Hugging Face has its own cache."""
    return Path(os.environ.get("DOAN_CACHE") or Path.home() / ".cache" / "doan")


def _split_pin(spec: str) -> tuple[str, str]:
    """Split `source@pin`. The pin is empty if `spec` has no `@`, or only one inside a directory or file name."""
    source, _, pin = spec.rpartition("@")
    if not source or "/" in pin or WEIGHTS_SUFFIX.search(pin):
        return spec, ""
    return source, pin


def _fetch_from_hub(repository: str, revision: str) -> Path:
    constants = huggingface_hub.constants
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    try:
        _fetch_hub_file(repository, "config.json", revision)
        return _fetch_hub_file(repository, "model.safetensors", revision)
    except Exception as error:  # the Hub client's exceptions have no common base class
        raise WeightsUnavailableError(
            f"{repository}: {_describe_hub_error(error)}. Alternatively, save model.safetensors and config.json from "
            f"https://huggingface.co/{repository} in one directory, and name that model.safetensors in params.yaml."
        ) from error


def _fetch_hub_file(repository: str, filename: str, revision: str) -> Path:
    cached_path = huggingface_hub.try_to_load_from_cache(repository, filename, revision=revision)
    if isinstance(cached_path, str):  # `hf_hub_download` would open a connection even for a cached file
        return Path(cached_path)
    return Path(huggingface_hub.hf_hub_download(repository, filename, revision=revision))


def _describe_hub_error(error: Exception) -> str:
    """The cause of a failed download, and its remedy."""
    # The client reports a 403 as a connection problem, with the HTTP error as its cause.
    for candidate in (error, error.__cause__):
        if isinstance(candidate, HfHubHTTPError):
            response = candidate.response
            remedy = HUB_REMEDIES.get(response.status_code, "Try again later")
            return f"Hugging Face responded with HTTP {response.status_code} {response.reason_phrase}. {remedy}"
    return (
        f"the weights are not cached and could not be downloaded ({type(error).__name__}). "
        "Check the name and the connection"
    )


def _fetch_from_url(url: str) -> Path:
    url_digest = hashlib.sha256(url.encode()).hexdigest()[:DIGEST_PREFIX_LENGTH]
    filename = url.partition("?")[0].rpartition("/")[2]
    path = get_cache_directory() / url_digest / filename
    if not path.is_file():
        with FileLock(get_cache_directory() / "download.lock"):  # all processes of a distributed run get here at once
            if not path.is_file():
                _download_file(url, path)
    return path


def _download_file(url: str, path: Path) -> None:
    print(f"Downloading {url}")
    try:
        # Reading the whole body raises IncompleteRead if it is truncated. `torch.hub` keeps a truncated file.
        with urllib.request.urlopen(url, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
            contents = response.read()
    except (OSError, HTTPException) as error:
        raise WeightsUnavailableError(f"{url}: could not be downloaded ({error}). Save it as {path}") from error
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(contents)
