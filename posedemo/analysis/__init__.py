"""What is made of the poses. A new analyser is a file here, and a line in the table."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from posedemo.analysis.gestures import Gestures
from posedemo.analysis.measures import Measures
from posedemo.analysis.presence import Presence
from posedemo.analysis.scope import Scope
from posedemo.analysis.sway import Sway
from posedemo.analysis.tracking import Tracking
from posedemo.analysis.zones import Crossings, Zones
from posedemo.update import Update

Analyser = Callable[[Update], Update]

ANALYSERS: tuple[Callable[[], Analyser], ...] = (
    Tracking,
    Zones,
    Scope,
    Presence,
    Crossings,
    Sway,
    Measures,
    Gestures,
)
POSES_ONLY = Tracking, Sway, Measures  # for a caller who takes the people and their measures, and no events


class Analysis:
    def __init__(self, analysers: Sequence[Callable[[], Analyser]] = ANALYSERS) -> None:
        self._analysers = [make() for make in analysers]

    def __call__(self, update: Update) -> Update:
        for analyser in self._analysers:
            update = analyser(update)
        return update
