"""Builds the parts from the config, cheapest checks first, and runs the loop."""

from __future__ import annotations

import logging
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from posedemo.app.actions import Actions
from posedemo.app.commands import Inbox
from posedemo.app.controls import Controls
from posedemo.app.engines import Engines
from posedemo.app.loop import Loop
from posedemo.app.metrics import FileProgress, print_summary
from posedemo.app.presenter import Presenter
from posedemo.app.sinks import Sinks
from posedemo.config import Config
from posedemo.config.backends import IN_CONTEXT
from posedemo.config.guard import refuse_overwriting_in
from posedemo.delegates.base import Host
from posedemo.errors import DisplayError
from posedemo.inference.placement import follower_settings, load_follower
from posedemo.networks.catalogue import Progress
from posedemo.networks.loading import Model, load_model, model_paths
from posedemo.outputs import SINKS
from posedemo.outputs.record import Recorder
from posedemo.outputs.screenshot import Screenshot
from posedemo.sources import open_source
from posedemo.system.handover import Handover
from posedemo.system.service import Service, Stop
from posedemo.system.streams import wait_for_no_reader
from posedemo.system.terminal import ProgressBar
from posedemo.windows import choose_system, open_window
from posedemo.windows.base import NoScreen

if TYPE_CHECKING:
    from posedemo.app.display import Display

_NOT_FOR_REPLAYS = ("model", "follow", "follow-delegate", "input-size", "max-poses", "precision", "threads", "smooth")
log = logging.getLogger(__name__)


class Show:
    """One run, from opening the source to the summary."""

    def __init__(self, config: Config, inbox: Inbox, service: Service) -> None:
        self.config, self.inbox, self._service = config, inbox, service
        self.sinks = Sinks()
        self.presenter = Presenter(config, inbox, self.sinks)
        self.controls: Controls | None = None  # until everything is open
        self._bar = ProgressBar()
        self._screenshot: Screenshot | None = None

    def run(self) -> int:
        cv2.setNumThreads(1)  # its pool would compete with inference
        with closing(self._service), closing(self._bar), ExitStack() as stack:
            with suppress(Stop):
                self.controls = self._open(stack)
                self._play(self.controls)
            if self.inbox.quit and self.inbox.quit.error:
                raise self.inbox.quit.error
        # A show outlives a failed output. For a file processed once, the outputs are the whole point.
        return self._service.status or int(self.sinks.failed and not (self.controls and self.controls.source.live))

    def _play(self, controls: Controls) -> None:
        loop = Loop(self.inbox, controls, self._service.alive)
        self._service.ready()
        try:
            with suppress(Stop):
                loop.run()
            if self._screenshot and loop.last:
                with self.sinks.guarded():
                    self._screenshot.write(self.presenter.picture(loop.last))
            elif self._screenshot:
                log.warning("No frame came, so there is no screenshot.")
        finally:
            self.sinks.close()
            print_summary(self.presenter.history)

    def _progress(self, what: str, done: float | None) -> None:
        self._service.alive(what)
        self.presenter.progress(what, done)
        self.inbox.check()
        if not self.controls:
            self._bar.update(what, done)

    def _open(self, stack: ExitStack) -> Controls:
        config, outputs = self.config, self.config.outputs
        source = stack.enter_context(closing(open_source(config.source.spec, config.source)))
        if source.live:
            wait_for_no_reader()
        wanted = [] if source.replay else [config.inference]
        wanted += [follower_settings(config.inference)] if wanted and config.inference.follower else []
        refuse_overwriting_in(
            config, [*source.paths, *(path for each in wanted for path in model_paths(each, self._progress))]
        )
        model = None if source.replay else load_model(config.inference)
        follower = None if source.replay else load_follower(config.inference)
        _warn_of_idle_options(config, model)

        stack.callback(self.sinks.close)
        told = replace(config, outputs=replace(outputs, live=source.live))
        self.sinks.updates.extend(make(told) for key, make in SINKS.items() if config[key])
        if config.actions.on:
            self.sinks.updates.append(Actions(config, self.inbox, self.presenter))
        if outputs.screenshot:
            self._screenshot = stack.enter_context(closing(Screenshot(outputs.screenshot)))
        if outputs.record:
            self.sinks.pictures.append(Recorder(outputs.record, source.live))

        display = self.presenter.display = _open_display(config, self.sinks, self._progress, stack)
        host = replace(
            display.host if display else Host(),
            progress=self._progress,
            handover=Handover(self.inbox.wake),
            watched=bool(display and display.visible),
        )
        batch = not source.live and source.length != 1
        engines = stack.enter_context(closing(Engines(model, config.inference, host, self.inbox.wake, batch, follower)))
        self._bar.close()
        log.info("%-9s %s", "source", source.name)
        engines.changed = lambda: self.presenter.describe(engines.facts, engines.software, source)
        engines.changed()
        if not source.live and Path("-") not in (outputs.poses, outputs.table, outputs.visits):
            length = min(filter(None, (source.length, config.run.frames)), default=None)
            self.sinks.updates.append(FileProgress(self._bar, source.name, length))
        return Controls(config, source, engines, self.presenter, self.sinks)


def _warn_of_idle_options(config: Config, model: Model | None) -> None:
    if model is None:
        for key in filter(config.gives, _NOT_FOR_REPLAYS):
            log.warning("--%s does nothing on a replay, whose poses are given.", key)
        if config.gives("threshold"):
            log.warning("--threshold leaves nobody out of a replay. It only decides which joints are drawn.")
    elif not config.inference.follower:
        if config.gives("follow-delegate"):
            log.warning("--follow-delegate does nothing until there is a follower: add --follow, or press o.")
        if config.gives("max-poses") and config.inference.max_poses > 1 and model.network.one_person:
            log.warning("--max-poses does nothing: %s sees one person. --model posenet sees several.", model.name)


def _open_display(config: Config, sinks: Sinks, progress: Progress, stack: ExitStack) -> Display | None:
    window, delegates = config.window, config.inference.delegates
    pictures = config.outputs.screenshot or config.actions.takes_photos or sinks.pictures
    needed = not window.headless or pictures or delegates & {*IN_CONTEXT}
    if not needed and "auto" not in delegates:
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
            if window.headless or not (window.kiosk or isinstance(error, NoScreen)):
                raise
            log.warning("Waiting for the display. %s", error)
            for _ in range(5):
                progress("Waiting for the display", None)
                time.sleep(0.1)

    from posedemo.app.display import Display

    display = stack.enter_context(Display(opened, sized=config.gives("size")))
    if display.visible:
        log.info("%-9s %s: %s", "window", system, reason)
    return display
