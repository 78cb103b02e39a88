"""This module defines a person's pose and mask, and the keypoints and bones of each skeleton."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from posedemo.errors import PosedemoError
from posedemo.geometry import Array, Box, Size, Transform

# This is COCO's order. A model with more keypoints lists these first, so an index means the same for every model.
KEYPOINTS = (
    "nose",
    "left_eye",
    "right_eye",
    "left_ear",
    "right_ear",
    "left_shoulder",
    "right_shoulder",
    "left_elbow",
    "right_elbow",
    "left_wrist",
    "right_wrist",
    "left_hip",
    "right_hip",
    "left_knee",
    "right_knee",
    "left_ankle",
    "right_ankle",
)


def _sides(*parts: str) -> list[str]:
    return [f"{side}_{part}" for part in parts for side in ("left", "right")]


# These are BlazePose's keypoints, in its own order.
LANDMARKS = (
    "nose",
    *(f"{side}_{part}" for side in ("left", "right") for part in ("eye_inner", "eye", "eye_outer")),
    *_sides("ear"),
    "mouth_left",
    "mouth_right",
    *_sides("shoulder", "elbow", "wrist", "pinky", "index", "thumb", "hip", "knee", "ankle", "heel", "foot_index"),
)
ALL_KEYPOINTS = (*KEYPOINTS, *(name for name in LANDMARKS if name not in KEYPOINTS))


@dataclass(frozen=True)
class Skeleton:
    """A skeleton names the keypoints that a model gives, and the bones that join them."""

    names: tuple[str, ...]
    bones: tuple[tuple[str, str], ...]

    @staticmethod
    @lru_cache(maxsize=8)
    def of(names: tuple[str, ...]) -> Skeleton:
        return Skeleton(names, tuple(bone for bone in _BONES if set(bone) <= set(names)))


_SIDE_BONES = (
    *(("shoulder", "hip"), ("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist")),
    *(("ankle", "heel"), ("heel", "foot_index"), ("ankle", "foot_index")),
    *(("wrist", "pinky"), ("wrist", "index"), ("wrist", "thumb"), ("pinky", "index"), ("eye_inner", "eye_outer")),
)
_BONES = (
    *(("left_shoulder", "right_shoulder"), ("left_hip", "right_hip"), ("mouth_left", "mouth_right")),
    *((f"{side}_{start}", f"{side}_{end}") for start, end in _SIDE_BONES for side in ("left", "right")),
)
COCO = Skeleton.of(KEYPOINTS)
BLAZEPOSE = Skeleton.of(ALL_KEYPOINTS)
BONES = COCO.bones

# Someone unseen for longer than this, and in more than one frame, has left, and their id is never used again.
MAX_GAP_S = 1.0


# These weigh the joints in the motion of a whole body. The trunk decides it, and a waving hand must not.
_MOTION_WEIGHTS = np.array([0.3] * 5 + [1, 1, 0.1, 0.1, 0.02, 0.02, 1, 1, 0.3, 0.3, 0.1, 0.1])
_MAX_GROWTH = 1.5

_BOX_SCORE = 0.2  # A joint with a lower score is a guess, and does not widen a pose's box.
# The body reaches this far beyond its joints, in shares of their extent: to the sides, above and below.
# The shares are those that best fit COCO's boxes of people.
_BOX_MARGINS = (0.07, 0.11, 0.08)


def body_motion(before: Array, after: Array) -> Transform:
    """Returns the shift, rotation and scaling that best take one set of COCO's joints to another."""
    weights = _MOTION_WEIGHTS * (np.minimum(before[:, 2], after[:, 2]) + 1e-3)
    weights /= weights.sum()
    old_points = before[:, :2] @ (1, 1j)
    new_points = after[:, :2] @ (1, 1j)
    old_centre = old_points @ weights
    new_centre = new_points @ weights
    variance = abs(old_points - old_centre) ** 2 @ weights
    covariance = ((new_points - new_centre) * (old_points - old_centre).conj()) @ weights
    rotation = (covariance + 1) / (variance + 1) or 1  # Joints that all lie on one point give no rotation.
    rotation *= min(max(abs(rotation), 1 / _MAX_GROWTH), _MAX_GROWTH) / abs(rotation)
    shift = new_centre - rotation * old_centre
    rows = [[rotation.real, -rotation.imag, shift.real], [rotation.imag, rotation.real, shift.imag], [0, 0, 1]]
    return Transform(np.array(rows))


