"""Measures where each frame's time went, and reports progress and a summary on the terminal."""

from __future__ import annotations

import logging
import math

from posedemo.app.inbox import Inbox
from posedemo.remote import TimingStatus
from posedemo.system.board import temperature_c
from posedemo.system.power import PowerMeter, Reading
from posedemo.system.terminal import ProgressBar
from posedemo.timing import NetworkTotals, TimingHistory
from posedemo.update import FrameTiming, Update

_PERCENTILES = (50, 95, 99)
_SENSORS_EVERY_S = 2.0
log = logging.getLogger(__name__)


class FrameTimer:
    """Gathers the stage times of each inferred frame, adds them to the history, and publishes the frame rates."""

    def __init__(self, inbox: Inbox, history: TimingHistory) -> None:
        self._inbox = inbox
        self._history = history
        self._recent: tuple[FrameTiming, ...] = ()  # a copy of the history's, which other threads may read
        self._sensors_read_s = -math.inf
        self._temperature_c: float | None = None
        self._meter = PowerMeter()
        self._power: Reading | None = None
        self._gpu_load: Reading | None = None

    def time(self, update: Update, dropped_by_source: int) -> FrameTiming:
        """Returns the timing of a frame whose update is ready now."""
        result = update.result
        screen = self._inbox.state.screen
        now_s = self._inbox.clock.now_s()
        if now_s - self._sensors_read_s > _SENSORS_EVERY_S:
            self._sensors_read_s = now_s
            self._temperature_c = temperature_c()
            self._power, self._gpu_load = self._meter.read()
        stages_ms = {
            "capture": update.frame.capture_ms,
            "prepare": result.prepare_ms,
            "inference": result.inference_ms,
            "decode": result.decode_ms,
            "draw": screen.draw_ms,
            "present": screen.present_ms,
        }
        pose_age_ms = (now_s - update.frame.captured_s) * 1000
        timing = FrameTiming(
            update.number,
            update.frame.time_s,
            self._inbox.state.inference.delegate,
            stages_ms,
            frame_age_ms=screen.frame_age_ms or pose_age_ms,
            pose_age_ms=pose_age_ms,
            latency_ms=screen.latency_ms,
            dropped=dropped_by_source + screen.dropped,
            temperature_c=self._temperature_c,
            watts=self._power.value if self._power else None,
            gpu_percent=self._gpu_load.value if self._gpu_load else None,
            sensors=", ".join(reading.sensor for reading in (self._power, self._gpu_load) if reading),
            find_ms=result.find_ms,
            follow_ms=result.follow_ms,
            followed=result.followed,
            crops=result.crops,
            crops_ms=result.crops_ms,
            bodies=result.bodies,
            bodies_ms=result.bodies_ms,
        )
        self._history.add(timing)
        if update.people:
            self._history.with_people += 1
        self._recent = tuple(self._history.recent)
        return timing

    def publish_rates(self) -> None:
        """Publishes the times and rates. The rates fall when no frame comes, so it is called between frames too."""
        now_s = self._inbox.clock.now_s()
        history = self._history
        self._inbox.publish(TimingStatus(self._recent, history.inferred.per_s(now_s), history.shown.per_s(now_s)))


class FileProgress:
    """A sink that moves the terminal's progress bar while a file is processed."""

    def __init__(self, bar: ProgressBar, name: str, length: int | None) -> None:
        self._bar = bar
        self._name = name
        self._length = length

    def write(self, update: Update) -> None:
        self._bar.update(self._name, min(1, (update.number + 1) / self._length) if self._length else None)

    def close(self) -> None:
        self._bar.close()


def _network_lines(delegate: str, totals: NetworkTotals) -> list[str]:
    """Returns a line of the summary for each network that has run with this delegate."""
    sentences = (
        (
            totals.searches,
            "the finder searched {} frame",
            "It has its own thread, so the table counts only waits for it.",
        ),
        (totals.crops, "the follower read {} crop", "A frame with no quick movement often needs none."),
        (totals.bodies, "the body network read {} crop", "That counts as inference."),
    )
    return [
        f"With {delegate}, {activity.format(runs.count)}{'s' if runs.count > 1 else ''}, "
        f"in {runs.mean_ms:.1f} ms each. {remark}"
        for runs, activity, remark in sentences
        if runs.count
    ]


def print_summary(history: TimingHistory) -> None:
    inferred = history.inferred
    shown = history.shown
    if not inferred.count:
        return
    frames = "1 frame processed"
    if inferred.count > 1:
        frames = f"{inferred.count} frames processed, {inferred.overall_per_s:.1f} a second"
    lines = [f"{frames}; people found in {history.with_people}"]
    if shown.count > 1:
        lines.append(f"{shown.count} shown, {shown.overall_per_s:.1f} a second; {history.recent[-1].dropped} dropped")
    lines.append(f"{'ms':<10}" + "".join(f"{f'p{percent}':>9}" for percent in _PERCENTILES))
    for stage, times in history.stages.items():
        lines.append(f"{stage:<10}" + "".join(f"{times.percentile(percent):9.1f}" for percent in _PERCENTILES))
    for delegate, totals in history.networks.items():
        lines += _network_lines(delegate, totals)
    log.info("\n%s", "\n".join(lines))
