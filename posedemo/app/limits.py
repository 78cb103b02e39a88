"""`--frames`, `--seconds` and `--max-fps`."""

from __future__ import annotations

import math
import time


class Limits:
    def __init__(self, frames: int | None, seconds: float | None, max_fps: float | None) -> None:
        self.frames_done = 0
        self._frames = frames or math.inf
        self._end_s = time.monotonic() + (seconds or math.inf)
        self._period_s = 1 / max_fps if max_fps else 0.0
        self._due_s = 0.0

    def reached(self) -> bool:
        return self.frames_done >= self._frames or time.monotonic() >= self._end_s

    def admits(self, timeout_s: float) -> bool:
        """Whether the cap allows another frame. If not, it waits a little."""
        early_s = self._due_s - time.monotonic()
        if early_s > 0:
            time.sleep(min(early_s, timeout_s))
        return early_s <= timeout_s

    def took_frame(self) -> None:
        self._due_s = max(self._due_s, time.monotonic() - self._period_s / 2) + self._period_s
