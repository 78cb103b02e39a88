"""Hands up, arms out and the wave. Lengths are in body sizes, from the arm's own shoulder, with y up."""

from __future__ import annotations

import itertools
import math

from posedemo.analysis.joints import SIDES, Joints
from posedemo.pose import Pose

_UP, _STILL_UP = 0.45, 0.25  # a wrist's height: above the eyes, so that a hand at the face or ear is not up
# PoseNet often loses the wrist of a straight arm, and doubts its elbow. A hold outlasts a wrong guess.
_ELBOW_LEVEL, _ELBOW_OUT, _FAINT_SCORE = 0.27, 0.12, 0.1
_OUT, _LEVEL = 0.65, 0.4  # a wrist's reach, and how far from level it may be
_WAVED, _WAVED_FOREARM = -0.1, 0.15  # a waving wrist's least height, and that above its elbow
_WAVED_SCORE = 0.4  # a wrist that is barely sure wanders along the forearm
_SWING, _SWINGS, _SLOWEST_SWING_S = 0.17, 4, 0.7


class _Arm:
    def __init__(self, side: str) -> None:
        self.posture: str | None = None  # up, out or low
        self.swings, self.swung = 0, False  # moves of the raised wrist from side to side, and whether just now
        self._names = f"{side}_shoulder", f"{side}_elbow", f"{side}_wrist"
        self._low = self._high = math.nan  # the ends of the wrist's way since the last swing
        self._heading, self._swung_s = 0, 0.0

    def see(self, pose: Pose, joints: Joints, body_px: float, time_s: float) -> None:
        shoulder, elbow, wrist = joints[self._names[0]], joints.get(self._names[1]), joints.get(self._names[2])
        if wrist is None and elbow is None and (faint := pose[self._names[1]])[2] >= _FAINT_SCORE:
            elbow = complex(*faint[:2])
        elbow = None if elbow is None else (elbow - shoulder).conjugate() / body_px
        wrist = None if wrist is None else (wrist - shoulder).conjugate() / body_px
        outward = math.copysign(1, (shoulder - joints["shoulders"]).real)
        self.posture, self.swung = _posture(elbow, wrist, outward, self.posture), False
        if time_s - self._swung_s > _SLOWEST_SWING_S:
            self.swings, self._heading, self._swung_s, self._low, self._high = 0, 0, time_s, math.nan, math.nan
        raised = wrist is not None and wrist.imag > _WAVED and (elbow is None or (wrist - elbow).imag > _WAVED_FOREARM)
        if raised and pose[self._names[2]][2] >= _WAVED_SCORE:
            # From the middle, since networks swap the shoulders of someone seen from the side.
            self._count_swings((joints[self._names[2]] - joints["shoulders"]).real / body_px, time_s)

    def _count_swings(self, x: float, time_s: float) -> None:
        self._low, self._high = min(x, self._low), max(x, self._high)
        for heading, way in ((1, x - self._low), (-1, self._high - x)):
            if way >= _SWING and heading != self._heading:
                self.swings, self.swung = self.swings + 1, True
                self._heading, self._swung_s, self._low, self._high = heading, time_s, x, x
                break


class Arms:
    def __init__(self) -> None:
        self.wave_progress = 0.0
        self._arms = {side: _Arm(side) for side in SIDES}
        self._waved = False  # and a hand is still up, which is then no gesture of its own

    @property
    def swung(self) -> list[str]:
        return [side for side, arm in self._arms.items() if arm.swung]

    def doing(self, pose: Pose, joints: Joints, body_px: float, time_s: float) -> dict[str, bool | None]:
        left, right = self._arms.values()
        left.see(pose, joints, body_px, time_s)
        right.see(pose, joints, body_px, time_s)
        # Raising an arm makes a swing too, so the first shows nothing.
        self.wave_progress = min((max(left.swings, right.swings, 1) - 1) / (_SWINGS - 1), 1)
        waving, postures = self.wave_progress == 1, (left.posture, right.posture)
        self._waved = waving or (self._waved and "up" in postures)
        return {**_POSTURES[("low", "low") if self._waved else postures], "wave": waving}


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


# What is being done, by the postures of the left and the right arm.
_POSTURES = {
    (left, right): {
        "left-hand-up": right != "up" and _is("up", left),
        "right-hand-up": left != "up" and _is("up", right),
        "both-hands-up": _is("up", left, right),
        "arms-out": _is("out", left, right),
    }
    for left, right in itertools.product(("up", "out", "low", None), repeat=2)
}
