"""Decides when a frame is read, when a picture is drawn, and when the run ends."""

from __future__ import annotations

import math
from collections.abc import Callable

from posedemo.config.run import RunConfig

_HEARTBEAT_S = 0.5  # The watchdog has to hear from an idle loop too.
_IDLE_DRAW_S = 0.1  # Without new frames, notices still need drawing.
_FADE_DRAW_S = 1 / 30
# Waiting so briefly for a frame's own poses is exact, and cheaper than carrying older ones on to it.
_QUICK_ANSWER_S = 0.016
_MAX_HOLD_S = 0.025
_EMA_WEIGHT = 0.15  # Each new value replaces this share of a running mean.
_LONGEST_INTERVAL_S = 0.2  # A longer gap between frames is a pause, and says nothing of their rate.


class FramePacer:
    """Keeps the loop's deadlines: the cap on the frame rate, the next redraw, and the end of the run."""

    def __init__(self, run: RunConfig, now_s: Callable[[], float]) -> None:
        self._run = run
        self._now_s = now_s
        self._period_s = 1 / run.max_fps if run.max_fps else 0.0
        self._end_s = math.inf
        self._next_draw_s = math.inf
        self._next_frame_s = -math.inf
        self._last_draw_s = -math.inf
        self.frame_interval_s = _LONGEST_INTERVAL_S  # a running mean of the time between two frames
        self._frame_read_s = -math.inf
        self._capped = False
        self._submitted_s = -math.inf
        self._hold_s = -math.inf  # Until then, drawing waits for the newest frame's poses.
        self._answer_s = 2 * _MAX_HOLD_S  # a running mean of how long inference takes to answer

    def start(self) -> None:
        self._end_s = self._now_s() + (self._run.seconds or math.inf)

    def has_enough(self, frames: int) -> bool:
        return frames >= (self._run.frames or math.inf)

    def is_over(self, frames: int) -> bool:
        return self.has_enough(frames) or self._now_s() >= self._end_s

    def may_read_frame(self) -> bool:
        self._capped = self._now_s() < self._next_frame_s
        return not self._capped

    def note_frame_read(self) -> None:
        now_s = self._now_s()
        self._next_frame_s = max(self._next_frame_s, now_s - self._period_s / 2) + self._period_s
        interval_s = min(now_s - self._frame_read_s, _LONGEST_INTERVAL_S)
        self.frame_interval_s += (interval_s - self.frame_interval_s) * _EMA_WEIGHT
        self._frame_read_s = now_s

    def expect_poses(self) -> None:
        """Notes that a frame has gone to inference. While that is quick, the frame is drawn with its own poses."""
        self._submitted_s = self._now_s()
        self._hold_s = self._submitted_s + _MAX_HOLD_S if self._answer_s < _QUICK_ANSWER_S else -math.inf

    def note_poses(self, are_of_newest_frame: bool) -> None:
        answer_s = min(self._now_s() - self._submitted_s if are_of_newest_frame else math.inf, 2 * _MAX_HOLD_S)
        self._answer_s += (answer_s - self._answer_s) * _EMA_WEIGHT
        self._hold_s = -math.inf

    def may_draw(self, fresh: bool = False, fading: bool = False, rest_s: float = 0.0) -> bool:
        """Says whether a draw is due.

        A `fresh` frame waits only for `rest_s`, which keeps drawing from starving inference on the same GPU.
        """
        idle_s = _FADE_DRAW_S if fading else _IDLE_DRAW_S
        due_s = max(self._last_draw_s + max(rest_s, 0.0 if fresh else idle_s), self._hold_s)
        now_s = self._now_s()
        self._next_draw_s = due_s if now_s < due_s else now_s + idle_s
        return now_s >= due_s

    def note_drawn(self) -> None:
        self._last_draw_s = self._now_s()

    def due_s(self, frame_s: float | None, drawing: bool) -> float:
        """Returns when the loop next has work, even if nothing wakes it. `frame_s` is when a wanted frame is due."""
        if frame_s is None:
            frame_s = math.inf
        elif self._capped:
            frame_s = self._next_frame_s
        return min(self._now_s() + _HEARTBEAT_S, self._end_s, frame_s, self._next_draw_s if drawing else math.inf)
