"""This module runs BlazePose, in which a detector finds a person and a second network reads 33 landmarks.

The second network is given an upright crop of the person.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

import cv2
import numpy as np

from posedemo.config import InferenceConfig
from posedemo.errors import ModelError
from posedemo.geometry import Array, Box, Size, Transform, crop, letterbox
from posedemo.graph import Graph
from posedemo.graph.rewrite import resized, with_outputs
from posedemo.networks.base import (
    BodyEstimate,
    BodyNetwork,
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
    sigmoid,
)
from posedemo.networks.keypoints import MIN_JOINT_SCORE, confidence
from posedemo.pose import ALL_KEYPOINTS, BLAZEPOSE, LANDMARKS, Mask, Pose, turned_world

# Six helper points follow the landmarks; the first two span the next crop.
_ORDER = [LANDMARKS.index(name) for name in ALL_KEYPOINTS]
_POINTS = 39
_PRESENCE_THRESHOLD = 0.5  # This threshold serves the detector, the presence score and heatmap peaks alike.
_MIN_DETECTION_SCORE = 0.2  # As a finder, BlazePose runs the landmark network on detections from this score on.
_MARGIN = 1.25
_MASK_MARGIN = 1.1
# Masks alone take a quarter less time at this size than at 256x256, and their IoU is within 0.01. At 192 they fray.
_MASK_INPUT = Size(224, 224)
_LANDMARK_OUTPUTS = (_POINTS * 5,), (1,), (64, 64, _POINTS)
_WORLD_OUTPUTS = (_POINTS * 5,), (1,), (_POINTS * 3,)
_LEVELS_PER_LOGIT = 40

# The detector's anchors are the cell centres of three grids, with two, two and six anchors to a cell.
_ANCHORS = np.concatenate(
    [
        np.repeat((np.mgrid[:cells, :cells][::-1].reshape(2, -1).T + 0.5) / cells, count, axis=0)
        for cells, count in ((28, 2), (14, 2), (7, 6))
    ]
)


def _outputs_by_shape(graph: Graph, *endings: tuple[int, ...]) -> list[int] | None:
    """Returns the outputs that have these shapes after the batch axis, or None if one is missing."""
    by_shape = {graph.tensors[index].shape[1:]: index for index in graph.outputs}
    return [by_shape[ending] for ending in endings] if set(endings) <= set(by_shape) else None


def _with_mediapipe_origin(to_input: Transform) -> Transform:
    """Shifts a transform to MediaPipe's convention, in which a pixel's centre is its index.

    Half a pixel of the detector's input makes a visible difference.
    """
    return Transform.translation(-0.5, -0.5).then(to_input).then(Transform.translation(0.5, 0.5))


def _upright_crop(hips: Array, above: Array, size: Size, margin: float = _MARGIN) -> Transform | None:
    """Returns the upright crop around the circle that is centred on the hips and passes through `above`."""
    dx, dy = above - hips
    radius_px = math.hypot(dx, dy)
    if not 1 < radius_px < math.inf:
        return None
    return crop((hips[0], hips[1]), size.width / (2 * radius_px * margin), size, math.atan2(dx, -dy))


def _crop_around(place: Pose | Box, size: Size, margin: float = _MARGIN) -> Transform:
    """Estimates the crop that the helper points would give, from COCO's joints or from a box."""
    if isinstance(place, Box):
        return crop(place.centre, size.width / (margin * place.extent_px), size)
    points = place.keypoints[:17, :2]
    scores = place.keypoints[:17, 2]
    shoulders = points[5:7].mean(axis=0)
    hips = points[11:13].mean(axis=0)
    if scores[11:13].max() < MIN_JOINT_SCORE:  # The hips are hidden, as at a desk.
        hips = np.add(shoulders, (0, 1.6 * np.ptp(points[:7], axis=0).max()))
    torso_px = max(math.dist(shoulders, hips), 1.0)
    radius_px = max(1.9 * torso_px, 1.1 * np.hypot(*(points[scores >= MIN_JOINT_SCORE] - hips).T).max(initial=0))
    return _upright_crop(hips, hips + (shoulders - hips) * radius_px / torso_px, size, margin) or Transform.translation(
        0, 0
    )