@dataclass(frozen=True, eq=False)
class Mask:
    """A mask says which pixels are one person's, on a small grid of its own. `alpha` is never written to again."""

    alpha: Array  # uint8 [rows, columns]: 255 on the body, 0 off it, and 128 at its edge
    to_frame: Transform  # from that grid
    joints: Array  # The mask fits these joints, each a row of x, y and score in COCO's order.

    def onto(self, pose: Pose) -> Transform:
        """Returns the transform from the grid to the frame, after the person's motion from `joints` to this pose."""
        return self.to_frame.then(body_motion(self.joints, pose.keypoints[: len(KEYPOINTS)]))


@dataclass(frozen=True, eq=False, repr=False)
class Pose:
    """A pose holds one person's keypoints in one frame.

    `keypoints` has a row of x, y and score for each of `names`, in pixels of the upright, unmirrored frame.
    `world` has a row of x, y and z for each of them, in metres from between the hips. x points to the frame's right,
    y down, and z away from the camera.
    """

    keypoints: Array
    score: float
    id: int = 0
    names: tuple[str, ...] = KEYPOINTS
    measures: Mapping[str, float] = field(default_factory=dict)  # Only Estimator fills these in.
    mask: Mask | None = None  # It is made only while something asks for masks.
    world: Array | None = None  # It is made only with --world, or comes from a replay.
    frame_size: Size | None = None  # Only Estimator fills this in, so that `box` stays within the frame.

    @property
    def skeleton(self) -> Skeleton:
        return Skeleton.of(self.names)

    @property
    def box(self) -> Box:
        """Returns the left, top, right and bottom of the body, as far as its joints are seen."""
        scores = self.keypoints[:, 2]
        joints = Box.from_points(self.keypoints[~(scores < min(_BOX_SCORE, scores.max()))].tolist())
        beside, above, below = _BOX_MARGINS
        sides = np.add(joints, np.multiply((-beside, -above, beside, below), joints.extent_px))
        if self.frame_size:
            sides = sides.clip(0, np.tile(self.frame_size, 2))
        return Box(*sides.tolist())

    def __getitem__(self, name: str) -> tuple[float, float, float]:
        if name not in self.names:
            raise KeyError(name)
        x, y, score = self.keypoints[self.names.index(name)].tolist()
        return x, y, score

    def __iter__(self) -> Iterator[str]:
        """Yields the keypoints' names, as a dict yields its keys. `name in pose` relies on this too."""
        return iter(self.names)

    def __repr__(self) -> str:
        box = ", ".join(f"{side:.0f}" for side in self.box)
        parts = [f"id={self.id}", f"score={self.score:.2f}", f"box=({box})", f"{len(self.names)} keypoints"]
        if self.world is not None:
            parts.append("world")
        if self.mask:
            parts.append("mask")
        return f"Pose({', '.join(parts)})"

    def to_dict(self) -> dict[str, Any]:
        """Returns the pose as plain data that JSON can hold, with its box and the keys that --poses uses."""
        fields = {
            "id": int(self.id),
            "score": float(self.score),
            "box": list(self.box),
            "keypoints": dict(zip(self.names, self.keypoints.tolist(), strict=True)),
            "measures": dict(self.measures),
        }
        if self.world is not None:
            fields["world"] = dict(zip(self.names, self.world.tolist(), strict=True))
        return fields

    def transformed(self, transform: Transform) -> Pose:
        """Returns the pose as it lies in the transformed frame."""
        keypoints = self.keypoints.copy()
        keypoints[:, :2] = transform.apply(keypoints[:, :2])
        world = None if self.world is None else turned_world(self.world, transform)
        return replace(self, keypoints=keypoints, world=world)

    def cover(self, size: tuple[int, int]) -> Array:
        """Returns the mask over a frame of this size, as uint8 with 255 on the body."""
        import cv2

        if min(size) < 1:
            raise ValueError(f"The size has to be the image's width and height, not {size}.")
        if not self.mask:
            raise PosedemoError("This pose has no mask. Use Estimator(masks=True), on a source other than a replay.")
        return cv2.warpAffine(self.mask.alpha, self.mask.onto(self).as_opencv, size)


def turned_world(world: Array, transform: Transform) -> Array:
    """Turns world joints about the camera's axis, as far as the transform turns the picture. They keep their size."""
    rotation = transform.matrix[:2, :2] / transform.scale
    return np.column_stack([world[:, :2] @ rotation.T, world[:, 2]])
