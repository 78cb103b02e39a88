"""`--screenshot`: one picture, replaced whole or not at all."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from pathlib import Path

import cv2

from posedemo.errors import OutputError
from posedemo.geometry import Array
from posedemo.outputs.destination import STANDARD_OUTPUT, Destination, writing


class Screenshot:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._suffix = path.suffix.lower() or ".png"
        if self._suffix not in (".png", ".jpg", ".jpeg"):
            raise OutputError(f"Cannot write {path}: a screenshot is PNG or JPEG. End its name in .png or .jpg.")
        self._stream: Destination | None = None
        with writing(path):
            destination = Destination(path)
            if str(path) in STANDARD_OUTPUT or not path.is_file():  # a pipe or device must not be replaced
                self._stream = destination
                return
            destination.close()
            self._target = path.resolve()  # a link stays a link
            self._draft = self._target.with_name(f".posedemo-{secrets.token_hex(8)}")
            self._draft.touch(exist_ok=False)
            self._draft.unlink()

    def write(self, image: Array) -> None:
        """Takes RGB."""
        encoded = cv2.imencode(self._suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()
        if self._stream:
            self._stream.write(encoded)
            return
        with writing(self._path):
            try:
                with self._draft.open("xb") as draft:
                    draft.write(encoded)
                with contextlib.suppress(OSError):  # there may be no old file, or no modes on this disk
                    shutil.copymode(self._target, self._draft)
                os.replace(self._draft, self._target)
            finally:
                self._draft.unlink(missing_ok=True)

    def close(self) -> None:
        if self._stream:
            self._stream.close()
