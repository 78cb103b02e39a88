"""Sparks and strands along a limb's recent path.

The path is sampled here and handed over as attributes: indexing an array of uniforms would take Mali-400 past its
limit of 512 vertex instructions.
"""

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
_SEEDS = np.random.default_rng(0).random((_SPARKS, 4))
_TURNS = (np.arange(_SPARKS) + 0.5) / _SPARKS  # when in a lifetime each is born: never just on a sample
_REROLL = np.array([0.8567, 0.7339, 0.6287, 0.5386])
_GENERATIONS = 32  # then the sparks repeat
_TRAIL_SAMPLES = 44
_STRANDS = (0.1, 0.28, 0.46, 0.64, 0.82, 1.0)  # their places on the limb, 1 at the tip


def spark_times(time_s: float) -> Array:
    """On a fixed grid, so that a spark's birthplace is the same in every frame. The first lies ahead."""
    return (time_s // STEP_S + 1 - np.arange(_SPARK_SAMPLES)) * STEP_S


def trail_times(time_s: float) -> Array:
    return time_s - np.arange(_TRAIL_SAMPLES) * STEP_S


def side_colours(shades: Shades, side: str) -> tuple[Colour, Colour]:
    return (shades.left, shades.right) if side == "left" else (shades.right, shades.middle)


def paths(wake: Wake, times_s: Array, to_canvas: Transform, canvas: Canvas) -> dict[str, Array]:
    """By joint: x, y, strength and the person's height at each time."""
    found = wake.at(times_s)
    found[..., :2] = to_canvas.apply(found[..., :2])
    found[..., 3] = np.clip(found[..., 3] * to_canvas.scale, 1, 1.3 * min(canvas.size))
    return dict(zip(FOLLOWED, found, strict=True))


def _living_sparks(path: Array, time_s: float, salt: float) -> Array:
    """Rows of particles.vert's attributes."""
    generation, age = np.divmod(time_s / SPARK_LIFE_S - _TURNS, 1)
    dice = _SEEDS + (generation % _GENERATIONS + salt)[:, None] * _REROLL
    dice -= np.floor(dice)
    spent = age / (0.4 + 0.6 * dice[:, 3])
    back = (age * SPARK_LIFE_S + (time_s // STEP_S + 1) * STEP_S - time_s) / STEP_S
    index = back.astype(int)
    newer, older, oldest = (path.take(index + step, axis=0) for step in range(3))
    birth = newer + (older - newer) * (back - index)[:, None]
    birth[:, 2] = np.minimum(newer[:, 2], older[:, 2])
    swing = (older - oldest)[:, :2] * ((oldest[:, 2] > 0) / birth[:, 3] * (SPARK_LIFE_S / STEP_S))[:, None]
    rows: Array = np.column_stack([dice, birth, swing, age, spent])[(spent < 1) & (birth[:, 2] > 0)]
    return rows


class _Spline:
    """The strands of one limb as one triangle strip. A cubic B-spline rounds off the keypoints' shiver."""

    def __init__(self) -> None:
        rows = []
        for place in _STRANDS:
            strip = [(age, side, place) for age in np.linspace(0, 1, 127 if place == 1 else 41) for side in (-1, 1)]
            rows += [strip[0], *strip, strip[-1]]  # doubled ends join the strips with empty triangles
        age, _, place = np.array(rows).T
        back = age * np.where(place == 1, 1, 0.35 + 0.5 * place) * (_TRAIL_SAMPLES - 2)
        self._fixed = np.column_stack([rows, back])
        whole, t, s = back.astype(int), back % 1, 1 - back % 1
        # Row n + 1 picks sample n. The one before the first is mirrored, so that the curve starts on the limb.
        pick = np.eye(_TRAIL_SAMPLES)
        pick = np.vstack([2 * pick[0] - pick[1], pick, pick[-1]])
        a, b, c, d = (pick[whole + step].T for step in range(4))
        here = (a * s**3 + b * (4 + t * t * (3 * t - 6)) + c * (4 + s * s * (3 * s - 6)) + d * t**3) / 6
        motion = ((b - a) * s * s + (c - b) * (1 + 2 * s * t) + (d - c) * t * t) / 2
        weights = np.stack([np.vstack([part * place, part * (1 - place)]).T for part in (here, motion)], axis=1)
        self._weights = weights.reshape(-1, 2 * _TRAIL_SAMPLES).astype(np.float32)
        near = np.clip(whole + np.arange(-1, 3)[:, None], 0, _TRAIL_SAMPLES - 1)
        self._rests_on = np.vstack([near, near + _TRAIL_SAMPLES * (place < 1)])

    def vertices(self, tip: Array, root: Array) -> Array:
        """Of trails.vert."""
        samples = np.vstack([tip, root]).astype(np.float32)
        vertices = np.hstack([self._fixed, (self._weights @ samples).reshape(-1, 8)])
        vertices[:, 6] = samples[:, 2].take(self._rests_on).min(axis=0)  # as strong as its weakest sample
        return vertices


class Lights(Owner):
    def __init__(self) -> None:
        super().__init__()
        self._spline = _Spline()
        self._sparks = self.own(Mesh())
        self._strands = self.own(Mesh(mode=gl.GL_TRIANGLE_STRIP))
        self._particles = self.own(Shader("particles", "particles", "corner", "dice", "birth", "course"))
        self._trails = self.own(Shader("trails", "trails", "strand", "here", "motion"))

    def sparks(self, canvas: Canvas, path: Array, time_s: float, colours: tuple[Colour, Colour], salt: float) -> None:
        """`path` is at spark_times(). `salt` makes its sparks its own."""
        if path[:, 2].any():
            self._sparks.upload(quads(_living_sparks(path, time_s, salt)))
            self._sparks.draw(self._particles, canvas, young=colours[0], old=colours[1])

    def strands(self, canvas: Canvas, tip: Array, root: Array, colours: tuple[Colour, Colour]) -> None:
        """`tip` and `root` are paths at trail_times()."""
        if tip[:, 2].any():
            self._strands.upload(self._spline.vertices(tip, root))
            self._strands.draw(self._trails, canvas, young=colours[0], old=colours[1])
