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

# And places on the rest of the body: the joints, and the middle of each limb.
_LIMBS = [(5, 7), (6, 8), (7, 9), (8, 10), (11, 13), (12, 14), (13, 15), (14, 16)]
_JOINTS = np.eye(len(KEYPOINTS))
_SPOTS = np.vstack([_PROBES @ _JOINTS[_TORSO], _JOINTS[[0, 3, 4, *_TORSO]], _JOINTS[_LIMBS].mean(axis=1)])
_SHIRT = (np.arange(len(_SPOTS)) < len(_PROBES)) / len(_PROBES)
_SEEN = 0.2


def _colours(image: Array, points: Array) -> Array:
    """RGB, from 0 to 1."""
    places = np.ravel_multi_index((points.imag.astype(int), points.real.astype(int)), image.shape[:2], mode="clip")
    colours: Array = image.reshape(-1, 3)[places] / 255
    return colours


class Sighting:
    def __init__(self, pose: Pose, frame: Frame, crowded: bool = False) -> None:
        """`crowded`: another trunk overlaps theirs."""
        self.pose, self.time_s, self.size, self.crowded = pose, frame.time_s, frame.size, crowded
        keypoints = pose.keypoints.astype(np.float64)
        self.points: Array = keypoints[:, 0] + 1j * keypoints[:, 1]
        # Squared, so that a guess at a hidden joint counts for next to nothing.
        self.weights: Array = keypoints[:, 2] ** 2 + 1e-6

        # Only COCO's joints, so that a radius means the same for every model.
        points, weights = self.points[: len(KEYPOINTS)], self.weights[: len(KEYPOINTS)]
        shares = weights / weights.sum()
        self.radius_px = max(math.sqrt(abs(points - points @ shares) ** 2 @ shares), 1e-3)

        places, scores = points.tolist(), keypoints[:, 2].tolist()
        self.chest: complex = (places[5] + places[6]) / 2
        self.middle: complex = (self.chest + (places[11] + places[12]) / 2) / 2
        self.trunk_score: float = min(scores[joint] for joint in _TORSO)
        self.trunk_seen = self.trunk_score > _SEEN

        self._spots = _SPOTS @ points
        self._colours = None if frame.image is None else _colours(frame.image, self._spots)
        self.shirt: Array | None = None  # mean RGB
        if self._colours is not None and max(scores[5:7]) > _SEEN:
            self.shirt = _SHIRT @ self._colours

    def unlike(self, image: Array, moves: Array) -> Array:
        """For each move, how far a later picture's colours there are from this person's."""
        if self._colours is None:
            return np.zeros(len(moves))
        differences = abs(_colours(image, self._spots + moves[:, None]) - self._colours).max(axis=2)
        weights = _SPOTS @ self.weights[: len(KEYPOINTS)]
        unlike: Array = np.minimum(differences, 0.3) @ weights / weights.sum()
        return unlike
