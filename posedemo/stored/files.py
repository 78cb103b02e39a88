"""Putting a file in place without losing what was there. Everything here raises OSError."""

from __future__ import annotations

import os
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

PRIVATE, SHARED = 0o600, 0o666  # modes of a new file, before the umask


@contextmanager
def replacing(path: Path, mode: int = SHARED) -> Iterator[Path]:
    """Gives an empty draft to fill, which then takes the path's place whole or not at all, through a power cut too.

    A link stays a link, and an old file's owner and mode stay. `mode` is for a new one.
    """
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".posedemo-{secrets.token_hex(8)}")
    draft.touch(mode, exist_ok=False)
    try:
        with suppress(FileNotFoundError):
            before = path.stat()
            os.chown(draft, before.st_uid, before.st_gid)
            draft.chmod(stat.S_IMODE(before.st_mode))
        yield draft
        _sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    _sync(path.parent)


def replace_file(path: Path, content: bytes, mode: int = SHARED) -> None:
    with replacing(path, mode) as draft:
        draft.write_bytes(content)


def dated_path(path: Path, clock_s: float | None = None) -> Path:
    """A name that is free: show.mp4 gives show-20260314-120005.mp4, or failing that show-20260314-120005-1.mp4."""
    stem = path.stem + time.strftime("-%Y%m%d-%H%M%S", time.localtime(clock_s))
    paths = (path.with_name(f"{stem}{f'-{number}' if number else ''}{path.suffix}") for number in count())
    return next(each for each in paths if not os.path.lexists(each))


def move_aside(path: Path) -> Path:
    """Dates it by its last change. Of a link, the file behind it is moved."""
    path = Path(os.path.realpath(path))
    return path.rename(dated_path(path, path.stat().st_mtime))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
