"""Strands of light behind forearms and shins."""

from __future__ import annotations

from posedemo.draw.layer import Drawing, Layer
from posedemo.draw.lights import Limb, paths, side_colours, trail_times


class Trails(Layer):
    def draw(self, drawing: Drawing) -> None:
        canvas, times_s = drawing.canvas, trail_times(drawing.tableau.time_s, drawing.dial("trails", "length"))
        limbs = []
        for wake in drawing.wakes:
            path = paths(wake, times_s, drawing.shown.to_canvas, canvas)
            for tip, root in (("ankle", "knee"), ("wrist", "elbow")):
                for side in ("right", "left"):
                    limbs.append(Limb(path[f"{side}_{tip}"], path[f"{side}_{root}"], side_colours(wake.shades, side)))
        self.tools.lights.strands(canvas, limbs, drawing.dial("trails", "width"))
