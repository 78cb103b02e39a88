"""The frame loop: source -> inference -> tracker -> outputs and screen."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from posedemo.app.controls import Controls
from posedemo.app.inference import Inference
from posedemo.app.limits import Limits
from posedemo.app.screen import Screen
from posedemo.app.service import Service
from posedemo.app.sinks import Sinks
from posedemo.errors import SourceError
from posedemo.result import Result
from posedemo.sources.base import Source
from posedemo.tracking import Tracker

_TURN_S = 0.005  # the longest wait for one part while another may have news


@dataclass
class Loop:
    source: Source
    inference: Inference
    tracker: Tracker
    screen: Screen
    sinks: Sinks
    controls: Controls
    service: Service
    limits: Limits
    last: Result | None = field(default=None, init=False)

    def run(self) -> None:
        try:
            self._run()
        except SourceError:  # the frames of a file before its fault still count
            while self.inference.busy and not (self.source.live or self.limits.reached()):
                self._collect(_TURN_S)
            raise

    def _run(self) -> None:
        while not self.limits.reached() and (self.inference.busy or not self.source.finished):
            self.controls.switch()
            self._advance(0 if self.inference.due else _TURN_S)
            self._collect(0 if self.source.live else _TURN_S)

    def lend(self) -> None:
        """Slow GPU inference calls this between its dispatches, so that the window keeps moving."""
        if self.screen.rested:
            self._advance(0)

    def _advance(self, timeout_s: float) -> None:
        """Keys, the next frame and the live picture."""
        self.service.check()
        self.controls.handle()
        wanted = self.source.live or (self.inference.has_room and not self.source.finished)
        if wanted and self.limits.admits(timeout_s) and (frame := self.source.read(timeout_s)):
            self.limits.took_frame()
            if not self.source.paused:
                self.inference.offer(frame)
                self.screen.next_frame(frame)
        if self.source.lost:
            self.sinks.vacate()
        if self.source.live:
            self.screen.show_live(self.source, self.tracker)

    def _collect(self, timeout_s: float) -> None:
        if result := self.inference.collect(timeout_s):
            self._publish(result)
        if result or not self.inference.busy:
            self.service.alive()

    def _publish(self, found: Result) -> None:
        result = self.last = replace(found, poses=self.tracker.update(found.frame, found.poses))
        self.sinks.write_poses(self.limits.frames_done, result)
        self.screen.next_result(result, in_step=not self.source.live)
        self.sinks.write_timing(self.screen.timing(self.limits.frames_done, result, self.inference.name, self.source))
        self.limits.frames_done += 1
