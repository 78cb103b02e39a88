"""Timing a piece of work, and waiting."""

from __future__ import annotations

import select
import time
from collections.abc import Callable, Sequence


class Stopwatch:
    def __init__(self, idle_ms: Callable[[], float] = lambda: 0.0) -> None:
        """`idle_ms` gives a running total of time that does not count."""
        self._idle_ms = idle_ms
        self._start_ms = time.perf_counter() * 1000 - idle_ms()

    def lap_ms(self) -> float:
        """The time since the last lap."""
        start_ms, self._start_ms = self._start_ms, time.perf_counter() * 1000 - self._idle_ms()
        return self._start_ms - start_ms


class Clock:
    """The loop's time and its one wait. Tests put a scripted one in its place."""

    def now_s(self) -> float:
        return time.monotonic()

    def wait(self, descriptors: Sequence[int], until_s: float) -> list[int]:
        """Returns those that can be read."""
        return select.select(descriptors, [], [], max(0.0, until_s - self.now_s()))[0]
