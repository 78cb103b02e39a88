"""Detects a wave: someone upright, who faces the camera, swings a raised hand from side to side.

The swings are counted twice. The wrist's show a wave from the elbow or the shoulder. The hand's own, which come from
the pixels, show a smaller one, down to a wave from the wrist. Lengths are in body sizes, with y up.
"""

from __future__ import annotations

import math
from itertools import takewhile

from posedemo.analysis.gestures.body import Arm, UpperBody
from posedemo.analysis.gestures.hold import AGAINST, LET_GO, SHOWN, UNSEEN, GestureSignal
from posedemo.analysis.gestures.parameters import WaveParameters
from posedemo.analysis.gestures.swings import Swing, SwingCounter
from posedemo.analysis.joints import CONFIDENT_SCORE

_NEEDED_CREDIT = 3.0
_GLITCH_S = 0.15  # A network's slip lasts no longer.
# These two are in body sizes a second. A faster wrist is another point that the network has taken for it.
_FASTEST = 9.0
_RESTING_SPEED = 0.12
_SAME_WRIST_GAP = 0.15  # Wrists that are closer than this are one wrist, which the network has found twice.
_SHORTEST_HAND_SWING_S = 0.06  # No hand turns round sooner.
_MOVING_S = 0.15  # A wrist that has advanced within this time is still on its way.


class _HandSwings:
    """Counts the quick swings that a hand makes beside the head, while its arm stays about in place."""

    def __init__(self, parameters: WaveParameters) -> None:
        self._parameters = parameters
        self._counter: SwingCounter | None = None
        self._x = 0.0  # This is the sum of the hand's shifts.
        self._first_wrist = 0j
        self._first_elbow = 0j
        self._beside_head_s = -math.inf

    def count(self, arm: Arm, wrist: complex, time_s: float) -> int:
        """Takes one frame, and returns how many swings have followed one another in a wave's rhythm."""
        parameters = self._parameters
        if arm.hand_shift is None or arm.wrist.y - arm.elbow.y < parameters.upright_forearm_rise:
            return 0
        if arm.head_gap > parameters.least_head_gap and arm.wrist.x > parameters.least_reach:
            self._beside_head_s = time_s
        stays_at_head = time_s - self._beside_head_s > parameters.longest_hand_swing_s
        drift = wrist - self._first_wrist
        has_drifted = abs(drift.real) > parameters.most_wrist_drift or abs(drift.imag) > parameters.most_wrist_rise
        elbow = complex(arm.elbow.x, arm.elbow.y)
        elbow_has_moved = abs(elbow - self._first_elbow) > parameters.most_elbow_drift
        if not self._counter or stays_at_head or has_drifted or elbow_has_moved:
            self._counter = SwingCounter(parameters.least_hand_swing, self._x, time_s)
            self._first_wrist = wrist
            self._first_elbow = elbow
        self._x += arm.hand_shift
        self._counter.add(self._x, time_s)
        swings = self._counter.swings
        has_stopped = time_s - self._counter.moved_s > parameters.longest_hand_swing_s
        if not swings or has_stopped:
            return 0
        return 1 + len(list(takewhile(self._is_in_rhythm, reversed(swings[:-1]))))

    def _is_in_rhythm(self, swing: Swing) -> bool:
        return _SHORTEST_HAND_SWING_S <= swing.duration_s <= self._parameters.longest_hand_swing_s


