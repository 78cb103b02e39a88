"""This module prepares a pose for drawing: its visible joints, the person's height and the head. It uses no GL."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from posedemo.draw.palette import PersonColours
from posedemo.geometry import Transform
from posedemo.pose import KEYPOINTS, Pose

_FACE = KEYPOINTS[:5]
_FULL_STRENGTH_SCORE = 0.8
_MIN_STRENGTH = 0.3
_HEAD_RADIUS = 0.052  # of a standing person's height

# These are the distances between joints, as fractions of a standing person's height.
_BONE_FRACTIONS = {
    ("left_shoulder", "right_shoulder"): 0.21,
    ("left_ear", "right_ear"): 0.10,
    ("left_eye", "right_eye"): 0.045,
    **{
        (f"{side}_{start}", f"{side}_{end}"): fraction
        for side in ("left", "right")
        for start, end, fraction in (
            ("shoulder", "hip", 0.30),
            ("shoulder", "elbow", 0.17),
            ("elbow", "wrist", 0.15),
            ("hip", "knee", 0.24),
            ("knee", "ankle", 0.23),
            ("eye", "ear", 0.055),
        )
    },
}


class Joint(NamedTuple):
    """A joint's position, and how strongly it is drawn, which rises with its score."""

    point: complex  # Points are x + iy, which keeps plane geometry short.
    strength: float


class Head(NamedTuple):
    """A head's position, size and orientation, estimated from the keypoints of the face."""

    centre: complex  # at the height of the eyes
    radius_px: float
    up: complex  # a unit vector
    turn: float  # -1 to 1, as the nose points to the left or right of the screen
    strength: float


@dataclass(frozen=True)
class Figure:
    """One person as they are drawn: their visible joints, colours and height."""

    id: int
    colours: PersonColours
    joints: dict[str, Joint]  # Joints below the threshold are left out.
    height_px: float  # This is the height that they would have if standing and wholly in view.
    face: complex  # This is the mean of the face's keypoints, with those that score too low to be drawn.
    opacity: float = 1.0  # It is lower for a doubtful person. The joints' strengths include it.

    def between(self, *names: str) -> Joint | None:
        """Returns the mean of the named joints that are visible, or None if none is."""
        joints = [self.joints[name] for name in names if name in self.joints]
        if not joints:
            return None
        points, strengths = zip(*joints, strict=True)
        return Joint(sum(points) / len(joints), max(strengths))

    def top(self, masked: bool) -> complex:
        """Returns the point just above the head or, if `masked`, above the mask's ears.

        It ignores the head's tilt, which changes at once whenever a keypoint of the face comes or goes.
        """
        return self.face - 1j * self.head_radius_px * (2.4 if masked else 1.3)

    @property
    def head_radius_px(self) -> float:
        return self.head.radius_px if self.head else _HEAD_RADIUS * self.height_px

    @cached_property
    def head(self) -> Head | None:
        """Estimates the head, or returns None if fewer than two keypoints of the face are visible."""
        points = {name: self.joints[name].point for name in _FACE if name in self.joints}
        face = self.between(*points)
        if face is None or len(points) < 2:
            return None
        spread_px = max([abs(a - b) for a, b in combinations(points.values(), 2)])
        radius_px = max(0.56 * spread_px, _HEAD_RADIUS * self.height_px)
        ears = self.between("left_ear", "right_ear") or face
        centre = (face.point * 2 + ears.point) / 3

        shoulders = self.between("left_shoulder", "right_shoulder")
        neck = centre - shoulders.point if shoulders else -1j
        up = 0j
        for left, right in (("left_eye", "right_eye"), ("left_ear", "right_ear")):
            if left in points and right in points:
                normal = (points[left] - points[right]) * 1j
                up += normal * math.copysign(1, (normal * neck.conjugate()).real)
        # In profile the eyes coincide and give no tilt, so the direction of the neck takes over.
        up = unit(up + unit(neck) * max(0.8 * radius_px - abs(up), 0))
        turn = ((points.get("nose", centre) - centre) / (up * 1j)).real / (0.6 * radius_px)
        return Head(centre, radius_px, up, min(max(turn, -1.0), 1.0), face.strength)


def unit(vector: complex) -> complex:
    """Returns the vector scaled to length 1. A vector of no length gives the upward direction."""
    return vector / abs(vector) if abs(vector) > 1e-6 else -1j


def figures(
    poses: Sequence[Pose],
    threshold: float,
    transform: Transform,
    person_colours: Sequence[PersonColours],
    opacities: Mapping[int, float] | None = None,
) -> list[Figure]:
    """Converts poses to figures under `transform`. People with no track id are coloured by their order."""
    (a, b, shift_x), (c, d, shift_y), _ = transform.matrix.tolist()
    # For so few joints, plain arithmetic is several times faster than NumPy's.
    along_x = complex(a, c)
    along_y = complex(b, d)
    origin = complex(shift_x, shift_y)
    strength_per_score = (1 - _MIN_STRENGTH) / max(_FULL_STRENGTH_SCORE - threshold, 0.05)
    default_height_px = 150 * transform.scale
    result = []
    for order, pose in enumerate(poses):
        opacity = opacities.get(pose.id, 1.0) if opacities else 1.0
        joints = {}
        face_points = []
        for name, (x, y, score) in zip(pose.names, pose.keypoints.tolist(), strict=True):
            if not math.isfinite(x + y + score):
                continue
            point = origin + x * along_x + y * along_y
            if name in _FACE and score > 0:
                face_points.append(point)
            if score >= threshold:
                strength = min(_MIN_STRENGTH + (score - threshold) * strength_per_score, 1.0)
                joints[name] = Joint(point, opacity * strength)
        colours = person_colours[(pose.id - 1 if pose.id else order) % len(person_colours)]
        if joints:
            face = sum(face_points) / len(face_points) if face_points else _highest(joints)
            result.append(Figure(pose.id, colours, joints, _height_px(joints, default_height_px), face, opacity))
    return result


def _highest(joints: dict[str, Joint]) -> complex:
    return min((joint.point for joint in joints.values()), key=lambda point: point.imag)


def _height_px(joints: dict[str, Joint], default_px: float) -> float:
    """Estimates a person's standing height from the lengths of their visible bones."""
    estimates_px = sorted(
        abs(joints[start].point - joints[end].point) / fraction
        for (start, end), fraction in _BONE_FRACTIONS.items()
        if start in joints and end in joints
    )
    longer = estimates_px[len(estimates_px) // 2 :]  # A limb that points at the camera is foreshortened.
    return max(sum(longer) / len(longer), 1.0) if longer else default_px
