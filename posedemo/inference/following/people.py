"""Who is being followed: what the finder's and the follower's answers do to each person. No threads and no clock.

It takes much less to keep someone than to admit them, since two networks often disagree about people who overlap.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from posedemo.geometry import Transform
from posedemo.inference.following.expecting import FRESH_S, mended, widened
from posedemo.inference.following.finds import FINDER_SURE, FOLLOWER_LEAST, FOLLOWER_SURE, RELATED, SAME, Find, Look
from posedemo.inference.following.room import Room, Standing, View
from posedemo.networks.base import Aim, Closeup
from posedemo.networks.body import evidence, extent_px, likeness, overlap, with_names, without_borrowed
from posedemo.pose import LONGEST_GAP_S, Pose
from posedemo.update import Ask

# Evidence that keeps someone, and that nothing in the room has: the finder's, the follower's, and the two added.
_FINDER_KEEPS, _FOLLOWER_KEEPS, _BOTH_KEEP = 0.65, 0.48, 0.93
_APART, _STEADY = 0.45, 0.7  # as likeness
_OVERLAP = 0.1
_SURE_LASTS_S = 0.5  # after that, whoever keeps still may be taken for part of the room
_MOST_DOUBTFUL = 3  # faint finds that get a closeup, of each run of the finder
_STAYS_NEAREST = 1.25  # or two of one size would take turns


@dataclass(eq=False)
class _Person:
    pose: Pose
    seen_s: float
    then: Pose  # in the frame that the finder has
    expected: Pose  # in the next closeup
    hint: Transform | None = None
    held: bool = False  # by the follower, in the last frame
    shown: bool = True
    sure_s: float = -math.inf  # when a network was last sure of them
    clear: bool = False  # the finder is sure of them now
    unfound: int = 0  # runs of the finder in a row that did not speak for them


class People:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names, self._room = names, Room()
        self._people: list[_Person] = []
        self._bystanders: list[Find] = []  # found, and not admitted
        self._view: View | None = None  # that the finder had last

    def __len__(self) -> int:
        return len(self._people)

    def poses(self) -> list[Pose]:
        return sorted((person.pose for person in self._people if person.shown), key=lambda pose: -pose.score)

    def any_held(self) -> bool:
        return any(person.held for person in self._people)

    def need_finder(self, ask: Ask) -> bool:
        """Whether someone may be arriving, rests on the finder alone, is fading, or overlaps another."""
        people = [person for person in self._people if ask.counts(person.pose)]
        arriving = (find.standing is Standing.OUT and ask.counts(find.pose) for find in self._bystanders)
        return (
            (len(people) < ask.config.max_poses and any(arriving))
            or any(not person.held or (person.unfound and person.pose.score < FOLLOWER_SURE) for person in people)
            or any(overlap(a.pose, b.pose) > _OVERLAP for a, b in itertools.combinations(people, 2))
        )

    def account_for(self, view: View) -> bool:
        """Whether nothing but these people has moved since the finder last looked."""
        poses = [pose for person in self._people if person.held for pose in (person.then, person.pose)]
        return bool(self._view and not view.stirred_since(self._view, poses))

    def mark(self) -> None:
        """The finder gets this frame."""
        for person in self._people:
            person.then = person.pose

    def follow(self, look: Look, time_s: float, most: int, ask: Ask, again: bool = False) -> list[Closeup]:
        """Moves the nearest on to this frame, or `again` those whom the finder has just placed.

        Returns the closeups that held, the nearest first.
        """
        self._people = [p for p in self._people if p.shown or time_s - p.seen_s <= LONGEST_GAP_S]
        for extra in [p for p in self._people if ask.counts(p.pose)][ask.config.max_poses :]:
            self._people.remove(extra)  # the limit has been lowered, or they have stepped in from outside
        due = [person for person in self._people if not again or (person.shown and not person.held)]
        nearest = sorted(
            (person for person in due if ask.counts(person.pose)),
            key=lambda p: (not p.shown, -extent_px(p.pose) * (_STAYS_NEAREST if p.held else 1)),
        )
        aims = {person: Aim(person.expected, self._around(person), person.hint) for person in nearest[: max(most, 0)]}
        seen = {person: look(aim) for person, aim in aims.items()}
        held: dict[_Person, Closeup] = {}
        better = [person.pose for person in self._people if again and person.held]
        for person in sorted(seen, key=lambda person: (not person.clear, -seen[person].evidence)):
            closeup = _own_part(seen[person], better)
            if self._holds(person, closeup, ask):
                held[person] = closeup
                better.append(closeup.pose)
        for person in due:
            person.held, person.hint = person in held, None
        for person, closeup in held.items():
            person.pose = person.expected = replace(closeup.pose, score=closeup.evidence)
            person.hint, person.shown, person.seen_s = closeup.hint, True, time_s
            person.sure_s = time_s if closeup.evidence >= FOLLOWER_SURE else person.sure_s
        return [held[person] for person in nearest if person in held]

    def _around(self, person: _Person) -> list[Pose]:
        return [other.pose for other in self._people if other is not person] + [f.pose for f in self._bystanders]

    def _is_covered(self, person: _Person) -> bool:
        return any(overlap(person.pose, other) > _OVERLAP for other in self._around(person))

    def _holds(self, person: _Person, seen: Closeup, ask: Ask) -> bool:
        least = FOLLOWER_LEAST if person.shown and person.unfound < 2 else _FOLLOWER_KEEPS
        if not (seen.evidence >= max(least, ask.config.threshold) and math.isfinite(seen.pose.keypoints.sum())):
            return False
        if not self._around(person):
            return True
        # A follower slides over to whoever is easier to see.
        own = likeness(seen.pose, person.expected)
        if person.clear and seen.evidence < FOLLOWER_SURE and own < _STEADY and self._is_covered(person):
            return False
        others = (likeness(seen.pose, other.pose) for other in self._people if other is not person and other.shown)
        return max(others, default=0) < max(own * person.shown, RELATED)

    def take(self, finds: Sequence[Find], view: View, look: Look, time_s: float, ask: Ask) -> None:
        """The finder's answer, for the frame that was marked and that `look` sees. `time_s` is the present."""
        least = ask.config.threshold
        standings = self._room.standings(view, [find.pose for find in finds])
        finds = [_weighed(find, standing, self._names, least) for find, standing in zip(finds, standings, strict=True)]
        matches = _matched(self._people, finds)
        for person in self._people:
            self._update(person, matches.get(person), time_s, time_s - view.time_s, least)
        self._drop_doubles()
        strangers = self._admit([find for find in finds if find not in matches.values()], look, view, time_s, ask)
        self._bystanders = [find for find in strangers if find.pose.score >= least]
        self._view = view
        self._room.learn(view, [p.then for p in self._people if p.shown and time_s - p.sure_s < _SURE_LASTS_S])

    def _update(self, person: _Person, find: Find | None, time_s: float, age_s: float, least: float) -> None:
        person.clear = bool(find and find.evidence >= FINDER_SURE)
        person.sure_s = time_s if person.clear else person.sure_s
        if not find:
            person.unfound, person.shown = person.unfound + 1, person.held
            return
        # Someone who is partly hidden has a good reason to be faint. Coats have none.
        excused = find.standing is not Standing.IN and person.sure_s > -math.inf and self._is_covered(person)
        spoken_for = (
            find.weight >= _FINDER_KEEPS
            or find.weight + person.held * person.pose.score >= _BOTH_KEEP
            or (excused and find.pose.score >= least)
        )
        person.unfound = 0 if spoken_for else person.unfound + 1
        if not person.held:
            person.shown = find.pose.score >= least and spoken_for
            if person.shown:
                person.pose, person.expected, person.seen_s = find.pose, widened(find.pose, age_s), time_s
        elif spoken_for and age_s <= FRESH_S:
            if person.pose.score < FOLLOWER_SURE and likeness(person.then, find.pose) < _STEADY:
                person.expected, person.hint = find.pose, None  # the follower is going astray
            else:
                person.expected = mended(person.pose, find.pose)

    def _drop_doubles(self) -> None:
        kept: list[_Person] = []
        for person in sorted(self._people, key=lambda person: (not person.shown, person.unfound)):
            if not (person.unfound and any(likeness(person.pose, other.pose) >= SAME for other in kept)):
                kept.append(person)
        self._people = [person for person in self._people if person in kept]

    def _admit(self, finds: list[Find], look: Look, view: View, time_s: float, ask: Ask) -> list[Find]:
        """Returns those that are neither admitted nor somebody's double."""
        known, doubtful, refused = [person.then for person in self._people if person.shown], 0, []

        def is_new(pose: Pose, below: float) -> bool:
            return all(likeness(pose, other) < below for other in known)

        for find in finds:
            pose, counts, strong = None, ask.counts(find.pose), find.pose.score >= ask.config.threshold
            if not is_new(find.pose, SAME if find.evidence >= FINDER_SURE else _APART if strong else RELATED):
                continue
            has_room = sum(ask.counts(person.pose) == counts for person in self._people) < ask.config.max_poses
            if has_room and strong and find.sure:
                pose = find.pose
            elif has_room and counts and doubtful < _MOST_DOUBTFUL and (strong or find.standing is not Standing.IN):
                doubtful, seen = doubtful + 1, look(Aim(find.pose, known))
                if find.confirmed_by(seen) and is_new(seen.pose, _APART if strong else RELATED):
                    pose = replace(seen.pose, score=seen.evidence)
            if pose and pose.score >= ask.config.threshold:
                known.append(pose)
                is_sure = find.evidence >= FINDER_SURE or pose.score >= FOLLOWER_SURE
                expected = widened(pose, time_s - view.time_s)
                self._people.append(_Person(pose, time_s, pose, expected, sure_s=time_s if is_sure else -math.inf))
            else:
                refused.append(find)
        return refused


def _weighed(find: Find, standing: Standing, names: tuple[str, ...], least: float) -> Find:
    if standing is Standing.OUT and find.pose.score < least:  # a moving arm is apt to give a faint find of its own
        standing = Standing.UNKNOWN
    return Find(with_names(find.pose, names), find.evidence, standing)


def _own_part(seen: Closeup, better: list[Pose]) -> Closeup:
    if (pose := without_borrowed(seen.pose, better)) is seen.pose:
        return seen
    before, after = (evidence(each.keypoints[:17, 2]) for each in (seen.pose, pose))
    return replace(seen, pose=pose, evidence=seen.evidence * after / max(before, 1e-6))


def _matched(people: list[_Person], finds: Sequence[Find]) -> dict[_Person, Find]:
    """One to one, the likeliest pair first."""
    alike = {(person, find): likeness(person.then, find.pose) for person in people for find in finds}
    matches: dict[_Person, Find] = {}
    for person, find in sorted(alike, key=lambda pair: -alike[pair] * pair[1].weight):
        if alike[person, find] >= RELATED and person not in matches and find not in matches.values():
            matches[person] = find
    return matches
