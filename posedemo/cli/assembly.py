"""Builds the concrete parts from the options, cheapest checks first, and runs the loop."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import cv2

from posedemo.app.controls import Controls
from posedemo.app.inference import Inference
from posedemo.app.limits import Limits
from posedemo.app.loop import Loop
from posedemo.app.screen import Screen
from posedemo.app.service import Service, Stop
from posedemo.app.sinks import Sinks
from posedemo.app.summary import FileProgress, print_summary
from posedemo.cli.guard import refuse_overwriting
from posedemo.delegates.base import Host
from posedemo.draw.scene import Look
from posedemo.errors import DisplayError
from posedemo.geometry import Size
from posedemo.networks.loading import load_model, model_paths
from posedemo.outputs.osc import OscSender
from posedemo.outputs.poses import PosesFile
from posedemo.outputs.record import Recorder
from posedemo.outputs.screenshot import Screenshot
from posedemo.outputs.timing import TimingFile
from posedemo.settings import Settings
from posedemo.sources import open_source
from posedemo.sources.base import Source, SourceOptions
from posedemo.terminal import ProgressBar
from posedemo.tracking import DEFAULT_SMOOTH, Tracker
from posedemo.windows import WindowOptions, choose_system, open_window

if TYPE_CHECKING:
    from posedemo.app.display import Display

Options = dict[str, Any]
log = logging.getLogger(__name__)


def run(settings: Settings, options: Options, service: Service) -> int:
    cv2.setNumThreads(1)  # its pool would compete with inference
    sinks = Sinks()
    with closing(service), suppress(Stop), ExitStack() as stack:
        loop = _assemble(settings, options, service, sinks, stack)
        service.ready()
        try:
            with suppress(Stop):
                loop.run()
            if loop.last and sinks.screenshots:
                sinks.write_screenshot(loop.screen.picture(loop.last))
        finally:
            sinks.close()
            print_summary(loop.screen.scene.history)
        if options["screenshot"] and not loop.last:
            log.warning("No frame came, so there is no screenshot.")
        # A show outlives a failed output. For a file processed once, the outputs are the whole point.
        return service.status or int(sinks.failed and not loop.source.live)
    return service.status


def _assemble(settings: Settings, options: Options, service: Service, sinks: Sinks, stack: ExitStack) -> Loop:
    kiosk, look = options["kiosk"], _look(options)
    bar = stack.enter_context(closing(ProgressBar()))
    screen = Screen(look, sinks, kiosk)

    def progress(what: str, done: float | None) -> None:
        service.check()
        service.alive(what)
        screen.progress(what, done)
        if loop is None:
            bar.update(what, done)

    loop: Loop | None = None
    if look.mask:
        from posedemo.draw.mask import read_mask

        read_mask(look.mask)  # refused now, not at the first picture
    source = stack.enter_context(closing(open_source(options["source"], _source_options(options))))
    model_files = [] if source.replay else model_paths(settings, progress)
    outputs = {
        f"--{name.replace('_', '-')}": options[name] for name in ("poses", "timing", "screenshot", "record", "log_file")
    }
    refuse_overwriting(outputs, [*source.paths, *model_files, options["config"], options["mask"], settings.library])
    model = None if source.replay else load_model(settings)
    _open_outputs(options, stack.enter_context(closing(sinks)), look, source)

    screen.display = _open_display(settings, options, look, progress, stack)
    host = replace(screen.display.host if screen.display else Host(), progress=progress)
    if screen.display and screen.display.visible:
        host.pause = lambda: loop.lend() if loop else service.check()
    inference = stack.enter_context(
        closing(Inference(model, settings, host, batch=not source.live and source.length != 1))
    )
    bar.close()
    log.info("%-9s %s", "source", source.name)

    limits = Limits(options["frames"], options["seconds"], options["max_fps"])
    if not source.live and str(options["poses"]) != "-":
        sinks.timings.append(
            FileProgress(bar, source.name, min(filter(None, (source.length, options["frames"])), default=None))
        )
    tracker = Tracker(DEFAULT_SMOOTH if options["smooth"] is None else options["smooth"], steady=kiosk)
    loop = Loop(source, inference, tracker, screen, sinks, Controls(screen, source, inference, sinks), service, limits)
    return loop


def _look(options: Options) -> Look:
    kiosk = options["kiosk"]
    return Look(
        view=options["view"],
        effects=frozenset(options["effect"]) | ({"mask"} if options["mask"] else set()),
        hud=options["hud"] or ("off" if kiosk else "full"),
        joint=options["joint"],
        mirror=kiosk if options["mirror"] is None else options["mirror"],
        rotate_deg=int(options["rotate"]),
        mask=options["mask"],
    )


def _source_options(options: Options) -> SourceOptions:
    return SourceOptions(
        paced=options["system"] != "headless",
        wait=options["kiosk"],
        camera_size=options["camera_size"] and Size(*options["camera_size"]),
        camera_fps=options["camera_fps"],
        camera_format=options["camera_format"],
        pace_replay=bool(options["osc"]),
    )


def _open_outputs(options: Options, sinks: Sinks, look: Look, source: Source) -> None:
    if options["osc"]:  # first: it is the one that cannot wait
        sinks.poses.append(
            OscSender(options["osc"], options["osc_layout"], options["osc_normalized"], lambda: look.mirror)
        )
    if options["poses"]:
        sinks.poses.append(PosesFile(str(options["poses"])))
    if options["timing"]:
        sinks.timings.append(TimingFile(options["timing"]))
    if options["screenshot"]:
        sinks.screenshots.append(Screenshot(options["screenshot"]))
    if options["record"]:
        sinks.recorders.append(Recorder(options["record"], source.live))


def _open_display(
    settings: Settings,
    options: Options,
    look: Look,
    progress: Callable[[str, float | None], None],
    stack: ExitStack,
) -> Display | None:
    kiosk = options["kiosk"]
    needed = (
        options["system"] != "headless"
        or options["screenshot"]
        or options["record"]
        or settings.delegate in ("gpu", "gles")
    )
    if not needed and settings.delegate != "auto":
        return None
    fullscreen = kiosk if options["fullscreen"] is None else options["fullscreen"]
    wanted = WindowOptions(Size(*options["size"] or (640, 480)), fullscreen, kiosk)
    while True:
        try:
            system, reason = choose_system(options["system"])
            window = stack.enter_context(closing(open_window(system, wanted)))
            break
        except DisplayError as error:
            if not needed:
                log.debug("%s", error)
                return None
            if not kiosk or options["system"] == "headless":
                raise
            log.warning("Waiting for the display. %s", error)
            for _ in range(5):
                progress("Waiting for the display", None)
                time.sleep(0.1)

    from posedemo.app.display import Display

    display = stack.enter_context(Display(window, look, settings.threshold, sized=bool(options["size"])))
    if display.visible:
        log.info("%-9s %s: %s", "window", system, reason)
    return display
