"""The squat and the jump. Lengths are in body sizes."""

from __future__ import annotations

import math
from collections import deque

from posedemo.analysis.joints import Joints

_UPRIGHT_THIGH, _BENT_THIGH = 0.6, 0.5  # from the hips down to the knees
_SINK, _SINKS_WITHIN_S = 0.35, 3.0
_RISE, _RISE_OF_TORSO, _FALL = 0.18, 0.3, 0.15  # where no leg is seen, it takes more
_RISES_WITHIN_S, _LANDS_WITHIN_S = 0.35, 0.7


def _lower(joints: Joints, part: str) -> float | None:
    """The y of the lower of a pair, so that a lifted leg counts for nothing."""
    left, right = joints.get(f"left_{part}"), joints.get(f"right_{part}")
    return None if left is None or right is None else max(left.imag, right.imag)


class Squat:
    """It starts from standing, so someone who is seated when first seen does not squat."""

    def __init__(self) -> None:
        self._stood: deque[tuple[float, float, float]] = deque(maxlen=256)  # time, and y of shoulders and hips

    def doing(self, joints: Joints, body_px: float, time_s: float) -> bool | None:
        if "hips" not in joints or (knees_y := _lower(joints, "knee")) is None:
            return None
        shoulders_y, hips_y, stood = joints["shoulders"].imag, joints["hips"].imag, self._stood
        while stood and time_s - stood[0][0] > _SINKS_WITHIN_S:
            stood.popleft()
        if (thigh := (knees_y - hips_y) / body_px) > _UPRIGHT_THIGH:
            stood.append((time_s, shoulders_y, hips_y))
            return False
        sunk = any(min(shoulders_y - high, hips_y - low) > _SINK * body_px for _, high, low in stood)
        return True if sunk and thigh < _BENT_THIGH else None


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
