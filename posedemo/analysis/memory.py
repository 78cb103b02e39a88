"""What an analyser keeps about each person, for as long as they may still be there."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from posedemo.pose import LONGEST_GAP_S, Pose
from posedemo.update import Update

State = TypeVar("State")


def is_awaited(seen_s: float, last_frame_s: float, now_s: float) -> bool:
    """As in tracking: one missed frame is forgiven, however slow inference is."""
    return seen_s == last_frame_s or abs(now_s - seen_s) <= LONGEST_GAP_S + 1e-6


class Memory(Generic[State]):
    def __init__(self, fresh: Callable[[], State]) -> None:
        self.states: dict[int, State] = {}  # by id, also of those who are missed for the moment
        self._fresh = fresh
        self._seen_s: dict[int, float] = {}
        self._shot: Hashable = None
        self._time_s = 0.0

    def of(self, update: Update) -> list[tuple[Pose, State]]:
        """Everybody seen in it, with their state. Call it once for every update."""
        now_s, shot = update.frame.time_s, update.frame.shot
        if update.lost or shot != self._shot:
            self.states, self._seen_s, self._shot = {}, {}, shot
        for pose in update.people:
            self._seen_s[pose.id] = now_s
            if pose.id not in self.states:
                self.states[pose.id] = self._fresh()
        for who, seen_s in list(self._seen_s.items()):
            if who in update.ignored or not is_awaited(seen_s, self._time_s, now_s):
                del self.states[who], self._seen_s[who]
        self._time_s = now_s
        return [(pose, self.states[pose.id]) for pose in update.people]
