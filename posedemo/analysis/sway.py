"""The camera's own motion, told from the background, so that it is not taken for a body's."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from posedemo.analysis.memory import Memory
from posedemo.geometry import Array
from posedemo.pose import Pose
from posedemo.update import Update

_LONG_SIDE_PX = 160  # of the small picture, in whose pixels the lengths below are
_CORNERS, _FEWEST_CORNERS, _CORNERS_LAST_S = 30, 8, 1.0
_UNCHANGED = 5  # grey levels, at a corner; a camera's noise is less
_AGREES_PX, _LEAST_STEP_PX = 1.0, 0.1
_LEAST_SPREAD = 0.12  # of the long side; what moves in only one part of the picture is a thing, or a shadow

Motion = tuple[complex, complex]  # takes the point z to az + b


@dataclass
class _Swayed:
    place: complex = 0j
    so_far: complex = 0j


class Sway:
    def __init__(self) -> None:
        self._people = Memory(_Swayed)
        self._background = _Background()
        self._shot: Hashable = None

    def __call__(self, update: Update) -> Update:
        frame, known = update.frame, set(self._people.states)
        seen, people = self._people.of(update), self._people.states
        if frame.image is None or frame.still or not people:
            self._shot = None
            return replace(update, sway=frame.sway) if frame.sway else update
        if frame.shot != self._shot:
            self._background, self._shot = _Background(), frame.shot
        scale = max(frame.size) / _LONG_SIDE_PX
        size = max(round(frame.size.width / scale), 1), max(round(frame.size.height / scale), 1)
        small = cv2.cvtColor(cv2.resize(frame.image, size), cv2.COLOR_RGB2GRAY)
        if motion := self._background.motion(small, update.result.poses, scale, frame.time_s):
            for person in (people[who] for who in known & people.keys()):
                step = (motion[0] - 1) * person.place + motion[1] * scale
                person.place += step
                person.so_far += step
        for pose, person in seen:
            if np.isfinite(place := complex(*pose.keypoints[:, :2].mean(axis=0))):
                person.place = place
        return replace(update, sway={who: person.so_far for who, person in people.items()})


class _Background:
    """Corners away from people, and the picture that they were last found in."""

    def __init__(self) -> None:
        self._picture: Array = np.zeros((0, 0), np.uint8)
        self._corners: Array = np.zeros((0, 2), np.float32)
        self._due_s = -np.inf

    def motion(self, picture: Array, poses: Sequence[Pose], scale: float, time_s: float) -> Motion | None:
        """Since the last one that it gave. None while the camera is still, or where there is nothing to tell by."""
        motion, had = None, len(self._corners)
        if had >= _FEWEST_CORNERS and self._changed(picture):
            motion = self._followed(picture)
        if time_s >= self._due_s or (motion and len(self._corners) < min(had, _CORNERS // 2)):
            self._picture, self._corners = picture, _corners(picture, poses, scale)
            self._due_s = time_s + _CORNERS_LAST_S
        return motion

    def _changed(self, picture: Array) -> bool:
        """Most cameras are fixed, and this spares them the rest."""
        columns, rows = self._corners.astype(int).T
        change = cv2.blur(cv2.absdiff(picture, self._picture), (3, 3))[rows, columns]
        return bool(2 * np.count_nonzero(change > _UNCHANGED) > len(change))

    def _followed(self, picture: Array) -> Motion | None:
        before = self._corners
        now, found, _ = cv2.calcOpticalFlowPyrLK(
            self._picture, picture, before, before.copy(), winSize=(9, 9), maxLevel=2, criteria=(3, 8, 0.05)
        )
        kept = (found[:, 0] > 0) & (now >= 0).all(axis=1) & (now < picture.shape[::-1]).all(axis=1)
        if np.count_nonzero(kept) < _FEWEST_CORNERS:
            self._due_s = -np.inf
            return None
        before, now = before[kept], now[kept]
        matrix, agree = cv2.estimateAffinePartial2D(
            before, now, ransacReprojThreshold=_AGREES_PX, maxIters=40, refineIters=2
        )
        agreeing = agree[:, 0] > 0
        before, now = before[agreeing], now[agreeing]
        most = len(now) >= max(_FEWEST_CORNERS, len(agreeing) / 2)
        if not most or now.var(axis=0).sum() < (_LEAST_SPREAD * _LONG_SIDE_PX) ** 2:
            self._due_s = -np.inf
            return None
        self._picture, self._corners = picture, now
        if abs(now - before).mean() < _LEAST_STEP_PX:  # the light has changed
            return None
        return complex(*matrix[:, 0]), complex(*matrix[:, 2])


def _corners(picture: Array, poses: Sequence[Pose], scale: float) -> Array:
    free = np.full_like(picture, 255)
    for pose in poses:
        points = np.nan_to_num(pose.keypoints[:, :2] / scale).clip(0, _LONG_SIDE_PX)
        low, high = points.min(axis=0), points.max(axis=0)
        margin = 2 + 0.12 * (high - low).max()
        (left, top), (right, bottom) = (low - margin).clip(0).astype(int), (high + margin).astype(int)
        free[top:bottom, left:right] = 0
    corners = cv2.goodFeaturesToTrack(picture, _CORNERS, 0.02, 10, mask=free)
    return np.zeros((0, 2), np.float32) if corners is None else corners[:, 0]
