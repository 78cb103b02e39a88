"""Hands up, arms out and the wave. Lengths are in body sizes, from the arm's own shoulder, with y up."""

from __future__ import annotations

import math

from posedemo.analysis.joints import SIDES, sure_joints
from posedemo.pose import Pose

_UP, _STILL_UP = 0.45, 0.25  # a wrist's height: above the eyes, so that a hand at the face or ear is not up
# PoseNet often loses the wrist of a straight arm, and doubts its elbow. A hold outlasts a wrong guess.
_ELBOW_LEVEL, _ELBOW_OUT, _FAINT_SCORE = 0.27, 0.12, 0.1
_OUT, _LEVEL = 0.65, 0.4  # a wrist's reach, and how far from level it may be
_SWING, _SWINGS, _SLOWEST_SWING_S = 0.17, 4, 0.7


class _Swings:
    """Counts a raised wrist's moves from side to side."""

    def __init__(self) -> None:
        self.count, self.turned = 0, False
        self._low = self._high = math.nan  # the ends of its way since the last swing
        self._heading, self._swung_s = 0, 0.0

    def add(self, x: float | None, time_s: float) -> None:
        """`x` is None while the wrist is low or unseen."""
        self.turned = False
        if time_s - self._swung_s > _SLOWEST_SWING_S:
            self.count, self._heading, self._swung_s, self._low, self._high = 0, 0, time_s, math.nan, math.nan
        if x is None:
            return
        self._low, self._high = min(x, self._low), max(x, self._high)
        for heading, way in ((1, x - self._low), (-1, self._high - x)):
            if way >= _SWING and heading != self._heading:
                self.count, self.turned = self.count + 1, True
                self._heading, self._swung_s, self._low, self._high = heading, time_s, x, x
                break


class Arms:
    def __init__(self) -> None:
        self._postures: dict[str, str | None] = dict.fromkeys(SIDES)
        self._swings = {side: _Swings() for side in SIDES}
        self._waved = False  # and a hand is still up, which is then no gesture of its own

    @property
    def wave_progress(self) -> float:
        """Raising an arm makes a swing too, so the first shows nothing."""
        return min(max(max(swings.count for swings in self._swings.values()) - 1, 0) / (_SWINGS - 1), 1)

    def interrupted(self) -> list[str]:
        """The gestures whose hold starts again, since a hand has just swung."""
        return [name for side in SIDES if self._swings[side].turned for name in (f"{side}-hand-up", "both-hands-up")]

    def doing(self, pose: Pose, body_px: float, time_s: float) -> dict[str, bool | None]:
        joints = sure_joints(pose)
        for side in SIDES:
            shoulder = joints[f"{side}_shoulder"]
            elbow, wrist = (
                None if point is None else (point - shoulder).conjugate() / body_px
                for point in (joints.get(f"{side}_elbow"), joints.get(f"{side}_wrist"))
            )
            if wrist is None and elbow is None and (faint := pose[f"{side}_elbow"])[2] >= _FAINT_SCORE:
                elbow = (complex(*faint[:2]) - shoulder).conjugate() / body_px
            outward = math.copysign(1, (shoulder - joints["shoulders"]).real)
            self._postures[side] = _posture(elbow, wrist, outward, self._postures[side])
            raised = wrist is not None and wrist.imag > max(-0.1, -1 if elbow is None else elbow.imag + 0.15)
            self._swings[side].add(wrist.real if wrist is not None and raised else None, time_s)
        left, right = self._postures.values()
        waving = self.wave_progress == 1
        self._waved = waving or (self._waved and "up" in (left, right))
        return {
            "left-hand-up": not self._waved and right != "up" and _is("up", left),
            "right-hand-up": not self._waved and left != "up" and _is("up", right),
            "both-hands-up": not self._waved and _is("up", left, right),
            "arms-out": _is("out", left, right),
            "wave": waving,
        }


def _posture(elbow: complex | None, wrist: complex | None, outward: float, before: str | None) -> str | None:
    if wrist is not None:
        if wrist.imag > (_STILL_UP if before == "up" else _UP):
            return "up"
        slack = 0.1 * (before == "out")
        return "out" if wrist.real * outward > _OUT - slack and abs(wrist.imag) < _LEVEL + slack else "low"
    if elbow is None:
        return None
    if abs(elbow.imag) > _ELBOW_LEVEL or (before == "up" and elbow.imag > 0):
        return "up" if elbow.imag > 0 else "low"
    return "out" if elbow.real * outward > _ELBOW_OUT else None


def _is(wanted: str, *postures: str | None) -> bool | None:
    if any(posture not in (wanted, None) for posture in postures):
        return False
    return None if None in postures else True
