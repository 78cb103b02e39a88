"""When to believe the finder. Either network alone has ghosts, but not the same ones.

So it takes both, or one that is quite sure, to admit someone. Each family gives its evidence on the scales of
networks/base.py. The worst ghosts seen have 1.06 with the two added, and someone at a desk has 1.24 or more.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from posedemo.analysis.tracking.identity import RELATED, SAME, fit
from posedemo.inference.following.room import Standing
from posedemo.networks.base import FINDER_SCALE, FOLLOWER_SCALE, Aim, Closeup, Find
from posedemo.networks.body import likeness, with_names
from posedemo.pose import Pose
from posedemo.update import Ask

Closeups = Callable[[Sequence[Aim]], list[Closeup]]

FINDER_SURE, FOLLOWER_SURE, _BOTH_SURE = FINDER_SCALE.sure, FOLLOWER_SCALE.sure, 1.15
FOLLOWER_LEAST = FOLLOWER_SCALE.least
_WORTH = {Standing.OUT: 0.25, Standing.UNKNOWN: 0.0, Standing.IN: -0.15}  # as evidence


@dataclass(frozen=True, eq=False)
class Candidate:
    """A find, weighed by whether it stands out from the room."""

    find: Find
    standing: Standing = Standing.UNKNOWN
    moving: bool = False

    @property
    def weight(self) -> float:
        return self.find.evidence + _WORTH[self.standing]

    @property
    def clear(self) -> bool:
        return self.find.evidence >= FINDER_SURE

    @property
    def sure(self) -> bool:
        return self.weight >= FINDER_SURE

    def confirmed_by(self, seen: Closeup) -> bool:
        agreed = self.weight + seen.evidence >= _BOTH_SURE and seen.evidence >= FOLLOWER_LEAST
        return seen.evidence >= FOLLOWER_SURE or (agreed and fit(seen.pose, self.find.place) >= RELATED)


def in_picture(
    finds: Sequence[Find], look: Closeups, names: tuple[str, ...], ask: Ask
) -> tuple[list[Pose], list[Closeup]]:
    """A picture has no next frame to wait for: everybody gets two closeups, the second aimed by the first."""
    candidates = [Candidate(find) for find in finds]
    aims = {
        each: Aim(each.find.place, [other.find.place for other in candidates if _is_beside(other, each)])
        for each in candidates
        if not each.find.pose or ask.counts(each.find.pose)
    }
    firsts = look(list(aims.values()))
    seconds = look([Aim(seen.pose, aim.others, seen.hint) for aim, seen in zip(aims.values(), firsts, strict=True)])
    best = {each: max(both, key=lambda seen: seen.evidence) for each, *both in zip(aims, firsts, seconds, strict=True)}

    poses: list[tuple[Pose, Closeup | None]] = []
    for each in candidates:
        find, seen = each.find, best.get(each)
        astray = seen and find.pose and each.sure and likeness(find.pose, seen.pose) < RELATED
        if seen and not find.pose:  # low enough for coats, and so ranked that the best joints come first
            poses.append((replace(seen.pose, score=seen.pose.score * math.sqrt(find.score)), seen))
        elif seen and each.confirmed_by(seen) and not astray:
            poses.append((replace(seen.pose, score=seen.evidence * math.sqrt(find.evidence)), seen))
        elif find.pose and each.sure:
            poses.append((with_names(find.pose, names), None))
    kept: list[tuple[Pose, Closeup | None]] = []
    for pose, seen in sorted(poses, key=lambda pair: -pair[0].score):
        fits = len(kept) < ask.config.max_poses and pose.score >= ask.config.threshold
        if fits and all(likeness(pose, other) < SAME for other, _ in kept):
            kept.append((pose, seen))
    return [pose for pose, _ in kept], [seen for _, seen in kept if seen]


def _is_beside(other: Candidate, own: Candidate) -> bool:
    theirs = other.find.pose
    return other is not own and other.sure and (not theirs or fit(theirs, own.find.place) < RELATED)
