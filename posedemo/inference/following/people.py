"""Who is being followed: what the finder's and the follower's answers do to each person. No threads and no clock.

Either network alone has ghosts, but not the same ones. So it takes both, or one that is quite sure, to admit someone,
and much less to keep them, since two networks often disagree about real people who overlap.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from posedemo.geometry import Transform
from posedemo.inference.following.room import Room, View
from posedemo.networks.base import Aim, Closeup
from posedemo.networks.body import extent_px, likeness, overlap, with_names
from posedemo.pose import LONGEST_GAP_S, Pose
from posedemo.update import Ask

Look = Callable[[Aim], Closeup]

# Evidence. The worst ghosts seen have 0.6 with a finder, 0.45 with a follower, and 0.9 with both together.
_FINDER_SURE, _FOLLOWER_SURE, _BOTH_SURE = 0.85, 0.6, 1.05
_STANDS_OUT = 0.25  # more, for a find that is not part of the room
_VOUCHES, _BOTH_KEEP = 0.65, 0.93  # with this much, the finder speaks for someone who is followed
_KEEPS, _KEEPS_ALONE = 0.3, 0.48
# Likeness.
_RELATED, _APART, _SAME = 0.25, 0.45, 0.6
_OVERLAP = 0.2
_MOST_DOUBTFUL = 3  # faint finds that get a closer look, of each run of the finder
_STAYS_NEAREST = 1.25  # or two of one size would take turns


@dataclass(frozen=True, eq=False)
class Find:
    pose: Pose
    evidence: float

    @property
    def sure(self) -> bool:
        return self.evidence >= _FINDER_SURE

    def confirmed_by(self, seen: Closeup) -> bool:
        agreed = self.evidence + seen.evidence >= _BOTH_SURE and seen.evidence >= _KEEPS
        return seen.evidence >= _FOLLOWER_SURE or (agreed and likeness(self.pose, seen.pose) >= _RELATED)


@dataclass(eq=False)
class _Person:
    pose: Pose
    seen_s: float
    hint: Transform | None = None
    mended: Pose | None = None  # with the joints that only the finder saw, for the next closeup
    held: bool = False  # by the follower, in the last frame
    shown: bool = True
    unfound: int = 0  # runs of the finder in a row that did not speak for them
    then: Pose | None = None  # in the frame that the finder has


class People:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names, self._room = names, Room()
        self._people: list[_Person] = []

    def poses(self) -> list[Pose]:
        return sorted((person.pose for person in self._people if person.shown), key=lambda pose: -pose.score)

    def any_held(self) -> bool:
        return any(person.held for person in self._people)

    def need_finder(self, ask: Ask) -> bool:
        """Whether someone's pose rests on the finder alone, or two overlap, when a follower is apt to go astray."""
        shown = [person for person in self._people if person.shown and ask.counts(person.pose)]
        pairs = itertools.combinations([person.pose for person in shown], 2)
        return not all(person.held for person in shown) or any(overlap(a, b) > _OVERLAP for a, b in pairs)

    def mark(self) -> None:
        """The finder gets this frame."""
        for person in self._people:
            person.then = person.pose

    def follow(self, look: Look, time_s: float, most: int, ask: Ask) -> list[Closeup]:
        """Moves the nearest on to this frame. Returns the closeups that held, the nearest first."""
        self._people = [p for p in self._people if p.shown or time_s - p.seen_s <= LONGEST_GAP_S]
        nearest = sorted(
            (person for person in self._people if ask.counts(person.pose)),
            key=lambda p: (not p.shown, -extent_px(p.pose) * (_STAYS_NEAREST if p.held else 1)),
        )
        seen = {person: look(self._aim(person)) for person in nearest[:most]}
        held = [person for person in seen if self._holds(person, seen[person], ask)]
        for person in self._people:
            person.held, person.hint, person.mended = person in held, None, None
        for person in held:
            person.pose = replace(seen[person].pose, score=seen[person].evidence)
            person.hint, person.shown, person.seen_s = seen[person].hint, True, time_s
        return [seen[person] for person in held]

    def _aim(self, person: _Person) -> Aim:
        others = [other.pose for other in self._people if other is not person and other.shown]
        return Aim(person.mended or person.pose, others, person.hint)

    def _holds(self, person: _Person, seen: Closeup, ask: Ask) -> bool:
        least = _KEEPS if person.shown and person.unfound < 2 else _KEEPS_ALONE
        if not (seen.evidence >= max(least, ask.config.threshold) and math.isfinite(seen.pose.keypoints.sum())):
            return False
        # A follower slides over to whoever stands out in the crop.
        own = likeness(seen.pose, person.pose)
        others = [likeness(seen.pose, other.pose) for other in self._people if other is not person and other.shown]
        return max(others, default=0) < max(own, _RELATED) if person.shown else max(others, default=0) < _RELATED

    def take(self, finds: Sequence[Find], view: View, look: Look, time_s: float, ask: Ask) -> None:
        """The finder's answer, for the frame that was marked and that `look` sees. `time_s` is the present."""
        least = ask.config.threshold
        finds = [
            Find(
                with_names(find.pose, self._names),
                find.evidence + _STANDS_OUT * (find.pose.score >= least and self._room.stands_out(view, find.pose)),
            )
            for find in finds
        ]
        matches = _matched(self._people, finds)
        for person in self._people:
            find = matches.get(person)
            together = find.evidence + person.held * person.pose.score if find else 0
            person.unfound = 0 if find and (find.evidence >= _VOUCHES or together >= _BOTH_KEEP) else person.unfound + 1
            if not person.held:
                person.shown = bool(find and find.pose.score >= least and person.unfound < 3)
                if find and person.shown:
                    person.pose, person.seen_s = find.pose, time_s
            elif find and find.sure:
                person.mended = _mended(person, find.pose)
        self._drop_doubles()
        self._admit([find for find in finds if find not in matches.values()], look, time_s, ask)
        self._room.learn(view, [person.then or person.pose for person in self._people if person.shown])

    def _drop_doubles(self) -> None:
        kept: list[_Person] = []
        for person in sorted(self._people, key=lambda person: (not person.shown, person.unfound)):
            if not (person.unfound and any(likeness(person.pose, other.pose) >= _SAME for other in kept)):
                kept.append(person)
        self._people = [person for person in self._people if person in kept]

    def _admit(self, finds: list[Find], look: Look, time_s: float, ask: Ask) -> None:
        known, doubtful = [person.then or person.pose for person in self._people if person.shown], 0

        def is_new(pose: Pose, below: float) -> bool:
            return pose.score >= ask.config.threshold and all(likeness(pose, other) < below for other in known)

        for find in finds:
            counts = ask.counts(find.pose)
            if sum(ask.counts(person.pose) == counts for person in self._people) >= ask.config.max_poses:
                continue
            apart = _APART if find.pose.score >= ask.config.threshold else _RELATED
            if find.sure and is_new(find.pose, _SAME):
                pose = find.pose
            elif counts and doubtful < _MOST_DOUBTFUL and is_new(replace(find.pose, score=1), apart):
                doubtful, seen = doubtful + 1, look(Aim(find.pose, known))
                pose = replace(seen.pose, score=seen.evidence)
                if not (find.confirmed_by(seen) and is_new(pose, apart)):
                    continue
            else:
                continue
            known.append(pose)
            self._people.append(_Person(pose, time_s))


