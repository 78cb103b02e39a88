"""`--poses`: JSON Lines, one for each inferred frame."""

from __future__ import annotations

import json
import math

import numpy as np

from posedemo.config import Config
from posedemo.geometry import Array
from posedemo.outputs.destination import Destination
from posedemo.pose import Pose
from posedemo.update import Update

VERSION = 1


class PosesFile:
    def __init__(self, config: Config) -> None:
        self._destination = Destination(str(config.outputs.poses))

    def write(self, update: Update) -> None:
        if update.lost:
            return
        frame = update.frame
        record = {
            "version": VERSION,
            "frame": update.number,
            "time": round(frame.time_s, 6),
            "width": frame.size.width,
            "height": frame.size.height,
            **({} if frame.file is None else {"file": frame.file}),
            "poses": [_person(pose) for pose in update.people],
        }
        self._destination.write(f"{json.dumps(record, allow_nan=False)}\n".encode())

    def close(self) -> None:
        self._destination.close()


def finite(pose: Pose) -> tuple[float, Array]:
    """The score and a float64 copy of the keypoints, with zeroes for whatever is not a number."""
    keypoints = pose.keypoints.astype(np.float64)
    keypoints[~np.isfinite(keypoints).all(axis=1)] = 0
    return float(pose.score) if math.isfinite(pose.score) else 0.0, keypoints


def _person(pose: Pose) -> dict[str, object]:
    score, keypoints = finite(pose)
    steps = (100, 100, 10_000)
    rows = (np.rint(keypoints * steps) / steps).tolist()
    return {"id": pose.id, "score": round(score, 4), "keypoints": dict(zip(pose.names, rows, strict=True))}
