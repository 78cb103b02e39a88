"""The folder of a kiosk's photos. When it is full it takes no more, and it deletes only what it is told to."""

from __future__ import annotations

import logging
import os
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

from posedemo.errors import OutputError
from posedemo.geometry import Array
from posedemo.outputs.destination import check_writable, writing
from posedemo.outputs.screenshot import picture_bytes
from posedemo.stored.files import PRIVATE, dated_path, replace_file

log = logging.getLogger(__name__)

_OWN_NAME = re.compile(r"photo-([0-9]{8}-[0-9]{6})(?:-[0-9]+)?\.jpg")
_SWEEP_S = 60.0
_DAY_S = 24 * 3600


class Album:
    """With `keep_days`, a thread deletes our photos at that age, also while no frame comes. Raises OutputError."""

    def __init__(self, folder: Path, limit: int, keep_days: float | None) -> None:
        self._folder, self._limit, self._keep_days = folder, limit, keep_days
        self._held: dict[Path, float] = {}  # until when no sweep takes one, by time.monotonic()
        self._changed = threading.Condition()
        self._sweeper: threading.Thread | None = None
        self._closed = False
        self._prepare_folder()

    def start_sweeping(self) -> None:
        if self._keep_days is not None:
            self._sweep()
            self._sweeper = threading.Thread(target=self._keep_sweeping, name="album", daemon=True)
            self._sweeper.start()

    def check_room(self) -> None:
        self._prepare_folder()  # the operator may have carried it off
        if sum(1 for _ in self._folder.glob("photo-*.jpg")) >= self._limit:
            raise OutputError(f"{self._folder} is full. Move photos out of it, or raise photo-limit.")

    def save(self, image: Array, hold_s: float) -> Path:
        """It stays for at least `hold_s`, or until the run ends."""
        with self._changed, writing(self._folder):
            replace_file(path := dated_path(self._folder / "photo.jpg"), picture_bytes(image, ".jpg"), PRIVATE)
            if self._sweeper:
                self._held[path] = time.monotonic() + hold_s
                self._changed.notify()
        return path

    def delete(self, path: Path) -> None:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise OutputError(f"Cannot delete {path}: {error.strerror}.") from error

    def close(self) -> None:
        with self._changed:
            self._closed, self._held = True, {}
            self._changed.notify()
            if self._sweeper:
                self._sweep()

    def _prepare_folder(self) -> None:
        with writing(self._folder):
            for folder in reversed([self._folder, *self._folder.parents]):
                if not folder.is_dir():
                    folder.mkdir(0o700)
            check_writable(dated_path(self._folder / "photo.jpg"), in_place=False)

    def _keep_sweeping(self) -> None:
        with self._changed:
            while not self._closed:
                self._changed.wait(min([_SWEEP_S, *(until_s - time.monotonic() for until_s in self._held.values())]))
                if not self._closed:
                    self._sweep()

    def _sweep(self) -> None:
        assert self._keep_days is not None
        self._held = {path: until_s for path, until_s in self._held.items() if until_s > time.monotonic()}
        oldest_s = time.time() - self._keep_days * _DAY_S
        with suppress(OSError), os.scandir(self._folder) as entries:  # check_room tells of a folder that is gone
            for entry in entries:
                taken_s = _taken_s(entry)
                if taken_s is None or Path(entry.path) in self._held or (self._keep_days and taken_s > oldest_s):
                    continue
                try:
                    self.delete(Path(entry.path))
                    log.debug("Deleted %s", entry.path)
                except OutputError as error:
                    log.warning("%s", error)


def _taken_s(entry: os.DirEntry[str]) -> float | None:
    """None for a file that is not ours. Copying a photo renews its file's date, but not its name's."""
    with suppress(OSError, ValueError, OverflowError):
        if (name := _OWN_NAME.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False):
            return min(time.mktime(time.strptime(name[1], "%Y%m%d-%H%M%S")), entry.stat().st_mtime)
    return None
