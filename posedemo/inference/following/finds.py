"""When to believe the finder. Either network alone has ghosts, but not the same ones.

So it takes both, or one that is quite sure, to admit someone. Evidence is from 0 to 1: the worst ghosts seen have 0.74
with a finder, 0.46 with a follower, and 1.06 with the two added. Someone at a desk has 1.24 or more.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from posedemo.inference.following.room import Standing
from posedemo.networks.base import Aim, Closeup
from posedemo.networks.body import likeness, with_names
from posedemo.pose import Pose
from posedemo.update import Ask

Look = Callable[[Aim], Closeup]

FINDER_SURE, FOLLOWER_SURE, _BOTH_SURE = 0.85, 0.6, 1.15
FOLLOWER_LEAST = 0.3
_WORTH = {Standing.OUT: 0.25, Standing.UNKNOWN: 0.0, Standing.IN: -0.15}  # as evidence
RELATED, SAME = 0.25, 0.6  # as likeness


@dataclass(frozen=True, eq=False)
class Find:
    pose: Pose
    evidence: float
    standing: Standing = Standing.UNKNOWN

    @property
    def weight(self) -> float:
        return self.evidence + _WORTH[self.standing]

    @property
    def sure(self) -> bool:
        return max(self.evidence, self.weight) >= FINDER_SURE

    def confirmed_by(self, seen: Closeup) -> bool:
        agreed = self.weight + seen.evidence >= _BOTH_SURE and seen.evidence >= FOLLOWER_LEAST
        return seen.evidence >= FOLLOWER_SURE or (agreed and likeness(self.pose, seen.pose) >= RELATED)


def in_picture(finds: Sequence[Find], look: Look, names: tuple[str, ...], ask: Ask) -> tuple[list[Pose], list[Closeup]]:
    """A picture has no next frame to wait for: everybody gets two closeups, the second aimed by the first."""
    poses: list[tuple[Pose, Closeup | None]] = []
    for find in finds:
        seen = None
        if ask.counts(find.pose):
            others = [other.pose for other in finds if other.sure and likeness(other.pose, find.pose) < RELATED]
            first = look(Aim(find.pose, others))
            seen = max(first, look(Aim(first.pose, others, first.hint)), key=lambda seen: seen.evidence)
        if seen and find.confirmed_by(seen) and (not find.sure or likeness(find.pose, seen.pose) >= RELATED):
            poses.append((replace(seen.pose, score=seen.evidence * math.sqrt(find.evidence)), seen))
        elif find.sure:
            poses.append((with_names(find.pose, names), None))
    kept: list[tuple[Pose, Closeup | None]] = []
    for pose, seen in sorted(poses, key=lambda pair: -pair[0].score):
        fits = len(kept) < ask.config.max_poses and pose.score >= ask.config.threshold
        if fits and all(likeness(pose, other) < SAME for other, _ in kept):
            kept.append((pose, seen))
    return [pose for pose, _ in kept], [seen for _, seen in kept if seen]
