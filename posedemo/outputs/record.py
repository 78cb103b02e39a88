"""`--record`: hands the window's pictures to an encoder on a thread of its own."""

from __future__ import annotations

import contextlib
import logging
import queue
import threading
from pathlib import Path

from posedemo.errors import OutputError
from posedemo.geometry import Array
from posedemo.outputs.destination import Destination
from posedemo.stored.files import PRIVATE

log = logging.getLogger(__name__)

_BACKLOG = 4
_LIVE_CLOSE_S = 1.0


class Recorder:
    """When `live`, a picture that the encoder has no time for is dropped. Otherwise `write` waits for it."""

    def __init__(self, path: Path, live: bool, overwrite: bool = False) -> None:
        if path.suffix.lower() not in ("", ".mp4", ".m4v", ".mov"):
            raise OutputError(f"Cannot write {path}: a recording is an MP4 file. End its name in .mp4.")
        from posedemo.outputs.movie import Movie  # PyAV is slow to import

        self.dropped = 0
        self.path, self._live = path, live
        self._movie = Movie(hurried=live)
        self._destination = Destination(path, overwrite=overwrite, mode=PRIVATE)
        self._pictures: queue.SimpleQueue[tuple[Array, float] | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(_BACKLOG)
        self._failure: Exception | None = None
        self._closed = self._reported = False
        self._thread = threading.Thread(target=self._run, name="record", daemon=True)
        self._thread.start()

    def wants(self) -> bool:
        return True

    def write(self, image: Array, time_s: float) -> None:
        """Takes RGB, and when it was shown, on any clock. `image` is not copied: never write to it again."""
        self._raise_failure()
        if self._room.acquire(blocking=not self._live):
            self._pictures.put((image, time_s))
        else:
            self.dropped += 1

    def close(self) -> None:
        """Raises a failure that no `write` has raised yet."""
        if self._closed:
            return
        self._closed = True
        self._pictures.put(None)
        self._thread.join(_LIVE_CLOSE_S if self._live else None)
        if self.dropped:
            log.info("%s lacks %d frames that the encoder had no time for.", self.path, self.dropped)
        if not self._reported:
            self._raise_failure()

    def _raise_failure(self) -> None:
        if self._failure:
            self._reported = True
            raise self._failure

    def _run(self) -> None:
        try:
            with contextlib.closing(self._destination), contextlib.closing(self._movie):
                while picture := self._pictures.get():
                    self._store(self._movie.add(*picture))
                    self._room.release()
                self._store(self._movie.finish())
        except (OutputError, BrokenPipeError) as error:
            self._failure = error
        except Exception as error:  # whatever the encoder raises has to reach the frame loop
            self._failure = OutputError(f"Cannot encode {self.path}: {error}")
        self._room.release()  # wakes a waiting `write`

    def _store(self, fragments: bytes) -> None:
        if fragments:
            self._destination.write(fragments)
