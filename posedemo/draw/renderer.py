"""Draws a tableau through the table of layers in config/layers.py."""

from __future__ import annotations

import pkgutil

from posedemo.config.layers import LAYERS
from posedemo.draw import assets, cards
from posedemo.draw.canvas import Canvas, Owner
from posedemo.draw.figure import figures
from posedemo.draw.layer import Drawing, Layer
from posedemo.draw.motion import Motion
from posedemo.draw.palette import palette_of, rgb
from posedemo.draw.tableau import Tableau
from posedemo.draw.text import Sheet
from posedemo.draw.tools import Tools
from posedemo.draw.viewing import shown
from posedemo.geometry import Size, Transform
from posedemo.gl.driver import Driver
from posedemo.gl.frames import FrameTextures

_IDENTITY = Transform.shift(0, 0)


class Renderer:
    def __init__(self, frames: FrameTextures) -> None:
        self.motion = Motion()
        self._es3 = Driver.current().es >= (3, 0)
        self._layers: dict[str, Layer] = {}
        with Owner() as parts:
            self._tools = parts.own(Tools(frames))
            for name, entry in LAYERS.items():
                self._layers[name] = parts.own(pkgutil.resolve_name(f"{__package__}.layers.{entry.layer}")(self._tools))
                self._layers[name].open()
            self._parts = parts.pop_all()

    def follow(self, tableau: Tableau) -> None:
        """Takes note of a tableau that is not drawn, so that a later one has its trails. draw() does it too."""
        frame = tableau.frame
        if frame and any(LAYERS[effect].moving for effect in tableau.look.effects):
            people = figures(tableau.poses, tableau.threshold, _IDENTITY, palette_of(tableau.look.theme))
            self.motion.add(tableau.time_s, people, frame.shot, frame.still)
        else:
            self.motion.wakes.clear()

    def draw(self, tableau: Tableau, size: Size, scale: float) -> None:
        """Into framebuffer 0, which has `size` pixels, and `scale` of them to one of the desktop's units."""
        self.follow(tableau)
        if min(size) < 1:
            return
        look, palette = tableau.look, palette_of(tableau.look.theme)
        canvas = Canvas(size, scale, look.rotate_deg)
        canvas.begin(
            self._es3, rgb(look.background if isinstance(look.background, str) and not look.transparent else "#000000")
        )
        if self._tools.atlas.crowded:
            self._tools.atlas.clear()
        view = shown(tableau, canvas.size)
        people = figures(view.poses, tableau.threshold, view.to_canvas, palette)
        typeface, wakes = assets.typeface(look.theme), self.motion.wakes.values()
        drawing = Drawing(tableau, canvas, palette, typeface, view, people, wakes, canvas.size.height)
        for name, entry in LAYERS.items():
            if (name in look.effects or not entry.key) and (entry.in_photo or not tableau.photo):
                self._layers[name].draw(drawing)

    def mark_recording(self, tableau: Tableau, size: Size, scale: float) -> None:
        """Right after draw(), once the picture has been read back: the mark is not for the recording."""
        canvas = Canvas(size, scale, tableau.look.rotate_deg)
        sheet = Sheet(self._tools.atlas, canvas.size, canvas.unit_px, palette_of(tableau.look.theme))
        cards.recording(sheet, tableau.time_s)
        self._tools.sheet(canvas, sheet)

    def close(self) -> None:
        self._parts.close()
