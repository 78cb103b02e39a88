"""With the full HUD: each zone's outline, its name, and how many are in it."""

from __future__ import annotations

import numpy as np

from posedemo.draw import cards
from posedemo.draw.layer import Drawing, Layer


class Zones(Layer):
    def draw(self, drawing: Drawing) -> None:
        scene, canvas, palette = drawing.scene, drawing.canvas, drawing.palette
        if scene.look.hud != "full" or not (scene.frame and scene.update and scene.update.config.analysis.zones):
            return
        sheet = self.sheet(drawing)
        for zone in scene.update.config.analysis.zones:
            points = drawing.shown.to_canvas.apply(np.array(zone.points) * scene.frame.size)
            count = len(scene.update.zones.get(zone.name, ()))
            colour = palette.accent if count else palette.muted
            self.tools.strokes.outline(canvas, points, canvas.unit_px * (1.5 if count else 0.9), colour)
            seen = np.clip(points, 0, canvas.size) / canvas.unit_px
            if np.ptp(seen, axis=0).all():  # --fit cover may crop all of it away
                x, y = seen[seen[:, 1].argsort()[:2]].mean(axis=0)  # on its top edge, clear of most people
                cards.zone(sheet, zone.name, count, x, y, colour)
        self.tools.sheet(canvas, sheet)
