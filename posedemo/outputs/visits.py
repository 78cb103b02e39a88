"""`--visits`: CSV that gains a row whenever someone leaves. It holds nothing that tells who they were."""

from __future__ import annotations

import csv
import os
import time
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path

from posedemo.config import Config
from posedemo.outputs.sheet import Sheet, line, listed, number
from posedemo.update import Update

_COLUMNS = ("date", "time", "duration_s", "zones", "gestures")


@dataclass
class _Visit:
    began: datetime
    first_s: float
    last_s: float
    zones: dict[str, None] = field(default_factory=dict)  # each once, in the order that they came
    gestures: dict[str, None] = field(default_factory=dict)

    def row(self) -> str:
        when = f"{self.began:%Y-%m-%d}", f"{self.began:%H:%M:%S}", number(self.last_s - self.first_s, 1)
        return line((*when, listed(self.zones), listed(self.gestures)))


class VisitsFile:
    def __init__(self, config: Config) -> None:
        self._sheet = Sheet(config.outputs.visits, _COLUMNS, config.outputs.live, append=True)
        self._visits: dict[int, _Visit] = {}
        self._began = False

    def write(self, update: Update) -> None:
        frame, rows = update.frame, []
        for event in update.events:
            if event.kind == "enter":
                began = datetime.fromtimestamp(frame.clock_s or time.time())
                self._visits[event.id] = _Visit(began, frame.time_s, frame.time_s)
            elif event.kind == "zone-enter":
                self._visits[event.id].zones[event.name] = None
            elif event.kind == "gesture":
                self._visits[event.id].gestures[event.name] = None
            elif event.kind == "leave":
                rows.append(self._visits.pop(event.id).row())
        for pose in update.people:
            self._visits[pose.id].last_s = frame.time_s
        if rows or not self._began:
            self._began = True
            self._sheet.write(_COLUMNS, rows)
            self._sheet.destination.sync()

    def close(self) -> None:
        self._sheet.close()


def visits_on(path: Path, day: date) -> int:
    """How many of the file's rows began on that day. A file that cannot be read has none."""
    if not os.path.isfile(path):  # reading a pipe would take the rows from its reader
        return 0
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            return sum(row.get("date") == day.isoformat() for row in csv.DictReader(file))
    except (OSError, csv.Error):
        return 0
