"""This module runs PoseNet and its multi-person decoding.

It accepts Coral's export with or without its decoder operator, Google's with four outputs, and BodyPix. All candidate
poses are grown at once, as rows of the same arrays.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from posedemo.config import InferenceConfig
from posedemo.errors import ModelError
from posedemo.geometry import Array, Size, Transform, letterbox
from posedemo.graph import Graph
from posedemo.graph.rewrite import resized, with_outputs
from posedemo.networks.base import (
    FINDER_SCALE,
    BottomUpModel,
    Detection,
    FrameEstimate,
    Invoker,
    Stage,
    pixel_range,
    sigmoid,
)
from posedemo.networks.keypoints import MIN_JOINT_SCORE, bounding_box, confidence, extent_px
from posedemo.pose import KEYPOINTS, Pose
from posedemo.update import Heatmaps

JOINTS = 17
RADIUS_PX = 10.0  # The same joint of two people is never this close.
_REFINEMENTS = 5  # Without these steps along the offsets, accuracy collapses.
_BATCH = 256
_MIRRORED = [0, *(joint + 1 if joint % 2 else joint - 1 for joint in range(1, JOINTS))]

# The edges lead from parent to child, in the order of the displacement channels.
_TREE = (
    *((0, 1), (1, 3), (0, 2), (2, 4)),
    *((0, 5), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15)),
    *((0, 6), (6, 8), (8, 10), (6, 12), (12, 14), (14, 16)),
)

log = logging.getLogger(__name__)


def _routes() -> tuple[Array, Array, Array]:
    """Returns, for each root and joint, its distance in edges, the joint before it, and that edge's channel.

    The skeleton is a tree, so there is one way to each joint and the order of growth does not matter.
    """
    edges = [*_TREE, *((child, parent) for parent, child in _TREE)]
    depth = np.where(np.eye(JOINTS), 0, -1)
    before, edge = np.zeros((2, JOINTS, JOINTS), int)
    for distance in range(JOINTS):
        for number, (start, end) in enumerate(edges):
            roots = (depth[:, start] == distance) & (depth[:, end] < 0)
            depth[roots, end] = distance + 1
            before[roots, end] = start
            edge[roots, end] = number
    return depth, before, edge


_DEPTH, _BEFORE, _EDGE = _routes()


def _pairs(points: Array) -> Array:
    """Views complex points, x + iy in cells, as the two-channel image that OpenCV expects."""
    return points.view(np.float32).reshape(1, -1, 2)


class _Maps:
    """This holds PoseNet's output maps, and samples them.

    Each map's channels are stacked into one tall image, so that one remap can sample a different channel for each
    point.
    """

    def __init__(self, logits: Array, offsets: Array, displacements: Array, stride: int) -> None:
        self._rows, columns = logits.shape[:2]
        self._last = np.complex64(complex(columns - 1, self._rows - 1))

        def stacked(blocks: Array) -> Array:
            """Converts [row, column, block, (dy, dx), channel] in pixels to pairs of dx, dy in cells."""
            pairs = blocks.transpose(2, 4, 0, 1, 3)
            return cv2.merge([(pairs[..., part] * np.float32(1 / stride)).reshape(-1, columns) for part in (1, 0)])

        self.logits = logits.transpose(2, 0, 1).reshape(-1, columns)
        self.offsets = stacked(offsets.reshape(self._rows, columns, 1, 2, -1))
        self.displacements = stacked(displacements.reshape(self._rows, columns, 2, 2, -1))  # forward, backward

    def _origins(self, channels: Array) -> Array:
        return channels.astype(np.float32) * np.complex64(1j * self._rows)

    def move(self, points: Array, field: Array, channels: Array, times: int = 1) -> Array:
        """Moves each point by the vector that its channel of `field` holds there, `times` times over."""
        origins = self._origins(channels)
        moved: Array = points + origins
        pairs = _pairs(moved)
        low = _pairs(origins)
        high = _pairs(origins + self._last)
        for remaining in reversed(range(times)):
            if not remaining:  # OpenCV 4 samples at the nearest 32nd of a cell, so the last step starts there.
                pairs[:] = np.rint(pairs * 32) / 32
            pairs += _sample(field, pairs)
            np.fmin(np.fmax(pairs, low, out=pairs), high, out=pairs)  # These also replace a broken delegate's NaN.
        moved -= origins
        return moved

    def grow(self, roots: Array, joints: Array) -> tuple[Array, Array]:
        """Grows a pose from each root, and returns every joint's position and score as [candidate, joint]."""
        points = np.zeros((len(roots), JOINTS), np.complex64)
        points[np.arange(len(roots)), joints] = roots
        depths = _DEPTH[joints]
        for depth in range(1, depths.max() + 1):
            pose, joint = np.nonzero(depths == depth)
            root = joints[pose]
            moved = self.move(points[pose, _BEFORE[root, joint]], self.displacements, _EDGE[root, joint])
            points[pose, joint] = self.move(moved, self.offsets, joint, _REFINEMENTS)
        logits = _sample(self.logits, _pairs(points + self._origins(np.arange(JOINTS))))
        return points, sigmoid(logits).reshape(-1, JOINTS)


