"""What lies behind the people: the video, an empty stage, the heatmaps or the network's input."""

from __future__ import annotations

import cv2
import numpy as np

from posedemo.draw.canvas import CORNERS, Canvas, Mesh, Owner, Shader, rectangle
from posedemo.frame import Frame
from posedemo.geometry import Array, Size, Transform
from posedemo.gl.frames import FrameTextures
from posedemo.gl.objects import Texture
from posedemo.update import Heatmaps

CYCLE_S = 1.2
_HEAT_TEXELS = 256


def chosen_joint(heatmaps: Heatmaps, joint: str | None, time_s: float) -> str | None:
    return heatmaps.names[int(time_s / CYCLE_S) % len(heatmaps.names)] if joint == "cycle" else joint


def _heat(heatmaps: Heatmaps, joint: str | None) -> Array:
    logits = heatmaps.logits[..., heatmaps.names.index(joint)] if joint else heatmaps.logits.max(axis=2)
    # Colour follows the logit, since PoseNet's scores are all but 1 over much of a body.
    level = np.interp(np.nan_to_num(logits, nan=-99), (-4, 0, 6), (0, 0.42, 1)).astype(np.float32)
    # Enlarging the coarse grid here spares the GPU a cubic filter at every pixel of the window.
    zoom = max(1, _HEAT_TEXELS // max(level.shape))
    fine = cv2.resize(level, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    texels: Array = (np.clip(cv2.GaussianBlur(fine, (0, 0), zoom / 4), 0, 1) * 255).astype(np.uint8)
    return texels


def _square_to(size: Size, transform: Transform) -> Transform:
    return Transform.zoom(*size).then(transform)


class Pictures(Owner):
    def __init__(self, frames: FrameTextures) -> None:
        super().__init__()
        self._frames = frames
        self._square = self.own(Mesh(CORNERS))
        self._plain = self.own(Shader("quad", "picture", "corner"))
        self._backdrop = self.own(Shader("quad", "backdrop", "corner"))
        self._heatmap = self.own(Shader("quad", "heatmap", "corner"))
        self._heat = self.own(Texture())
        self._input = self.own(Texture(smooth=False))  # its pixels are the point
        self._heat_of: tuple[Heatmaps, str | None] | None = None
        self._input_of: Array | None = None

    def backdrop(self, canvas: Canvas) -> None:
        place = rectangle(0, 0, *canvas.size)
        halved = place.then(Transform.zoom(0.5, 0.5))
        self._square.draw(self._backdrop, canvas, place=place.matrix, to_detail=halved.matrix)

    def video(self, canvas: Canvas, frame: Frame, to_canvas: Transform, brightness: float) -> None:
        self._frames.get(frame).bind()
        self._show(canvas, _square_to(frame.size, to_canvas), brightness)

    def still(self, canvas: Canvas, image: Array, to_canvas: Transform) -> None:
        """The network's input or the inset: a picture that is not the frame, and changes less often."""
        if image is not self._input_of:
            self._input.upload(image)
            self._input_of = image
        self._input.bind()
        self._show(canvas, _square_to(self._input.size, to_canvas), 1.0)

    def heatmap(
        self, canvas: Canvas, frame: Frame, to_canvas: Transform, heatmaps: Heatmaps, joint: str | None
    ) -> None:
        if (heatmaps, joint) != self._heat_of:
            self._heat.upload(_heat(heatmaps, joint))
            self._heat_of = heatmaps, joint
        (self._heat if frame.image is None else self._frames.get(frame)).bind(0)
        self._heat.bind(1)
        rows, columns = heatmaps.logits.shape[:2]
        to_heat = _square_to(Size(columns, rows), heatmaps.to_frame).inverse()
        self._square.draw(
            self._heatmap,
            canvas,
            place=_square_to(frame.size, to_canvas).matrix,
            to_detail=_square_to(frame.size, to_heat).matrix,
            heat=1,
            brightness=float(frame.image is not None),
        )

    def _show(self, canvas: Canvas, place: Transform, brightness: float) -> None:
        # Dimmed video turns a little blue, like a room at night.
        tint = (brightness**1.15, brightness**1.05, brightness**0.8, 1.0)
        self._square.draw(self._plain, canvas, place=place.matrix, tint=tint)
