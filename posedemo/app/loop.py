"""The frame loop. It waits in one place, which frames, results, GL work, commands and the window all wake."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from posedemo.analysis import Analysis
from posedemo.analysis.scope import worth_following
from posedemo.app.commands import Inbox
from posedemo.app.controls import Controls
from posedemo.app.limits import Limits
from posedemo.app.metrics import Meter
from posedemo.errors import SourceError
from posedemo.update import Ask, Result, Update

_HEARTBEAT_S = 0.5  # the watchdog wants to hear from an idle loop too


class Loop:
    def __init__(self, inbox: Inbox, controls: Controls, alive: Callable[[], None]) -> None:
        self.last: Update | None = None  # of an inferred frame
        self._inbox, self._controls, self._alive, self._now_s = inbox, controls, alive, inbox.clock.now_s
        self._source, self._engines = controls.source, controls.engines
        self._presenter, self._sinks = controls.presenter, controls.sinks
        self._limits = Limits(controls.config.run, self._now_s())
        self._analysis, self._meter = Analysis(), Meter(self._presenter.history)
        self._count = 0
        self._vacated, self._capped = True, False
        self._fault: SourceError | None = None

    def run(self) -> None:
        """Until a limit or the source's end. Raises Stop when told to quit."""
        self._source.wake = self._inbox.wake
        try:
            while self._turn():
                if self._inbox.wait(self._due_s(), self._presenter.descriptor):
                    self._presenter.poll()
        finally:
            self._vacate()
        if self._fault:
            raise self._fault

    def _turn(self) -> bool:
        """Does all that can be done now, the most urgent first. Returns whether to go on."""
        self._inbox.check()
        while self._count < self._limits.frames and (result := self._engines.runner.collect()):
            self._publish(result)
        if self._count >= self._limits.frames or self._now_s() >= self._limits.end_s:
            return False
        self._controls.obey(self._inbox)
        if display := self._presenter.display:  # a software renderer computes in this thread, so nothing overlaps
            display.shared = self._engines.name == "gles" and not self._engines.software
        self._read()
        computed = self._engines.serve()
        if not (busy := self._engines.runner.busy):
            self._alive()
            if self._source.lost:  # only now, or a frame in flight would bring its people back
                self._vacate()
        if self._source.live:
            self._presenter.show_live(self._source, yielding=computed or (busy and self._engines.in_context))
        return busy or not (self._source.finished or self._fault)

    @property
    def _wants_frame(self) -> bool:
        has_room = self._engines.runner.has_room and not self._controls.switches
        return (self._source.live or has_room) and not (self._source.finished or self._fault)

    def _due_s(self) -> float:
        now_s, capped_s = self._now_s(), self._limits.next_frame_s
        frame_s = math.inf if not self._wants_frame else capped_s if self._capped else self._source.due_s
        draw_s = self._presenter.due_s if self._source.live else math.inf
        return min(now_s + _HEARTBEAT_S, self._limits.end_s, frame_s, draw_s)

    def _read(self) -> None:
        self._capped = self._now_s() < self._limits.next_frame_s
        if self._capped or not self._wants_frame:
            return
        try:
            frame = self._source.read(0)
        except SourceError as error:
            if self._source.live:
                raise
            self._fault = error  # the frames of a file before its fault still count
            return
        if frame is None:
            return
        self._limits.took_frame(self._now_s())
        if not self._source.paused:
            config = self._controls.config
            counts = worth_following(config, frame.size, self._presenter.visible(frame))
            ask = Ask(config.inference, config.look.view == "input", counts)
            skipped = bool(self._controls.switches) or self._engines.runner.offer(frame, ask)
            self._presenter.next_frame(frame, skipped)

    def _publish(self, result: Result) -> None:
        update = self._analysis(
            Update(result, self._controls.config, self._count, self._presenter.visible(result.frame))
        )
        self._presenter.next_update(update, self._source)
        timing = self._meter.time(update, self._engines.name, self._presenter, self._source, self._now_s())
        self.last, self._count, self._vacated = replace(update, timing=timing), self._count + 1, False
        self._sinks.write(self.last)
        self._alive()

    def _vacate(self) -> None:
        """Everybody leaves, since receivers would hold the last pose for as long as no frame comes."""
        if self.last and not self._vacated:
            self._vacated = True
            self._sinks.write(self._analysis(Update(self.last.result, self._controls.config, self._count, lost=True)))