class WavingArm:
    """Follows one arm's swings for as long as it stays in position to wave."""

    def __init__(self, parameters: WaveParameters) -> None:
        self.waved = False  # It has made a wave, and has not come down since.
        self._parameters = parameters
        self._seen_s = -math.inf
        self._last_wrist = 0j
        self._time_s = 0.0
        self._misplaced_s = 0.0  # The arm has been seen out of position for this long.
        self.reset()

    def reset(self) -> None:
        self.credit = 0.0
        self.may_be_waving = False  # The wrist has made two swings, or a wide one that did not just lift it.
        self.is_swinging = False  # It is on its way in a wide swing, or in one that follows another.
        self._wrist: SwingCounter | None = None
        self._best_score = 0.0  # This is the wrist's highest score since the arm came into position.
        self._hand = _HandSwings(self._parameters)

    def add(self, arm: Arm, other: Arm, body: UpperBody) -> None:
        parameters = self._parameters
        if arm.wrist.y < parameters.lowest_wrist and not (self._wrist or self.waved):  # This is the usual frame.
            return
        time_s = body.time_s
        step_s = time_s - self._time_s
        self._time_s = time_s
        self.is_swinging = False
        if self._wrist and self._wrist.swings and time_s - self._wrist.moved_s > self._longest_pause_s(self._wrist):
            self._wrist = SwingCounter(parameters.least_swing, self._last_wrist, time_s)
            self.credit = 0.0
            self.may_be_waving = False
        has_dropped = arm.elbow.score >= CONFIDENT_SCORE and max(arm.elbow.y, arm.wrist.y) < parameters.lowest_wrist
        if arm.wrist.score < parameters.least_score and not has_dropped:
            return
        wrist = complex(arm.across, arm.wrist.y)
        in_position = self._is_in_position(arm, other, body)
        has_leapt = abs(wrist - self._last_wrist) > _FASTEST * (time_s - self._seen_s)
        if not in_position or has_leapt:
            self._misplaced_s += step_s
            if self._misplaced_s <= _GLITCH_S:
                return
            if self._wrist:
                self.reset()
            self.waved &= arm.wrist.y > parameters.lowest_wrist
        if in_position:
            self._misplaced_s = 0.0
            self._count_swings(arm, wrist, body)

    def _count_swings(self, arm: Arm, wrist: complex, body: UpperBody) -> None:
        parameters = self._parameters
        time_s = body.time_s
        self._wrist = self._wrist or SwingCounter(parameters.least_swing, wrist, time_s)
        # Where the pixels show a hand at rest, its wrist's motion is the network's jitter, or the body's own.
        is_at_rest = arm.hand_shift is not None and abs(arm.hand_shift) < _RESTING_SPEED * (time_s - self._seen_s)
        if not is_at_rest:
            self._wrist.add(wrist, time_s)
        self._seen_s = time_s
        self._last_wrist = wrist
        credits = self._wrist_credits(self._wrist.swings, body)
        self.may_be_waving = len(credits) > 1 or (sum(credits) >= 1 and not self._wrist.swings[-1].may_be_a_lift)
        self.is_swinging = sum(credits) >= 1 and time_s - self._wrist.moved_s <= _MOVING_S
        hand_credit = self._hand.count(arm, wrist, time_s) * parameters.hand_credit
        self._best_score = max(self._best_score, arm.wrist.score)
        self.credit = max(sum(credits), hand_credit) if self._best_score >= parameters.least_best_score else 0.0
        self.waved |= self.credit >= _NEEDED_CREDIT

    def _longest_pause_s(self, counter: SwingCounter) -> float:
        width = max(swing.width for swing in counter.swings[-2:])
        return self._parameters.pause_s + self._parameters.pause_s_per_width * min(width, 1)

    def _is_in_position(self, arm: Arm, other: Arm, body: UpperBody) -> bool:
        parameters = self._parameters
        elbow, wrist = arm.elbow, arm.wrist
        if wrist.y < parameters.lowest_wrist:
            return False
        faces_camera = abs(body.shoulder_width) >= parameters.least_shoulder_width
        forearm_is_up = elbow.score < CONFIDENT_SCORE or wrist.y - elbow.y >= parameters.least_forearm_rise
        is_stretched_out = wrist.x >= parameters.stretched_reach
        hand_gap = math.hypot(arm.across - other.across, wrist.y - other.wrist.y)
        is_low = wrist.y < parameters.highest_clap
        claps = is_low and hand_gap < parameters.least_hand_gap and other.wrist.score >= CONFIDENT_SCORE
        is_others_wrist = hand_gap < _SAME_WRIST_GAP and other.wrist.score > wrist.score
        is_upright = body.upright >= parameters.least_upright
        return is_upright and faces_camera and (forearm_is_up or is_stretched_out) and not (claps or is_others_wrist)

    def _wrist_credits(self, swings: list[Swing], body: UpperBody) -> list[float]:
        """Returns what each of the last swings counts for, as far back as they belong to one wave."""
        parameters = self._parameters
        credits = []
        for index in reversed(range(len(swings))):
            swing = swings[index]
            if not self._may_be_part_of_wave(swing, body) or (index and self._fades(swings[index - 1], swing)):
                if swing is swings[-1]:  # The swing under way may yet come to count.
                    continue
                break
            wideness = (swing.width - parameters.least_swing) / (parameters.wide_swing - parameters.least_swing)
            credits.append(parameters.narrow_credit + (1 - parameters.narrow_credit) * min(wideness, 1))
            retraces_last = index and abs(swing.height - swings[index - 1].height) <= parameters.most_height_change
            if not retraces_last and swing is not swings[-1]:
                break
        return credits

    def _may_be_part_of_wave(self, swing: Swing, body: UpperBody) -> bool:
        parameters = self._parameters
        is_level = abs(swing.end.imag - swing.start.imag) <= parameters.steepest * swing.width
        is_jitter = swing.duration_s < parameters.shortest_swing_s
        reach = max(abs(swing.start.real), abs(swing.end.real)) - abs(body.shoulder_width) / 2
        return is_level and not is_jitter and reach >= parameters.least_reach

    def _fades(self, last: Swing, swing: Swing) -> bool:
        return swing.width < self._parameters.least_evenness * last.width


class WaveDetector:
    """Says whether either hand waves."""

    def __init__(self, parameters: WaveParameters) -> None:
        self.left = WavingArm(parameters)
        self.right = WavingArm(parameters)

    @property
    def progress(self) -> float:
        """Returns how near a wave is, from 0 to 1. Its first half shows nothing, since any lifted arm swings."""
        credit = max(self.left.credit, self.right.credit)
        return min(max(2 * credit / _NEEDED_CREDIT - 1, 0), 1) if credit else 0.0

    def reset(self) -> None:
        self.left.reset()
        self.right.reset()

    def signal(self, body: UpperBody) -> GestureSignal:
        self.left.add(body.left, body.right, body)
        self.right.add(body.right, body.left, body)
        if self.left.credit or self.right.credit:
            return SHOWN if self.progress == 1 else AGAINST
        return UNSEEN if self.left.waved or self.right.waved else LET_GO
