"""PoseNet's multi-person decoding. Every candidate grows its pose at once, as rows of the same arrays."""

from __future__ import annotations

import cv2
import numpy as np

from posedemo.geometry import Array
from posedemo.networks.base import sigmoid
from posedemo.pose import Pose

JOINTS = 17
RADIUS_PX = 10.0  # two people's same joint is never this close
_REFINEMENTS = 5  # without them, accuracy collapses
_BATCH = 256

# Parent to child, in the order of the displacement channels.
_TREE = (
    *((0, 1), (1, 3), (0, 2), (2, 4)),
    *((0, 5), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15)),
    *((0, 6), (6, 8), (8, 10), (6, 12), (12, 14), (14, 16)),
)


def _routes() -> tuple[Array, Array, Array]:
    """For each root and joint: its distance in edges, the joint before it, and that edge's displacement.

    The skeleton is a tree, so there is one way to each joint and the order of growth does not matter.
    """
    edges = [*_TREE, *((child, parent) for parent, child in _TREE)]
    depth = np.where(np.eye(JOINTS), 0, -1)
    before, edge = np.zeros((2, JOINTS, JOINTS), int)
    for distance in range(JOINTS):
        for number, (start, end) in enumerate(edges):
            roots = (depth[:, start] == distance) & (depth[:, end] < 0)
            depth[roots, end], before[roots, end], edge[roots, end] = distance + 1, start, number
    return depth, before, edge


_DEPTH, _BEFORE, _EDGE = _routes()


def _pairs(points: Array) -> Array:
    """Points are complex, x + iy in cells. OpenCV wants the same memory as a picture of pairs."""
    return points.view(np.float32).reshape(1, -1, 2)


class _Maps:
    """Each map's channels are stacked into one tall picture, so that one remap samples another for each point."""

    def __init__(self, logits: Array, offsets: Array, displacements: Array, stride: int) -> None:
        self._rows, columns = logits.shape[:2]
        self._last = np.complex64(complex(columns - 1, self._rows - 1))

        def stacked(blocks: Array) -> Array:
            """From [row, column, block, (dy, dx), channel] in pixels to pairs of dx, dy in cells."""
            pairs = blocks.transpose(2, 4, 0, 1, 3)
            return cv2.merge([(pairs[..., part] * np.float32(1 / stride)).reshape(-1, columns) for part in (1, 0)])

        self.logits = logits.transpose(2, 0, 1).reshape(-1, columns)
        self.offsets = stacked(offsets.reshape(self._rows, columns, 1, 2, -1))
        self.displacements = stacked(displacements.reshape(self._rows, columns, 2, 2, -1))  # forward, backward

    def _origins(self, channels: Array) -> Array:
        return channels.astype(np.float32) * np.complex64(1j * self._rows)

    def move(self, points: Array, field: Array, channels: Array, times: int = 1) -> Array:
        origins = self._origins(channels)
        moved: Array = points + origins
        pairs, low, high = _pairs(moved), _pairs(origins), _pairs(origins + self._last)
        for left in reversed(range(times)):
            if not left:  # OpenCV 4 samples at the nearest 32nd of a cell, so step from just there
                pairs[:] = np.rint(pairs * 32) / 32
            pairs += _sample(field, pairs)
            np.fmin(np.fmax(pairs, low, out=pairs), high, out=pairs)  # these also catch a broken delegate's NaN
        moved -= origins
        return moved

    def grow(self, roots: Array, joints: Array) -> tuple[Array, Array]:
        """Every joint's place and score, [candidate, joint]."""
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


def decode(logits: Array, offsets: Array, displacements: Array, stride: int, threshold: float, most: int) -> list[Pose]:
    """Poses in the input's pixels, best first, from maps of [row, column, channel]."""
    least = np.clip(threshold, 1e-6, 1 - 1e-6)
    peaks = (logits >= np.log(least / (1 - least))) & (logits >= cv2.dilate(logits, np.ones((3, 3), np.uint8)))
    found = np.flatnonzero(peaks)
    if not len(found):
        return []
    rows, columns, joints = np.unravel_index(found[np.argsort(-logits.take(found), kind="stable")], logits.shape)
    maps = _Maps(logits, offsets, displacements, stride)
    roots = maps.move((columns + 1j * rows).astype(np.complex64), maps.offsets, joints)
    radius = RADIUS_PX / stride

    accepted: list[tuple[Array, Array]] = []
    pending = np.ones(len(roots), bool)
    while len(accepted) < most and len(batch := np.flatnonzero(pending)[:_BATCH]):
        points, scores = maps.grow(roots[batch], joints[batch])
        for row in np.flatnonzero(scores.mean(axis=1) >= threshold).tolist():
            if pending[batch[row]] and len(accepted) < most:
                accepted.append((points[row], scores[row]))
                pending &= np.abs(roots - points[row][joints]) > radius
        pending[batch] = False
    return _rescored(accepted, radius, stride, threshold)


def _rescored(accepted: list[tuple[Array, Array]], radius: float, stride: int, threshold: float) -> list[Pose]:
    """A joint that a better pose has too counts for nothing."""
    accepted = sorted(accepted, key=lambda pose: -pose[1].sum())
    poses = []
    for rank, (points, scores) in enumerate(accepted):
        own = np.ones(JOINTS, bool)
        for better, _ in accepted[:rank]:
            own &= np.abs(points - better) > radius
        if (score := float(scores[own].sum()) / JOINTS) >= threshold:
            poses.append(Pose(np.column_stack([_pairs(points)[0] * stride, scores]).astype(float), score))
    return sorted(poses, key=lambda pose: -pose.score)
