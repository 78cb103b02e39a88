"""This module runs MoveNet: SinglePose Lightning and Thunder, which track one person with a crop, and MultiPose."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from posedemo.config import InferenceConfig
from posedemo.geometry import Array, Box, ClippedTransform, Size, Transform, crop, letterbox
from posedemo.graph import Graph
from posedemo.graph.rewrite import with_outputs
from posedemo.networks.base import (
    BottomUpModel,
    Detections,
    Finder,
    Follower,
    FrameEstimate,
    Invoker,
    PoseEstimate,
    Roi,
    Stage,
    found_in,
    heatmaps_over,
    refuse_input_size,
)
from posedemo.networks.keypoints import confidence
from posedemo.networks.movenet_heads import JOINT_SEARCH, split_heads
from posedemo.networks.top_down import roi_crop, seen_in_crop, set_apart
from posedemo.pose import COCO, KEYPOINTS, Pose

_SHOULDERS = [5, 6]
_HIPS = [11, 12]
_MIN_VISIBLE_SCORE = 0.2
_MARGIN = 1.1
_TIGHT_MARGIN = 1.0  # It shows thin arms better, but someone who walks would step out of it.
_MULTIPOSE_PX = 256  # This is the input's longer side.


def _pose(rows: Array, score: float, size: Size, to_input: Transform) -> Pose:
    """Builds a pose in the frame's pixels from rows of y, x and score, whose coordinates are fractions of the input."""
    keypoints = rows.reshape(17, 3)[:, [1, 0, 2]] * (size.width, size.height, 1.0)
    return Pose(keypoints, float(score)).transformed(to_input.inverse())


class MoveNetSinglePose(Finder, Follower):
    """MoveNet SinglePose estimates one person's pose, in a whole frame or in a crop."""

    family = "MoveNet"
    single_person = True
    gives_hints = True
    gives_joints = True
    skeleton = COCO

    def __init__(self, graph: Graph, settings: InferenceConfig) -> None:
        refuse_input_size(settings, self.family)
        self._heads = None if graph.npu else split_heads(graph)
        logits = [
            op.inputs[0]
            for op in graph.operators
            if op.name == "LOGISTIC" and graph.tensors[op.inputs[0]].shape[3:] == (17,)
        ]
        heatmap_outputs = [] if graph.npu else logits[:1]
        whole = Stage(with_outputs(graph, [graph.outputs[0], *heatmap_outputs]), 0, 255)
        self.stages: Sequence[Stage] = [self._heads.stage if self._heads else whole]

    @staticmethod
    def recognise(graphs: Sequence[Graph], settings: InferenceConfig) -> MoveNetSinglePose | None:
        shapes = [graphs[0].tensors[index].shape for index in graphs[0].outputs]
        return MoveNetSinglePose(graphs[0], settings) if shapes == [(1, 1, 17, 3)] else None

    def estimate(self, run: Invoker, size: Size, hint: Transform | None, config: InferenceConfig) -> FrameEstimate:
        input_size = self.stages[0].size
        whole = letterbox(size, input_size)
        estimate = self._estimate_unguided(run, hint or whole)
        pose = estimate.pose
        heatmaps = estimate.heatmaps
        if not pose.score >= config.threshold:  # The network always gives a pose, even in an empty room.
            return FrameEstimate([], heatmaps)
        next_crop = _next_crop(pose, input_size)
        return FrameEstimate([pose], heatmaps, next_crop if next_crop and next_crop.scale > whole.scale else None)

    def as_follower(self) -> MoveNetSinglePose:
        follower = copy(self)
        if self._heads:
            follower._heads = self._heads.narrowed()
            follower.stages = [replace(follower._heads.stage, takes_crops=True, search=JOINT_SEARCH)]
        return follower

    def detect(self, run: Invoker, size: Size, config: InferenceConfig) -> Detections:
        return found_in([self._estimate_unguided(run, letterbox(size, self.stages[0].size))], config)

    def estimate_rois(self, run: Invoker, size: Size, rois: Sequence[Roi]) -> list[PoseEstimate]:
        if not rois:
            return []
        crops = [self._crop(roi, size) for roi in rois]
        return self._decode(run.batch(0, crops), crops, [roi.expected for roi in rois], run.keeps_heatmaps)

    def _crop(self, roi: Roi, size: Size) -> Transform:
        input_size = self.stages[0].size
        to_input = roi_crop(roi, size, input_size, _TIGHT_MARGIN if roi.stays else _MARGIN)
        return set_apart(to_input, roi, size, input_size)

    def _estimate_unguided(self, run: Invoker, to_input: Transform) -> PoseEstimate:
        return self._decode(run(0, to_input), [to_input], [None], run.keeps_heatmaps)[0]

    def _decode(
        self,
        outputs: list[Array],
        crops: Sequence[Transform],
        expected: Sequence[Pose | Box | None],
        keep_heatmaps: bool,
    ) -> list[PoseEstimate]:
        size = self.stages[0].size
        if self._heads:
            unit_px = size.width / self._heads.grid.width
            priors = [_prior(place, to_input, unit_px) for place, to_input in zip(expected, crops, strict=True)]
            prior_positions = np.array([prior[0] for prior in priors], np.complex64)
            prior_weights = np.array([prior[1] for prior in priors], np.float32)
            positions, scores = self._heads.decode(outputs, prior_positions, prior_weights)
        else:
            rows = outputs[0].reshape(-1, 17, 3)
            positions = rows[..., 1] * size.width + rows[..., 0] * size.height * 1j
            scores = rows[..., 2]
            unit_px = 1
        has_heatmaps = keep_heatmaps and len(outputs) > 1
        estimates = list[PoseEstimate]()
        for index, (points, joint_scores, to_input) in enumerate(
            zip(positions.tolist(), scores.tolist(), crops, strict=True)
        ):
            pose = seen_in_crop([point * unit_px for point in points], joint_scores, to_input)
            heatmaps = heatmaps_over(outputs[1][index].copy(), KEYPOINTS, size, to_input) if has_heatmaps else None
            estimates.append(PoseEstimate(pose, confidence(joint_scores), to_input, heatmaps))
        return estimates


