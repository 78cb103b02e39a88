"""The models that have names: where each is published, and getting it from there."""

from __future__ import annotations

import hashlib
import logging
import os
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tomli

from posedemo.config import InferenceConfig
from posedemo.errors import ModelError
from posedemo.graph.reader import read_file
from posedemo.system.cache import cache_dir
from posedemo.system.resources import MODELS

Progress = Callable[[str, float | None], None]
_TIMEOUT_S = 15
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    name: str
    family: str
    about: str
    licence: str
    file: str  # its name in a model folder
    url: str
    sha256: str | None = None  # of the publisher's file, where one is on record
    roles: Sequence[str] = ("finder",)  # finder (for --model), follower (for --follow), body (it gives masks)
    follower: str | None = None  # what --follow auto means with it
    resizable: bool = False  # it takes --input-size
    member: str | None = None  # how the file's path ends, inside an archive at `url`
    parts: dict[str, str] | None = None  # loose files that serve in place of `file`, with their hashes
    pixels: str | None = None  # the publisher's file has to be converted, and takes its pixels in this way

    @property
    def finds(self) -> bool:
        return "finder" in self.roles

    @property
    def follows(self) -> bool:
        return "follower" in self.roles

    @property
    def hashes(self) -> dict[str, str | None]:
        """Of each file in a model folder. A conversion has none: it differs with the library that read the original."""
        return {self.file: None if self.pixels else self.sha256, **(self.parts or {})}


@cache
def catalogue() -> dict[str, Entry]:
    entries = tomli.loads((MODELS / "catalogue.toml").read_text("utf-8"))
    return {name: Entry(name, **fields) for name, fields in entries.items()}


def download_dir() -> Path:
    return cache_dir() / "models"


def _matches(path: Path, sha256: str | None) -> bool:
    return sha256 is None or hashlib.sha256(read_file(path)).hexdigest() == sha256


def at_hand(entry: Entry, settings: InferenceConfig) -> list[Path] | None:
    """Its files in the model folder, else in the cache. A damaged copy in the cache counts as none."""
    for folder in filter(None, (settings.model_dir, download_dir())):
        for files in filter(None, ([entry.file], entry.parts)):
            if all(os.path.isfile(folder / name) for name in files) and (
                folder == settings.model_dir or all(_matches(folder / name, entry.hashes[name]) for name in files)
            ):
                return [folder / name for name in files]
    return None


def obtain(entry: Entry, settings: InferenceConfig, progress: Progress | None = None) -> list[Path]:
    if paths := at_hand(entry, settings):
        for path in paths:
            if path.parent == settings.model_dir:  # those in the cache have been checked
                _warn_if_changed(path, entry.hashes[path.name], entry.name)
        return paths
    cause = "downloads are off"
    if not settings.offline:
        try:
            return [_download(entry, progress or (lambda what, done: None))]
        except (OSError, ValueError, KeyError, tarfile.TarError) as error:
            log.debug("Download failed: %r", error)
            cause = _why(error)
    if settings.model_dir and not os.path.isdir(settings.model_dir):
        cause = f"the model folder {settings.model_dir} does not exist, and {cause}"
    source = f"{entry.member} from the archive {entry.url}" if entry.member else entry.url
    raise ModelError(
        f"The model {entry.name} is not at hand: {cause}.\n"
        f"Get {source} and save it as {(settings.model_dir or download_dir()) / entry.file}"
    )


@cache
def _warn_if_changed(path: Path, sha256: str | None, name: str) -> None:
    if not _matches(path, sha256):
        log.warning("%s is not the published %s: its SHA-256 differs. Unless that is meant, get it again.", path, name)


def _why(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"its publisher answered {error.response.status_code}"
    if isinstance(error, requests.RequestException):
        return "its publisher cannot be reached"
    if isinstance(error, OSError) and error.strerror:
        return f"the cache cannot be written ({error.strerror})"
    return "the download failed its SHA-256 check"


def _download(entry: Entry, progress: Progress) -> Path:
    import requests

    target = download_dir() / entry.file
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        path = Path(folder) / "download"
        progress(f"Downloading {entry.name}", None)
        with requests.get(entry.url, stream=True, timeout=_TIMEOUT_S) as response, path.open("wb") as file:
            response.raise_for_status()
            total = int(response.headers.get("content-length", 0))
            for chunk in response.iter_content(1 << 16):
                file.write(chunk)
                progress(f"Downloading {entry.name}", min(file.tell() / total, 1) if total else None)
        if entry.member:  # the publisher packs its archives anew, so only the member's hash lasts
            with tarfile.open(path) as archive:
                member = archive.extractfile(entry.member)
                content = member.read() if member else b""
            path.write_bytes(content)
        if not _matches(path, entry.sha256):
            raise ValueError("wrong SHA-256")
        return path.replace(target)
