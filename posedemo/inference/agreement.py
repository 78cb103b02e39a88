"""How far one delegate's answer lies from another's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from posedemo.geometry import Array
from posedemo.pose import KEYPOINTS, Pose

_SURE = 0.5  # an unsure keypoint jumps at the slightest rounding, on any delegate
_CLEAR = 0.15  # above the threshold; a fainter person may fall either side of it


@dataclass(frozen=True)
class Agreement:
    compared: int
    mean_px: float
    worst_px: float
    missing: int  # people

    def __str__(self) -> str:
        if self.missing:
            return f"it misses {self.missing} of the people"
        return f"its keypoints lie {self.mean_px:.1f} px away on average, and {self.worst_px:.1f} px at worst"


def compare(reference: list[Pose], poses: list[Pose], threshold: float = 0.0) -> Agreement:
    distances_px: list[float] = []
    clear = [pose for pose in reference if pose.score >= threshold + _CLEAR]
    for known in clear if poses else []:
        points = known.keypoints[: len(KEYPOINTS)]
        each = [np.hypot(*(pose.keypoints[: len(KEYPOINTS), :2] - points[:, :2]).T) for pose in poses]
        distances_px += min(each, key=np.mean)[points[:, 2] >= _SURE].tolist()
    mean_px, worst_px = (float(np.mean(distances_px)), float(np.max(distances_px))) if distances_px else (0.0, 0.0)
    return Agreement(len(distances_px), mean_px, worst_px, max(0, len(clear) - len(poses)))


def output_error(reference: dict[int, list[Array]], outputs: dict[int, list[Array]]) -> float:
    """The worst output's root-mean-square error, as a share of its size. NaN where the delegate gave one."""
    errors = [
        np.linalg.norm(theirs.astype(float) - ours) / max(float(np.linalg.norm(theirs.astype(float))), 1.0)
        for stage in reference.keys() & outputs.keys()
        for theirs, ours in zip(reference[stage], outputs[stage], strict=True)
    ]
    return float(np.max(errors))