def _sample(field: Array, pairs: Array) -> Array:
    return cv2.remap(field, pairs, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def decode(
    logits: Array, offsets: Array, displacements: Array, stride: int, threshold: float, max_poses: int
) -> list[Pose]:
    """Decodes maps of [row, column, channel] into poses in the input's pixels, best first."""
    min_score = np.clip(threshold, 1e-6, 1 - 1e-6)
    peaks = (logits >= np.log(min_score / (1 - min_score))) & (logits >= cv2.dilate(logits, np.ones((3, 3), np.uint8)))
    found = np.flatnonzero(peaks)
    if not len(found):
        return []
    rows, columns, joints = np.unravel_index(found[np.argsort(-logits.take(found), kind="stable")], logits.shape)
    maps = _Maps(logits, offsets, displacements, stride)
    roots = maps.move((columns + 1j * rows).astype(np.complex64), maps.offsets, joints)
    radius = RADIUS_PX / stride

    accepted: list[tuple[Array, Array]] = []
    pending = np.ones(len(roots), bool)
    while len(accepted) < max_poses and len(batch := np.flatnonzero(pending)[:_BATCH]):
        points, scores = maps.grow(roots[batch], joints[batch])
        for row in np.flatnonzero(scores.mean(axis=1) >= threshold).tolist():
            if pending[batch[row]] and len(accepted) < max_poses:
                accepted.append((points[row], scores[row]))
                pending &= np.abs(roots - points[row][joints]) > radius
        pending[batch] = False
    return _rescored(accepted, radius, stride, threshold)


def _rescored(accepted: list[tuple[Array, Array]], radius: float, stride: int, threshold: float) -> list[Pose]:
    """Rescores each pose without the joints that it shares with a better one, and drops those that fall too low."""
    accepted = sorted(accepted, key=lambda pose: -pose[1].sum())
    poses = []
    for rank, (points, scores) in enumerate(accepted):
        own = np.ones(JOINTS, bool)
        for better, _ in accepted[:rank]:
            own &= np.abs(points - better) > radius
        score = float(scores[own].sum()) / JOINTS
        if score >= threshold:
            poses.append(Pose(np.column_stack([_pairs(points)[0] * stride, scores]).astype(float), score))
    return sorted(poses, key=lambda pose: -pose.score)


def _before_sigmoid(graph: Graph, heatmap: int) -> int:
    """Returns the tensor that holds the heatmaps' logits.

    Some exports end in the sigmoid that decoding applies. Applying it twice would put every score above a half.
    """
    producers = {op.outputs[0]: op for op in graph.operators if op.inputs and op.outputs}
    index = heatmap
    while (op := producers.pop(index, None)) and op.name in ("QUANTIZE", "DEQUANTIZE", "RESHAPE"):
        index = op.inputs[0]
    same_shape = op and graph.tensors[op.inputs[0]].shape == graph.tensors[heatmap].shape
    return op.inputs[0] if op and op.name == "LOGISTIC" and same_shape else heatmap


class PoseNet(BottomUpModel):
    """PoseNet is a bottom-up model that gives heatmaps, offsets, and displacements along the limbs."""

    family = "PoseNet"
    has_accurate_joints = False
    thresholds = FINDER_SCALE

    def __init__(self, graph: Graph, settings: InferenceConfig) -> None:
        rows, columns = graph.tensors[graph.outputs[0]].shape[1:3]
        # The first and the last cell sit on the input's edges, so the stride is not size / cells.
        span = (max(graph.input.size) - 1) / max(rows - 1, columns - 1, 1)
        self._stride = 2 ** round(np.log2(max(span, 1)))
        if settings.input_size:
            size = Size(*(max(2, round((side - 1) / self._stride)) * self._stride + 1 for side in settings.input_size))
            if size != settings.input_size:
                log.info("PoseNet's sides are a multiple of %d, plus 1: using %s.", self._stride, size)
            if graph.npu and size != graph.input.size:
                raise ModelError(f"A model for {graph.npu.name} is compiled for one size. Leave out --input-size.")
            graph = graph if size == graph.input.size else resized(graph, size)
        black, white = pixel_range(graph.input, (-1.0, 1.0))
        self.stages: Sequence[Stage] = [Stage(graph, black, white)]

    @staticmethod
    def recognise(graphs: Sequence[Graph], settings: InferenceConfig) -> PoseNet | None:
        graph = graphs[0]
        decoders = [op for op in graph.operators if op.name == "PosenetDecoderOp"]
        # BodyPix's decoder reads segments and long offsets after the usual three maps.
        maps = [i for i in (decoders[0].inputs[:3] if decoders else graph.outputs) if len(graph.tensors[i].shape) == 4]
        maps = [index for index in maps if decoders or "long" not in graph.tensors[index].name.lower()]

        def with_channels(count: int) -> list[int]:
            return [index for index in maps if graph.tensors[index].shape[3] == count]

        # Exports order their outputs differently. Without names, forward comes first.
        halves = sorted(with_channels(32), key=lambda index: "bwd" in graph.tensors[index].name.lower())
        displacements = with_channels(64) or halves
        has_joint_maps = len(with_channels(17)) == 1 and len(with_channels(34)) == 1
        has_displacements = len(displacements) == (2 if halves else 1)
        if not (has_joint_maps and has_displacements):
            return None
        logits = _before_sigmoid(graph, *with_channels(17))
        return PoseNet(with_outputs(graph, [logits, *with_channels(34), *displacements]), settings)

    def estimate(self, run: Invoker, size: Size, hint: Transform | None, config: InferenceConfig) -> FrameEstimate:
        to_input = letterbox(size, self.stages[0].size)
        logits, offsets, *displacements = (output[0] for output in run(0, to_input))
        to_frame = to_input.inverse()
        poses = decode(
            logits,
            offsets,
            np.concatenate(displacements, axis=2),
            self._stride,
            config.threshold,
            config.max_poses,
        )
        cells = Transform.translation(-0.5, -0.5).then(Transform.scaling(self._stride, self._stride)).then(to_frame)
        return FrameEstimate([pose.transformed(to_frame) for pose in poses], Heatmaps(logits, KEYPOINTS, cells))

    def _to_detection(self, pose: Pose, better: Sequence[Pose]) -> Detection:
        """Bases the confidence on the best joints, since the mean of all is low for someone at a desk."""
        pose = _without_borrowed_joints(pose, better)
        return Detection(
            bounding_box(pose),
            pose.score,
            self.thresholds.confidence(confidence(pose.keypoints[:, 2]), FINDER_SCALE),
            pose,
        )


def _without_borrowed_joints(pose: Pose, better: Sequence[Pose]) -> Pose:
    """Returns the pose with a score of 0 for each joint that coincides with one of a better pose.

    PoseNet's decoding completes a half-hidden person with their neighbour's joints, also from the other side.
    """
    borrowed = np.zeros(JOINTS, bool)
    for other in better:
        if bounding_box(pose).intersection(bounding_box(other)).area:
            for theirs in (other.keypoints, other.keypoints[_MIRRORED]):
                near = np.hypot(*(pose.keypoints - theirs)[:, :2].T) < 0.05 * extent_px(other)
                borrowed |= near & (theirs[:, 2] >= MIN_JOINT_SCORE)
    keypoints = pose.keypoints.copy()
    keypoints[borrowed, 2] = 0
    return replace(pose, keypoints=keypoints)