def _landmark_stage(graph: Graph, outputs: Sequence[int]) -> Stage:
    return Stage(with_outputs(graph, outputs), 0, 1, replicate_border=True, takes_crops=True)


class BlazePoseBody(BodyNetwork):
    """This network runs BlazePose's landmark stage for its segmentation mask and its world joints.

    The first stage gives the mask, and the world joints if they are asked for. Those then have a second stage to
    themselves, which takes a third less time.
    """

    single_person = True
    gives_hints = False

    def __init__(self, graph: Graph, mask_output: int, world_outputs: Sequence[int]) -> None:
        self._gives_world = bool(world_outputs)
        self.family = "BlazePose 3D and masks" if world_outputs else "BlazePose masks"
        stages = [_landmark_stage(graph, [mask_output, *world_outputs])]
        if world_outputs:
            stages.append(_landmark_stage(graph, world_outputs))
        else:
            with suppress(ModelError):  # A graph that is compiled for an NPU keeps its size.
                stages = [replace(stages[0], graph=resized(stages[0].graph, _MASK_INPUT))]
        self.stages: Sequence[Stage] = stages

    def estimate(self, run: Invoker, size: Size, hint: Transform | None, config: InferenceConfig) -> FrameEstimate:
        for number, stage in enumerate(self.stages):
            run(number, letterbox(size, stage.size))
        return FrameEstimate([])

    def estimate_bodies(self, run: Invoker, rois: Sequence[Roi], with_masks: bool) -> list[BodyEstimate]:
        size = self.stages[0].size
        crops = [roi.hint or _crop_around(roi.expected, size, self._margin(roi.expected)) for roi in rois]
        outputs = run.batch(0 if with_masks else 1, crops)
        estimates = []
        for roi, to_input, *own in zip(rois, crops, *outputs, strict=True):
            to_frame = to_input.inverse()
            mask = _mask(own.pop(0), to_frame, roi.expected) if with_masks else None
            pose, hint = _world_pose(to_frame, size, *own) if self._gives_world else (None, None)
            estimates.append(BodyEstimate(mask, pose, hint))
        return estimates

    def _margin(self, place: Pose | Box) -> float:
        """A tight crop gives a finer mask, but world joints are right only at the scale that they were trained on."""
        return _MASK_MARGIN if isinstance(place, Pose) and not self._gives_world else _MARGIN


def _mask(logits: Array, to_frame: Transform, place: Pose | Box) -> Mask:
    # Near the edge a sigmoid is a straight line, and beyond that the bytes saturate.
    alpha = cv2.addWeighted(logits, _LEVELS_PER_LOGIT, logits, 0, 127.5, dtype=cv2.CV_8U)
    return Mask(alpha, to_frame, place.keypoints[:17] if isinstance(place, Pose) else np.zeros((17, 3)))


def _world_pose(
    to_frame: Transform, size: Size, landmarks: Array, presence: Array, world: Array
) -> tuple[Pose, Transform | None]:
    """Returns a crop's pose, with its world joints turned back into the frame's axes, and the next crop."""
    rows = landmarks.reshape(_POINTS, 5)
    points = to_frame.apply(rows[:, :2])
    keypoints = np.column_stack([points, sigmoid(rows[:, 3])])[_ORDER]
    joints = turned_world(world.reshape(_POINTS, 3)[_ORDER], to_frame)
    pose = Pose(keypoints, presence.item(), names=ALL_KEYPOINTS, world=joints)
    return pose, _upright_crop(points[33], points[34], size)


