"""`--timing`: CSV, one row for each inferred frame."""

from __future__ import annotations

import csv
import io

from posedemo.config import Config
from posedemo.outputs.destination import Destination
from posedemo.update import PHASES, Update


class TimingFile:
    def __init__(self, config: Config) -> None:
        self._destination = Destination(str(config.outputs.timing))
        self._has_header = False

    def write(self, update: Update) -> None:
        if not (timing := update.timing):
            return
        row = {
            "frame": timing.frame,
            "time_s": _number(timing.time_s, 6),
            "delegate": timing.delegate,
            **{f"{stage}_ms": _number(timing.stages_ms.get(stage, 0.0)) for stage in PHASES},
            "total_ms": _number(sum(timing.stages_ms.values())),
            "frame_age_ms": _number(timing.frame_age_ms),
            "pose_age_ms": _number(timing.pose_age_ms),
            "latency_ms": _number(timing.latency_ms),
            "dropped": timing.dropped,
            "temperature_c": _number(timing.temperature_c, 1),
        }
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if not self._has_header:
            writer.writerow(row)
        writer.writerow(row.values())
        self._destination.write(text.getvalue().encode())
        self._has_header = True

    def close(self) -> None:
        self._destination.close()


def _number(value: float | None, decimals: int = 3) -> str:
    return "" if value is None else f"{value:.{decimals}f}"
