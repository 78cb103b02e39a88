"""The picture as drawn, as JPEG: read back only while somebody waits for one, and encoded once for all."""

from __future__ import annotations

import asyncio
import time

import cv2
import numpy as np

from posedemo.app.build import Show
from posedemo.config.inference import processors
from posedemo.geometry import Array
from posedemo.web.feed import Feed

_QUALITY = 80
_LEAST_SHARE = 0.08  # of the time; viewers' pictures get what inference leaves idle, or else this much
_INFERRING, _FRAMES = ("prepare", "inference", "decode"), 5
_SLOWEST_S = 0.5


class Pictures:
    """A picture sink."""

    def __init__(self, show: Show, loop: asyncio.AbstractEventLoop) -> None:
        self.feed = Feed[bytes](backlog=1)
        self.read_back = self.encoded = 0
        self._show, self._loop = show, loop
        self._due_s = self._cost_s = 0.0
        self._encoding = False

    @property
    def withheld(self) -> bool:
        """A key or the config file has taken a private run out of the skeleton view."""
        controls = self._show.controls
        return self._show.config.private and controls is not None and controls.config.look.view != "skeleton"

    def wants(self) -> bool:
        return bool(self.feed.waiting) and not self._encoding and time.monotonic() >= self._due_s

    def write(self, image: Array, time_s: float) -> None:
        self.read_back += 1
        self._encoding = True
        gap_s, now_s = self._gap_s(), time.monotonic()
        self._due_s = max(self._due_s, now_s - gap_s) + gap_s  # frames come when they come, so only the mean holds
        display = self._show.presenter.display
        draw_s = display.draw_ms / 1000 if display and not display.visible else 0.0  # a window is drawn anyway
        # Decided here, on the thread that changes the view, and so for this very picture.
        self._loop.call_soon_threadsafe(self._encode, np.zeros_like(image) if self.withheld else image, draw_s)

    def close(self) -> None:
        """The server ends the streams."""

    def _gap_s(self) -> float:
        if fps := self._show.config.web.fps:
            return 1 / fps
        recent = self._show.presenter.history.recent
        if len(recent) <= _FRAMES:
            return 0.0
        busy_ms = sum(recent[-back].stages_ms[stage] for back in range(1, _FRAMES + 1) for stage in _INFERRING)
        idle = 1 - busy_ms / 1000 / _FRAMES * self._show.presenter.history.inferred.per_s(time.monotonic())
        return min(self._cost_s / max(idle, _LEAST_SHARE), _SLOWEST_S)

    def _encode(self, image: Array, draw_s: float) -> None:
        start_s = time.thread_time()
        try:
            _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])
            self.encoded += 1
            self.feed.publish(jpeg.tobytes())
        finally:
            self._cost_s += (draw_s + (time.thread_time() - start_s) / processors() - self._cost_s) * 0.2
            self._encoding = False