class BlazePoseLandmarks(Follower):
    """This follower is BlazePose's landmark stage by itself, which needs a finder to give it crops."""

    family = "BlazePose"
    single_person = True
    gives_hints = True
    skeleton = BLAZEPOSE

    def __init__(self, graph: Graph, gives_world: bool = False) -> None:
        self._full_graph = graph
        self._gives_world = gives_world
        # The mask is costly, so only the body's role computes it.
        self.stages: Sequence[Stage] = [_landmark_stage(graph, _outputs_by_shape(graph, *_LANDMARK_OUTPUTS) or ())]

    def as_follower(self) -> BlazePoseLandmarks:
        return BlazePoseLandmarks(self._full_graph)

    @cached_property
    def body(self) -> BlazePoseBody | None:
        graph = self._full_graph
        mask_shape = (*graph.input.size[::-1], 1)
        outputs = _outputs_by_shape(graph, mask_shape, *(_WORLD_OUTPUTS if self._gives_world else ()))
        return BlazePoseBody(graph, outputs[0], outputs[1:]) if outputs else None

    def estimate(self, run: Invoker, size: Size, hint: Transform | None, config: InferenceConfig) -> FrameEstimate:
        return self._estimate_if_present(run, hint or letterbox(size, self.stages[-1].size), config)

    def estimate_rois(self, run: Invoker, size: Size, rois: Sequence[Roi]) -> list[PoseEstimate]:
        return self._estimate_crops(run, [roi.hint or _crop_around(roi.expected, self.stages[-1].size) for roi in rois])

    def _estimate_if_present(self, run: Invoker, to_input: Transform, config: InferenceConfig) -> FrameEstimate:
        (estimate,) = self._estimate_crops(run, [to_input])
        present = estimate.pose.score >= max(_PRESENCE_THRESHOLD, config.threshold)
        return (
            FrameEstimate([estimate.pose], estimate.heatmaps, estimate.hint)
            if present
            else FrameEstimate([], estimate.heatmaps)
        )

    def _estimate_crops(self, run: Invoker, crops: Sequence[Transform]) -> list[PoseEstimate]:
        size = self.stages[-1].size
        estimates = list[PoseEstimate]()
        shifted_crops = [_with_mediapipe_origin(to_input) for to_input in crops]
        outputs = run.batch(len(self.stages) - 1, shifted_crops)
        for to_input, shifted, rows, presence, logits in zip(crops, shifted_crops, *outputs, strict=True):
            rows = rows.reshape(_POINTS, 5)  # x, y, depth, visibility, presence
            fractions, peaks = _refine_by_heatmaps(rows[:, :2] / size, logits)
            points = to_input.inverse().apply(fractions * size)
            pose = Pose(np.column_stack([points, sigmoid(rows[:, 3])])[_ORDER], presence.item(), names=ALL_KEYPOINTS)
            heatmaps = heatmaps_over(logits[..., _ORDER], ALL_KEYPOINTS, size, to_input) if run.keeps_heatmaps else None
            # The presence score is high for coats too, but the heatmap peaks are not. Squared, the peaks rank like
            # MoveNet's scores.
            pose_confidence = confidence(peaks[_ORDER[:17]]) ** 2 if presence.item() >= _PRESENCE_THRESHOLD else 0.0
            next_crop = _upright_crop(points[33], points[34], size)
            estimates.append(PoseEstimate(pose, pose_confidence, shifted, heatmaps, next_crop))
        return estimates


