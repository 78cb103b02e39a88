"""Particles and trails. The meshes never change: the vertex shaders lay them along a limb's recent path."""

from __future__ import annotations

import numpy as np

from posedemo.draw.canvas import Canvas, Mesh, Owner, Shader, quads
from posedemo.draw.motion import FOLLOWED, Wake
from posedemo.draw.palette import Colour, Shades
from posedemo.geometry import Array, Transform
from posedemo.gl.api import gl

STEP_S = 1 / 30
SPARK_LIFE_S = 1.6
_SPARKS = 480  # for each wrist
_SPARK_SAMPLES = round(SPARK_LIFE_S / STEP_S) + 4
_GENERATIONS = 32  # then the sparks repeat, so time can wrap there with no seam
_TRAIL_SAMPLES = 44  # two paths of them fit the 128 uniforms that ES 2.0 guarantees
_STRANDS = (0.1, 0.28, 0.46, 0.64, 0.82, 1.0)


def _spark_vertices() -> Array:
    vertices = quads(np.random.default_rng(0).random((_SPARKS, 4)))
    vertices[:, 2] = np.arange(_SPARKS).repeat(6) / _SPARKS
    return vertices


def _strand_vertices() -> Array:
    rows = []
    for place in _STRANDS:
        ages = np.linspace(0, 1, 127 if place == 1 else 41)
        strip = [(age, side, place, 0) for age in ages for side in (-1, 1)]
        rows += [strip[0], *strip, strip[-1]]  # doubled ends join the strips with empty triangles
    return np.array(rows)


def spark_times(time_s: float) -> Array:
    """On a fixed grid, so that a spark's birthplace is the same in every frame. The first lies ahead."""
    return (time_s // STEP_S + 1 - np.arange(_SPARK_SAMPLES)) * STEP_S


def trail_times(time_s: float) -> Array:
    return time_s - np.arange(_TRAIL_SAMPLES) * STEP_S


def _side_colours(shades: Shades, side: str) -> tuple[Colour, Colour]:
    return (shades.left, shades.right) if side == "left" else (shades.right, shades.middle)


def _paths(wake: Wake, times_s: Array, to_canvas: Transform, canvas: Canvas) -> dict[str, Array]:
    paths = wake.at(times_s)
    paths[..., :2] = to_canvas.apply(paths[..., :2])
    paths[..., 3] = np.clip(paths[..., 3] * to_canvas.scale, 1, 1.3 * min(canvas.size))
    return dict(zip(FOLLOWED, paths, strict=True))


class Lights(Owner):
    def __init__(self) -> None:
        super().__init__()
        self._sparks = self.own(Mesh(_spark_vertices()))
        self._strands = self.own(Mesh(_strand_vertices(), gl.GL_TRIANGLE_STRIP))
        self._particles = self.own(
            Shader("particles", "particles", "corner", "seed", SAMPLES=_SPARK_SAMPLES, GENERATIONS=_GENERATIONS)
        )
        self._trails = self.own(Shader("trails", "trails", "strand", SAMPLES=_TRAIL_SAMPLES))

    def particles(self, canvas: Canvas, wake: Wake, to_canvas: Transform, time_s: float) -> None:
        times_s = spark_times(time_s)
        paths = _paths(wake, times_s, to_canvas, canvas)
        for salt, side in enumerate(("left", "right")):
            path = paths[f"{side}_wrist"]
            # The first sample holds the present: carry it on to its own time.
            path[0, :2] += (path[0] - path[1])[:2] * (times_s[0] - time_s) / max(time_s - times_s[1], 1e-4)
            self.sparks(canvas, path, time_s, _side_colours(wake.shades, side), salt + wake.shades.left[0])

    def trails(self, canvas: Canvas, wake: Wake, to_canvas: Transform, time_s: float) -> None:
        paths = _paths(wake, trail_times(time_s), to_canvas, canvas)
        for tip, root in (("ankle", "knee"), ("wrist", "elbow")):
            for side in ("right", "left"):
                colours = _side_colours(wake.shades, side)
                self.strands(canvas, paths[f"{side}_{tip}"], paths[f"{side}_{root}"], colours)

    def sparks(self, canvas: Canvas, path: Array, time_s: float, colours: tuple[Colour, Colour], salt: float) -> None:
        """`path` has x, y, strength and the person's height at each of spark_times()."""
        if path[:, 2].any():
            lead_s = (time_s // STEP_S + 1) * STEP_S - time_s
            clock = (time_s / SPARK_LIFE_S % _GENERATIONS, lead_s / SPARK_LIFE_S, STEP_S / SPARK_LIFE_S)
            young, old = colours
            self._sparks.draw(self._particles, canvas, path=path, clock=clock, salt=salt, young=young, old=old)

    def strands(self, canvas: Canvas, tip: Array, root: Array, colours: tuple[Colour, Colour]) -> None:
        """`tip` and `root` are paths at trail_times()."""
        if tip[:, 2].any():
            self._strands.draw(self._trails, canvas, tip=tip, root=root, young=colours[0], old=colours[1])
