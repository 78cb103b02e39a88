"""Who is present, and under which index."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from posedemo.pose import LONGEST_GAP_S


class Roster:
    """A newcomer takes the lowest free index, and keeps it until they leave. Each dict maps id to index."""

    def __init__(self) -> None:
        self.indices: dict[int, int] = {}
        self._seen_s: dict[int, float] = {}

    def update(self, ids: Sequence[int], time_s: float) -> tuple[dict[int, int], dict[int, int]]:
        """Returns those who entered and those who left."""
        self._seen_s |= dict.fromkeys(ids, time_s)
        gone = [who for who, seen_s in self._seen_s.items() if abs(time_s - seen_s) > LONGEST_GAP_S + 1e-6]
        left = {who: self.indices.pop(who) for who in gone}
        for who in gone:
            del self._seen_s[who]
        entered = {}
        for who in ids:
            if who not in self.indices:
                free = next(index for index in itertools.count() if index not in self.indices.values())
                entered[who] = self.indices[who] = free
        return entered, left

    def clear(self) -> dict[int, int]:
        """Returns those who left."""
        left, self.indices, self._seen_s = self.indices, {}, {}
        return left
