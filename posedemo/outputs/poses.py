"""`--poses`: JSON Lines, one for each inferred frame."""

from __future__ import annotations

import codecs
import json
import logging
import math
from datetime import datetime

import numpy as np

from posedemo.config import Config
from posedemo.errors import OutputError
from posedemo.geometry import Array
from posedemo.outputs.destination import Destination
from posedemo.pose import Pose
from posedemo.update import Update

log = logging.getLogger(__name__)

VERSION = 1


class PosesFile:
    def __init__(self, config: Config) -> None:
        outputs, path = config.outputs, str(config.outputs.poses)
        if path.lower().endswith(".csv"):
            log.warning("--poses writes JSON Lines, whatever the file's name. For a spreadsheet use --table %s.", path)
        self._destination = Destination(path, live=outputs.live, append=outputs.append, whole=_is_json)
        if self._destination.first_line.removeprefix(codecs.BOM_UTF8).lstrip()[:1] not in (b"", b"{"):
            self.close()
            raise OutputError(f"Cannot append to {path}: --poses did not write it. Choose another path.")

    def write(self, update: Update) -> None:
        if not update.lost:
            self._destination.write(f"{json.dumps(record(update), allow_nan=False)}\n".encode())

    def close(self) -> None:
        self._destination.close()


def record(update: Update) -> dict[str, object]:
    """What one line holds."""
    frame = update.frame
    fields: dict[str, object] = {
        "version": VERSION,
        "frame": update.number,
        "time": round(frame.time_s, 6),
        "width": frame.size.width,
        "height": frame.size.height,
    }
    if frame.file is not None:
        fields["file"] = frame.file
    if frame.clock_s is not None:
        fields["clock"] = datetime.fromtimestamp(frame.clock_s).astimezone().isoformat(timespec="milliseconds")
    fields["poses"] = [_person(pose, update) for pose in update.people]
    if update.zones:
        fields["zones"] = {name: list(ids) for name, ids in update.zones.items()}
    if events := [{"kind": event.kind, "id": event.id, "name": event.name} for event in update.events if event.name]:
        fields["events"] = events
    return fields


def finite(pose: Pose) -> tuple[float, Array]:
    """The score and a float64 copy of the keypoints, with zeroes for whatever is not a number."""
    keypoints = pose.keypoints.astype(np.float64)
    if not math.isfinite(keypoints.sum()):
        keypoints[~np.isfinite(keypoints).all(axis=1)] = 0
    return float(pose.score) if math.isfinite(pose.score) else 0.0, keypoints


def _person(pose: Pose, update: Update) -> dict[str, object]:
    score, keypoints = finite(pose)
    steps = (100, 100, 10_000)
    rows = (np.rint(keypoints * steps) / steps).tolist()
    person = {"id": pose.id, "score": round(score, 4), "keypoints": dict(zip(pose.names, rows, strict=True))}
    if update.config.outputs.measures:
        person["measures"] = {name: round(value * 1e4) / 1e4 for name, value in update.measures[pose.id].items()}
    return person


def _is_json(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
