"""A ring over the head that fills while a gesture is held."""

from __future__ import annotations

from posedemo.draw.layer import Drawing, Layer
from posedemo.draw.palette import against

_BADGE = 21  # its height, in units of layout


class Holds(Layer):
    def draw(self, drawing: Drawing) -> None:
        scene, canvas = drawing.scene, drawing.canvas
        holds = scene.update.holds if scene.update and scene.countdown_s is None else {}
        for figure in drawing.people:
            if hold := holds.get(figure.id):
                radius_px = min(max(0.045 * figure.height_px, 12 * canvas.unit_px), 30 * canvas.unit_px)
                top = figure.top(drawing.masked) - 1j * canvas.unit_px * (6 + _BADGE * scene.look.theme.badges)
                x = min(max(top.real, radius_px), canvas.size.width - radius_px)
                y = max(top.imag - radius_px, 1.2 * radius_px)
                colour = figure.shades.left
                ground = figure.shades.middle if hold.progress >= 1 else against(colour)
                self.tools.ring(canvas, complex(x, y), radius_px, hold.progress, colour, ground)
