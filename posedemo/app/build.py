"""Builds the parts from the config, with the cheapest checks first, and runs the loop."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from posedemo.app.actions import ActionSink
from posedemo.app.choices import placement_of
from posedemo.app.inbox import Inbox
from posedemo.app.loop import FrameLoop
from posedemo.app.metrics import FileProgress, print_summary
from posedemo.app.pacing import FramePacer
from posedemo.app.presenter import Presenter
from posedemo.app.sinks import Sinks
from posedemo.app.versus import Versus
from posedemo.config import Config
from posedemo.config.backends import IN_CONTEXT
from posedemo.config.inference import NO_VERSUS
from posedemo.config.overwriting import refuse_overwriting_in
from posedemo.delegates.base import DelegateHost
from posedemo.errors import DisplayError
from posedemo.inference.engine_cache import EngineCache
from posedemo.inference.worker import InferenceWorker
from posedemo.networks.base import Role
from posedemo.networks.catalogue import Progress
from posedemo.networks.loading import Model
from posedemo.sources import open_source
from posedemo.system.gl_queue import GlThreadQueue
from posedemo.system.service import Service, StopRun
from posedemo.system.streams import drop_messages_when_stalled
from posedemo.system.terminal import ProgressBar
from posedemo.timing import TimingHistory
from posedemo.windows import choose_system, open_window
from posedemo.windows.base import NoScreenError

if TYPE_CHECKING:
    from posedemo.app.display import Display

_NOT_FOR_REPLAYS = (
    "model",
    "follow",
    "follow-delegate",
    "input-size",
    "max-poses",
    "precision",
    "threads",
    "smooth",
    "versus",
)
log = logging.getLogger(__name__)


class Application:
    """One run, from opening the source to the summary."""

    def __init__(self, inbox: Inbox, service: Service) -> None:
        self.sinks = Sinks(inbox.publish)
        self._inbox = inbox
        self._service = service
        self._pacer = FramePacer(inbox.state.config.run, inbox.clock.now_s)
        self._history = TimingHistory()
        self._presenter = Presenter(inbox, self.sinks, self._pacer, self._history)
        self._bar = ProgressBar()

    def run(self) -> int:
        """Runs to the end, and returns the exit status."""
        cv2.setNumThreads(1)  # OpenCV's thread pool would compete with inference.
        with closing(self._service), closing(self._bar), ExitStack() as stack:
            with suppress(StopRun):
                self._play(self._open(stack))
            if self._inbox.error:
                raise self._inbox.error
        # A show outlives a failed output. For a file processed once, the outputs are the whole point.
        return self._service.status or int(self.sinks.failed and not self._inbox.state.source.live)

    def _play(self, loop: FrameLoop) -> None:
        self._service.ready()
        try:
            self._run_loop(loop)
            self.sinks.recheck_screenshot(self._inbox.state.config)
            self.sinks.write_last_picture(partial(self._presenter.picture, loop.last) if loop.last else None)
        finally:
            self.sinks.close()
            print_summary(self._history)

    def _run_loop(self, loop: FrameLoop) -> None:
        """Runs the frames. A file's outputs look complete even if the user quits early, so the log says so."""
        try:
            loop.run()
        except StopRun:
            source = self._inbox.state.source
            if not source.live:
                self._bar.close()
                log.warning("The run was stopped before the end of %s, so its results are not complete.", source.name)

    def _progress(self, what: str, done: float | None) -> None:
        self._service.alive(what)
        if threading.current_thread() is threading.main_thread():
            self._presenter.show_progress(what, done)
        self._inbox.check()
        if not self._inbox.state.ready:
            self._bar.update(what, done)

    def _open(self, stack: ExitStack) -> FrameLoop:
        inbox = self._inbox
        presenter = self._presenter
        config = inbox.state.config
        presenter.prepare(config)
        source = stack.enter_context(closing(open_source(config.source.spec, config.source)))
        batch = not source.live and source.length != 1
        if source.live:
            drop_messages_when_stalled()
        engines = EngineCache(live=not batch)
        placement = None if source.replay else placement_of(config)
        models = engines.load(placement, self._progress) if placement else {}
        refuse_overwriting_in(config, [*source.paths, *engines.paths])
        _warn_of_unused_options(config, models)
        if config.outputs.visits and source.live and config.source.is_file:
            log.warning(
                "%s loops, so --visits counts its people on every pass. --no-loop counts them once.", source.name
            )

        stack.callback(self.sinks.close)
        self.sinks.open(config, source)
        if config.actions.on or config.actions.photo_folder:
            self.sinks.add(ActionSink(config, inbox, presenter, source.is_fallback), "photo")
        display = _open_display(config, self.sinks, self._progress, stack)
        if display:
            presenter.attach(display)
            presenter.prepare(config)
        host = replace(
            display.host if display else DelegateHost(),
            progress=self._progress,
            gl_queue=GlThreadQueue(inbox.wake),
            watched=bool(display and display.visible) or config.inference.versus != NO_VERSUS,
        )
        worker = stack.enter_context(
            closing(InferenceWorker(engines, placement, host, inbox.wake, inbox.publish, batch))
        )
        versus = stack.enter_context(closing(Versus(inbox, worker, host, batch)))
        versus.start()
        presenter.versus = versus
        self._bar.close()
        log.info("%-9s %s", "source", source.name)
        if not source.live and Path("-") not in (config.outputs.poses, config.outputs.table, config.outputs.visits):
            length = min(filter(None, (source.length, config.run.frames)), default=None)
            self.sinks.add(FileProgress(self._bar, source.name, length))
        return FrameLoop(
            inbox, source, worker, versus, presenter, self.sinks, self._pacer, self._history, self._service.alive
        )


