"""What one frame shows of one person, and the rules that keep two observations off one body."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posedemo.geometry import Array, Box, Transform
from posedemo.networks.base import FINDER_SCALE, FOLLOWER_SCALE
from posedemo.networks.keypoints import bounding_box, extent_px, oks
from posedemo.people.motion import sample
from posedemo.people.parameters import Parameters
from posedemo.pose import KEYPOINTS, Pose

JOINTS = len(KEYPOINTS)
RELATED = 0.25  # the least similarity of two answers about one person
SAME = 0.6  # the OKS from which two poses are the same one
SEEN = 0.2  # the least score of a joint that the network has really seen
_SLACK_PX = 8  # Boxes of a few joints may be thinner than this.
_REMNANT_SHARE = 0.6  # of the poor pose, within the good one
_REMNANT_MARGIN = 0.12  # of confidence, between the two
_COPIED = 0.15  # of the distance between duplicates
_WITHOUT_ARMS = [0, 5, 6, 11, 12, 13, 14, 15, 16]


def _mix(*shares: tuple[int, float]) -> Array:
    row = np.zeros(JOINTS)
    for joint, share in shares:
        row[joint] += share
    return row


def _on_trunk(down: float, across: float) -> Array:
    return _mix(
        (5, (1 - down) * (1 - across)), (6, (1 - down) * across), (11, down * (1 - across)), (12, down * across)
    )


def _on_bones(*bones: tuple[int, int]) -> list[Array]:
    return [_mix((start, 1 - along), (end, along)) for start, end in bones for along in (0.2, 0.4, 0.6, 0.8)]


# Each row mixes the joints into one point on the body. Eight lie on each of the head, chest, belly, thighs and shins.
_PROBES = np.array(
    [
        *_on_bones((3, 4), (0, 3)),
        *(_on_trunk(down, across) for down in (0.15, 0.35, 0.55, 0.8) for across in (0.1, 0.35, 0.65, 0.9)),
        *_on_bones((11, 13), (12, 14)),
        *_on_bones((13, 15), (14, 16)),
    ]
)
_SIDEWAYS = np.array([0.0] * 8 + [-0.4, -0.15, 0.15, 0.4] * 4 + [0.0] * 16)  # in widths of the trunk
_LEAST_TRUNK_WIDTH = 0.14  # in sizes of the body
_PART_MEANS = np.kron(np.eye(5), np.full(8, 1 / 8))
# The head and the shins are thin, so their points often fall on the background.
_PART_WEIGHTS = np.diag([0.4, 1, 1, 1, 0.4]) @ _PART_MEANS @ _PROBES


def joint_points(pose: Pose) -> Array:
    """Returns each keypoint as the complex number x + iy."""
    points: Array = pose.keypoints[:, 0] + 1j * pose.keypoints[:, 1]
    return points


def with_points(pose: Pose, points: Array, scores: Array | None = None) -> Pose:
    """Returns the pose with its keypoints at these complex points."""
    keypoints = pose.keypoints.copy()
    keypoints[:, 0] = points.real
    keypoints[:, 1] = points.imag
    if scores is not None:
        keypoints[:, 2] = scores
    return Pose(keypoints, pose.score, pose.id, pose.names, mask=pose.mask)


def body_box(place: Pose | Box) -> Box:
    """Returns the box around the flesh, which reaches beyond the joints."""
    return place if isinstance(place, Box) else bounding_box(place).expanded(0.08 * extent_px(place))


def share_within(part: Box, whole: Box) -> float:
    """Returns the share of one box that lies within another."""
    return part.intersection(whole).area / max(part.area, 1e-6) if part.meets(whole) else 0.0


def similarity(pose: Pose, place: Pose | Box) -> float:
    """Says from 0 to 1 how well a pose fits a detection: by OKS, or by the overlap where there is only a box."""
    if not bounding_box(pose).meets(bounding_box(place), _SLACK_PX):
        return 0.0
    return oks(pose, place) if isinstance(place, Pose) else float(body_box(pose).iou(place) ** 1.5)


@dataclass(frozen=True, eq=False)
class Appearance:
    """The mean colour of each part of a body, in RGB from 0 to 1, and how much each part counts."""

    colours: Array
    weights: Array

    def blended(self, other: Appearance, rate: float) -> Appearance:
        """Returns this running mean after one more observation."""
        added = other.weights * rate
        weights = self.weights * (1 - rate) + added
        return Appearance(self.colours + (other.colours - self.colours) * (added / weights)[:, None], weights)


_NO_APPEARANCE = Appearance(np.zeros((len(_PART_MEANS), 3)), np.ones(len(_PART_MEANS)))


@dataclass(eq=False)
class Observation:
    """One person in one frame. The networks give the first fields, and the tracker adds what the pixels say."""

    pose: Pose
    confidence: float  # the follower's, from 0 to 1
    finder_confidence: float | None = None  # None in a frame that has no answer from the finder
    track_keys: tuple[int, ...] = ()  # of the tracks whose crops, or whose flow, gave it
    hint: Transform | None = None  # the follower's own choice of the next crop
    estimated: bool = True  # False where optical flow stood in for the follower
    trusted: bool = False  # It needs no second opinion: it is a replay's, or of a network that works alone.
    foreground: float = 0.0  # the share of the body that differs from the background
    in_background: bool = False  # The follower is unsure of it, and its pixels are those of the empty scene.
    appearance: Appearance = _NO_APPEARANCE
    covered: float = 0.0  # the largest share of it that lies on one known person
    crowded: bool = False  # another observation overlaps this one

    def __post_init__(self) -> None:
        self.points = joint_points(self.pose)
        self.size_px = extent_px(self.pose)
        # Scores are squared, so that a guessed joint counts for little.
        self.weights = self.pose.keypoints[:JOINTS, 2] ** 2 + 1e-4
        self.quality = min(self.confidence / FOLLOWER_SCALE.confident, 1.0) ** 2
        self.box = body_box(self.pose)

    @cached_property
    def probes(self) -> Array:
        """Returns the points on the body at which the pixels are read."""
        # From the side, both shoulders lie on one point, and an arm would cover all of the trunk's probes.
        lacking_px = max(_LEAST_TRUNK_WIDTH * self.size_px - abs(self.points[5] - self.points[6]), 0)
        probes: Array = _PROBES @ self.points[:JOINTS] + _SIDEWAYS * lacking_px
        return probes

    @cached_property
    def core_box(self) -> Box:
        """Returns the box without the arms, which reach far and hide little of whoever is behind them."""
        trunk_and_legs = Box.from_points(self.pose.keypoints[_WITHOUT_ARMS].tolist())
        return trunk_and_legs.expanded(0.08 * self.box.extent_px).intersection(self.box)

    @property
    def has_appearance(self) -> bool:
        """Says whether the colours have been read. A replay has no pixels to read them from."""
        return self.appearance is not _NO_APPEARANCE

    def read_appearance(self, image: Array, reduction: int = 1) -> None:
        """Sets `appearance` from the frame's pixels under the body."""
        pixels = sample(image, self.probes, scale=reduction)
        self.appearance = Appearance(_PART_MEANS @ pixels / 255, _PART_WEIGHTS @ self.weights)


