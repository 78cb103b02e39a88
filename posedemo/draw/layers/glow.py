"""The light around the bones, which breathes."""

from __future__ import annotations

import math

from posedemo.draw.layer import Drawing, Layer


class Glow(Layer):
    def draw(self, drawing: Drawing) -> None:
        breath = 1 + 0.12 * math.sin(drawing.tableau.time_s * math.tau / 2.4)
        fine = drawing.shown.picture == "heatmap"
        strength, reach = breath * drawing.dial("glow", "strength"), drawing.dial("glow", "reach")
        self.tools.strokes.halos(drawing.canvas, drawing.people, drawing.face, fine, strength, reach)
