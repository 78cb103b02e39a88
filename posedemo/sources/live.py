"""Keeps a camera or stream coming: notices when it stalls or goes, and opens it again."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Protocol

from posedemo.errors import SourceError
from posedemo.frame import Frame
from posedemo.sources.threaded import ThreadedSource

log = logging.getLogger(__name__)

FIRST_FRAME_S = 15.0  # a sensor has to start, and a stream to reach a key frame
STALLED_S = 1.5  # with no frame for this long, the screen says so
GIVE_UP_S = 3.0  # and after this long, it is opened anew
_BACK_OFF_S = (0.25, 0.5, 1.0, 1.5)  # from the start of one try to the next; it must be back within 5 s
_POLL_S = 0.1


class Feed(Protocol):
    """One connection. No call blocks for long, so that the thread always sees a request to close."""

    name: str
    mode: str  # what there is to log beside the size, such as "at 30 fps, MJPG"

    def read(self, timeout_s: float) -> Frame | None:
        """The newest frame, if one comes in time. Raises SourceError when the feed has ended."""

    def close(self) -> None: ...


class LiveSource(ThreadedSource):
    def __init__(self, name: str, connect: Callable[[], Feed], wait: bool, fps: float | None = None) -> None:
        """Unless `wait`, returns with the first frame in hand, or raises why there is none."""
        super().__init__(name)
        self._connect = connect
        self._persist = wait
        self._slack_s = 2 / fps if fps and fps < 2 else 0.0  # a slow camera has not stalled
        self._take = -1  # until the first frame
        self._start_s: float | None = None
        self._lose(f"Waiting for {name}")
        self._thread.start()
        if not wait:
            try:
                self._wait(None)
            except BaseException:
                self.close()
                raise

    def read(self, timeout_s: float) -> Frame | None:
        frame = super().read(timeout_s)
        if frame is None:
            return None
        if self._start_s is None:
            self._start_s = frame.captured_s
        return replace(frame, time_s=frame.captured_s - self._start_s)

    def _produce(self) -> None:
        failures, reason = 0, ""
        while not self._closing.is_set():
            began_s, take = time.monotonic(), self._take
            try:
                with closing(self._connect()) as feed:
                    self._follow(feed)
            except SourceError as error:
                if not self._persist:
                    raise
                if self._take != take:
                    failures, reason = 0, ""
                self._lose(f"Lost {self.name}. Waiting for it to return" if self._take >= 0 else str(error))
                if str(error) != reason:
                    reason = str(error)
                    log.warning("%s Trying again.", reason)
            self._closing.wait(began_s + _BACK_OFF_S[failures] - time.monotonic())
            failures = min(failures + 1, len(_BACK_OFF_S) - 1)

    def _follow(self, feed: Feed) -> None:
        last_s, limit_s = time.monotonic(), FIRST_FRAME_S
        while not self._closing.is_set():
            frame = feed.read(_POLL_S)
            if frame is not None:
                if self.lost:
                    self._take += 1
                    self.name = feed.name
                    log.info("%s", f"{self.name}: {frame.size} {feed.mode}".rstrip())
                    self._persist = True
                    self.lost, self.notice = False, ""
                clock_s = time.time() - (time.monotonic() - frame.captured_s)
                self._offer(replace(frame, take=self._take, clock_s=clock_s))
                last_s, limit_s = time.monotonic(), GIVE_UP_S
                continue
            silent_s = time.monotonic() - last_s - self._slack_s
            if silent_s > limit_s:
                raise SourceError(f"{feed.name} gave no picture for {limit_s:g} s. Check its cable or network.")
            if silent_s > STALLED_S and not self.lost:
                self._lose(f"{self.name} has stalled. Waiting for it to return")

    def _lose(self, notice: str) -> None:
        self.notice, self.lost = notice, True
        self.wake()
