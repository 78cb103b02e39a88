"""Bones and joints."""

from __future__ import annotations

from posedemo.draw.layer import Drawing, Layer


class Skeletons(Layer):
    def draw(self, drawing: Drawing) -> None:
        look = drawing.tableau.look
        if look.skeleton:
            fine, neon = drawing.shown.picture == "heatmap" or look.view == "silhouette", "glow" in look.effects
            self.tools.strokes.skeletons(drawing.canvas, drawing.people, drawing.face, fine, neon)
