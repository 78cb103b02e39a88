"""One person's keypoints."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from posedemo.geometry import Array, Transform

# COCO's order. A model with more keypoints lists these first, so an index means the same for every model.
KEYPOINTS = (
    "nose",
    "left_eye",
    "right_eye",
    "left_ear",
    "right_ear",
    "left_shoulder",
    "right_shoulder",
    "left_elbow",
    "right_elbow",
    "left_wrist",
    "right_wrist",
    "left_hip",
    "right_hip",
    "left_knee",
    "right_knee",
    "left_ankle",
    "right_ankle",
)


def _sides(*parts: str) -> list[str]:
    return [f"{side}_{part}" for part in parts for side in ("left", "right")]


# BlazePose's, in its own order.
LANDMARKS = (
    "nose",
    *(f"{side}_{part}" for side in ("left", "right") for part in ("eye_inner", "eye", "eye_outer")),
    *_sides("ear"),
    "mouth_left",
    "mouth_right",
    *_sides("shoulder", "elbow", "wrist", "pinky", "index", "thumb", "hip", "knee", "ankle", "heel", "foot_index"),
)
ALL_KEYPOINTS = (*KEYPOINTS, *(name for name in LANDMARKS if name not in KEYPOINTS))

# Someone unseen for longer than this, and in more than one frame, has left, and their id is never used again.
LONGEST_GAP_S = 1.0


@dataclass(frozen=True, eq=False)
class Pose:
    """`keypoints` has a row of x, y, score for each of `names`, in pixels of the upright, unmirrored frame."""

    keypoints: Array
    score: float
    id: int = 0
    names: tuple[str, ...] = KEYPOINTS
    measures: Mapping[str, float] = field(default_factory=dict)  # from Estimator; inside, Update.measures has them

    def __getitem__(self, name: str) -> tuple[float, float, float]:
        if name not in self.names:
            raise KeyError(name)
        x, y, score = self.keypoints[self.names.index(name)].tolist()
        return x, y, score

    def mapped(self, transform: Transform) -> Pose:
        keypoints = self.keypoints.copy()
        keypoints[:, :2] = transform.apply(keypoints[:, :2])
        return replace(self, keypoints=keypoints)
