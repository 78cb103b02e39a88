"""Runs the frame loop. It waits in one place, which frames, results, GL work, commands and the window all wake."""

from __future__ import annotations

import math
from collections.abc import Callable

from posedemo.analysis.analysers import AnalyserChain
from posedemo.analysis.scope import FollowingScope
from posedemo.app.commands import CommandHandler
from posedemo.app.inbox import Inbox
from posedemo.app.metrics import FrameTimer
from posedemo.app.pacing import FramePacer
from posedemo.app.presenter import Presenter
from posedemo.app.sinks import Sinks
from posedemo.app.versus import Versus
from posedemo.errors import PosedemoError, SourceError
from posedemo.frame import Frame
from posedemo.inference.worker import InferenceWorker
from posedemo.networks.base import Role
from posedemo.remote import SourceStatus
from posedemo.sources.base import Source
from posedemo.sources.jpeg import allowed_reduction
from posedemo.timing import TimingHistory
from posedemo.update import InferenceOptions, InferenceResult, Update, amended


class FrameLoop:
    """Moves frames from the source to the inference worker, and results to the analysers, the screen and the sinks."""

    def __init__(
        self,
        inbox: Inbox,
        source: Source,
        worker: InferenceWorker,
        versus: Versus,
        presenter: Presenter,
        sinks: Sinks,
        pacer: FramePacer,
        history: TimingHistory,
        feed_watchdog: Callable[[], None],
    ) -> None:
        self.last: Update | None = None  # the update of the last inferred frame
        self._inbox = inbox
        self._source = source
        self._worker = worker
        self._versus = versus
        self._presenter = presenter
        self._sinks = sinks
        self._pacer = pacer
        self._feed_watchdog = feed_watchdog
        self._commands = CommandHandler(inbox, source, worker, versus, presenter, sinks)
        self._analysers = AnalyserChain()
        self._timer = FrameTimer(inbox, history)
        self._inferred_count = 0
        self._held: InferenceResult | None = None  # This result of a file waits for the second side of --versus.
        self._everybody_has_left = True
        self._file_error: SourceError | None = None
        self._publish_source()
        inbox.state = amended(inbox.state, ready=True)

    def run(self) -> None:
        """Runs until a limit or the source's end. Raises StopRun when told to quit."""
        self._source.wake = self._inbox.wake
        self._pacer.start()
        try:
            while self._turn():
                frame_due_s = self._source.due_s if self._wants_frame else None
                due_s = self._pacer.due_s(frame_due_s, drawing=self._source.live)
                if self._inbox.wait(due_s, self._presenter.window_fd):
                    self._presenter.poll()
        finally:
            self._send_everybody_away()
        if self._file_error:
            raise self._file_error

    def _turn(self) -> bool:
        """Does all that can be done now, the most urgent first. Returns whether to go on."""
        self._inbox.check()
        worker = self._worker
        try:
            self._versus.collect()
        except PosedemoError as error:
            self._commands.end_versus(error)
        while not self._pacer.has_enough(self._inferred_count) and (result := self._next_result()):
            self._handle_result(result)
        if self._pacer.is_over(self._inferred_count):
            return False
        worker.advance_switch()
        self._commands.handle_requests()
        self._read_frame()
        self._publish_source()
        did_gl_work = worker.run_gl_work()
        busy = worker.busy or self._held is not None
        if not busy:
            self._feed_watchdog()
            if self._source.lost:  # Any sooner, a frame in flight would bring its people back.
                self._send_everybody_away()
        if self._source.live:
            in_context = (busy and self._inbox.state.inference.in_context) or self._versus.computes_in_context
            self._presenter.show_live(yielding=did_gl_work or in_context)
        self._timer.publish_rates()
        return busy or not self._source_has_ended

    def _next_result(self) -> InferenceResult | None:
        """Returns the worker's next result, if it is there.

        A file's frames go to the second side of --versus as they are drawn. It skips those that it is too slow for,
        and is waited for only where it would have nothing to show.
        """
        result = self._held or self._worker.collect()
        self._held = None
        if result and not self._source.live and self._versus.splits_screen:
            self._versus.submit(result.frame, self._options_for(result.frame))
            if self._versus.lacks_poses_for(result.frame):
                self._held = result
                return None
        return result

    @property
    def _source_has_ended(self) -> bool:
        return self._source.finished or self._file_error is not None

    @property
    def _wants_frame(self) -> bool:
        has_room = self._worker.has_room and not self._held
        return (self._source.live or has_room) and not self._source_has_ended

    def _publish_source(self) -> None:
        source = self._source
        status = SourceStatus(source.name, source.live, source.lost, source.is_fallback, source.paused, source.notice)
        self._inbox.publish(status)

    def _read_frame(self) -> None:
        if not (self._pacer.may_read_frame() and self._wants_frame):
            return
        try:
            frame = self._source.read(0)
        except SourceError as error:
            if self._source.live:
                raise
            self._file_error = error  # It is raised at the end, so that the frames before it still count.
            return
        if frame is None:
            return
        self._pacer.note_frame_read()
        if not self._source.paused:
            options = self._options_for(frame)
            skipped = self._worker.submit(frame, options)
            if self._source.live:
                self._versus.submit(frame, options)
            self._presenter.next_frame(frame, skipped)

    def _options_for(self, frame: Frame) -> InferenceOptions:
        config = self._inbox.state.config
        look = config.look
        # With --versus, neither side skips crops, or the one that skipped more would seem faster than it is.
        is_versus = self._versus.splits_screen
        return InferenceOptions(
            config.inference,
            keep_input=look.view == "input",
            scope=FollowingScope.of(config, frame.size, self._presenter.visible_fraction(frame)),
            wants_masks=look.body != "drawn" and look.uses_body,
            keep_heatmaps=look.view == "heatmap",
            smooth=config.analysis.smooth,
            kiosk=config.window.kiosk,
            may_rest=not is_versus,
            frame_interval_ms=math.inf if is_versus else 1000 * self._pacer.frame_interval_s,
        )

    def _handle_result(self, result: InferenceResult) -> None:
        visible = self._presenter.visible_fraction(result.frame)
        update = Update(result, self._inbox.state.config, self._inferred_count, visible, result.tracks)
        update = self._analysers(update)
        self._versus.add_first(result)
        self._presenter.next_update(update)
        self.last = amended(update, timing=self._timer.time(update, self._source.dropped))
        self._inferred_count += 1
        self._everybody_has_left = False
        self._send(self.last)
        self._limit_decoding(result)
        self._feed_watchdog()

    def _limit_decoding(self, result: InferenceResult) -> None:
        """Tells the source how much smaller it may decode a camera's JPEG."""
        if pipeline := self._worker.pipeline:
            finder_px = max(pipeline.engines[Role.FINDER].sessions[0].stage.size)
            people = [track.pose for track in result.tracks.values()]
            picture_scale = self._presenter.picture_scale(result.frame)
            self._source.max_reduction = allowed_reduction(result.frame, picture_scale, finder_px, people)

    def _send_everybody_away(self) -> None:
        """Sends an update in which everybody leaves, since receivers would hold the last pose while no frame comes."""
        if self.last and not self._everybody_has_left:
            self._everybody_has_left = True
            update = Update(self.last.result, self._inbox.state.config, self._inferred_count, lost=True)
            self._send(self._analysers(update))

    def _send(self, update: Update) -> None:
        self._inbox.state = amended(self._inbox.state, last=update)
        self._sinks.write(update)