class BlazePose(BlazePoseLandmarks, Finder):
    """This is the whole of BlazePose, with its detector and its landmark stage."""

    gives_joints = True

    def __init__(self, detector: Graph, landmarks: Graph, gives_world: bool = False) -> None:
        super().__init__(landmarks, gives_world)
        self.stages = [Stage(detector, -1, 1), *self.stages]

    @staticmethod
    def recognise(graphs: Sequence[Graph], settings: InferenceConfig) -> BlazePoseLandmarks | None:
        detector = None
        landmarks = None
        for graph in graphs:
            if outputs := _outputs_by_shape(graph, (len(_ANCHORS), 12), (len(_ANCHORS), 1)):
                detector = with_outputs(graph, outputs)
            elif _outputs_by_shape(graph, *_LANDMARK_OUTPUTS):
                landmarks = graph
        if landmarks and (detector or len(graphs) == 1):
            refuse_input_size(settings, BlazePose.family)
            if detector:
                return BlazePose(detector, landmarks, settings.world)
            return BlazePoseLandmarks(landmarks, settings.world)
        older = next(filter(None, map(_other_generation, graphs)), None)
        if older:
            raise ModelError(
                f"{settings.model} holds {older}, of another generation of BlazePose. posedemo runs the one with "
                f"{len(_ANCHORS)} anchors and {_POINTS} points with heatmaps, as in the .task bundles."
            )
        if detector:
            raise ModelError(
                f"{settings.model} is only BlazePose's detector. "
                "Name a .task bundle, or a folder that holds both .tflite files."
            )
        return None

    def estimate(self, run: Invoker, size: Size, hint: Transform | None, config: InferenceConfig) -> FrameEstimate:
        if hint:
            tracked = self._estimate_if_present(run, hint, config)
            if tracked.poses:
                return tracked
        to_input = next(self._detect_crops(run, size, _PRESENCE_THRESHOLD), None)
        return self._estimate_if_present(run, to_input, config) if to_input else FrameEstimate([])

    def detect(self, run: Invoker, size: Size, config: InferenceConfig) -> Detections:
        crops = list(islice(self._detect_crops(run, size, _MIN_DETECTION_SCORE), config.max_poses))
        return found_in(self._estimate_crops(run, crops), config)

    def _detect_crops(self, run: Invoker, size: Size, min_score: float) -> Iterator[Transform]:
        """Yields a crop for each detected face, best first, after weighted non-maximum suppression."""
        input_size = self.stages[0].size
        to_input = letterbox(size, input_size)
        rows, logits = run(0, _with_mediapipe_origin(to_input))
        scores = sigmoid(logits.ravel())
        found = np.flatnonzero(scores >= min_score)
        # A row is a face box's centre and size, then four points, all relative to the anchor.
        rows = rows[0, found].reshape(-1, 6, 2)
        scores = scores[found]
        points = rows[:, [0, 2, 3]] + (_ANCHORS[found] * input_size)[:, None]
        low = points[:, 0] - rows[:, 1] / 2
        high = points[:, 0] + rows[:, 1] / 2
        areas = rows[:, 1].prod(axis=1)
        while scores.any():
            best = scores.argmax()
            intersections = (np.minimum(high, high[best]) - np.maximum(low, low[best])).clip(0).prod(axis=1)
            overlapping = (intersections > 0.3 * (areas + areas[best] - intersections)) | (
                np.arange(len(found)) == best
            )
            hips, above = to_input.inverse().apply(
                np.average(points[overlapping, 1:], axis=0, weights=scores[overlapping])
            )
            scores[overlapping] = 0
            if upright := _upright_crop(hips, above, self.stages[1].size):
                yield upright


def _other_generation(graph: Graph) -> str | None:
    """Describes a graph from an older BlazePose, or returns None for any other graph.

    The older ones have 896 anchors, or no heatmaps, or only the upper body's points.
    """
    shapes = {graph.tensors[index].shape[1:] for index in graph.outputs}
    for count in {shape[0] for shape in shapes if len(shape) == 2}:
        has_scores = (count, 1) in shapes
        has_boxes = bool(shapes & {(count, 8), (count, 12)})
        if has_scores and has_boxes and count != len(_ANCHORS):
            return f"a detector with {count} anchors"
    sizes = {math.prod(shape) for shape in shapes}
    if 1 in sizes and sizes & {124, 155, 156, 195} and (64, 64, _POINTS) not in shapes:
        return "a landmark stage with other outputs"
    return None


def _refine_by_heatmaps(points: Array, logits: Array) -> tuple[Array, Array]:
    """Moves each point to the centre of mass of the 7x7 heatmap cells around it.

    Points are fractions of the input. It returns the moved points, and the peak score around each.
    """
    side = logits.shape[0]
    cells = (np.nan_to_num(points).clip(-1, 2) * side).astype(int)
    around = cells[:, None] + np.mgrid[-3:4, -3:4].reshape(2, -1).T
    within = around.clip(0, side - 1)
    on_map = (around == within).all(axis=2)
    weights = sigmoid(logits[within[..., 1], within[..., 0], np.arange(_POINTS)[:, None]]) * on_map
    has_peak = (weights.max(axis=1) >= _PRESENCE_THRESHOLD) & ((cells >= 0) & (cells < side)).all(axis=1)
    centres = (around * weights[..., None]).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-9)[:, None]
    return np.where(has_peak[:, None], centres / side, points), weights.max(axis=1)
