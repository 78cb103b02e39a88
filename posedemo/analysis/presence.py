"""Who is present, and under which index. A newcomer takes the lowest free one, and keeps it until they leave."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from dataclasses import replace

from posedemo.analysis.memory import is_awaited
from posedemo.update import Event, Update

_MOST_AWAITED = 32  # outputs spend work on each of them in every frame


class Presence:
    def __init__(self) -> None:
        self._indices: dict[int, int] = {}
        self._seen_s: dict[int, float] = {}
        self._shot: Hashable = None
        self._time_s = 0.0

    def __call__(self, update: Update) -> Update:
        now_s, ids = update.frame.time_s, dict.fromkeys(pose.id for pose in update.people)
        broken, self._shot = update.lost or update.frame.shot != self._shot, update.frame.shot
        missed = [
            who
            for who, seen_s in self._seen_s.items()
            if who not in ids and who not in update.ignored and is_awaited(seen_s, self._time_s, now_s)
        ]
        staying = set() if broken else {*ids, *sorted(missed, key=self._seen_s.__getitem__)[-_MOST_AWAITED:]}
        events = [Event("leave", who, self._indices.pop(who)) for who in self._seen_s if who not in staying]
        self._seen_s = {who: self._seen_s[who] for who in self._indices} | dict.fromkeys(ids, now_s)
        self._time_s = now_s
        free = itertools.filterfalse(set(self._indices.values()).__contains__, itertools.count())
        for who in ids:
            if who not in self._indices:
                self._indices[who] = next(free)
                events.append(Event("enter", who, self._indices[who]))
        return replace(update, indices=dict(self._indices), events=(*update.events, *events))