def _mended(person: _Person, found: Pose) -> Pose:
    """A limb that has left the crop, or that the follower has taken from a neighbour, would not come back by itself."""
    keypoints, theirs = person.pose.keypoints.copy(), found.keypoints
    lost = (keypoints[:, 2] < _KEEPS) & (theirs[:, 2] > _VOUCHES)
    keypoints[lost] = theirs[lost] * (1, 1, _KEEPS)
    return replace(person.pose, keypoints=keypoints)


def _matched(people: list[_Person], finds: Sequence[Find]) -> dict[_Person, Find]:
    """One to one, the likeliest pair first."""
    alike = {(p, find): likeness(p.then or p.pose, find.pose) for p in people for find in finds}
    matches: dict[_Person, Find] = {}
    for person, find in sorted(alike, key=lambda pair: -alike[pair] * pair[1].evidence):
        if alike[person, find] >= _RELATED and person not in matches and find not in matches.values():
            matches[person] = find
    return matches


def in_picture(finds: Sequence[Find], look: Look, names: tuple[str, ...], ask: Ask) -> tuple[list[Pose], list[Closeup]]:
    """A picture has no next frame to wait for: everybody gets two closeups, the second cropped by the first."""
    poses: list[tuple[Pose, Closeup | None]] = []
    for find in finds:
        seen = None
        if ask.counts(find.pose):
            others = [other.pose for other in finds if other.sure and likeness(other.pose, find.pose) < _RELATED]
            first = look(Aim(find.pose, others))
            seen = max(first, look(Aim(first.pose, others, first.hint)), key=lambda seen: seen.evidence)
        if seen and find.confirmed_by(seen) and (not find.sure or likeness(find.pose, seen.pose) >= _RELATED):
            poses.append((replace(seen.pose, score=seen.evidence * math.sqrt(find.evidence)), seen))
        elif find.sure:
            poses.append((with_names(find.pose, names), None))
    kept: list[tuple[Pose, Closeup | None]] = []
    for pose, seen in sorted(poses, key=lambda pair: -pair[0].score):
        fits = len(kept) < ask.config.max_poses and pose.score >= ask.config.threshold
        if fits and all(likeness(pose, other) < _SAME for other, _ in kept):
            kept.append((pose, seen))
    return [pose for pose, _ in kept], [seen for _, seen in kept if seen]
