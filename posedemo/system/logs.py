"""Messages: ours on the terminal, the native libraries' only in the log file, and repeats folded into a count."""

from __future__ import annotations

import fcntl
import logging
import os
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from posedemo.errors import OutputError
from posedemo.system.names import without_passwords

_REPEAT_S = 600.0
_MOST_KINDS = 256
_SPOOL_BYTES = 1 << 18
_TROUBLE = re.compile(r"error|fail|fatal|cannot|undefined|not supported|abort", re.IGNORECASE)
_ROUTINE = ("INFO", "WARNING", "E0000", " ", "ERROR: Following operations")

log = logging.getLogger("posedemo")
_native_log = logging.getLogger("posedemo.native")


def explanation(lines: list[str], message: str = "") -> str:
    """What native libraries last said that bears on a failure, to follow `message` without repeating it."""
    lines = [line for line in lines if line[-30:].strip() not in message]
    trouble = [line for line in dict.fromkeys(lines) if _TROUBLE.search(line) and not line.startswith(_ROUTINE)]
    return "".join(f"\n  {without_passwords(line)[:240]}" for line in trouble[-2:])


@contextmanager
def overheard() -> Iterator[list[str]]:
    """Collects what native code writes to standard error meanwhile, and then passes it on."""
    lines: list[str] = []
    saved = os.dup(2)
    with open(os.memfd_create("stderr"), "w+b") as file:
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            file.seek(0)
            os.write(2, said := file.read())
            lines += said.decode(errors="replace").splitlines()


@dataclass
class _Repeat:
    record: logging.LogRecord
    told_s: float
    count: int = 0


class Messages(logging.Handler):
    """Takes over logging and file descriptor 2 for the life of the command."""

    def __init__(self) -> None:
        super().__init__()
        self._file: int | None = None
        self._repeats: dict[str, _Repeat] = {}
        self._recent: deque[tuple[float, str]] = deque(maxlen=50)
        # Into memory, not a pipe: native code that holds the GIL would block on a full pipe for good.
        self._spool, self._spool_read = os.memfd_create("stderr"), 0
        fcntl.fcntl(self._spool, fcntl.F_SETFL, os.O_APPEND)
        sys.stderr = open(os.dup(2), "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
        os.dup2(self._spool, 2)
        log.setLevel(logging.DEBUG)
        logging.getLogger().addHandler(self)
        logging.captureWarnings(True)
        threading.Thread(target=self._keep_draining, name="native log", daemon=True).start()

    def copy_to(self, path: Path) -> None:
        try:
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError as error:
            raise OutputError(f"Cannot write the log {path}: {error.strerror}.") from error

    def explanation(self, message: str) -> str:
        self._drain()
        return explanation([line for said_s, line in self._recent if time.monotonic() - said_s < 2], message)

    def emit(self, record: logging.LogRecord) -> None:
        kind, now_s = record.getMessage(), time.monotonic()
        if record.levelno != logging.INFO:
            if record.name == _native_log.name:  # decoders name a new address and position each time
                kind = re.sub(r"0x[0-9a-f]+|\d+", "", kind)
            if repeat := self._repeats.get(kind):
                repeat.count += 1
                if now_s - repeat.told_s > _REPEAT_S:
                    self._tell_count(repeat)
                return
            self._repeats[kind] = _Repeat(record, now_s)
            if len(self._repeats) > _MOST_KINDS:
                self._tell_count(self._repeats.pop(next(iter(self._repeats))))
        self._write(record)

    def flush(self) -> None:
        self._drain()
        with self.lock:  # type: ignore[union-attr]
            for repeat in self._repeats.values():
                self._tell_count(repeat)

    def _tell_count(self, repeat: _Repeat) -> None:
        if repeat.count:
            self._write(repeat.record, f"Earlier, {repeat.count} more time{'s' * (repeat.count > 1)}: ")
        repeat.count, repeat.told_s = 0, time.monotonic()

    def _write(self, record: logging.LogRecord, prefix: str = "") -> None:
        if record.levelno >= logging.INFO and record.name.startswith("posedemo"):
            with suppress(OSError):  # a closed terminal does not end the show
                print(prefix + without_passwords(record.getMessage()), file=sys.stderr)
        if self._file is not None:
            level = "NATIVE" if record.name == _native_log.name else record.levelname
            line = f"{time.strftime('%F %T')} {level} {prefix}{without_passwords(self.format(record))}\n"
            try:
                os.write(self._file, line.encode(errors="backslashreplace"))
            except OSError as error:
                self._file = None
                log.warning("Cannot write the log file: %s. It stops here.", error.strerror)

    def _keep_draining(self) -> None:
        while True:
            time.sleep(0.2)
            self._drain()

    def _drain(self) -> None:
        with self.lock:  # type: ignore[union-attr]
            said = os.pread(self._spool, os.fstat(self._spool).st_size - self._spool_read, self._spool_read)
            said = said[: said.rfind(b"\n") + 1]  # half a line could hide half a password
            self._spool_read += len(said)
            if self._spool_read > _SPOOL_BYTES:
                os.ftruncate(self._spool, 0)
                self._spool_read = 0
            for line in filter(None, said.decode(errors="replace").splitlines()):
                self._recent.append((time.monotonic(), line))
                _native_log.debug("%s", line)
