"""Where a person is, and how far that is from a zone or from the screen. Points are complex numbers, x + iy."""

from __future__ import annotations

import functools
import math

from posedemo.config.analysis import Zone
from posedemo.geometry import Size
from posedemo.pose import KEYPOINTS, Pose

SURE_SCORE = 0.3  # below it, a joint is the network's guess
MARGIN = 0.04  # of the frame's shorter side: how far past an edge someone has to go to be out again


def _joints(*parts: str) -> list[int]:
    return [index for index, name in enumerate(KEYPOINTS) if name.endswith(parts)]


_LEVELS = [*map(_joints, ("ankle", "knee", "hip", "shoulder")), _joints("nose", "eye", "ear", "elbow", "wrist")]
_TORSO = _joints("shoulder", "hip")

Rows = list[list[float]]  # x, y, score


def _mean(rows: Rows, joints: list[int], size: Size) -> complex | None:
    """Of the sure ones, within the frame: networks put feet beyond its edge, where no zone can reach."""
    points = [complex(x, y) for x, y, score in map(rows.__getitem__, joints) if score >= SURE_SCORE]
    if not points or not math.isfinite(abs(mean := sum(points) / len(points))):
        return None
    return complex(min(max(mean.real, 0.01), size.width - 0.01), min(max(mean.imag, 0.01), size.height - 0.01))


def footing(pose: Pose, size: Size) -> tuple[int, complex | None]:
    """The feet, or the lowest joints seen, and how many levels above the feet those are."""
    rows = pose.keypoints.tolist()
    for level, joints in enumerate(_LEVELS):
        if (point := _mean(rows, joints, size)) is not None:
            return level, point
    return len(_LEVELS), None


def off_screen(pose: Pose, size: Size, visible: tuple[float, float]) -> float:
    """How far the torso is outside the visible part, in shorter sides of the frame. 0 is inside."""
    point = _mean(pose.keypoints.tolist(), _TORSO, size) or footing(pose, size)[1]
    if point is None:
        return math.inf
    beside_px = abs(point.real - size.width / 2) - visible[0] * size.width / 2
    beyond_px = abs(point.imag - size.height / 2) - visible[1] * size.height / 2
    return max(beside_px, beyond_px, 0) / min(size)


@functools.lru_cache(maxsize=64)
def _sides(zone: Zone, size: Size) -> list[tuple[complex, complex]]:
    corners = [complex(x * size.width, y * size.height) for x, y in zone.points]
    return [(a, b) for a, b in zip(corners, corners[1:] + corners[:1], strict=True) if a != b]


def within(point: complex, zone: Zone, size: Size, margin: float = 0.0) -> bool:
    """Whether it is inside, or less than `margin` shorter sides of the frame outside."""
    sides, x, y, inside = _sides(zone, size), point.real, point.imag, False
    for a, b in sides:
        if (a.imag > y) != (b.imag > y) and x < a.real + (y - a.imag) * (b.real - a.real) / (b.imag - a.imag):
            inside = not inside
    if inside or not margin:
        return inside
    nearest = (a + (b - a) * min(max(((point - a) / (b - a)).real, 0), 1) for a, b in sides)
    return any(abs(point - foot) < margin * min(size) for foot in nearest)
