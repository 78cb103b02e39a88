"""`--table`: CSV, one row for each person in each inferred frame."""

from __future__ import annotations

import functools
import itertools
import math
from contextlib import closing

from posedemo.config import Config
from posedemo.config.analysis import MEASURES
from posedemo.outputs.sheet import Sheet, clock, line, listed, text
from posedemo.pose import KEYPOINTS, Pose
from posedemo.update import Update


@functools.lru_cache(maxsize=4)
def _columns(names: tuple[str, ...]) -> tuple[str, ...]:
    keypoints = (f"{text(name)}_{part}" for name in names for part in ("x", "y", "score"))  # a replay names its own
    return "frame", "time_s", "id", "score", *keypoints, *MEASURES, "zones", "gestures", "file", "clock"


class TableFile:
    """The heading waits for the first person, who tells which keypoints the model has."""

    def __init__(self, config: Config) -> None:
        outputs = config.outputs
        self._sheet = Sheet(outputs.table, _columns(KEYPOINTS), outputs.live, outputs.append)
        self._began = self._headed = False

    def write(self, update: Update) -> None:
        if not self._began:
            self._sheet.destination.write(b"")  # an earlier run's rows must not pass for this one's
            self._began = True
        source = text(update.frame.file or ""), clock(update.frame.clock_s)
        for names, people in itertools.groupby(update.people, lambda pose: pose.names):
            self._headed = True
            self._sheet.write(_columns(names), [_row(pose, update, source) for pose in people])

    def close(self) -> None:
        with closing(self._sheet):
            if self._began and not self._headed:
                self._headed = True
                self._sheet.write(_columns(KEYPOINTS), [])


def _row(pose: Pose, update: Update, source: tuple[str, str]) -> str:
    measures = map(update.measures[pose.id].get, MEASURES, itertools.repeat(math.nan))
    values = update.number, update.frame.time_s, pose.id, pose.score, *pose.keypoints.ravel().tolist(), *measures
    # One format for all is several times quicker than one for each.
    numbers = ("%d,%.6f,%d,%.4f," + "%.2f,%.2f,%.4f," * len(pose.names) + "%.4f," * len(MEASURES)) % values
    zones = listed([name for name, ids in update.zones.items() if pose.id in ids])
    gestures = listed([event.name for event in update.events if event.kind == "gesture" and event.id == pose.id])
    return numbers.replace("nan", "").replace("-inf", "").replace("inf", "") + line((zones, gestures, *source))
