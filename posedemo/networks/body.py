"""Measures of one pose, or of two, that hold for every family. All read COCO's 17 joints only."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from posedemo.geometry import Array
from posedemo.pose import KEYPOINTS, Pose

SEEN = 0.15  # the least score of a joint whose place means something
_COCO = len(KEYPOINTS)
_MIRRORED = [0, *(joint + 1 if joint % 2 else joint - 1 for joint in range(1, _COCO))]
_BUST = 7  # head and shoulders


@lru_cache(maxsize=128)  # everybody is compared with everybody, in every frame
def box(pose: Pose) -> tuple[Array, Array]:
    """The corners around the joints that were seen."""
    joints = pose.keypoints[:_COCO]
    points = joints[joints[:, 2] >= min(SEEN, np.sort(joints[:, 2])[-4]), :2]
    return points.min(axis=0), points.max(axis=0)


@lru_cache(maxsize=128)
def extent_px(pose: Pose) -> float:
    low, high = box(pose)
    return max(float((high - low).max()), 8.0)


def overlap(a: Pose, b: Pose) -> float:
    """How far their trunks cover each other, as a share of the smaller one, from 0 to 1."""
    ours, theirs = _trunk(a), _trunk(b)
    width, height = (max(0.0, min(ours[i + 2], theirs[i + 2]) - max(ours[i], theirs[i])) for i in (0, 1))
    return width * height / min((right - left) * (bottom - top) for left, top, right, bottom in (ours, theirs))


@lru_cache(maxsize=128)
def _trunk(pose: Pose) -> list[float]:
    """Left, top, right and bottom, around head, shoulders and hips."""
    points, margin_px = pose.keypoints[[0, 5, 6, 11, 12], :2], 0.1 * extent_px(pose)
    return [*(points.min(axis=0) - margin_px).tolist(), *(points.max(axis=0) + margin_px).tolist()]


def without_borrowed(pose: Pose, better: Iterable[Pose]) -> Pose:
    """Networks complete someone half hidden with their neighbour's joints. Those get a score of 0."""
    borrowed = np.zeros(len(pose.keypoints), bool)
    for other in better:
        if (box(pose)[0] < box(other)[1]).all() and (box(other)[0] < box(pose)[1]).all():
            for theirs in (other.keypoints[:_COCO], other.keypoints[_MIRRORED]):
                near = np.hypot(*(pose.keypoints[:_COCO] - theirs)[:, :2].T) < 0.05 * extent_px(other)
                borrowed[:_COCO] |= near & (theirs[:, 2] >= SEEN)
    if not borrowed.any():
        return pose
    keypoints = pose.keypoints.copy()
    keypoints[borrowed, 2] = 0
    return replace(pose, keypoints=keypoints)


def with_names(pose: Pose, names: tuple[str, ...]) -> Pose:
    """With another model's keypoints. One that the pose lacks lies at the joint next to it, and scores 0."""
    if pose.names == names:
        return pose
    keypoints = pose.keypoints[[*range(_COCO), *(_next_to(name) for name in names[_COCO:])]]
    keypoints[_COCO:, 2] = 0
    return replace(pose, keypoints=keypoints, names=names)


def _next_to(name: str) -> int:
    side, part = name.split("_")[:2]
    joint = {"eye": "eye", "heel": "ankle", "foot": "ankle"}.get(part, "wrist")
    return 0 if side == "mouth" else KEYPOINTS.index(f"{side}_{joint}")


def evidence(scores: Array) -> float:
    """The mean of the best seven, so that head and shoulders alone count as much as a whole body."""
    return float(np.sort(scores)[-_BUST:].mean())


def likeness(a: Pose, b: Pose) -> float:
    """From 0 to 1: the share of their joints that lie together, give or take a tenth of the larger one's extent."""
    ours, theirs = a.keypoints[:_COCO], b.keypoints[:_COCO]
    weights = ours[:, 2] * theirs[:, 2] + 1e-9
    apart = ((ours[:, :2] - theirs[:, :2]) ** 2).sum(axis=1) / (0.1 * max(extent_px(a), extent_px(b))) ** 2
    return float(np.exp(-apart / 2) @ weights / weights.sum())