def _prior(expected: Pose | Box | None, to_input: Transform, cell_px: float) -> tuple[list[complex], list[float]]:
    """Returns each joint's expected position, in cells, and the weight of that expectation."""
    if not isinstance(expected, Pose):
        return [0j] * 17, [0.0] * 17
    rotation, shift = to_input.as_complex
    joints = expected.keypoints[:17].tolist()
    # With other people near, a joint that jumps has most likely gone to someone else.
    weight = 3 if isinstance(to_input, ClippedTransform) else 1
    positions = [(complex(x, y) * rotation + shift) / cell_px for x, y, _ in joints]
    return positions, [min(score * weight, 1) for _, _, score in joints]


def _next_crop(pose: Pose, size: Size) -> Transform | None:
    """Returns the crop for the next frame, or None if the torso is not visible.

    It is a square centred on the hips, which reaches 1.9 times as far as the torso or 1.2 times as far as the body.
    """
    points = pose.keypoints[:, :2]
    visible = pose.keypoints[:, 2] > _MIN_VISIBLE_SCORE
    if not (visible[_SHOULDERS].any() and visible[_HIPS].any()):
        return None
    x, y = points[_HIPS].mean(axis=0)
    reach = np.abs(points - (x, y)).max(axis=1)
    half_px = max(1.9 * reach[_SHOULDERS + _HIPS].max(), 1.2 * reach[visible].max(), 8.0)
    return crop((x, y), size.width / 2 / half_px, size)


def _with_input(graph: Graph, size: tuple[int, int]) -> Graph:
    """Returns the graph with an input of this size, rounded to multiples of 32."""
    width, height = (max(1, round(side / 32)) * 32 for side in size)
    tensors = list(graph.tensors)
    tensors[graph.inputs[0]] = replace(graph.input, shape=(1, height, width, 3))
    return graph if graph.input.size == (width, height) else replace(graph, tensors=tensors)


class _DynamicSizeStage(Stage):
    def for_frames(self, size: Size) -> Stage:
        """Returns a stage with the frames' aspect ratio, so that no work is spent on padding."""
        width, height = (math.ceil(side * _MULTIPOSE_PX / max(size) / 32) * 32 for side in size)
        return replace(self, graph=_with_input(self.graph, (width, height)))


class MoveNetMultiPose(BottomUpModel):
    """MoveNet MultiPose estimates the poses of up to six people in one pass."""

    family = "MoveNet MultiPose"

    def __init__(self, graph: Graph, settings: InferenceConfig) -> None:
        # The published file has a 1x1 input, to be resized to multiples of 32.
        has_fixed_input = min(graph.input.size) > 1
        if settings.input_size or has_fixed_input:
            fixed = settings.input_size or graph.input.size
            self.stages: Sequence[Stage] = [Stage(_with_input(graph, fixed), 0, 255)]
        else:
            self.stages = [_DynamicSizeStage(_with_input(graph, (_MULTIPOSE_PX, _MULTIPOSE_PX)), 0, 255)]

    @staticmethod
    def recognise(graphs: Sequence[Graph], settings: InferenceConfig) -> MoveNetMultiPose | None:
        shapes = [graphs[0].tensors[index].shape for index in graphs[0].outputs]
        return MoveNetMultiPose(graphs[0], settings) if [(len(s), s[-1:]) for s in shapes] == [(3, (56,))] else None

    def estimate(self, run: Invoker, size: Size, hint: Transform | None, config: InferenceConfig) -> FrameEstimate:
        input_size = self.stages[0].for_frames(size).size
        to_input = letterbox(size, input_size)
        # A row is 17 keypoints, a box and the person's score.
        rows = sorted(run(0, to_input)[0][0], key=lambda row: -row[55])[: config.max_poses]
        return FrameEstimate(
            [_pose(row[:51], row[55], input_size, to_input) for row in rows if row[55] >= config.threshold]
        )
