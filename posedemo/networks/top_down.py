"""This module holds what top-down models share: the crop around a person, and the way back to the frame.

These models were trained on a box around one person, and cannot read a whole frame.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from operator import sub

import numpy as np

from posedemo.config import InferenceConfig
from posedemo.geometry import Array, Box, ClippedTransform, Size, Transform, crop
from posedemo.networks.base import (
    FOLLOWER_SCALE,
    Detections,
    Finder,
    Follower,
    FrameEstimate,
    Invoker,
    PoseEstimate,
    Roi,
    ScoreThresholds,
    found_in,
)
from posedemo.networks.keypoints import MIN_JOINT_SCORE, bounding_box, confidence
from posedemo.pose import COCO, Pose
from posedemo.update import Heatmaps

_BOX_OVER_JOINTS = 1.18  # A person's box is this much larger than the extent of their joints.
_CLEARANCE = 0.1  # This fraction of the crop's height is kept beyond the joints, even next to someone else.
_CONFIDENT_SCORE = 0.3
_LIMBS = (5, 7, 9), (6, 8, 10), (11, 13, 15), (12, 14, 16)
_LEANING_RAD = math.radians(25)  # Networks are far more accurate on people who are about upright.

_MAX_STRIPS = 5
_HALF_PIXEL = Transform.translation(0.5, 0.5)
# A person has left their crop if their score falls below this fraction of the last pose's,
_SCORE_DROP = 0.9
# and their box has moved by this fraction of its extent.
_MIN_MOVEMENT = 0.05
_SEARCH_MARGIN = 0.2  # The second crop is wider by this fraction of the extent.


def roi_crop(roi: Roi, size: Size, input_size: Size, margin: float) -> Transform:
    """Returns the transform that crops a ROI's person. `margin` is the ratio of the crop's size to the person's box."""
    if isinstance(roi.expected, Box):
        left, top, right, bottom = roi.expected
        height_px = margin * max(bottom - top, (right - left) * input_size.height / input_size.width, 8)
        return crop(roi.expected.centre, input_size.height / height_px, input_size)
    joints = roi.expected.keypoints[:17].tolist()
    points = [complex(x, y) for x, y, _ in joints]
    scores = [score for _, _, score in joints]
    angle_rad = _crop_angle_rad(points, scores)
    rotation = cmath.rect(1, angle_rad)
    upright = _box_around([point / rotation for point in _points_to_keep(roi.expected, size)])
    head_and_shoulders = _box_around(points[:7])
    width_px = (upright.right - upright.left) * input_size.height / input_size.width
    height_px = max(
        margin * _BOX_OVER_JOINTS * max(upright.bottom - upright.top, width_px), 2.5 * head_and_shoulders.extent_px
    )
    centre = complex(upright.left + upright.right, upright.top + upright.bottom) / 2 * rotation
    return crop((centre.real, centre.imag), input_size.height / height_px, input_size, angle_rad)


def _points_to_keep(pose: Pose, size: Size) -> list[complex]:
    """Returns the points that a crop has to hold: the visible joints, and the likely place of a lost hand or foot."""
    joints = pose.keypoints[:17].tolist()
    points = [complex(x, y) for x, y, _ in joints]
    scores = [score for _, _, score in joints]
    min_score = min(MIN_JOINT_SCORE, sorted(scores)[-4])
    kept = [point for point, score in zip(points, scores, strict=True) if not score < min_score]
    for root, middle, end in _LIMBS:
        # A hand or foot that has left the crop would never come back.
        if scores[end] < _CONFIDENT_SCORE <= min(scores[root], scores[middle]):
            beyond = points[middle] + 0.8 * (points[middle] - points[root])
            kept.append(complex(min(max(beyond.real, 0), size.width), min(max(beyond.imag, 0), size.height)))
    return kept


def set_apart(to_input: Transform, roi: Roi, size: Size, input_size: Size) -> Transform:
    """Clips a crop on the sides where other people stand. Otherwise the network might estimate their pose instead."""
    if not roi.others:
        return to_input
    height_px = input_size.height / to_input.scale
    x, y = bounding_box(roi.expected).centre
    left = x - height_px / 2
    top = y - height_px / 2
    right = x + height_px / 2
    bottom = y + height_px / 2
    near = [
        b
        for b in map(bounding_box, roi.others)
        if b.left < right and left < b.right and b.top < bottom and top < b.bottom
    ]
    if not near:
        return to_input
    own = roi.expected if isinstance(roi.expected, Box) else _box_around(_points_to_keep(roi.expected, size))
    own_area = own.expanded(_CLEARANCE * height_px)
    whole = Box(0, 0, *size)
    theirs = Box.union(*near)
    crowded = (
        theirs.left < own_area.left,
        theirs.top < own_area.top,
        theirs.right > own_area.right,
        theirs.bottom > own_area.bottom,
    )
    kept = Box(*(ours if cut else edge for ours, edge, cut in zip(own_area, whole, crowded, strict=True)))
    left, top, right, bottom = map(int, whole.intersection(kept))
    return ClippedTransform(to_input.matrix, (left, top, right, bottom)) if left < right and top < bottom else to_input


def _box_around(points: list[complex]) -> Box:
    return Box.from_points([(point.real, point.imag) for point in points])


def _crop_angle_rad(points: list[complex], scores: list[float]) -> float:
    """Returns the angle by which to rotate the crop.

    It is 0 for a slight lean, or for someone folded at the hips. From twice that lean on, the body comes out upright.
    """
    shoulders, hips, knees = (sum(points[index : index + 2]) / 2 for index in (5, 11, 13))
    knees = knees if min(scores[13:15]) >= _CONFIDENT_SCORE else hips
    folded = abs(shoulders - knees) < 0.85 * (abs(shoulders - hips) + abs(hips - knees))
    if folded or min(max(scores[5:7]), max(scores[11:13])) < _CONFIDENT_SCORE:
        return 0.0
    lean_rad = cmath.phase(1j * (shoulders - (hips + knees) / 2))
    return lean_rad * min(max(abs(lean_rad) / _LEANING_RAD - 1, 0), 1)


