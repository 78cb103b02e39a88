"""Checks a segmentation network's mask against the person whom it should show, and trims it to their body."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from posedemo.geometry import Array, Box, Size, Transform
from posedemo.networks.keypoints import MIN_JOINT_SCORE, bounding_box, extent_px
from posedemo.people.observation import JOINTS, joint_points
from posedemo.pose import Mask, Pose

_EDGE = 127  # A higher alpha is on the body.
_UNSURE_ALPHAS = (40, 230)
_MIN_SURE_SHARE = 0.5  # A clear view gives 0.7 to 0.9, and a network that guesses gives less than this.
_MIN_TRUNK_ALPHA = 64
_SURE_SCORE = 0.4  # A joint with this score is more reliable than the mask.
_MAX_SHORTFALL = 0.12  # of the height of the track's box; a mask that ends further from its top or bottom lacks a part
_MAX_SOLIDITY = 0.88  # A neck, arms and legs leave more of a body's convex hull empty than a blob does.
# These two are shares of a mask's height. An arm is thinner than a disc of this radius, and a head is not.
_LEAST_HEAD_RADIUS = 0.04
_MAX_HEAD_DEPTH = 0.24  # Even under raised arms, the head is no further below the mask's top.

_COARSER = 2  # Distances are measured on a grid that is this much coarser than the mask's.
_TRUNK = [5, 6, 12, 11]
# Radii are in lengths of the trunk. Those of the body are generous, since hair and clothes reach beyond the bones.
_TRUNK_RADIUS = 0.26
_HEAD_RADIUS = 0.34
_ARM_RADIUS = 0.13
_LEG_RADIUS = 0.2
_HAND = 0.45  # of the forearm's length
_BONES = (
    *((start, start + 2, _ARM_RADIUS) for start in (5, 6, 7, 8)),
    *((start, start + 2, _LEG_RADIUS) for start in (11, 12, 13, 14)),
)
_NEARER = 1.15  # Someone whose trunk is this much longer than another's stands in front of them.
_WRISTS = (9, 10)
_BEYOND_FRAME_CELLS = 4  # With this margin, no outline is drawn along the frame's edge.
_SOFT_EDGE = np.ones((7, 7), np.uint8)


def fitted_to_pose(mask: Mask, pose: Pose, others: Sequence[Pose], frame: Size) -> Mask | None:
    """Returns the mask without the neighbours' parts, or None if it lacks the head or trunk, or is a guess."""
    mask = _within_frame(mask, frame)
    points = joint_points(pose)
    head = points[:5][pose.keypoints[:5, 2] >= _SURE_SCORE]
    trunk = points[_TRUNK][pose.keypoints[_TRUNK, 2] >= MIN_JOINT_SCORE]
    inner_trunk = (trunk + trunk.mean()) / 2 if len(trunk) else trunk
    has_head = _mean_alpha(mask, head, frame) > _MIN_TRUNK_ALPHA
    has_trunk = _mean_alpha(mask, inner_trunk, frame) > _MIN_TRUNK_ALPHA
    if not (has_head and has_trunk and _is_sure(mask.alpha)):
        return None

    seen = points[:JOINTS][pose.keypoints[:JOINTS, 2] >= MIN_JOINT_SCORE]
    return _without_islands(_without_neighbours(mask, pose, others), seen)


