"""This module draws particles (sparks) and trails (strands) along a limb's recent path.

The path is sampled on the CPU and passed as vertex attributes, because indexing an array of uniforms would exceed
Mali-400's limit of 512 vertex instructions.
"""

from __future__ import annotations

import math
import random
from functools import cache
from typing import NamedTuple

import numpy as np

from posedemo.draw.canvas import Canvas, DrawProgram, Mesh, ResourceOwner, quads
from posedemo.draw.limb_history import TRAIL_JOINTS, JointTrail
from posedemo.draw.palette import Colour, PersonColours
from posedemo.geometry import Array, Transform
from posedemo.gl.api import gl

STEP_S = 1 / 30
SPARK_LIFE_S = 1.6
_SPARKS = 480  # for each wrist
_SPARK_SAMPLES = round(SPARK_LIFE_S / STEP_S) + 4
_DICE = random.Random(0)  # Importing NumPy's generator would cost megabytes.
_SEEDS = np.array([[_DICE.random() for _ in range(4)] for _ in range(_SPARKS)])
# The golden ratio spreads the births evenly over time, whatever fraction of the sparks is shown.
_RANKS = np.arange(_SPARKS) * 0.618034 % 1
_SEED_STEPS = np.array([0.8567, 0.7339, 0.6287, 0.5386])
_GENERATIONS = 32  # The sparks repeat after this many lifetimes.
_TRAIL_SAMPLES = 44
_STRANDS = (0.1, 0.28, 0.46, 0.64, 0.82, 1.0)  # These are positions along the limb, with 1 at the tip.


def spark_times(time_s: float, ahead_s: float = 0.0) -> Array:
    """Returns the times at which to sample a wrist's path, newest first. The first is beyond `ahead_s` from now.

    They lie on a fixed grid, so that a spark's birthplace is the same in every frame.
    """
    return (_newest_sample(time_s + ahead_s) - np.arange(_SPARK_SAMPLES + math.ceil(ahead_s / STEP_S))) * STEP_S


def _newest_sample(time_s: float) -> float:
    return time_s // STEP_S + 1


def trail_times(time_s: float, length_s: float = 1.4) -> Array:
    """Returns the times at which to sample a limb's path, newest first."""
    return time_s - np.arange(_TRAIL_SAMPLES) * (length_s / (_TRAIL_SAMPLES - 2))


def side_colours(colours: PersonColours, side: str) -> tuple[Colour, Colour]:
    return (colours.left, colours.right) if side == "left" else (colours.right, colours.middle)


def paths(trail: JointTrail, times_s: Array, to_canvas: Transform, canvas: Canvas) -> dict[str, Array]:
    """Returns each joint's path on the canvas: a row of x, y, strength and the person's height for each time."""
    samples = trail.at(times_s)
    samples[..., :2] = to_canvas.apply(samples[..., :2])
    samples[..., 3] = np.clip(samples[..., 3] * to_canvas.scale, 1, 1.3 * min(canvas.size))
    return dict(zip(TRAIL_JOINTS, samples, strict=True))


class WristPath(NamedTuple):
    """The recent path of a point that emits sparks."""

    path: Array  # It is sampled at spark_times().
    colours: tuple[Colour, Colour]  # A spark fades from the first to the second.
    salt: float  # It offsets the random numbers, so that each wrist's sparks differ.


class LimbPath(NamedTuple):
    """The recent paths of both ends of a limb that leaves a trail."""

    tip: Array  # Both paths are sampled at trail_times().
    root: Array
    colours: tuple[Colour, Colour]


def _spark_rows(wrist: WristPath, time_s: float, ahead_s: float, amount: float) -> Array:
    """Returns a row of particles.vert's attributes for each spark that is alive now, or is born within `ahead_s`."""
    births_per_s = _SPARKS / SPARK_LIFE_S
    first = round(time_s * births_per_s) - _SPARKS
    serials = np.arange(first, round((time_s + ahead_s) * births_per_s))
    born_s = (serials + 0.5) / births_per_s  # With the half, no birth falls exactly on a sample.
    age = (time_s - born_s) / SPARK_LIFE_S
    generation, slot = np.divmod(serials, _SPARKS)
    dice = _SEEDS.take(slot, axis=0) + (generation % _GENERATIONS + wrist.salt)[:, None] * _SEED_STEPS
    dice -= np.floor(dice)
    life = 0.4 + 0.6 * dice[:, 3]
    samples_back = _newest_sample(time_s + ahead_s) - born_s / STEP_S
    index = samples_back.astype(int)
    newer, older, oldest = (wrist.path.take(index + step, axis=0) for step in range(3))
    birth = newer + (older - newer) * (samples_back - index)[:, None]
    birth[:, 2] = np.minimum(newer[:, 2], older[:, 2])
    swing = (older - oldest)[:, :2] * ((oldest[:, 2] > 0) / birth[:, 3] * (SPARK_LIFE_S / STEP_S))[:, None]
    young, old = wrist.colours
    colours = np.broadcast_to((*young, 0, *old, 0), (len(serials), 8))
    shown = (age < life) & (birth[:, 2] > 0) & (amount > _RANKS[slot])
    rows: Array = np.column_stack([dice, birth, swing, age, life, colours])[shown]
    return rows


