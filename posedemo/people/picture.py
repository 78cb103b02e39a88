"""Finds the people in a picture. It has no next frame to wait for, so everybody gets two crops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from posedemo.geometry import Array
from posedemo.networks.base import FINDER_SCALE, FOLLOWER_SCALE, Detection, PoseEstimate, Roi
from posedemo.networks.keypoints import extent_px, oks, with_keypoints
from posedemo.people.observation import JOINTS, RELATED, SAME, SEEN, similarity
from posedemo.people.scheduler import Follow
from posedemo.pose import Pose
from posedemo.update import InferenceOptions

# These confidences were measured on the COCO pictures of `posedemo eval`, and on a room full of coats.
_FOLLOWER_ALONE = FOLLOWER_SCALE.false_positive + 0.02  # The follower needs no help from the finder.
_ACCURATE_FINDER_ALONE = 0.55  # A finder with accurate joints needs no help from the follower.
_BOTH = 1.15  # Added up, the worst false positives have 1.06, and someone at a desk has 1.24.
_CLEAR_SCORE = 2 * SEEN  # A joint with this score is plain to see.
_AGREED = 0.08  # of a body's size: two poses' joints that are nearer than this are the same one
# A pose with a larger fraction of other people's joints is pieced together from two neighbours. Among 1,600 poses in
# pictures and frames of the test clips, such mixtures had 0.8 or more, and real people 0.6 at most.
_MAX_BORROWED_FRACTION = 0.75


def poses_in_picture(
    detections: Sequence[Detection], follow: Follow, names: tuple[str, ...], accurate: bool, options: InferenceOptions
) -> list[Pose]:
    """Returns the poses, best first. `accurate` says that the finder's joints are as good as the follower's."""
    detections = [replace(each, pose=each.pose and with_keypoints(each.pose, names)) for each in detections]
    cropped = [each for each in detections if not each.pose or options.in_scope(each.pose)]
    rois = [Roi(each.place, [other.place for other in detections if _is_neighbour(other, each)]) for each in cropped]
    firsts = follow(rois)
    seconds = follow([Roi(first.pose, roi.others, first.hint) for roi, first in zip(rois, firsts, strict=True)])
    estimates = {
        detection: max(first, second, key=lambda estimate: estimate.confidence)
        for detection, first, second in zip(cropped, firsts, seconds, strict=True)
    }

    poses = filter(None, (_pose(detection, estimates.get(detection), accurate) for detection in detections))
    kept: list[Pose] = []
    for pose in sorted(filter(_is_one_body, poses), key=lambda pose: -pose.score):
        if pose.score >= options.config.threshold and all(oks(pose, other) < SAME for other in kept):
            kept.append(pose)
    for pose in kept[::-1]:
        others = [other for other in kept if other is not pose]
        if _borrowed_fraction(pose, others) > _MAX_BORROWED_FRACTION:
            kept = others
    return kept[: options.config.max_poses]


def _is_one_body(pose: Pose) -> bool:
    """Returns False for a clear face and hips with no shoulders, which a network has joined from two people."""
    head, shoulders, hips = (pose.keypoints[joints, 2].max() for joints in (slice(5), slice(5, 7), slice(11, 13)))
    return bool(shoulders >= SEEN or min(head, hips) < _CLEAR_SCORE)


def _borrowed_fraction(pose: Pose, others: Sequence[Pose]) -> float:
    """Returns the fraction of a pose's joints, weighted by score, that lie on the same joints of other people."""
    scores = pose.keypoints[:JOINTS, 2]
    is_shared = _shared_joints(pose, others)[:JOINTS]
    return float(scores[is_shared].sum() / (scores.sum() + 1e-9))


def _shared_joints(pose: Pose, others: Sequence[Pose]) -> Array:
    """Says for each of a pose's joints whether it lies on the same joint of any of the other poses."""
    near_px = _AGREED * extent_px(pose)
    is_shared = np.zeros(len(pose.keypoints), bool)
    for other in others:
        is_shared |= np.hypot(*(pose.keypoints - other.keypoints)[:, :2].T) < near_px
    return is_shared


def _is_neighbour(other: Detection, own: Detection) -> bool:
    is_sure = other.confidence >= FINDER_SCALE.confident
    return other is not own and is_sure and (not other.pose or similarity(other.pose, own.place) < RELATED)


def _pose(detection: Detection, estimate: PoseEstimate | None, accurate: bool) -> Pose | None:
    """Returns the better of the two networks' answers for one person, or None where they find nobody."""
    if not detection.pose:
        # This score is low enough for coats, and ranks the best joints first.
        return replace(estimate.pose, score=estimate.pose.score * math.sqrt(detection.score)) if estimate else None
    trusted = detection.confidence >= (_ACCURATE_FINDER_ALONE if accurate else FINDER_SCALE.confident)
    if not estimate:
        return detection.pose if trusted else None
    agreed = oks(detection.pose, estimate.pose) >= RELATED
    both_vouch = estimate.confidence >= max(_BOTH - detection.confidence, FOLLOWER_SCALE.minimum)
    believed = estimate.confidence >= _FOLLOWER_ALONE or (agreed and both_vouch)
    if not believed or (trusted and not agreed):
        return detection.pose if trusted else None
    if accurate and agreed:
        return _blended(detection.pose, estimate.pose)
    return replace(estimate.pose, score=estimate.confidence * math.sqrt(detection.confidence))


def _blended(found: Pose, followed: Pose) -> Pose:
    """Moves the finder's pose half way to the follower's where the two agree, and adds the joints that it lacks."""
    keypoints = found.keypoints.copy()
    near = _shared_joints(found, [followed])
    keypoints[near, :2] = (keypoints + followed.keypoints)[near, :2] / 2
    keypoints[JOINTS:] = followed.keypoints[JOINTS:]
    return replace(found, keypoints=keypoints)