def is_duplicate(a: Observation, b: Observation, parameters: Parameters) -> bool:
    """Says whether `a` lies on the body of the better `b`. Were they two people, little would show of one."""
    if not a.box.meets(b.box):
        return False
    if _is_remnant(a, b):
        return True
    near_px = parameters.duplicate_distance * max(a.size_px, b.size_px)
    apart = (a.points[:JOINTS] - b.points[:JOINTS]).tolist()
    shoulders_meet = abs(apart[5] + apart[6]) / 2 < near_px
    hips_meet = abs(apart[11] + apart[12]) / 2 < near_px
    if shoulders_meet and (hips_meet or _hips_unseen(a.pose) or _hips_unseen(b.pose)):
        return True
    # Where two people overlap, PoseNet may build a third out of their very joints.
    is_copy = sum(abs(way) < _COPIED * near_px for way in apart) > JOINTS / 3
    return (shoulders_meet or hips_meet) and (is_copy or oks(a.pose, b.pose) >= SAME)


def _is_remnant(part: Observation, whole: Observation) -> bool:
    """Someone who has outrun their crop leaves a poor pose in it, and is found whole by a new one."""
    is_same_track = bool(part.track_keys) and whole.track_keys in ((), part.track_keys)
    is_poor = part.confidence < min(whole.confidence - _REMNANT_MARGIN, FOLLOWER_SCALE.confident)
    is_sure = whole.confidence >= FOLLOWER_SCALE.confident or (whole.finder_confidence or 0) >= FINDER_SCALE.confident
    return is_same_track and is_poor and is_sure and share_within(part.core_box, whole.box) > _REMNANT_SHARE


def _hips_unseen(pose: Pose) -> bool:
    return bool(pose.keypoints[11:13, 2].max() < SEEN)


def without_duplicates(observations: Sequence[Observation], parameters: Parameters) -> list[Observation]:
    """Keeps the best observation of each body. It inherits the others' tracks, and what the finder said of them."""

    def strength(observation: Observation) -> float:
        return observation.confidence + 0.1 * (observation.finder_confidence or 0)

    kept: list[Observation] = []
    for observation in sorted(observations, key=strength, reverse=True):
        better = next((other for other in kept if is_duplicate(observation, other, parameters)), None)
        if better is None:
            kept.append(observation)
            continue
        better.track_keys += observation.track_keys
        if observation.finder_confidence:
            better.finder_confidence = max(better.finder_confidence or 0, observation.finder_confidence)
    return kept
