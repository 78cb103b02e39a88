"""This module lists the models that have names, and downloads them from their publishers."""

from __future__ import annotations

import hashlib
import importlib.util
import io
import logging
import os
import pkgutil
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tomli

from posedemo.config import InferenceConfig
from posedemo.convert import INSTALL_HINT, files_of
from posedemo.errors import ModelError
from posedemo.graph.reader import MAX_MODEL_BYTES, graphs_in, read_file
from posedemo.stored.files import replace_file
from posedemo.system.cache import cache_dir
from posedemo.system.resources import MODELS

Progress = Callable[[str, float | None], None]
_TIMEOUT_S = 15
# The trial is imported by name, because it runs the model and so belongs to a higher layer.
_TRIAL = "posedemo.inference.conversion:tried_on_sample"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CatalogueEntry:
    """A catalogue entry describes one named model: what it does, where it is published and how it is checked."""

    name: str
    family: str
    about: str
    licence: str
    file: str  # This is its name in a model folder.
    url: str
    sha256: str | None = None  # This is the hash of a file that we had from its publisher. A download has to match it.
    # Only other projects record these hashes: the file's, and then that of its weights if they are kept apart. The
    # record may be wrong or out of date, so a download that differs is kept if it finds the sample's dancer.
    reported_sha256: Sequence[str] = ()
    roles: Sequence[str] = ("finder",)  # A finder serves as --model, a follower as --follow, and a body gives masks.
    follower: str | None = None  # With this model, --follow auto chooses this follower.
    resizable: bool = False  # It accepts --input-size.
    member: str | None = None  # If `url` is an archive, this is the end of the file's path inside it.
    parts: dict[str, str] | None = None  # These loose files, listed with their hashes, may serve in place of `file`.
    pixels: str | None = None  # If set, the publisher's file has to be converted, and was trained with this scaling.

    @property
    def finds(self) -> bool:
        return "finder" in self.roles

    @property
    def is_follower(self) -> bool:
        return "follower" in self.roles


@cache
def catalogue() -> dict[str, CatalogueEntry]:
    entries = tomli.loads((MODELS / "catalogue.toml").read_text("utf-8"))
    return {name: CatalogueEntry(name, **fields) for name, fields in entries.items()}


def download_dir() -> Path:
    return cache_dir() / "models"


class _DownloadError(Exception):
    """A model could not be obtained, and the message says why."""


def _local_copies(entry: CatalogueEntry, settings: InferenceConfig) -> list[list[Path]]:
    """Returns each complete set of the model's files, first in the model folder and then in the cache."""
    return [
        [folder / name for name in files]
        for folder in filter(None, (settings.model_dir, download_dir()))
        for files in filter(None, ([entry.file], entry.parts))
        if all(os.path.isfile(folder / name) for name in files)
    ]


def local_files(entry: CatalogueEntry, settings: InferenceConfig) -> list[Path] | None:
    """Returns the model's files in the model folder, or else in the cache, without reading them."""
    return next(iter(_local_copies(entry, settings)), None)


def fetch_files(entry: CatalogueEntry, settings: InferenceConfig, progress: Progress | None = None) -> list[Path]:
    """Returns the model's files, and downloads them if needed. A damaged copy in the cache counts as missing."""
    for paths in _local_copies(entry, settings):
        if paths[0].parent == settings.model_dir:
            if not entry.pixels:
                expected = entry.sha256 or next(iter(entry.reported_sha256), None)
                for path in paths:
                    _warn_if_changed(path, (entry.parts or {}).get(path.name, expected), entry.name)
            return paths
        if all(_is_intact(entry, path) for path in paths):
            return paths
    try:
        return [_fetch(entry, settings, progress or (lambda what, done: None))]
    except _DownloadError as error:
        log.debug("No download: %r", error.__cause__)
        cause = str(error)
    if settings.model_dir and not os.path.isdir(settings.model_dir):
        cause = f"the model folder {settings.model_dir} does not exist, and {cause}"
    raise ModelError(f"The model {entry.name} is not at hand: {cause}.\n{_manual_instructions(entry, settings)}")


def _manual_instructions(entry: CatalogueEntry, settings: InferenceConfig) -> str:
    target = (settings.model_dir or download_dir()) / entry.file
    if entry.pixels:
        command = f"posedemo models convert {entry.member} {entry.file} --pixels {entry.pixels}"
        return f"On any computer, unpack {entry.url} and run `{command}`. Save the result as {target}"
    source = f"{entry.member} from the archive {entry.url}" if entry.member else entry.url
    return f"Get {source} and save it as {target}"


def _matches(content: bytes, sha256: str | None) -> bool:
    return sha256 in (None, hashlib.sha256(content).hexdigest())


def _is_intact(entry: CatalogueEntry, path: Path) -> bool:
    sha256 = (entry.parts or {}).get(path.name, entry.sha256)
    if sha256:
        return _matches(read_file(path), sha256)
    try:  # A conversion has no hash, since it differs with the library that read the original.
        return bool(graphs_in(read_file(path), entry.file))
    except ModelError:
        return False