def fitted_to_box(mask: Mask, pose: Pose, box: Box, others: Sequence[Pose], frame: Size) -> Mask | None:
    """Returns the mask's largest part, for someone whose joints are guesses. It gives None unless that is a body."""
    mask = _within_frame(mask, frame)
    body = _without_islands(_without_neighbours(mask, pose, others), np.zeros(0, complex))
    contours, _ = cv2.findContours((body.alpha > _EDGE).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not (contours and _is_sure(mask.alpha)):
        return None
    outline = max(contours, key=cv2.contourArea)
    heights_px = mask.to_frame.apply(outline[:, 0])[:, 1]
    box = box.intersection(Box(0, 0, *frame))
    shortfall_px = max(heights_px.min() - box.top, box.bottom - heights_px.max())
    is_whole = shortfall_px <= _MAX_SHORTFALL * (box.bottom - box.top)
    is_blob = cv2.contourArea(outline) > _MAX_SOLIDITY * cv2.contourArea(cv2.convexHull(outline))
    return body if is_whole and not is_blob and _has_head(body, heights_px) else None


def _has_head(mask: Mask, outline_heights_px: Array) -> bool:
    """Says whether a mask is as thick as a head near its top. Raised arms would make a headless one seem whole."""
    height_px = np.ptp(outline_heights_px)
    depths = cv2.distanceTransform((mask.alpha > _EDGE).view(np.uint8), cv2.DIST_L2, 3)
    thick_cells = np.argwhere(depths * mask.to_frame.scale > _LEAST_HEAD_RADIUS * height_px)[:, ::-1]
    thick_top_px = mask.to_frame.apply(thick_cells)[:, 1].min(initial=np.inf)
    return bool(thick_top_px - outline_heights_px.min() <= _MAX_HEAD_DEPTH * height_px)


def _within_frame(mask: Mask, frame: Size) -> Mask:
    """Cuts off what the network saw in the frame's repeated edge, which would come into view as the person moves."""
    left, top, right, bottom = Box(0, 0, *frame).expanded(_BEYOND_FRAME_CELLS * mask.to_frame.scale)
    corners = mask.to_frame.inverse().apply([(left, top), (right, top), (right, bottom), (left, bottom)])
    filmed = cv2.fillConvexPoly(np.zeros_like(mask.alpha), corners.round().astype(np.int32), (255,))
    return replace(mask, alpha=np.minimum(mask.alpha, filmed))


def _is_sure(alpha: Array) -> bool:
    """Says whether the network is sure of most of what it takes for the body."""
    low, high = _UNSURE_ALPHAS
    return bool(np.count_nonzero(alpha > high) > _MIN_SURE_SHARE * np.count_nonzero(alpha > low))


def _cells(to_grid: Transform, points: Array) -> Array:
    """Returns the column and row of each complex point."""
    cells = to_grid.apply(np.column_stack([points.real, points.imag]))
    return np.nan_to_num(cells).clip(-1000, 1000).astype(np.int32)


def _values_at(grid: Array, to_frame: Transform, points: Array) -> Array:
    """Returns the grid's values at those of the complex points that lie on it."""
    cells = _cells(to_frame.inverse(), points)
    columns, rows = cells[((cells >= 0) & (cells < grid.shape[::-1])).all(axis=1)].T
    values: Array = grid[rows, columns]
    return values


def _mean_alpha(mask: Mask, points: Array, frame: Size) -> float:
    """Returns the mask's mean at these complex points. Points that were not filmed say nothing against it."""
    filmed = (points.real >= 0) & (points.real < frame.width) & (points.imag >= 0) & (points.imag < frame.height)
    alphas = _values_at(mask.alpha, mask.to_frame, points[filmed])
    return float(alphas.mean()) if len(alphas) else 255.0


def _trunk_px(pose: Pose) -> float:
    """Returns the length of the trunk, or the length that the shoulders suggest where it is foreshortened."""
    points = joint_points(pose)
    return float(max(abs(points[5:7].mean() - points[11:13].mean()), 1.2 * abs(points[5] - points[6])))


def _draw_line(grid: Array, to_grid: Transform, points: Array, radius_px: float) -> None:
    thickness = min(max(round(2 * radius_px * to_grid.scale), 1), max(grid.shape))
    cv2.polylines(grid, [_cells(to_grid, points)], True, (255,), thickness)


def _draw_trunk_and_head(grid: Array, to_grid: Transform, pose: Pose) -> None:
    points = joint_points(pose)
    trunk_px = _trunk_px(pose)
    inner_trunk = points[_TRUNK] + 0.25 * (points[_TRUNK].mean() - points[_TRUNK])
    cv2.fillConvexPoly(grid, cv2.convexHull(_cells(to_grid, inner_trunk)), (255,))
    _draw_line(grid, to_grid, inner_trunk, _TRUNK_RADIUS * trunk_px)
    _draw_line(grid, to_grid, np.array([points[:5].mean(), points[5:7].mean()]), _HEAD_RADIUS * trunk_px)


def _draw_limbs(grid: Array, to_grid: Transform, pose: Pose, with_shared: bool = False) -> None:
    """Draws the limbs that were seen. The tracker gives a score of 0 to a joint that two skeletons share."""
    points = joint_points(pose)
    scores = pose.keypoints[:, 2]
    counts = (scores >= MIN_JOINT_SCORE) | ((scores == 0) & with_shared)
    trunk_px = _trunk_px(pose)
    for start, end, radius in _BONES:
        if counts[start] and counts[end]:
            hand = _HAND * (points[end] - points[start]) if end in _WRISTS else 0
            _draw_line(grid, to_grid, np.array([points[start], points[end] + hand]), radius * trunk_px)


def _without_neighbours(mask: Mask, pose: Pose, others: Sequence[Pose]) -> Mask:
    """Cuts away what is less than half as far from a neighbour's body as from this person's own.

    Where two people's limbs lie on the same pixels, those show whoever is nearer to the camera.
    """
    reach = bounding_box(pose).expanded(0.4 * extent_px(pose))
    neighbours = [other for other in others if bounding_box(other).meets(reach)]
    if not neighbours:
        return mask
    to_grid = mask.to_frame.inverse().then(Transform.scaling(1 / _COARSER, 1 / _COARSER))
    rows, columns = mask.alpha.shape
    ours, theirs, in_front = np.zeros((3, rows // _COARSER, columns // _COARSER), np.uint8)
    for other in neighbours:
        _draw_trunk_and_head(theirs, to_grid, other)
        if _is_nearer(other, pose):
            _draw_limbs(in_front, to_grid, other, with_shared=True)
        elif not _is_nearer(pose, other):
            _draw_limbs(theirs, to_grid, other)
    _draw_limbs(ours, to_grid, pose)
    ours &= ~in_front
    theirs |= in_front
    _draw_trunk_and_head(ours, to_grid, pose)
    from_ours, from_theirs = (cv2.distanceTransform(~body, cv2.DIST_L2, 3).clip(max=1000) for body in (ours, theirs))
    limit = cv2.addWeighted(from_theirs, 400, from_ours, -200, 255, dtype=cv2.CV_8U)
    return replace(mask, alpha=np.minimum(mask.alpha, cv2.resize(limit, (columns, rows))))


def _is_nearer(pose: Pose, other: Pose) -> bool:
    return _trunk_px(pose) > _NEARER * _trunk_px(other)


def _without_islands(mask: Mask, joints: Array) -> Mask:
    """Keeps the mask's largest connected part, and those in which one of these complex points lies."""
    count, labels = cv2.connectedComponents((mask.alpha > _EDGE).view(np.uint8), ltype=cv2.CV_16U)
    if count < 2:
        return mask
    kept = np.zeros(count, np.uint8)
    kept[1 + np.bincount(labels.ravel())[1:].argmax()] = 255
    kept[_values_at(labels, mask.to_frame, joints)] = 255
    kept[0] = 0
    return replace(mask, alpha=np.minimum(mask.alpha, cv2.dilate(np.take(kept, labels.astype(np.intp)), _SOFT_EDGE)))
