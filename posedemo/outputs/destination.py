"""A file, pipe or standard output that takes whole records."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from posedemo.errors import OutputError

log = logging.getLogger(__name__)

# Opening /dev/stdout by name would start a file that the shell appends to from its beginning.
STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")


@contextlib.contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turns the system's errors into ours. A closed pipe is no failure, and passes through."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = "Create its folder" if isinstance(error, FileNotFoundError) else "Mend that"
        raise OutputError(f"Cannot write {path}: {error.strerror}. {remedy}, or choose another path.") from error


class Destination:
    """Opens at once, but leaves the path as it was until the first write, so a failed start loses nothing."""

    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        self._name = "standard output" if str(path) in STANDARD_OUTPUT else path
        self._created = self._stale = False
        with writing(self._name):
            if str(path) in STANDARD_OUTPUT:
                descriptor = os.dup(1)
            else:
                if self._path.is_fifo():
                    log.info("Waiting for a program to read %s", path)
                self._created, self._stale = not os.path.lexists(path), True
                descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
            self._file = io.FileIO(descriptor, "w")
            self._regular = stat.S_ISREG(os.fstat(descriptor).st_mode)

    def write(self, record: bytes) -> None:
        """Unbuffered. A file takes all of `record`, or none of it."""
        with writing(self._name):
            if self._stale and self._regular:
                self._file.truncate(0)
            self._created = self._stale = False
            written = 0
            try:
                while written < len(record):
                    written += os.write(self._file.fileno(), record[written:])
            finally:
                if self._regular and 0 < written < len(record):
                    self._file.truncate(self._file.seek(-written, os.SEEK_CUR))

    def close(self) -> None:
        with writing(self._name):
            self._file.close()
            if self._created:
                self._created = False
                self._path.unlink(missing_ok=True)