def seen_in_crop(points: list[complex], scores: list[float], to_input: Transform) -> Pose:
    """Maps joints from a crop's pixels to a pose in the frame. For so few, plain Python is quicker than NumPy."""
    rotation, shift = to_input.as_complex
    positions = [(point - shift) / rotation for point in points]
    joints = [(place.real, place.imag, score) for place, score in zip(positions, scores, strict=True)]
    return Pose(np.array(joints), sum(scores) / len(scores))


def _wider_search_box(roi: Roi, estimate: Pose) -> Box | None:
    """Returns a wider box for someone who has moved and whose score has dropped sharply, or else None."""
    expected = roi.expected
    if not roi.is_stale or isinstance(expected, Box):
        return None
    if estimate.score >= _SCORE_DROP * expected.keypoints[:, 2].mean():
        return None
    before = bounding_box(expected)
    now = bounding_box(estimate)
    if max(map(abs, map(sub, before, now))) < _MIN_MOVEMENT * before.extent_px:
        return None
    return Box.union(before, now).expanded(_SEARCH_MARGIN * before.extent_px)


class TopDownModel(Finder, Follower):
    """This is the base of followers that read a tight crop. Without a finder, one searches the frame in strips."""

    single_person = True
    gives_hints = True
    gives_joints = True
    skeleton = COCO
    thresholds: ScoreThresholds  # These apply to the mean of the best seven joint scores.
    margin: float  # This is the ratio of a crop's size to the person's box.

    def estimate_rois(self, run: Invoker, size: Size, rois: Sequence[Roi]) -> list[PoseEstimate]:
        """Estimates each ROI's pose, and retries with a wider crop for anyone who has moved out of theirs."""
        estimates = self._estimate_crops(run, [self._crop(roi, size) for roi in rois]) if rois else []
        wider = {
            index: area for index, roi in enumerate(rois) if (area := _wider_search_box(roi, estimates[index].pose))
        }
        retries = self._estimate_crops(run, [self._crop(Roi(area), size) for area in wider.values()]) if wider else []
        for index, retry in zip(wider, retries, strict=True):
            if retry.pose.score > estimates[index].pose.score:
                estimates[index] = retry
        return estimates

    def detect(self, run: Invoker, size: Size, config: InferenceConfig) -> Detections:
        return found_in([self._search(run, size)], config)

    def estimate(self, run: Invoker, size: Size, hint: Transform | None, config: InferenceConfig) -> FrameEstimate:
        # The network gives a pose even in an empty room.
        min_score = max(config.threshold, FOLLOWER_SCALE.false_positive)
        estimate = self._estimate_crops(run, [hint])[0] if hint else None
        if not estimate or not estimate.confidence >= min_score:
            estimate = self._search(run, size)
        if not (estimate.confidence >= min_score and estimate.pose.score >= config.threshold):
            return FrameEstimate([], estimate.heatmaps)
        return FrameEstimate([estimate.pose], estimate.heatmaps, self._crop(Roi(estimate.pose), size))

    def _search(self, run: Invoker, size: Size) -> PoseEstimate:
        """Finds the most prominent person in strips as tall as the frame, then reads a closer crop of them."""
        strip_px = size.height * self.stages[0].size.width / self.stages[0].size.height
        count = min(math.ceil(size.width / strip_px), _MAX_STRIPS) | 1
        width_px = max(min(strip_px, size.width), size.width / count)
        lefts = np.linspace(0, size.width - width_px, count).tolist()
        strips = self.estimate_rois(run, size, [Roi(Box(left, 0, left + width_px, size.height)) for left in lefts])
        return self.estimate_rois(run, size, [Roi(max(strips, key=lambda estimate: estimate.confidence).pose)])[0]

    def _crop(self, roi: Roi, size: Size) -> Transform:
        """Returns an unclipped crop.

        These networks keep to the person in the middle, and do worse with neighbours blacked out.
        """
        # They were trained with a box's centre on the middle pixel's own centre.
        return roi_crop(roi, size, self.stages[0].size, self.margin).then(_HALF_PIXEL)

    def _estimate_crops(self, run: Invoker, crops: Sequence[Transform]) -> list[PoseEstimate]:
        outputs = run.batch(0, crops)
        positions, scores = self._decode_joints(outputs)
        estimates = list[PoseEstimate]()
        for index, (points, joint_scores, to_input) in enumerate(
            zip(positions.tolist(), scores.tolist(), crops, strict=True)
        ):
            joint_scores = [min(score, 1.0) if score > 0 else 0.0 for score in joint_scores]
            pose_confidence = self.thresholds.confidence(confidence(joint_scores), FOLLOWER_SCALE)
            pose = seen_in_crop(points, joint_scores, to_input)
            heatmaps = self._heatmaps(outputs[0][index : index + 1], to_input) if run.keeps_heatmaps else None
            estimates.append(PoseEstimate(pose, pose_confidence, to_input, heatmaps))
        return estimates

    def _decode_joints(self, outputs: list[Array]) -> tuple[Array, Array]:
        """Returns the joints' positions, as x + iy in the input's pixels, and their scores.

        Both are [person, joint].
        """
        raise NotImplementedError

    def _heatmaps(self, output: Array, to_input: Transform) -> Heatmaps | None:
        """Returns the heatmaps in one crop's output, if the family has any."""
        return None
