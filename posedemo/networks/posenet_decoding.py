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


class _Field:
    """Bilinear samples of a map, from another channel for each point.

    Points and vectors are complex, x + iy in cells: NumPy's cost here is by the call, and that halves the calls.
    """

    def __init__(self, values: Array) -> None:
        # One more row and column, so that a point on the last has neighbours.
        rows, columns, self._channels = values.shape
        padded = np.zeros((rows + 1, columns + 1, self._channels), values.dtype)
        padded[:rows, :columns] = values
        self._values = padded.ravel()
        self._steps = np.array([self._channels, (columns + 1) * self._channels])
        self._corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) @ self._steps[:, None]

    def sample(self, points: Array, channels: Array) -> Array:
        parts, cells = np.modf(_pairs(points))
        corners = self._values.take(cells.astype(np.intp) @ self._steps + channels + self._corners)
        rows = corners[::2] + (corners[1::2] - corners[::2]) * parts[:, 0]
        values: Array = rows[0] + (rows[1] - rows[0]) * parts[:, 1]
        return values


def _pairs(points: Array) -> Array:
    return points.view(np.float32).reshape(-1, 2)


def _vectors(dy: Array, dx: Array, stride: int) -> Array:
    vectors = np.empty(dx.shape, np.complex64)
    vectors.real, vectors.imag = dx, dy
    vectors *= np.float32(1 / stride)
    return vectors


class _Maps:
    def __init__(self, logits: Array, offsets: Array, displacements: Array, stride: int) -> None:
        blocks = displacements.reshape(*displacements.shape[:2], 2, 2, -1)  # forward and backward; dy and dx
        self.logits = _Field(logits)
        self.offsets = _Field(_vectors(offsets[..., :JOINTS], offsets[..., JOINTS:], stride))
        self.displacements = _Field(
            _vectors(blocks[..., 0, :], blocks[..., 1, :], stride).reshape(*blocks.shape[:2], -1)
        )
        self._last = np.array([logits.shape[1] - 1, logits.shape[0] - 1], np.float32)

    def move(self, points: Array, field: _Field, channels: Array) -> Array:
        moved: Array = points + field.sample(points, channels)
        pairs = _pairs(moved)
        np.fmin(np.fmax(pairs, 0, out=pairs), self._last, out=pairs)  # these also catch a broken delegate's NaN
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
            for _ in range(_REFINEMENTS):
                moved = self.move(moved, self.offsets, joint)
            points[pose, joint] = moved
        logits = self.logits.sample(points.ravel(), np.tile(np.arange(JOINTS), len(roots)))
        return points, sigmoid(logits).reshape(-1, JOINTS)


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
            poses.append(Pose(np.column_stack([_pairs(points) * stride, scores]).astype(float), score))
    return sorted(poses, key=lambda pose: -pose.score)
