"""Steadies a person's joints from frame to frame. A point is the complex number x + iy."""

from __future__ import annotations

import math

import numpy as np

from posedemo.geometry import Array
from posedemo.people.legs import LegOrder
from posedemo.people.motion import ema_weight
from posedemo.people.observation import JOINTS, Observation, joint_points, with_points
from posedemo.pose import Pose

# These hold at `smooth` 0.5. Speeds are in radii of the body a second.
_RESTING_HZ = 0.2
_HZ_AT_UNIT_SPEED = 12.0
_VELOCITY_HZ = 1.0
_RADIUS_MEMORY_S = 0.3
_SURE_SCORE = 0.5  # A joint of a poor pose that scores this much goes all the way to where the follower saw it.


class OneEuroFilter:
    """The One Euro filter (Casiez, Roussel and Vogel, CHI 2012): a low-pass whose cutoff rises with speed."""

    def __init__(self, points: Array) -> None:
        self._raw = points
        self._smoothed: Array = points
        self._velocities = np.zeros_like(points)
        self._count = 1

    def add(self, points: Array, radius_px: float, step_s: float, smooth: float) -> Array:
        """Returns the smoothed points. `smooth` is from just above 0 to 1."""
        gain = (1 - 0.9 * smooth) / (1.1 * smooth)  # 1 in the middle, and 1/11 at the top
        turn = math.tau * step_s
        kept = 1 / (1 + _VELOCITY_HZ * turn)
        self._velocities = self._velocities * kept + (points - self._raw) * ((1 - kept) / step_s)
        # The paper's cutoff is linear in speed. Its square sets shiver and motion further apart.
        cutoffs_hz = _RESTING_HZ + abs(self._velocities) ** 2 * (_HZ_AT_UNIT_SPEED / radius_px**2)
        # The filter starts as a plain mean, or the first frame's error would linger for seconds.
        self._count += 1
        divisors = np.maximum(1 + cutoffs_hz * (gain * turn), self._count / (self._count - 1))
        self._raw = points
        smoothed: Array = points + (self._smoothed - points) / divisors
        self._smoothed = smoothed
        return smoothed


class Smoother:
    """Puts one person's traded legs back, and filters their joints. `pose` is the result so far."""

    def __init__(self, first: Observation) -> None:
        self.pose: Pose = first.pose
        self._filter: OneEuroFilter | None = None
        self._legs = LegOrder()
        self._centre = complex(*first.box.centre)
        self._radius_px = _radius_px(first)

    def add(self, observation: Observation, step_s: float, smooth: float, centre: complex, is_poor: bool) -> None:
        """Takes the next observation. `smooth` is from 0, which changes no joint, to 1.

        A poor pose may crumple onto a part of the body, so its unsure joints move with the `centre` of the whole.
        """
        shift = centre - self._centre
        self._centre = centre
        if not smooth:
            self.pose = observation.pose
            self._filter = None
            return
        self._radius_px += (_radius_px(observation) - self._radius_px) * ema_weight(step_s, _RADIUS_MEMORY_S)
        points, scores = self._legs.mend(observation, self._radius_px, step_s)
        if is_poor:
            expected = joint_points(self.pose) + shift
            points = expected + (points - expected) * np.minimum(scores / _SURE_SCORE, 1) ** 2
        self._filter = self._filter or OneEuroFilter(joint_points(self.pose))
        self.pose = with_points(observation.pose, self._filter.add(points, self._radius_px, step_s, smooth), scores)


def _radius_px(observation: Observation) -> float:
    """Returns how far the seen joints are from their centre. For a whole body, that is about 0.3 of its height."""
    points, weights = observation.points[:JOINTS], observation.weights / observation.weights.sum()
    return max(math.sqrt(abs(points - points @ weights) ** 2 @ weights), 1.0)
