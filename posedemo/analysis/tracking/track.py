"""One person over time. Distances are in radii of the body, so that size and resolution do not matter."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from posedemo.analysis.tracking.euro import OneEuro
from posedemo.analysis.tracking.sighting import Sighting
from posedemo.geometry import Array
from posedemo.pose import LONGEST_GAP_S, Pose

_REACH, _REACH_PER_S = 1.5, 3.0  # how far from the expected place someone may turn up
_COURSE_COST = 2.0  # for each radius off the course held before an overlap
_SHIRT_COST = 4.0  # for a difference of one whole colour channel
_SEEN, _PARTIAL_MEMORY_S = 0.2, 3.0
_OTHER_SHIRT, _JUMP = 0.25, 0.3
_SHIRT_MEMORY_S, _RADIUS_MEMORY_S, _DRIFT_MEMORY_S, _LIMB_MEMORY_S = 1.0, 0.3, 0.4, 0.03
# A body keeps its course for a while; a limb soon turns round.
_DRIFT_LASTS_S, _LIMB_LASTS_S = 0.8, 0.1
_FASTEST_DRIFT, _FASTEST_LIMB = 6.0, 8.0  # radii a second; more than this is a false detection
_WORTH_A_LOOK, _GUESS_COST = 0.08, 0.02
_SHARES = np.linspace(-0.25, 1.5, 29)  # of the way that they would have come


class _Motion(NamedTuple):
    """Replaced as a whole, so that the drawing thread never sees half an update."""

    last: Sighting
    points: Array  # smoothed
    drift: complex  # of the whole body, in px a second
    limbs: Array  # of each joint against the body, in px a second


class Track:
    def __init__(self, first: Sighting, believed_after_s: float) -> None:
        self.id = 0  # until the tracker believes in it
        self.placed = False  # among the --max-poses
        self.misses = 0  # frames since the last sighting
        self.entered_s, self.believed_s = first.time_s, first.time_s + believed_after_s
        self.names = first.pose.names
        self._filter = OneEuro(first.points)
        self._radius_px, self._shirt = first.radius_px, first.shirt
        self._motion = _Motion(first, first.points, 0j, np.zeros_like(first.points))
        self._alone = self._motion  # the last one that cannot have been a blend of two people

    @property
    def seen_s(self) -> float:
        return self._motion.last.time_s

    def cost(self, sighting: Sighting) -> float:
        """How unlike this person `sighting` is; infinite where they cannot have got there."""
        last, _, drift, _ = self._motion
        gap_s = sighting.time_s - last.time_s
        weights = last.weights * sighting.weights
        apart_px = abs(sighting.points - last.points - drift * _lasting(gap_s, _DRIFT_LASTS_S)) @ weights
        distance = float(apart_px / weights.sum()) / max(self._radius_px, sighting.radius_px)
        if distance > _REACH + _REACH_PER_S * gap_s:
            return math.inf
        distance += _COURSE_COST * self._off_course(sighting)
        # The longer they were out of sight, the more their look counts against their place.
        return distance + _SHIRT_COST * (1 + 2 * gap_s) * self._unlike(sighting)

    def _unlike(self, sighting: Sighting) -> float:
        if self._shirt is None or sighting.shirt is None:
            return 0.0
        return math.hypot(*(self._shirt - sighting.shirt).tolist())

    def is_neighbour(self, sighting: Sighting) -> bool:
        """Whether a sighting within reach is somebody else: its trunk is suddenly elsewhere, in another colour."""
        last, _, drift, _ = self._motion
        gap_s = sighting.time_s - last.time_s
        jumped = abs(sighting.middle - last.middle - drift * gap_s) > (_JUMP + gap_s) * self._radius_px
        settled = last.time_s - self.entered_s > _RADIUS_MEMORY_S
        seen = last.trunk_score > _SEEN and sighting.trunk_score > 0.5
        return jumped and settled and seen and self._unlike(sighting) > _OTHER_SHIRT

    def _off_course(self, sighting: Sighting) -> float:
        last, _, drift, _ = self._alone
        expected = last.chest + drift * min(sighting.time_s - last.time_s, LONGEST_GAP_S)
        return abs(sighting.chest - expected) / self._radius_px

    def hides_behind(self, sighting: Sighting) -> bool:
        return self._off_course(sighting) < 1

    def follow(self, sighting: Sighting, smooth: float, blended: bool) -> None:
        """A network sees two people who overlap as one, somewhere between them: that one is `blended`."""
        last, before, drift, limbs = self._motion
        step_s = max(sighting.time_s - last.time_s, 1e-3)
        self.misses = 0
        # Someone of whom little shows has not become smaller.
        grown_px = sighting.radius_px - self._radius_px
        partial = grown_px < 0 and sighting.trunk_score < _SEEN
        self._radius_px += grown_px * _renewed(step_s, _PARTIAL_MEMORY_S if partial else _RADIUS_MEMORY_S)
        if sighting.shirt is not None:
            shirt = sighting.shirt if self._shirt is None else self._shirt
            self._shirt = shirt + (sighting.shirt - shirt) * _renewed(step_s, _SHIRT_MEMORY_S)

        points = self._filter.add(sighting.points, self._radius_px, step_s, smooth)

        velocities, weights = (points - before) / step_s, last.weights * sighting.weights
        mean = complex(velocities @ weights / weights.sum())
        mean /= max(abs(mean) / (_FASTEST_DRIFT * self._radius_px), 1)
        drift += (mean - drift) * _renewed(step_s, _DRIFT_MEMORY_S)
        own = velocities - drift
        own /= np.maximum(abs(own) / (_FASTEST_LIMB * self._radius_px), 1)
        # The longer the step, the less it says about how a limb moves now.
        limbs = limbs + (own * math.exp(-step_s / 0.3) - limbs) * _renewed(step_s, _LIMB_MEMORY_S)
        self._motion = _Motion(sighting, points, drift, limbs)
        if not blended:
            self._alone = self._motion

    def pose(self) -> Pose:
        return self._at(self._motion.last.pose, self._motion.points)

    def carried(self, time_s: float, image: Array | None) -> Pose:
        last, points, drift, limbs = self._motion
        ahead_s = max(time_s - last.time_s, 0)
        move = drift * _lasting(ahead_s, _DRIFT_LASTS_S)
        if image is not None and abs(move) > _WORTH_A_LOOK * self._radius_px:
            # They may have stopped since, or kept on: see where on their course the picture has their colours.
            moves = _SHARES * drift * ahead_s
            costs = last.unlike(image, moves) + _GUESS_COST * abs((moves - move) / (drift * ahead_s))
            weights = np.exp((costs.min() - costs) / _GUESS_COST * 3)
            move = complex(moves @ weights / weights.sum())
        return self._at(last.pose, points + move + limbs * _lasting(ahead_s, _LIMB_LASTS_S))

    def _at(self, pose: Pose, points: Array) -> Pose:
        keypoints = pose.keypoints.copy()
        keypoints[:, 0], keypoints[:, 1] = points.real, points.imag
        return Pose(keypoints, pose.score, self.id, pose.names)


def _renewed(step_s: float, memory_s: float) -> float:
    """The share of a running mean that a new value replaces."""
    return -math.expm1(-step_s / memory_s)


def _lasting(ahead_s: float, lasts_s: float) -> float:
    """For how long a velocity that dies away counts in full: never more than `lasts_s`."""
    return lasts_s * _renewed(ahead_s, lasts_s)
