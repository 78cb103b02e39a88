"""What one frame shows of one person. Points are complex numbers, x + iy."""

from __future__ import annotations

import math

import numpy as np

from posedemo.frame import Frame
from posedemo.geometry import Array
from posedemo.pose import KEYPOINTS, Pose

# Nine places on the chest and belly, as blends of the shoulders and hips.
_TORSO = [KEYPOINTS.index(f"{side}_{part}") for part in ("shoulder", "hip") for side in ("left", "right")]
_PROBES = np.array(
    [
        np.outer((1 - down, down), (1 - across, across)).ravel()
        for down in (0.2, 0.45, 0.7)
        for across in (0.25, 0.5, 0.75)
    ]
)


class Sighting:
    def __init__(self, pose: Pose, frame: Frame) -> None:
        self.pose, self.time_s = pose, frame.time_s
        keypoints = pose.keypoints.astype(np.float64)
        self.points: Array = keypoints[:, 0] + 1j * keypoints[:, 1]
        # Squared, so that a guess at a hidden joint counts for next to nothing.
        self.weights: Array = keypoints[:, 2] ** 2 + 1e-6

        # Only COCO's joints, so that a radius means the same for every model.
        points, weights = self.points[: len(KEYPOINTS)], self.weights[: len(KEYPOINTS)]
        shares = weights / weights.sum()
        self.radius_px = max(math.sqrt(abs(points - points @ shares) ** 2 @ shares), 1e-3)

        self.chest = complex(points[_TORSO[0]] + points[_TORSO[1]]) / 2

        self.shirt: Array | None = None  # mean RGB, from 0 to 1
        if frame.image is not None:
            x, y = (_PROBES @ keypoints[_TORSO, :2]).astype(int).T
            places = np.ravel_multi_index((y, x), frame.image.shape[:2], mode="clip")
            self.shirt = frame.image.reshape(-1, 3)[places].sum(axis=0) / (255 * len(_PROBES))

    def repeats(self, other: Sighting) -> bool:
        """Where two people overlap, PoseNet may build a third out of their joints."""
        if other is self:
            return True
        shared = np.count_nonzero(abs(self.points - other.points) < 0.05 * other.radius_px)
        return bool(shared > len(self.points) / 3)