def _warn_of_unused_options(config: Config, models: Mapping[Role, Model]) -> None:
    if not models:
        for key in filter(config.is_set_by_user, _NOT_FOR_REPLAYS):
            log.warning("--%s does nothing on a replay, whose poses are given.", key)
        if config.inference.world:
            log.warning("--world adds no joints in 3D to a replay. Only those that were recorded are written.")
        if config.is_set_by_user("threshold"):
            log.warning("--threshold leaves nobody out of a replay. It only decides which joints are drawn.")
        return
    if config.inference.world and not (config.outputs.poses or config.outputs.table or config["web"]):
        log.warning("--world draws nothing. Add --poses or --table for its joints in 3D.")
    finder = models[Role.FINDER]
    if Role.FOLLOWER not in models:
        if config.is_set_by_user("follow-delegate"):
            log.warning("--follow-delegate does nothing until there is a follower: add --follow, or press o.")
        if config.is_set_by_user("max-poses") and config.inference.max_poses > 1 and finder.network.single_person:
            log.warning("--max-poses does nothing: %s sees one person. --model posenet sees several.", finder.name)


def _open_display(config: Config, sinks: Sinks, progress: Progress, stack: ExitStack) -> Display | None:
    """Opens the window, or an offscreen context. Returns None where the run has no use for GL, or can do without."""
    window = replace(config.window, sized=config.is_set_by_user("size"))
    delegates = {*config.inference.delegates, config.inference.versus}
    pictures = config.outputs.screenshot or config.actions.has_photo_action or sinks.pictures
    needed = not window.headless or pictures or delegates & {*IN_CONTEXT}
    if not (needed or "auto" in delegates or config.control.has_controller):  # A cue may start a recording.
        return None
    while True:
        try:
            system, reason = choose_system(window.system)
            opened = stack.enter_context(closing(open_window(system, window)))
            break
        except DisplayError as error:
            if not needed:
                log.debug("%s", error)
                return None
            if window.headless or not (window.kiosk or isinstance(error, NoScreenError)):
                raise
            log.warning("Waiting for the display. %s", error)
            for _ in range(5):
                progress("Waiting for the display", None)
                time.sleep(0.1)

    from posedemo.app.display import Display

    display = stack.enter_context(Display(opened, sized=window.sized))
    if display.visible:
        log.info("%-9s %s: %s", "window", system, reason)
    return display
