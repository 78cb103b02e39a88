"""A file, pipe or standard output that takes whole records."""

from __future__ import annotations

import contextlib
import fcntl
import io
import logging
import mmap
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from posedemo.errors import OutputError
from posedemo.system.spool import Spool, write_some

log = logging.getLogger(__name__)

# Opening /dev/stdout by name would start a file that the shell appends to from its beginning.
STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
_PATIENCE_S = 0.5  # with a stalled reader, at the end of a live run
_LONGEST_LINE_BYTES = 1 << 20


@contextlib.contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turns the system's errors into ours. Only standard output's reader may end a run, by BrokenPipeError."""
    try:
        yield
    except BrokenPipeError as error:
        if str(path) in STANDARD_OUTPUT:
            raise
        raise OutputError(f"The program that read {path} has closed it.") from error
    except OSError as error:
        name = "standard output" if str(path) in STANDARD_OUTPUT else path
        remedy = "Create its folder" if isinstance(error, FileNotFoundError) else "Mend that"
        raise OutputError(f"Cannot write {name}: {error.strerror}. {remedy}, or choose another path.") from error


class Destination:
    """Opens at once, but leaves the path as it was until the first write, so a failed start loses nothing.

    When `live`, nobody waits for a reader: records for which it leaves no room are left out, whole.
    With `append`, records are lines that follow those in the file. A last line that lacks its end, as after
    a power failure, is cut off unless `whole` accepts it.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        live: bool = False,
        append: bool = False,
        whole: Callable[[bytes], bool] = lambda line: False,
    ) -> None:
        self.first_line = self.last_line = b""  # of what is appended to, without their ends
        self._path, self._live = path, live
        self._created = self._stale = False
        self._kept_bytes, self._ending = 0, b""
        self._dropped = 0
        self._syncs: Spool | None = None
        with writing(path):
            self._file = io.FileIO(self._open(append), "w")
            self._regular = stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
            if append and self._stale and self._regular and os.path.getsize(path):
                self._find_end(whole)
        self._spool = Spool(self._write) if live and not self._regular else None

    @property
    def continues(self) -> bool:
        """Whether earlier lines stay, so that a heading is there already."""
        return self._kept_bytes > 0

    def write(self, record: bytes) -> None:
        """Unbuffered. A file takes all of `record`, or none of it."""
        with writing(self._path):
            if self._stale and self._regular:
                self._file.truncate(self._kept_bytes)
                record = self._ending + record
            self._created = self._stale = False
            if self._spool is None:
                self._write(record)
            elif not self._spool.put(record):
                if not self._dropped:
                    log.warning("The reader of %s does not keep up. Records are left out until it does.", self._path)
                self._dropped += 1

    def sync(self) -> None:
        """Sends what is written to the disk, where a power failure leaves it. When `live`, in the background."""
        if not self._regular:
            return
        with writing(self._path):
            if self._live:
                if self._syncs is None:
                    self._syncs = Spool(self._sync, most_bytes=2)  # one under way, and one for what came since
                self._syncs.put(b".")
            else:
                self._sync()

    def close(self) -> None:
        if self._file.closed:
            return
        spool = self._syncs if self._regular else self._spool
        if spool is not None:
            spool.flush(_PATIENCE_S)
            spool.close()
        if dropped := self._dropped + len(self._spool or ()):
            log.warning("%s lacks %d records that its reader had no time for.", self._path, dropped)
        with contextlib.suppress(BrokenPipeError), writing(self._path):
            self._file.close()
            if self._created:
                Path(self._path).unlink(missing_ok=True)
            if spool is not None:
                spool.raise_failure()

    def _open(self, append: bool) -> int:
        if str(self._path) in STANDARD_OUTPUT:
            if fcntl.fcntl(1, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                raise OutputError("Cannot write standard output: it is closed. Name a file in place of -.")
            return os.dup(1)
        if Path(self._path).is_fifo():
            log.info("Waiting for a program to read %s", self._path)
        self._created, self._stale = not os.path.lexists(self._path), True
        return os.open(self._path, os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else 0), 0o666)

    def _find_end(self, whole: Callable[[bytes], bool]) -> None:
        with open(self._path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as old:
            self.first_line = file.readline(_LONGEST_LINE_BYTES).rstrip(b"\0\r\n")
            end = old.rfind(b"\n") + 1
            rest = old[end : end + _LONGEST_LINE_BYTES].rstrip(b"\0")  # blocks that were never written read as zeroes
            if rest and whole(rest):
                self._kept_bytes, self._ending, self.last_line = end + len(rest), b"\n", rest
                return
            if end < len(old):
                log.warning("The last line of %s is cut short. New lines take its place.", self._path)
            last_lines = old[max(end - _LONGEST_LINE_BYTES, 0) : end].rstrip()
            self._kept_bytes, self.last_line = end, last_lines.rpartition(b"\n")[2]

    def _write(self, record: bytes) -> None:
        written = 0
        try:
            while written < len(record) and not self._file.closed:
                written += write_some(self._file.fileno(), record[written:])
        finally:
            if self._regular and 0 < written < len(record):
                self._file.truncate(self._file.seek(-written, os.SEEK_CUR))

    def _sync(self, _request: bytes = b"") -> None:
        if not self._file.closed:
            os.fsync(self._file.fileno())
