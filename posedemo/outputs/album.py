"""The folder that a gesture's photos go to. It never deletes one: when it is full, it takes no more."""

from __future__ import annotations

import glob
import time
from contextlib import closing
from itertools import count
from pathlib import Path

from posedemo.errors import OutputError
from posedemo.geometry import Array
from posedemo.outputs.destination import writing
from posedemo.outputs.screenshot import Screenshot


class Album:
    """Each method raises OutputError."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit
        with writing(folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        Screenshot(self._new_path()).close()  # which tries the folder now, and leaves nothing

    @property
    def full(self) -> bool:
        return len(glob.glob("photo-*.jpg", root_dir=self._folder)) >= self._limit

    def check_room(self) -> None:
        with writing(self._folder):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)  # the operator may have carried it off
        if self.full:
            raise OutputError(f"{self._folder} is full. Move photos out of it, or raise photo-limit.")

    def save(self, image: Array) -> Path:
        with closing(Screenshot(path := self._new_path())) as screenshot:
            screenshot.write(image)
        return path

    def _new_path(self) -> Path:
        stem = time.strftime("photo-%Y%m%d-%H%M%S")
        paths = (self._folder / f"{stem}{f'-{number}' if number else ''}.jpg" for number in count())
        with writing(self._folder):
            return next(path for path in paths if not path.exists())
