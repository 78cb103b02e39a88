"""Bones and joints."""

from __future__ import annotations

from posedemo.draw.layer import Drawing, Layer


class Skeletons(Layer):
    def draw(self, drawing: Drawing) -> None:
        fine, neon = drawing.shown.picture == "heatmap", "glow" in drawing.tableau.look.effects
        self.tools.strokes.skeletons(drawing.canvas, drawing.people, drawing.face, fine, neon)
