"""A photo's countdown, low enough to leave faces free, and its flash."""

from __future__ import annotations

import math

from posedemo.draw.layer import Drawing, Layer
from posedemo.draw.placard import Placard
from posedemo.draw.tools import Words


class Photo(Layer):
    def open(self) -> None:
        self._number, self._caption = self.own(Words(self.tools)), self.own(Placard(self.tools))

    def draw(self, drawing: Drawing) -> None:
        scene, canvas, palette = drawing.scene, drawing.canvas, drawing.palette
        if scene.countdown_s is not None:
            self._caption.show(drawing, scene.look.theme.countdown)
            radius_px, seconds = 0.115 * min(canvas.size), max(math.ceil(scene.countdown_s), 1)
            centre = complex(canvas.size.width / 2, drawing.floor_px - 1.2 * radius_px)
            left = max(scene.countdown_s - (seconds - 1), 0)
            self.tools.ring(canvas, centre, radius_px, left, palette.accent, palette.panel)
            self._number.set(drawing.typeface, str(seconds), 1.15 * radius_px, (1.4 + 2j) * radius_px)
            self._number.draw(canvas, centre, palette.ink)
            drawing.floor_px = centre.imag - radius_px
        if scene.flash > 0:
            sheet = self.sheet(drawing)
            sheet.panel(0, 0, sheet.width, sheet.height, 0, (1, 1, 1), 0.85 * min(scene.flash, 1))
            self.tools.sheet(canvas, sheet)
