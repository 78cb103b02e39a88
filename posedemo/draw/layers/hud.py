"""The HUD. It is laid out a few times a second; only its graph moves."""

from __future__ import annotations

import itertools
import time

import numpy as np

from posedemo.draw import hud
from posedemo.draw.canvas import Canvas, Mesh, Shader, quads, rectangle
from posedemo.draw.layer import Drawing, Layer
from posedemo.draw.palette import PHASE_COLOURS
from posedemo.gl.objects import Texture
from posedemo.timing import GRAPH_FRAMES, History
from posedemo.update import PHASES, Timing

REFRESH_S = 0.25
_COLOURS = np.array([(*colour, 1.0) for colour in PHASE_COLOURS]) * 0.9


class Hud(Layer):
    def open(self) -> None:
        self._mesh, self._tops = self.own(Mesh()), self.own(Texture())
        self._shader = self.own(Shader("quad", "graph", "corner"))
        self._tops_ms = np.zeros((GRAPH_FRAMES, len(PHASES)))
        self._newest: Timing | None = None
        self._layout = hud.Layout(0.0)
        self._laid_out_for: object = None
        self._time_s = self._wall_tick = 0.0

    def draw(self, drawing: Drawing) -> None:
        tableau, canvas = drawing.tableau, drawing.canvas
        if tableau.look.hud == "off" or not tableau.frame:
            return
        if tableau.time_s == self._time_s:  # the tableau's clock stands still in a pause, and the rates must fall
            self._wall_tick = time.monotonic() // REFRESH_S
        self._time_s = tableau.time_s
        wanted = (
            (tableau.look.hud, drawing.palette, canvas.size, canvas.unit_px, self.tools.atlas.edition),
            (dict(tableau.facts), len(tableau.history.inference_ms), tableau.time_s // REFRESH_S, self._wall_tick),
        )
        if wanted != self._laid_out_for:
            sheet = self.sheet(drawing)
            self._layout, self._laid_out_for = hud.lay_out(sheet, tableau, tableau.look.hud), wanted
            self._mesh.upload(quads(sheet.rows))
        self.tools.kept_sheet(canvas, self._mesh)
        if self._layout.graph and tableau.history.recent:
            self._graph(canvas, tableau.history, self._layout.graph)
        drawing.floor_px = self._layout.floor * canvas.unit_px

    def _graph(self, canvas: Canvas, history: History, box: hud.GraphBox) -> None:
        fresh = list(itertools.takewhile(lambda timing: timing is not self._newest, reversed(history.recent)))
        if fresh:
            self._newest = fresh[0]
            stages_ms = [[timing.stages_ms.get(stage, 0.0) for stage in PHASES] for timing in reversed(fresh)]
            self._tops_ms = np.vstack([self._tops_ms, np.cumsum(stages_ms, axis=1)])[-GRAPH_FRAMES:]
        tops = np.clip(self._tops_ms / box.top_ms * 255, 0, 255).astype(np.uint8)
        self._tops.upload(tops.reshape(-1, 2, 3).swapaxes(0, 1))
        x, y, width, height = (round(value * canvas.unit_px) for value in box[:4])
        self.tools.fill(canvas, self._shader, rectangle(x, y, width, height), colours=_COLOURS, height_px=float(height))
