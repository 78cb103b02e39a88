"""Where inference lags far behind the video, a small picture shows its last poses on the frame they came from."""

from __future__ import annotations

import cv2

from posedemo.config import Look
from posedemo.draw.canvas import Canvas
from posedemo.draw.hud import MARGIN
from posedemo.draw.scene import Scene
from posedemo.geometry import Array, Size, Transform, letterbox
from posedemo.update import Result

LABEL = "Last inferred frame"
_LAG_MS = 300
_SHARE = 0.3  # of the window's sides
_BELOW_CAPTIONS = 52


class Inset:
    def __init__(self) -> None:
        self._made: tuple[Result, Size, Array] | None = None

    def of(self, canvas: Canvas, scene: Scene, look: Look) -> tuple[Array, Transform] | None:
        """The small picture, and the way from its pixels to the canvas. Only the camera view has one."""
        result, recent = scene.result, scene.history.recent
        slow = len(recent) > 1 and min(recent[-1].pose_age_ms, recent[-2].pose_age_ms) > _LAG_MS
        moving = result and scene.frame is not result.frame and not result.frame.still
        if not (result and slow and moving and look.view == "camera" and look.hud != "off"):
            return None
        scale = letterbox(result.frame.size, canvas.size).scale * _SHARE
        size = Size(*(max(1, round(side * scale)) for side in result.frame.size))
        if result.frame.image is None:
            return None
        if not self._made or self._made[:2] != (result, size):
            self._made = result, size, cv2.resize(result.frame.image, size, interpolation=cv2.INTER_AREA)
        left, top = (
            canvas.size.width - size.width - MARGIN * canvas.unit_px,
            (MARGIN + _BELOW_CAPTIONS) * canvas.unit_px,
        )
        return self._made[2], letterbox(size, size, look.mirror).then(Transform.shift(round(left), round(top)))
