"""Keeps each joint to one person. A top-down network completes someone with their neighbour's arm or leg."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from posedemo.geometry import Box
from posedemo.networks.keypoints import MIN_JOINT_SCORE
from posedemo.people.observation import SEEN, Observation
from posedemo.people.parameters import Parameters

_DETOUR_COST = 5.0  # A limb that bends away by a tenth of the body's size needs scores that are 0.5 higher.
_CLEAR_SCORE = 0.45  # An arm whose elbow and wrist both score this much has been seen on its owner.
_ARM_TORSOS = (0.6, 1.4)  # This is how long a straight arm can look, in lengths of its owner's torso.
_STRAIGHT = 1.5  # An elbow lies on a straight arm within this multiple of the distance at which two joints are one.
_ARMS = ((5, 7, 9), (6, 8, 10))
_LEGS = ((11, 13, 15), (12, 14, 16))


class _Joint(NamedTuple):
    """One joint of one person."""

    person: Observation
    number: int
    point: complex
    score: float

    @property
    def seen(self) -> bool:
        return self.score >= MIN_JOINT_SCORE

    def dropped(self) -> _Joint:
        return self._replace(score=0.0)


class _Limb(NamedTuple):
    """One arm or leg. For an arm, the root is the shoulder, the middle is the elbow and the end is the wrist."""

    root: _Joint
    middle: _Joint
    end: _Joint
    box: Box
    size_px: float  # of the whole body

    def likelihood(self) -> float:
        """Says how likely the limb is this person's own. A borrowed limb has lower scores, or a kink."""
        if self.end.score < SEEN:  # A guessed wrist or ankle says nothing about whose the elbow or knee is.
            return self.middle.score
        root, middle, end = self.root.point, self.middle.point, self.end.point
        detour = (abs(middle - root) + abs(end - middle) - abs(end - root)) / self.size_px
        return (self.middle.score + self.end.score) / 2 - _DETOUR_COST * detour


# Given a limb, a neighbour's limb and what is near, in sizes, a rule returns the joints that have to change.
_Rule = Callable[[_Limb, _Limb, float], list[_Joint]]


def without_shared_joints(people: Sequence[Observation], parameters: Parameters) -> list[Observation]:
    """Returns the people with a score of 0 for each joint that belongs to somebody else."""
    distance = parameters.shared_joint_distance
    # A borrowed forearm may well score more than its owner's, so it goes before the shared joints are judged.
    people = _mended(people, _give_back_arm, [_ARMS], distance)
    people = _mended(people, _drop_elbow_on_upper_arm, [_ARMS], distance)
    return _mended(people, _drop_shared_joints, [_ARMS, _LEGS], distance)


def _mended(
    people: Sequence[Observation], rule: _Rule, kinds: Sequence[Sequence[tuple[int, int, int]]], distance: float
) -> list[Observation]:
    changes = defaultdict[Observation, list[_Joint]](list)
    for limb, rival in _meeting_limbs(people, kinds, distance):
        for joint in rule(limb, rival, distance) + rule(rival, limb, distance):
            changes[joint.person].append(joint)
    return [_with_joints(person, changes[person]) if person in changes else person for person in people]


def _meeting_limbs(
    people: Sequence[Observation], kinds: Sequence[Sequence[tuple[int, int, int]]], distance: float
) -> Iterator[tuple[_Limb, _Limb]]:
    """Yields each pair of arms, or of legs, that come close. People whom flow has carried were judged before."""
    for person, other in itertools.combinations(people, 2):
        if (person.estimated or other.estimated) and person.box.meets(other.box):
            slack_px = _STRAIGHT * distance * max(person.size_px, other.size_px)
            for kind in kinds:
                for limb, rival in itertools.product(_limbs(person, kind), _limbs(other, kind)):
                    if limb.box.meets(rival.box, slack_px):
                        yield limb, rival


