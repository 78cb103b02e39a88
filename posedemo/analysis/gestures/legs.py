"""The squat and the jump. Lengths are in body sizes."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from posedemo.analysis.joints import Joints

_UPRIGHT, _BENT = 0.8, 0.68  # of the thigh's height when they stood, which depends on the camera's angle
_SHORTEST_THIGH = 0.45
_SINK, _SINKS_WITHIN_S, _STANCES = 0.35, 3.0, 15
_RISE, _RISE_OF_TORSO, _FALL = 0.18, 0.3, 0.15  # where no leg is seen, it takes more
_RISES_WITHIN_S, _LANDS_WITHIN_S = 0.35, 0.7


def _lower(joints: Joints, part: str) -> float | None:
    """The y of the lower of a pair, so that a lifted leg counts for nothing."""
    left, right = joints.get(f"left_{part}"), joints.get(f"right_{part}")
    return None if left is None or right is None else max(left.imag, right.imag)


class _Stance(NamedTuple):
    time_s: float
    shoulders_y: float
    hips_y: float
    thigh_px: float  # from the hips down to the knees


class Squat:
    """It starts from standing, so someone who is seated when first seen does not squat."""

    def __init__(self) -> None:
        self._past: deque[_Stance] = deque(maxlen=_STANCES)
        self._stood: _Stance | None = None  # before the squat under way

    def doing(self, joints: Joints, body_px: float, time_s: float) -> bool | None:
        if "hips" not in joints or (knees_y := _lower(joints, "knee")) is None:
            return None
        now = _Stance(time_s, joints["shoulders"].imag, joints["hips"].imag, knees_y - joints["hips"].imag)
        if not self._past or time_s - self._past[-1].time_s >= _SINKS_WITHIN_S / _STANCES:
            self._past.append(now)
        if self._stood and now.thigh_px < _UPRIGHT * self._stood.thigh_px:
            return now.thigh_px < _BENT * self._stood.thigh_px or None
        least_px = max(now.thigh_px / _BENT, _SHORTEST_THIGH * body_px)
        sunk_from = (
            then
            for then in self._past
            if then.thigh_px > least_px
            and min(now.shoulders_y - then.shoulders_y, now.hips_y - then.hips_y) > _SINK * body_px
            and time_s - then.time_s <= _SINKS_WITHIN_S
        )
        self._stood = next(sunk_from, None)
        return self._stood is not None


class Jump:
    """All of the body rises quickly, and comes down again. Someone who walks away only rises."""

    def __init__(self) -> None:
        self._past: deque[tuple[float, dict[str, float]]] = deque(maxlen=64)
        self._top: dict[str, float] = {}  # while in the air
        self._took_off_s = -math.inf

    def doing(self, joints: Joints, body_px: float, time_s: float) -> bool | None:
        if "hips" not in joints:
            return None
        ys = {"shoulder": joints["shoulders"].imag, "hip": joints["hips"].imag}
        ys |= {part: y for part in ("knee", "ankle") if (y := _lower(joints, part)) is not None}
        past = self._past
        past.append((time_s, ys))
        while len(past) > 1 and time_s - past[1][0] >= _RISES_WITHIN_S:
            past.popleft()
        if self._top and time_s - self._took_off_s <= _LANDS_WITHIN_S:
            self._top = ys if ys["hip"] < self._top["hip"] else self._top
            if landed := _least_rise(ys, self._top) > _FALL * body_px:
                self._top = {}
            return landed
        before = past[0][1]
        least = _RISE if len(before.keys() & ys.keys()) > 2 else _RISE_OF_TORSO
        self._top, self._took_off_s = ys if _least_rise(before, ys) > least * body_px else {}, time_s
        return False


def _least_rise(low: dict[str, float], high: dict[str, float]) -> float:
    return min(y - high[part] for part, y in low.items() if part in high)
