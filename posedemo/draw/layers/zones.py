"""With the bar or the full HUD: each zone's outline, its name, and how many are in it."""

from __future__ import annotations

import numpy as np

from posedemo.draw import cards
from posedemo.draw.layer import Drawing, Layer


class Outlines(Layer):
    def draw(self, drawing: Drawing) -> None:
        tableau, canvas, palette = drawing.tableau, drawing.canvas, drawing.palette
        if tableau.look.hud not in ("bar", "full") or not (
            tableau.frame and tableau.update and tableau.update.config.analysis.zones
        ):
            return
        sheet = self.sheet(drawing)
        for zone in tableau.update.config.analysis.zones:
            points = drawing.shown.to_canvas.apply(np.array(zone.points) * tableau.frame.size)
            count = len(tableau.update.zones.get(zone.name, ()))
            colour = palette.accent if count else palette.muted
            self.tools.strokes.outline(canvas, points, canvas.unit_px * (1.5 if count else 0.9), colour)
            seen = np.clip(points, 0, canvas.size) / canvas.unit_px
            if np.ptp(seen, axis=0).all():  # --fit cover may crop all of it away
                x, y = seen[seen[:, 1].argsort()[:2]].mean(axis=0)  # on its top edge, clear of most people
                cards.zone(sheet, zone.name, count, x, y, colour)
        self.tools.sheet(canvas, sheet)
