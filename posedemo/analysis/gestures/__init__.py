"""Gestures. Each fires once, after a hold, and again only once it has been let go.

Everything goes by the frames' times and the person's size, so the rate and the distance do not matter.
"""

from __future__ import annotations

from dataclasses import replace

from posedemo.analysis.gestures.arms import Arms
from posedemo.analysis.gestures.legs import Jump, Squat
from posedemo.analysis.joints import Joints, sure_joints, torso_px
from posedemo.analysis.memory import Memory
from posedemo.config.analysis import GESTURES
from posedemo.pose import Pose
from posedemo.update import Event, Hold, Update

_HOLD_S = {"squat": 0.4, "wave": 0.0, "jump": 0.0}  # a wave and a jump have taken their time already
_ARMS_HOLD_S = 0.6
_LET_GO_S, _LET_GO_UNSEEN_S = 0.25, 2.0  # close to the camera, a lowered arm is out of the picture
_LONGEST_STEP_S = 0.25  # so that no single frame makes a hold


class _Latch:
    def __init__(self, hold_s: float) -> None:
        self.progress, self.fired = 0.0, False
        self._hold_s, self._off_s = hold_s, 0.0

    def restart(self) -> None:
        self.progress = float(self.fired)

    def fires(self, doing: bool | None, step_s: float) -> bool:
        """`doing` is None while the joints that would tell are not seen."""
        if doing:
            self._off_s = 0.0
            self.progress = min(self.progress + step_s / self._hold_s + 1e-9, 1) if self._hold_s else 1
            was_fired, self.fired = self.fired, self.progress == 1
            return self.fired and not was_fired
        if self.fired:
            self._off_s += step_s * (1 if doing is False else _LET_GO_S / _LET_GO_UNSEEN_S)
            if self._off_s >= _LET_GO_S:
                self.progress, self.fired = 0.0, False
        elif self.progress:
            self.progress = max(self.progress - (0.5 if doing is None else 2) * step_s / self._hold_s, 0)
        return False


class _Person:
    def __init__(self) -> None:
        self.latches = {name: _Latch(_HOLD_S.get(name, _ARMS_HOLD_S)) for name in GESTURES}
        self._arms, self._squat, self._jump = Arms(), Squat(), Jump()
        self._seen_s: float | None = None

    def fires(self, pose: Pose, time_s: float) -> list[str]:
        step_s = 0.0 if self._seen_s is None else min(time_s - self._seen_s, _LONGEST_STEP_S)
        self._seen_s, joints, doing = time_s, sure_joints(pose), {}
        if body_px := _body_px(joints):
            doing = self._arms.doing(pose, joints, body_px, time_s)
            doing["squat"] = self._squat.doing(joints, body_px, time_s)
            doing["jump"] = self._jump.doing(joints, body_px, time_s)
            for side in self._arms.swung:  # a hand that swings is not being held up
                self.latches[f"{side}-hand-up"].restart()
                self.latches["both-hands-up"].restart()
        stirring = [name for name, latch in self.latches.items() if latch.progress or doing.get(name)]
        return [name for name in stirring if self.latches[name].fires(doing.get(name), step_s)]

    def hold(self) -> Hold | None:
        """The one that is furthest on. One that is still filling goes before one that has fired."""
        holds = [Hold(name, latch.progress) for name, latch in self.latches.items() if latch.progress]
        if 0 < self._arms.wave_progress < 1:
            holds.append(Hold("wave", self._arms.wave_progress))
        return max(holds, key=lambda hold: (hold.progress < 1, hold.progress), default=None)


def _body_px(joints: Joints) -> float | None:
    """The torso's length, or a guess at it for someone who bows, or is seen from the waist up."""
    if "shoulders" not in joints:
        return None
    neck_px = abs(joints.get("nose", joints["shoulders"]) - joints["shoulders"])
    return max(torso_px(joints) or 0, 1.3 * abs(joints["left_shoulder"] - joints["right_shoulder"]), 2 * neck_px)


class Gestures:
    def __init__(self) -> None:
        self._people = Memory(_Person)

    def __call__(self, update: Update) -> Update:
        seen = self._people.of(update)
        if update.frame.still:
            return update
        events = [
            Event("gesture", pose.id, update.indices[pose.id], name)
            for pose, person in seen
            for name in person.fires(pose, update.frame.time_s)
        ]
        present = {who: self._people.states[who] for who in update.indices}
        holds = {who: hold for who, person in present.items() if (hold := person.hold())}
        gestures = {who: frozenset(n for n, latch in present[who].latches.items() if latch.fired) for who in holds}
        return replace(update, holds=holds, gestures=gestures, events=(*update.events, *events))
