"""This module measures and compares poses of any family. It reads only COCO's 17 joints."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np

from posedemo.geometry import Array
from posedemo.geometry import Box as Box
from posedemo.pose import KEYPOINTS, Pose

MIN_JOINT_SCORE = 0.15  # Below this score, a joint's position means nothing.
_COCO = len(KEYPOINTS)
_HEAD_AND_SHOULDERS = 7  # The head and shoulders have this many joints.


def bounding_box(place: Pose | Box) -> Box:
    return place if isinstance(place, Box) else _visible_joints_box(place)


@lru_cache(maxsize=128)  # Every pose is compared with every other, in every frame.
def _visible_joints_box(pose: Pose) -> Box:
    """Returns the box around the visible joints, or at least the best four.

    For so few numbers, plain Python is quicker than NumPy.
    """
    joints = pose.keypoints[:_COCO].tolist()
    min_score = min(MIN_JOINT_SCORE, sorted(joint[2] for joint in joints)[-4])
    return Box.from_points([joint for joint in joints if not joint[2] < min_score])


def extent_px(place: Pose | Box) -> float:
    return bounding_box(place).extent_px


def with_keypoints(pose: Pose, names: tuple[str, ...]) -> Pose:
    """Converts a pose to another model's keypoints.

    A missing keypoint is put on the joint next to it, with a score of 0.
    """
    if pose.names == names:
        return pose
    keypoints = pose.keypoints[[*range(_COCO), *(_nearest_coco_joint(name) for name in names[_COCO:])]]
    keypoints[_COCO:, 2] = 0
    return replace(pose, keypoints=keypoints, names=names)


def _nearest_coco_joint(name: str) -> int:
    side, part = name.split("_")[:2]
    joint = {"eye": "eye", "heel": "ankle", "foot": "ankle"}.get(part, "wrist")
    return 0 if side == "mouth" else KEYPOINTS.index(f"{side}_{joint}")


def confidence(scores: Array | list[float]) -> float:
    """Returns the mean of the best seven scores, so that head and shoulders alone count as much as a whole body."""
    return (
        float(sum(sorted(scores if isinstance(scores, list) else scores.tolist())[-_HEAD_AND_SHOULDERS:]))
        / _HEAD_AND_SHOULDERS
    )


def oks(a: Pose, b: Pose) -> float:
    """Returns the object keypoint similarity of two poses, from 0 to 1.

    Joints are weighted by their scores. Every joint's sigma is a tenth of the larger pose's extent.
    """
    around_a = bounding_box(a).expanded(0.3 * extent_px(a))
    around_b = bounding_box(b).expanded(0.3 * extent_px(b))
    if not around_a.intersection(around_b).area:
        return 0.0
    ours = a.keypoints[:_COCO]
    theirs = b.keypoints[:_COCO]
    weights = ours[:, 2] * theirs[:, 2] + 1e-9
    squared_distances = ((ours[:, :2] - theirs[:, :2]) ** 2).sum(axis=1) / (0.1 * max(extent_px(a), extent_px(b))) ** 2
    return float(np.exp(-squared_distances / 2) @ weights / weights.sum())
