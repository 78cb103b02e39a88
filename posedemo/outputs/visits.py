"""`--visits`: CSV that gains a row whenever someone leaves. It holds nothing that tells who they were."""

from __future__ import annotations

import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime

from posedemo.config import Config
from posedemo.errors import OutputError
from posedemo.outputs.destination import Interrupted
from posedemo.outputs.sheet import CsvFile, Record, listed, number
from posedemo.stored.dialect import Unreadable
from posedemo.stored.files import SHARED
from posedemo.stored.visits import COLUMNS, stays_in
from posedemo.update import Update

_MOST_WAITING = 100_000  # rows, in memory while the disk is full


@dataclass
class _Visit:
    began: datetime
    source_time_s: float | None
    first_s: float
    last_s: float
    zones: dict[str, None] = field(default_factory=dict)  # each once, in the order that they came
    gestures: dict[str, None] = field(default_factory=dict)

    def record(self) -> Record:
        when = f"{self.began:%Y-%m-%d}", f"{self.began:%H:%M:%S}", number(self.last_s - self.first_s, 1)
        return COLUMNS, (*when, listed(self.zones), listed(self.gestures), number(self.source_time_s, 1))


class _Book(CsvFile):
    """Is continued only if its visits can be counted."""

    def _resume(self, head: bytes, tail: bytes) -> tuple[int, bytes]:
        answer = super()._resume(head, tail)
        if self._dialect.columns:
            try:
                stays_in(head, self._dialect)
            except Unreadable:  # a later date may tell the day from the month
                stays_in(self.path.read_bytes(), self._dialect)
        return answer

    def _fewest_cells(self) -> int:
        return self._dialect.columns.index("duration_s") + 1


class VisitsFile:
    def __init__(self, config: Config) -> None:
        self._book, self._live = (
            _Book(config.outputs.visits, COLUMNS, config.outputs, True, SHARED),
            config.outputs.live,
        )
        self._visits: dict[int, _Visit] = {}
        self._waiting: deque[Record] = deque([(COLUMNS, ())], _MOST_WAITING)  # first the heading
        self._start_s: float | None = None

    def write(self, update: Update) -> None:
        frame = update.frame
        if self._start_s is None:
            self._start_s = time.time() - frame.time_s
        for pose in update.people:
            if pose.id not in update.scenery:
                visit = self._visits.get(pose.id) or self._begin(pose.id, update, self._start_s)
                visit.last_s = frame.time_s
        for event in update.events:
            if event.id not in self._visits:
                continue
            if event.kind == "zone-enter":
                self._visits[event.id].zones[event.name] = None
            elif event.kind == "gesture":
                self._visits[event.id].gestures[event.name] = None
            elif event.kind == "leave":
                self._waiting.append(self._visits.pop(event.id).record())
        self._store()

    def close(self) -> None:
        with closing(self._book):
            try:
                if self._live and self._start_s is not None:
                    self._store(at_once=True)
            except Interrupted as error:
                lost = sum(bool(cells) for _, cells in self._waiting)
                self._waiting.clear()
                raise OutputError(f"{error} It lacks {lost} visits.") from error

    def _begin(self, who: int, update: Update, start_s: float) -> _Visit:
        """A file that is processed once is dated as if it were played, so that its visits keep their distances."""
        frame = update.frame
        clock_s = frame.clock_s or (time.time() if self._live else start_s + frame.time_s)
        place_s = None if frame.clock_s else frame.time_s - frame.pass_s
        self._visits[who] = _Visit(datetime.fromtimestamp(clock_s), place_s, frame.time_s, frame.time_s)
        return self._visits[who]

    def _store(self, at_once: bool = False) -> None:
        if self._waiting:
            self._book.add(self._waiting, at_once)
            self._waiting.clear()
            self._book.sync()
