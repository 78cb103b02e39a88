"""Draws what is written over the picture. The HUD is laid out a few times a second; only its graph moves."""

from __future__ import annotations

import itertools
import time

import numpy as np

from posedemo.config import Look
from posedemo.draw import cards, hud
from posedemo.draw.canvas import CORNERS, Canvas, Mesh, Owner, Shader, quads, rectangle
from posedemo.draw.figure import Figure
from posedemo.draw.palette import PHASE_COLOURS
from posedemo.draw.scene import Scene
from posedemo.draw.text import Atlas, Sheet
from posedemo.gl.objects import Texture
from posedemo.timing import GRAPH_FRAMES, History
from posedemo.update import PHASES, Timing

REFRESH_S = 0.25


class TimingPlot(Owner):
    def __init__(self) -> None:
        super().__init__()
        self._square = self.own(Mesh(CORNERS))
        self._shader = self.own(Shader("quad", "graph", "corner"))
        self._texture = self.own(Texture())
        self._colours = np.array([(*colour, 1.0) for colour in PHASE_COLOURS]) * 0.9
        self._tops_ms = np.zeros((GRAPH_FRAMES, len(PHASES)))
        self._newest: Timing | None = None

    def draw(self, canvas: Canvas, history: History, box: hud.GraphBox) -> None:
        if not history.recent:
            return
        fresh = list(itertools.takewhile(lambda timing: timing is not self._newest, reversed(history.recent)))
        if fresh:
            self._newest = fresh[0]
            stages_ms = [[timing.stages_ms.get(stage, 0.0) for stage in PHASES] for timing in reversed(fresh)]
            self._tops_ms = np.vstack([self._tops_ms, np.cumsum(stages_ms, axis=1)])[-GRAPH_FRAMES:]
        tops = np.clip(self._tops_ms / box.top_ms * 255, 0, 255).astype(np.uint8)
        self._texture.upload(tops.reshape(-1, 2, 3).swapaxes(0, 1))
        x, y, width, height = (round(value * canvas.unit_px) for value in box[:4])
        place = rectangle(x, y, width, height).matrix
        self._square.draw(self._shader, canvas, place=place, colours=self._colours, height_px=float(height))


class Overlay(Owner):
    def __init__(self) -> None:
        super().__init__()
        self._atlas = Atlas()
        self._texture = self.own(Texture(smooth=False))
        self._shader = self.own(Shader("sheet", "sheet", "corner", "box", "cut", "colour"))
        self._hud = self.own(Mesh())
        self._passing = self.own(Mesh())
        self._graph = self.own(TimingPlot())
        self._layout = hud.Layout(0.0)
        self._laid_out_for: object = None
        self._time_s = self._wall_tick = 0.0

    def draw(
        self, canvas: Canvas, scene: Scene, look: Look, figures: list[Figure], caption: str, attract: float
    ) -> None:
        if self._atlas.crowded:
            self._atlas.clear()
            self._laid_out_for = None
        mode = look.hud if scene.frame else "off"
        if scene.time_s == self._time_s:  # the scene's clock stands still in a pause, and the rates must fall
            self._wall_tick = time.monotonic() // REFRESH_S
        self._time_s = scene.time_s
        ticks = scene.time_s // REFRESH_S, self._wall_tick
        wanted = (
            mode,
            canvas.size,
            canvas.unit_px,
            dict(scene.facts),
            len(scene.history.inference_ms),
            ticks,
        )
        if wanted != self._laid_out_for:
            sheet = self._sheet(canvas)
            self._layout, self._laid_out_for = hud.lay_out(sheet, scene, mode), wanted
            self._hud.upload(quads(sheet.rows))

        sheet = self._sheet(canvas)
        cards.badges(sheet, figures, "mask" in look.effects)
        if attract:
            cards.invitation(sheet, attract)
        self._show(canvas, sheet)
        self._draw(canvas, self._hud)
        if self._layout.graph:
            self._graph.draw(canvas, scene.history, self._layout.graph)

        sheet = self._sheet(canvas)
        cards.corner(sheet, [scene.remark, caption], mode == "brief")
        if scene.frame is None:
            cards.splash(sheet, scene.notice, scene.progress, scene.time_s)
        elif scene.notice or scene.progress is not None:
            cards.notice(sheet, scene.notice, scene.progress, self._layout.floor)
        if scene.keys:
            cards.help_card(sheet, scene.keys)
        self._show(canvas, sheet)

    def mark_recording(self, canvas: Canvas, time_s: float) -> None:
        cards.recording(sheet := self._sheet(canvas), time_s)
        self._show(canvas, sheet)

    def _sheet(self, canvas: Canvas) -> Sheet:
        return Sheet(self._atlas, canvas.size, canvas.unit_px)

    def _show(self, canvas: Canvas, sheet: Sheet) -> None:
        self._passing.upload(quads(sheet.rows))
        self._draw(canvas, self._passing)

    def _draw(self, canvas: Canvas, mesh: Mesh) -> None:
        if self._atlas.changed:
            self._texture.upload(self._atlas.pixels)
            self._atlas.changed = False
        self._texture.bind()
        mesh.draw(self._shader, canvas, atlas_px=tuple(map(float, self._texture.size)))
