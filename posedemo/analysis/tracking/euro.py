"""The One Euro filter (Casiez, Roussel and Vogel, CHI 2012): a low-pass whose cutoff rises with speed."""

from __future__ import annotations

import math

import numpy as np

from posedemo.geometry import Array

# At `smooth` 0.5. Speeds are in radii of the body a second.
_RESTING_HZ = 0.2
_HZ_AT_UNIT_SPEED = 12.0
_VELOCITY_HZ = 1.0


class OneEuro:
    """Filters points, each a complex number x + iy."""

    def __init__(self, points: Array) -> None:
        self._raw = self._smoothed = points
        self._velocities = np.zeros_like(points)
        self._count = 1

    def add(self, points: Array, radius_px: float, step_s: float, smooth: float) -> Array:
        """`smooth` is from 0, which leaves the points alone, to 1."""
        if not smooth:
            self._raw = self._smoothed = points
            return points
        gain = (1 - 0.9 * smooth) / (1.1 * smooth)  # 1 in the middle, and 1/11 at the top
        turn = math.tau * step_s
        velocities = (points - self._raw) / step_s
        self._velocities += (velocities - self._velocities) * (1 - 1 / (1 + _VELOCITY_HZ * turn))
        # The paper's cutoff is linear in speed. Its square sets shiver and motion further apart.
        cutoffs_hz = gain * (_RESTING_HZ + _HZ_AT_UNIT_SPEED * (abs(self._velocities) / radius_px) ** 2)
        # It starts as a plain mean, or the first frame's error would linger for seconds.
        self._count += 1
        shares = np.maximum(1 - 1 / (1 + cutoffs_hz * turn), 1 / self._count)
        smoothed: Array = self._smoothed + (points - self._smoothed) * shares
        self._raw, self._smoothed = points, smoothed
        return smoothed