@cache
def _warn_if_changed(path: Path, sha256: str | None, name: str) -> None:
    if not _matches(read_file(path), sha256):
        log.warning("%s is not the published %s: its SHA-256 differs. Unless that is meant, get it again.", path, name)


def _fetch(entry: CatalogueEntry, settings: InferenceConfig, progress: Progress) -> Path:
    if settings.offline:
        raise _DownloadError("downloads are off")
    if entry.pixels and not importlib.util.find_spec("openvino"):
        raise _DownloadError(f"its publisher's file has to be converted. {INSTALL_HINT}")
    target = download_dir() / entry.file
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            path = Path(folder) / "download"
            _download(entry, path, progress)
            if entry.member:  # Publishers repack their archives, so only the member's hash lasts.
                path = _unpack(path, entry.member)
            content = _checked_content(entry, path, settings, progress)
        replace_file(target, content)
    except OSError as error:
        raise _DownloadError(f"the cache cannot be written ({error.strerror})") from error
    return target


def _checked_content(entry: CatalogueEntry, path: Path, settings: InferenceConfig, progress: Progress) -> bytes:
    """Returns what to store of a download, once it has passed its hashes or, where they cannot decide, the sample."""
    hashes = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files_of(path)]
    if entry.sha256 not in (None, hashes[0]):
        raise _DownloadError("the download failed its SHA-256 check")
    on_record = bool(entry.sha256) or hashes == list(entry.reported_sha256)
    if on_record and not entry.pixels:
        return path.read_bytes()
    try:
        content: bytes = pkgutil.resolve_name(_TRIAL)(entry, path, settings, progress)
    except ModelError as error:
        changed = "" if on_record else " Its SHA-256 is not the one on record, so its publisher may have changed it."
        raise _DownloadError(f"its download is not kept. {error}{changed}".removesuffix(".")) from error
    if not on_record:
        log.warning(
            "%s has another SHA-256 than other projects record: %s. It finds the sample's dancer, so it is kept.",
            entry.name,
            " and ".join(hashes),
        )
    return content


def _download(entry: CatalogueEntry, path: Path, progress: Progress) -> None:
    import requests

    trusted = os.environ.get("SSL_CERT_FILE")  # requests has its own list of certificates, and ignores this variable.
    if trusted and not os.path.isfile(trusted):
        raise _DownloadError(f"SSL_CERT_FILE names {trusted}, which is no file")
    progress(f"Downloading {entry.name}", None)
    try:
        with requests.get(entry.url, stream=True, timeout=_TIMEOUT_S, verify=trusted or True) as response:
            response.raise_for_status()
            total = int(response.headers.get("content-length", 0))
            with path.open("wb") as file:
                for chunk in response.iter_content(1 << 16):
                    file.write(chunk)
                    if file.tell() > MAX_MODEL_BYTES:
                        raise _DownloadError("the download passed the limit of 1 GB")
                    progress(f"Downloading {entry.name}", min(file.tell() / total, 1) if total else None)
    except requests.HTTPError as error:
        raise _DownloadError(f"its publisher answered {response.status_code}") from error
    except requests.exceptions.SSLError as error:
        raise _DownloadError(_certificate_fault(str(error), trusted)) from error
    except (requests.RequestException, ValueError) as error:
        raise _DownloadError("its publisher cannot be reached") from error


def _certificate_fault(message: str, trusted: str | None) -> str:
    if found := re.search(r"certificate verify failed: (.*?)\.? \(_ssl", message):
        return (
            f"its publisher's certificate was refused ({found[1]}). Check this machine's date; "
            "behind a proxy that inspects traffic, set SSL_CERT_FILE to that proxy's certificates"
        )
    if trusted and "[X509" in message:
        return f"SSL_CERT_FILE names {trusted}, which holds no certificate in PEM form"
    return "no secure (TLS) connection to its publisher could be set up"


def _unpack(archive: Path, member: str) -> Path:
    """Extracts the member, and its weights if they are kept apart, beside the archive. It returns the member's path."""
    import tarfile  # Most runs download nothing, and need not hold it in memory.

    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                return _extract_member(member, zipped.namelist(), zipped.read, archive.parent)
        with tarfile.open(archive) as tar:
            names = [info.name for info in tar if info.isfile()]
            return _extract_member(
                member, names, lambda name: (tar.extractfile(name) or io.BytesIO()).read(), archive.parent
            )
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise _DownloadError("the download is no archive, or was cut short") from error


def _extract_member(member: str, names: Sequence[str], read: Callable[[str], bytes], folder: Path) -> Path:
    for wanted in files_of(Path(member)):
        name = next((name for name in names if Path(name).match(str(wanted))), None)
        if name is None:
            raise _DownloadError(f"its publisher's archive no longer holds {wanted}")
        (folder / wanted.name).write_bytes(read(name))
    return folder / Path(member).name
