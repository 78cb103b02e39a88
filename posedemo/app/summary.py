"""What the terminal shows of a run: progress through a file, and percentiles at the end."""

from __future__ import annotations

import logging

from posedemo.terminal import ProgressBar
from posedemo.timing import History, Timing

_PERCENTILES = (50, 95, 99)
log = logging.getLogger(__name__)


class FileProgress:
    def __init__(self, bar: ProgressBar, name: str, length: int | None) -> None:
        self._bar, self._name, self._length = bar, name, length

    def write(self, timing: Timing) -> None:
        self._bar.update(self._name, min(1, (timing.frame + 1) / self._length) if self._length else None)

    def close(self) -> None:
        self._bar.close()


def print_summary(history: History) -> None:
    inferred, shown = history.inferred, history.shown
    if not inferred.count:
        return
    lines = [f"{inferred.count} frame{'s' * (inferred.count > 1)} inferred"]
    if inferred.count > 1:
        lines[0] += f", {inferred.overall_per_s:.1f} a second"
    lines[0] += f"; people found in {history.with_people}"
    if shown.count > 1:
        lines.append(f"{shown.count} shown, {shown.overall_per_s:.1f} a second; {history.recent[-1].dropped} dropped")
    lines.append(f"{'ms':<10}" + "".join(f"{f'p{percent}':>9}" for percent in _PERCENTILES))
    for stage, times in history.stages.items():
        lines.append(f"{stage:<10}" + "".join(f"{times.percentile(percent):9.1f}" for percent in _PERCENTILES))
    log.info("\n%s", "\n".join(lines))
