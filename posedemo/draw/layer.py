"""What a layer is, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from posedemo.config.layers import LAYERS
from posedemo.config.look import BODY_VIEWS
from posedemo.draw.canvas import Canvas, Owner
from posedemo.draw.dials import Dials
from posedemo.draw.figure import Figure
from posedemo.draw.lettering import Typeface
from posedemo.draw.motion import Wake
from posedemo.draw.palette import Palette
from posedemo.draw.shapes import Shape
from posedemo.draw.strokes import Face
from posedemo.draw.tableau import Tableau
from posedemo.draw.text import Sheet
from posedemo.draw.tools import Tools
from posedemo.draw.viewing import Shown


@dataclass
class Drawing:
    """One draw of a tableau."""

    tableau: Tableau
    canvas: Canvas
    palette: Palette
    typeface: Typeface
    shown: Shown
    people: list[Figure]  # on the canvas
    wakes: Iterable[Wake]  # in the frame
    shapes: Callable[[], list[Shape]]  # in the frame; worked out only if something asks
    dials: Dials
    floor_px: float  # a layer that writes along the bottom raises it, and the next keeps above

    def dial(self, effect: str, name: str) -> float:
        """A built-in effect's parameter."""
        value = self.dials.value(f"{effect}.{name}", LAYERS[effect].parameters[name])
        assert not isinstance(value, tuple)
        return value

    @property
    def masked(self) -> bool:
        return any(LAYERS[effect].face for effect in self.tableau.look.effects)

    @property
    def face(self) -> Face:
        """Without --faces, only a figure on the empty stage keeps a ring: it would be headless."""
        if self.masked:
            return "bare"
        look = self.tableau.look
        headless = self.shown.picture == "stage" and look.view not in BODY_VIEWS
        return "marked" if look.faces else "ring" if headless else "bare"


class Layer(Owner):
    """It makes its GL objects in open(), and own()s them."""

    def __init__(self, tools: Tools) -> None:
        super().__init__()
        self.tools = tools

    def open(self) -> None:
        pass

    def draw(self, drawing: Drawing) -> None:
        raise NotImplementedError

    def sheet(self, drawing: Drawing) -> Sheet:
        return Sheet(self.tools.atlas, drawing.canvas.size, drawing.canvas.unit_px, drawing.palette)
