"""The frame loop. It waits in one place, which frames, results, GL work, wishes and the window all wake."""

from __future__ import annotations

from collections.abc import Callable

from posedemo.analysis import Analysis
from posedemo.analysis.scope import worth_following
from posedemo.app.controls import Controls
from posedemo.app.inbox import Inbox
from posedemo.app.metrics import Meter
from posedemo.app.presenter import Presenter
from posedemo.app.sinks import Sinks
from posedemo.errors import SourceError
from posedemo.inference.pool import Pool
from posedemo.sources.base import Source
from posedemo.update import Ask, Result, Update, amended


class Loop:
    def __init__(
        self, inbox: Inbox, source: Source, pool: Pool, presenter: Presenter, sinks: Sinks, alive: Callable[[], None]
    ) -> None:
        self.last: Update | None = None  # of an inferred frame
        self._inbox, self._source, self._pool, self._presenter, self._sinks = inbox, source, pool, presenter, sinks
        self._alive, self._pacer = alive, presenter.pacer
        self._controls = Controls(inbox, source, pool, presenter, sinks)
        self._analysis, self._meter = Analysis(), Meter(presenter, source)
        self._count, self._vacated = 0, True
        self._fault: SourceError | None = None

    def run(self) -> None:
        """Until a limit or the source's end. Raises Stop when told to quit."""
        self._source.wake, display = self._inbox.wake, self._presenter.display
        self._pacer.start()
        try:
            while self._turn():
                due_s = self._pacer.due_s(self._source.due_s if self._wants_frame else None, self._source.live)
                if self._inbox.wait(due_s, display.window.fileno() if display else None):
                    self._presenter.poll()
        finally:
            self._vacate()
        if self._fault:
            raise self._fault

    def _turn(self) -> bool:
        """Does all that can be done now, the most urgent first. Returns whether to go on."""
        self._inbox.check()
        pool, source = self._pool, self._source
        while not self._pacer.enough(self._count) and (result := pool.collect()):
            self._publish(result)
        if self._pacer.over(self._count):
            return False
        self._controls.obey()
        if display := self._presenter.display:
            display.shared = bool(pool.team and pool.team.overlaps_drawing)
        self._read()
        computed = pool.serve()
        if not (busy := pool.busy):
            self._alive()
            if source.lost:  # only now, or a frame in flight would bring its people back
                self._vacate()
        if source.live:
            self._presenter.show_live(source, yielding=computed or bool(busy and pool.team and pool.team.in_context))
        self._controls.publisher.refresh()
        return busy or not (source.finished or self._fault)

    @property
    def _wants_frame(self) -> bool:
        return (self._source.live or self._pool.has_room) and not (self._source.finished or self._fault)

    def _read(self) -> None:
        if not (self._pacer.may_take_frame() and self._wants_frame):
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
        self._pacer.took_frame()
        if not self._source.paused:
            config = self._inbox.state.config
            look, counts = config.look, worth_following(config, frame.size, self._presenter.visible(frame))
            bodies = look.body != "drawn" and look.uses_body
            ask = Ask(config.inference, look.view == "input", counts, bodies, look.view == "heatmap")
            self._presenter.next_frame(frame, self._pool.offer(frame, ask))

    def _publish(self, result: Result) -> None:
        config, team = self._inbox.state.config, self._pool.team
        update = self._analysis(Update(result, config, self._count, self._presenter.visible(result.frame)))
        self._presenter.next_update(update, self._source)
        timing = self._meter.time(update, team.name if team else "replay", self._inbox.clock.now_s())
        self.last, self._count, self._vacated = amended(update, timing=timing), self._count + 1, False
        self._send(self.last)
        self._alive()

    def _vacate(self) -> None:
        """Everybody leaves, since receivers would hold the last pose for as long as no frame comes."""
        if self.last and not self._vacated:
            self._vacated = True
            self._send(self._analysis(Update(self.last.result, self._inbox.state.config, self._count, lost=True)))

    def _send(self, update: Update) -> None:
        self._controls.publisher.last = update
        self._sinks.write(update)