@lru_cache(maxsize=32)  # Each rule asks for the same limbs.
def _limbs(person: Observation, kind: Sequence[tuple[int, int, int]]) -> list[_Limb]:
    rows = person.pose.keypoints.tolist()
    limbs = []
    for numbers in kind:
        root, middle, end = (_Joint(person, number, complex(*rows[number][:2]), rows[number][2]) for number in numbers)
        limbs.append(_Limb(root, middle, end, Box.from_points([rows[number] for number in numbers]), person.size_px))
    return limbs


def _give_back_arm(arm: _Limb, rival: _Limb, distance: float) -> list[_Joint]:
    """Hands a forearm to a neighbour whose unseen arm it fits. One that only starts on their shoulder is dropped."""
    shoulder, elbow, wrist = arm.root, arm.middle, arm.end
    if not (elbow.seen and rival.root.seen) or min(rival.middle.score, rival.end.score) >= _CLEAR_SCORE:
        return []
    # The elbow of someone in front may hide much of a small figure, so the smaller one says what is near.
    near_px = distance * min(arm.size_px, rival.size_px)
    their_shoulder = rival.root.point
    apart_px = abs(elbow.point - their_shoulder)
    is_nearer = apart_px < abs(elbow.point - shoulder.point)
    is_straight = _distance_to_bone(elbow.point, their_shoulder, wrist.point) < _STRAIGHT * near_px
    shortest_px, longest_px = (torsos * _torso_px(rival.root.person) for torsos in _ARM_TORSOS)
    is_arm_long = shortest_px < abs(wrist.point - their_shoulder) < longest_px
    if shoulder.seen and wrist.seen and is_nearer and is_straight and is_arm_long:
        their_elbow = rival.middle._replace(point=(their_shoulder + wrist.point) / 2, score=wrist.score)
        their_wrist = rival.end._replace(point=wrist.point, score=wrist.score)
        return [elbow.dropped(), wrist.dropped(), their_elbow, their_wrist]
    return [elbow.dropped(), wrist.dropped()] if apart_px < near_px else []


def _drop_elbow_on_upper_arm(arm: _Limb, rival: _Limb, distance: float) -> list[_Joint]:
    """Drops an elbow that lies on the upper arm of a likelier arm."""
    if not (arm.middle.seen and rival.root.seen and rival.middle.seen):
        return []
    near_px = distance * min(arm.size_px, rival.size_px)
    on_bone = _distance_to_bone(arm.middle.point, rival.root.point, rival.middle.point) < near_px
    return [arm.middle.dropped()] if on_bone and arm.likelihood() < rival.likelihood() else []


def _drop_shared_joints(limb: _Limb, rival: _Limb, distance: float) -> list[_Joint]:
    """Drops the joints with which a limb runs through a joint of a likelier one."""
    near_px = distance * max(limb.size_px, rival.size_px)
    ours = limb.middle, limb.end
    theirs = rival.middle, rival.end
    meet = any(a.seen and b.seen and abs(a.point - b.point) < near_px for a, b in itertools.product(ours, theirs))
    if not meet or limb.likelihood() >= rival.likelihood():
        return []
    return [a.dropped() for a in ours if any(abs(a.point - b.point) < 2 * near_px for b in (rival.root, *theirs))]


def _torso_px(person: Observation) -> float:
    return float(abs(person.points[5:7].sum() - person.points[11:13].sum())) / 2


def _distance_to_bone(point: complex, start: complex, end: complex) -> float:
    along = ((point - start) / (end - start)).real if end != start else 0.0
    return abs(start + (end - start) * min(max(along, 0), 1) - point)


def _with_joints(observation: Observation, joints: Sequence[_Joint]) -> Observation:
    keypoints = observation.pose.keypoints.copy()
    for joint in joints:
        keypoints[joint.number] = joint.point.real, joint.point.imag, joint.score
    return replace(observation, pose=replace(observation.pose, keypoints=keypoints))
