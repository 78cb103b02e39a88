"""Each tracked person's id."""

from __future__ import annotations

from posedemo.draw import cards
from posedemo.draw.layer import Drawing, Layer


class Badges(Layer):
    def draw(self, drawing: Drawing) -> None:
        if drawing.tableau.look.theme.badges and drawing.tableau.look.skeleton and drawing.people:
            cards.badges(sheet := self.sheet(drawing), drawing.people, drawing.masked)
            self.tools.sheet(drawing.canvas, sheet)
