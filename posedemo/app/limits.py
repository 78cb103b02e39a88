"""`--frames`, `--seconds` and `--max-fps`."""

from __future__ import annotations

import math

from posedemo.config.run import RunConfig


class Limits:
    def __init__(self, run: RunConfig, now_s: float) -> None:
        self.frames = run.frames or math.inf
        self.end_s = now_s + (run.seconds or math.inf)
        self.next_frame_s = -math.inf  # the cap allows none before
        self._period_s = 1 / run.max_fps if run.max_fps else 0.0

    def took_frame(self, now_s: float) -> None:
        self.next_frame_s = max(self.next_frame_s, now_s - self._period_s / 2) + self._period_s
