"""The kiosk's invitation: comets circle the words, over a spot to stand on. Nothing looks like a body."""

from __future__ import annotations

import math

import numpy as np

from posedemo.draw.canvas import CORNERS, Canvas, Mesh, Owner, Shader, rectangle
from posedemo.draw.lights import Lights, spark_times, trail_times
from posedemo.draw.palette import PEOPLE
from posedemo.geometry import Array, Size

_LAP_S = 4.2
_COMETS = 3


def _orbit(times_s: Array, comet: int, size: Size, radius: float, strength: float) -> Array:
    angle = (times_s / _LAP_S + comet / _COMETS) * math.tau
    short_px = min(size)
    wide_px, tall_px = min(0.43 * size.width, 0.66 * short_px), min(0.26 * size.height, 0.42 * short_px)
    sway = np.sin(times_s * 0.53 + comet * 2.1)
    swell = radius + (1 - radius) * 0.8 * np.sin(times_s * 2.3 + comet)  # the strands fan out and twist
    x = np.cos(angle) * wide_px * swell
    y = (np.sin(angle) + 0.14 * np.sin(3 * angle + times_s)) * tall_px * swell + 0.2 * sway * x
    ones = np.ones_like(x)
    return np.column_stack([x + size.width / 2, y + size.height * 0.43, ones * strength, ones * short_px * 0.9])


class Attract(Owner):
    def __init__(self, lights: Lights) -> None:
        super().__init__()
        self._lights = lights
        self._square = self.own(Mesh(CORNERS))
        self._ripples = self.own(Shader("quad", "ripples", "corner"))

    def draw(self, canvas: Canvas, time_s: float, opacity: float) -> None:
        if not opacity:
            return
        size, short_px = canvas.size, min(canvas.size)
        floor = rectangle(
            size.width / 2 - 0.5 * short_px, size.height * 0.86 - 0.11 * short_px, short_px, 0.22 * short_px
        )
        self._square.draw(
            self._ripples,
            canvas,
            place=floor.matrix,
            to_detail=rectangle(-1, -1, 2, 2).matrix,
            state=(time_s / 1.6 % 1, opacity),
        )
        for comet, shades in enumerate(PEOPLE[:_COMETS]):
            colours = shades.left, shades.right
            tip, root = (_orbit(trail_times(time_s), comet, size, radius, opacity) for radius in (1, 0.84))
            self._lights.strands(canvas, tip, root, colours)
            path = _orbit(spark_times(time_s), comet, size, 1, opacity)
            self._lights.sparks(canvas, path, time_s, colours, float(comet))
