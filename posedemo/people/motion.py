"""Optical flow between two frames: how single points have moved, and how the camera has.

A point is the complex number x + iy, in pixels of the frame.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from posedemo.frame import Frame
from posedemo.geometry import Array, Box

# Lengths in this file are in pixels of the grey image, whatever the frame's size.
_LONG_SIDE = 320
_SHORTEST_SIDE = 16
_WINDOW = (13, 13)
_PYRAMID_LEVELS = 3
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)
_PATCH_ERROR_LEVELS = 18
_NOISE_LEVELS = 8  # Between two frames of scooter.mp4 or poster.mp4, no pixel of `half` changes by more than 5.

_CORE_JOINTS = [0, 3, 4, 5, 6, 11, 12]
_LONGEST_LIMB_STEP = 0.25  # of the body's size; flow that says more has slipped

_CORNERS = 28
_CORNER_SPACING = 11
_CORNERS_LAST_S = 1.0
_INLIER_ERROR = 1.0
_LEAST_CAMERA_STEP = 0.15
_MOST_UNEXPLAINED = 0.7  # share of the corners' steps
_LEAST_CORNER_SPREAD = 0.12 * _LONG_SIDE


@dataclass(frozen=True, eq=False)
class GreyImage:
    """A frame's brightness at two small sizes. Flow reads `pixels`, and the background model reads `half`."""

    pixels: Array
    half: Array
    scale: float  # frame pixels for each of `pixels`

    def brightness_at(self, points: Array) -> Array:
        levels: Array = sample(self.half, points, 2 * self.scale).astype(int)
        return levels

    def share_changed(self, before: GreyImage) -> float:
        """Returns the share of the picture that has changed by more than a sensor's noise."""
        return np.count_nonzero(cv2.absdiff(self.half, before.half) > _NOISE_LEVELS) / self.half.size


_GREY_IMAGES: WeakKeyDictionary[Frame, GreyImage] = WeakKeyDictionary()
_GREY_LOCK = threading.Lock()