def spark_vertices(wrists: list[WristPath], time_s: float, ahead_s: float = 0.0, amount: float = 1.0) -> Array:
    """Returns the vertices of the wrists' sparks. They can be drawn at any time up to `ahead_s` after `time_s`."""
    rows = [_spark_rows(wrist, time_s, ahead_s, amount) for wrist in wrists if wrist.path[:, 2].any()]
    return quads(np.vstack(rows) if rows else ())


class _Spline:
    """Builds a limb's strands as one triangle strip. A cubic B-spline smooths the keypoints' jitter."""

    def __init__(self) -> None:
        points: list[tuple[float, float]] = []
        strip = []  # Each vertex is a point's index and a side.
        for position in _STRANDS:
            ages = np.linspace(0, 1, 127 if position == 1 else 41)
            strand = [(len(points) + index, side) for index in range(len(ages)) for side in (-1, 1)]
            strip += [strand[0], *strand, strand[-1]]  # Doubled ends join the strands with degenerate triangles.
            points += [(each, position) for each in ages]
        self._strip_points, self._strip_sides = np.array(strip).T
        age, place = np.array(points).T
        samples_back = age * np.where(place == 1, 1, 0.35 + 0.5 * place) * (_TRAIL_SAMPLES - 2)
        self._fixed = np.column_stack([age, np.zeros_like(age), place, samples_back]).astype(np.float32)
        faded = np.clip((age - 0.05) / 0.65, 0, 1)
        faded *= faded * (3 - 2 * faded)
        self._fading = np.column_stack([1 - faded, faded]).astype(np.float32)
        whole = samples_back.astype(int)
        t = samples_back % 1
        s = 1 - samples_back % 1
        # Row n + 1 picks sample n. The one before the first is mirrored, so that the curve starts on the limb.
        pick = np.eye(_TRAIL_SAMPLES)
        pick = np.vstack([2 * pick[0] - pick[1], pick, pick[-1]])
        a, b, c, d = (pick[whole + step].T for step in range(4))
        here = (a * s**3 + b * (4 + t * t * (3 * t - 6)) + c * (4 + s * s * (3 * s - 6)) + d * t**3) / 6
        motion = ((b - a) * s * s + (c - b) * (1 + 2 * s * t) + (d - c) * t * t) / 2
        weights = np.stack([np.vstack([part * place, part * (1 - place)]).T for part in (here, motion)], axis=1)
        self._weights = weights.reshape(-1, 2 * _TRAIL_SAMPLES).astype(np.float32)
        near = np.clip(whole + np.arange(-1, 3)[:, None], 0, _TRAIL_SAMPLES - 1)
        self._support = np.vstack([near, near + _TRAIL_SAMPLES * (place < 1)])

    def vertices(self, limbs: list[LimbPath]) -> Array:
        """Returns the vertices of these limbs' strands, as trails.vert reads them."""
        samples = np.array([(limb.tip, limb.root) for limb in limbs], np.float32).reshape(len(limbs), -1, 4)
        points: Array = np.zeros((len(limbs), len(self._fixed), 16), np.float32)
        points[..., :4] = self._fixed
        points[..., 4:12] = (self._weights @ samples).reshape(len(limbs), -1, 8)
        # A point is as strong as the weakest sample that it depends on.
        points[..., 6] = samples[..., 2].take(self._support, axis=1).min(axis=1)
        points[..., 12:15] = self._fading @ np.array([limb.colours for limb in limbs], np.float32)
        vertices: Array = points.take(self._strip_points, axis=1)
        vertices[..., 1] = self._strip_sides
        return vertices.reshape(-1, 16)


_spline = cache(_Spline)  # It is made when strands are first drawn.


class LightPainter(ResourceOwner):
    """Draws sparks and strands.

    Each kind takes one draw call for all people, since a call into GL costs more than these vertices do.
    """

    def __init__(self) -> None:
        super().__init__()
        self._strands = self.own(Mesh(mode=gl.GL_TRIANGLE_STRIP))
        self._particles = self.own(
            DrawProgram("particles", "particles", "corner", "dice", "birth", "course", "young", "old")
        )
        self._trails = self.own(DrawProgram("trails", "trails", "strand", "here", "motion", "colour"))

    def sparks(
        self,
        canvas: Canvas,
        mesh: Mesh,
        elapsed_s: float = 0.0,
        opacity: float = 1.0,
        size: float = 1.0,
        gravity: float = 1.0,
    ) -> None:
        """Draws a mesh of spark_vertices(), as it is `elapsed_s` after the time that they were made for."""
        mesh.draw(
            self._particles, canvas, elapsed=elapsed_s / SPARK_LIFE_S, opacity=opacity, size=size, gravity=gravity
        )

    def strands(self, canvas: Canvas, limbs: list[LimbPath], width: float = 1.0) -> None:
        visible = [limb for limb in limbs if limb.tip[:, 2].any()]
        if visible:
            self._strands.upload(_spline().vertices(visible))
            self._strands.draw(self._trails, canvas, breadth=width)
