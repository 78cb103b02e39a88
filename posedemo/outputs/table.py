"""`--table`: CSV, one row for each person in each inferred frame."""

from __future__ import annotations

import functools
from contextlib import closing

from posedemo.config import Config
from posedemo.config.analysis import MEASURES
from posedemo.outputs.sheet import Sheet, clock, listed, number, text
from posedemo.pose import KEYPOINTS, Pose
from posedemo.update import Update


@functools.lru_cache(maxsize=4)
def _keypoint_columns(names: tuple[str, ...]) -> list[str]:
    """A replay may name its keypoints anything."""
    return [f"{text(name)}_{part}" for name in names for part in ("x", "y", "score")]


def _columns(names: tuple[str, ...]) -> list[str]:
    return [
        "frame",
        "time_s",
        "id",
        "score",
        *_keypoint_columns(names),
        *MEASURES,
        "zones",
        "gestures",
        "file",
        "clock",
    ]


class TableFile:
    """The heading waits for the first person, who tells which keypoints the model has."""

    def __init__(self, config: Config) -> None:
        outputs = config.outputs
        self._sheet = Sheet(outputs.table, _columns(KEYPOINTS), outputs.live, outputs.append)
        self._began = self._headed = False

    def write(self, update: Update) -> None:
        if update.people:
            if not self._headed:
                self._sheet.columns, self._headed = _columns(update.people[0].names), True
            frame = update.frame
            shared = {"frame": update.number, "time_s": number(frame.time_s, 6)}
            shared |= {"file": text(frame.file or ""), "clock": clock(frame.clock_s)}
            self._sheet.write(shared | _row(pose, update) for pose in update.people)
        elif not self._began:
            self._sheet.destination.write(b"")  # an earlier run's rows must not pass for this one's
        self._began = True

    def close(self) -> None:
        with closing(self._sheet):
            if self._began and not self._headed:
                self._headed = True
                self._sheet.write([])


def _row(pose: Pose, update: Update) -> dict[str, object]:
    # One format for all is several times quicker than one for each.
    numbers = "%.2f,%.2f,%.4f," * len(pose.names) % tuple(pose.keypoints.ravel().tolist())
    cells = numbers.replace("nan", "").replace("-inf", "").replace("inf", "").split(",")
    return {
        "id": pose.id,
        "score": number(pose.score, 4),
        **dict(zip(_keypoint_columns(pose.names), cells, strict=False)),
        **{name: f"{value:.4f}" for name, value in update.measures[pose.id].items()},
        "zones": listed(name for name, ids in update.zones.items() if pose.id in ids),
        "gestures": listed(event.name for event in update.events if event.kind == "gesture" and event.id == pose.id),
    }