def grey_image(frame: Frame) -> GreyImage:
    """Returns the frame's grey image. The tracker and the window share it, so that the pixels are read once."""
    with _GREY_LOCK:
        if frame not in _GREY_IMAGES:
            assert frame.image is not None
            scale = max(frame.size) / _LONG_SIDE
            width, height = (max(2 * round(side / scale / 2), _SHORTEST_SIDE) for side in frame.size)
            pixels = cv2.cvtColor(cv2.resize(frame.image, (width, height)), cv2.COLOR_RGB2GRAY)
            half = cv2.resize(pixels, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
            _GREY_IMAGES[frame] = GreyImage(pixels, half, scale)
    return _GREY_IMAGES[frame]


def optical_flow(before: GreyImage, after: GreyImage, points: Array, guess: Array | None = None) -> tuple[Array, Array]:
    """Returns where each point has gone, by Lucas and Kanade's method, and whether its patch matches there.

    Each call builds both images' pyramids, which is most of its cost, so callers put all their points into one.
    """
    if not points.size:
        return points, np.zeros(points.shape, bool)
    start = (points / before.scale).astype(np.complex64).reshape(-1, 1)
    expected = start if guess is None else (guess / before.scale).astype(np.complex64).reshape(-1, 1)
    end, found, error = cv2.calcOpticalFlowPyrLK(
        before.pixels,
        after.pixels,
        start.view(np.float32),
        expected.view(np.float32).copy(),
        winSize=_WINDOW,
        maxLevel=_PYRAMID_LEVELS,
        criteria=_STOP,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    matched = (found > 0) & (error < _PATCH_ERROR_LEVELS)
    steps = np.where(matched, end.view(np.complex64), expected) - start
    return points + steps.reshape(points.shape) * before.scale, matched.reshape(points.shape)


def ema_weight(step_s: float, memory_s: float) -> float:
    """Returns the share of a running mean that a new value replaces."""
    return -math.expm1(-step_s / memory_s)


def median_point(points: Array) -> complex:
    """Returns the median of x and of y."""
    middle = len(points) // 2
    return complex(sorted(points.real.tolist())[middle], sorted(points.imag.tolist())[middle])


def move_body(
    joints: Array, flowed: Array, reliable: Array, size_px: float, least: int
) -> tuple[complex, Array] | None:
    """Returns how far a body has moved as a whole, and which joints' own flow can be believed beside that.

    It returns None where fewer than `least` joints of the head and trunk have reliable flow.
    """
    steps = flowed - joints
    core = steps[_CORE_JOINTS][reliable[_CORE_JOINTS]]
    if len(core) < least:
        return None
    shift = median_point(core)
    return shift, reliable & (abs(steps - shift) < _LONGEST_LIMB_STEP * size_px)


@dataclass(frozen=True)
class CameraMotion:
    """What the camera's own motion did to the picture: it took the point z to `turn` * z + `shift`."""

    turn: complex = 1
    shift: complex = 0

    def __bool__(self) -> bool:
        return self.turn != 1 or self.shift != 0

    def then(self, other: CameraMotion) -> CameraMotion:
        return CameraMotion(other.turn * self.turn, other.turn * self.shift + other.shift)

    def displacement(self, point: complex) -> complex:
        return (self.turn - 1) * point + self.shift


class CameraTracker:
    """Measures the camera's motion from corners of the background."""

    def __init__(self, least_corners: int) -> None:
        self._least_corners = least_corners
        self.corners: Array = np.zeros(0, complex)
        self._renew_s = -math.inf

    def motion(self, moved: Array, reliable: Array, scale: float) -> CameraMotion:
        """Fits the motion to where the flow has taken `corners`, and keeps the corners that agree with it."""
        before, after = self.corners[reliable], moved[reliable]
        self.corners = after
        moving = np.count_nonzero(abs(after - before) >= _LEAST_CAMERA_STEP * scale)
        if len(after) < self._least_corners or moving < len(after) / 2:
            return CameraMotion()
        matrix, inliers = cv2.estimateAffinePartial2D(
            before.view(float).reshape(-1, 2),
            after.view(float).reshape(-1, 2),
            ransacReprojThreshold=_INLIER_ERROR * scale,
            maxIters=30,
            refineIters=0,
        )
        agree = inliers[:, 0] > 0
        if matrix is None or np.count_nonzero(agree) < max(self._least_corners, len(agree) / 3):
            return CameraMotion()
        before, after = before[agree], after[agree]
        centre = complex(before.mean())
        spread = float(np.vdot(before - centre, before - centre).real)
        if spread < len(before) * (_LEAST_CORNER_SPREAD * scale) ** 2:
            return CameraMotion()  # What moves in only one part of the picture is a thing, or a shadow.
        # This least-squares fit is much quicker than OpenCV's own refinement.
        step = complex((after - before).mean())
        turn = complex(np.vdot(before - centre, after - centre - step)) / spread
        shift = step + (1 - turn) * centre
        if np.linalg.norm(turn * before + shift - after) > _MOST_UNEXPLAINED * np.linalg.norm(after - before):
            return CameraMotion()  # The corners are only noise, which goes every way.
        self.corners = after
        return CameraMotion(turn, shift)

    def renew(self, image: GreyImage, people: Sequence[Box], time_s: float) -> None:
        """Picks new corners, away from people, when the old ones are few or stale."""
        left_s = self._renew_s - time_s
        too_few = len(self.corners) < _CORNERS / 2 and left_s < 0.8 * _CORNERS_LAST_S
        if left_s > 0 and not too_few:
            return
        self._renew_s = time_s + _CORNERS_LAST_S
        free = np.ones_like(image.half)
        for box in people:
            free[window(box.expanded(0.1 * box.extent_px), 2 * image.scale)] = 0
        found = cv2.goodFeaturesToTrack(image.half, _CORNERS, 0.001, _CORNER_SPACING, mask=free)
        corners = np.zeros((0, 2)) if found is None else found[:, 0]
        self.corners = (corners + 0.25) @ (1, 1j) * 2 * image.scale


def window(box: Box, scale: float) -> tuple[slice, slice]:
    """Returns the rows and columns that a box covers, in an image with `scale` frame pixels for each of its own."""
    left, top, right, bottom = (max(int(side / scale + 0.5), 0) for side in box)
    return slice(top, bottom), slice(left, right)


def sample(image: Array, points: Array, scale: float) -> Array:
    """Returns the nearest pixel to each point, of an image with `scale` frame pixels for each of its own."""
    rows = (points.imag / scale).astype(int)
    columns = (points.real / scale).astype(int)
    indices = np.ravel_multi_index((rows, columns), image.shape[:2], mode="clip")
    values: Array = image.reshape(-1, *image.shape[2:])[indices]
    return values
