"""`/api/status`: the run as it stands. The metrics are made from it too."""

from __future__ import annotations

import re
import socket
import statistics
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from posedemo import __version__
from posedemo.app.build import Show
from posedemo.app.controls import Controls
from posedemo.config import Config
from posedemo.config.inference import NOBODY
from posedemo.config.kinds import NameOrFile
from posedemo.config.secrets import hidden
from posedemo.draw.framing import fractions_to_picture
from posedemo.geometry import Transform
from posedemo.networks.catalogue import catalogue
from posedemo.system.board import temperature_c
from posedemo.system.names import as_text
from posedemo.update import PHASES
from posedemo.web.pictures import Pictures
from posedemo.web.watch import Warnings, Watch

_MEAN_FRAMES = 30
# A word with a slash or a file's ending, but neither an address nor a device.
_PATH = re.compile(r"(?<![^\s'\"(])(?!\S*://|\(?/dev/)[^\s'\"(]*(?:/[^\s'\"]*[\w/]|\w\.[a-zA-Z]\w{1,5}\b)")


@dataclass
class Status:
    version: str
    host: str
    started_s: float  # as the clock tells it, like the times of events and warnings
    uptime_s: float
    temperature_c: float | None
    warnings: list[dict[str, object]]
    state: str = "starting"  # then "running", "paused", "lost" or "stalled"
    notice: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    software: list[str] = field(default_factory=list)  # those of the facts that tell of a software renderer
    inferred_fps: float = 0.0
    shown_fps: float = 0.0
    frames: int = 0
    dropped: int = 0
    pose_age_ms: float | None = None
    latency_ms: float | None = None
    stages_ms: dict[str, float] = field(default_factory=dict)
    graph_ms: list[list[float]] = field(default_factory=list)  # the recent frames' stages
    people: int = 0
    visits_today: int = 0
    zones: dict[str, int] = field(default_factory=dict)
    engines: list[dict[str, object]] = field(default_factory=list)  # each one used so far, with its time
    events: list[dict[str, object]] = field(default_factory=list)
    viewers: int = 0
    withheld: bool = False  # the picture is black, for privacy
    to_picture: list[float] | None = None  # from fractions of the frame to those of the picture, as CSS's matrix()


def without_files(message: str, config: Config) -> str:
    """The terminal and the log say which file it is about, and the web does not."""
    for key, spec, value in config.leaves():
        file = isinstance(value, Path) or (isinstance(spec.kind, NameOrFile) and key != "source")
        if file and value and value not in (NOBODY, *catalogue()):
            message = re.sub(rf"(?<![\w/.-]){re.escape(str(value))}(?![\w/-])", f"({key.split('.')[-1]})", message)
    return as_text(_PATH.sub("(a file)", hidden(message)))


def status_of(show: Show, watch: Watch, pictures: Pictures, warnings: Warnings) -> Status:
    controls = show.controls
    config = controls.config if controls else show.config
    said = [{"time_s": at_s, "message": without_files(text, config)} for text, at_s in warnings.recent.items()]
    uptime_s = round(time.time() - watch.started_s, 1)
    status = Status(__version__, socket.gethostname(), watch.started_s, uptime_s, temperature_c(), said)
    if controls:
        _add_parts(status, controls, watch)
        _add_times(status, controls)
        _add_people(status, controls, watch)
        status.viewers, status.withheld = pictures.feed.clients, pictures.withheld
    return status


def _add_parts(status: Status, controls: Controls, watch: Watch) -> None:
    source, engines = controls.source, controls.engines
    status.state = "lost" if source.lost else "paused" if source.paused else "running" if watch.flowing else "stalled"
    status.notice = without_files(source.notice, controls.config)
    status.facts = {name: as_text(hidden(fact)) for name, fact in {**engines.facts, "source": source.name}.items()}
    status.software = sorted(engines.software)
    for engine, mean_ms in watch.inference_ms.copy().items():
        names = {key: as_text(Path(name).name) for key, name in engine}
        if names:
            status.engines.append(
                {**names, "inference_ms": round(mean_ms, 1), "in_use": dict(engine) == engines.in_use}
            )


def _add_times(status: Status, controls: Controls) -> None:
    history, now_s = controls.presenter.history, time.monotonic()
    status.inferred_fps, status.shown_fps = (
        round(history.inferred.per_s(now_s), 1),
        round(history.shown.per_s(now_s), 1),
    )
    status.frames = history.inferred.count
    if recent := list(history.recent):
        latest = recent[-_MEAN_FRAMES:]
        status.dropped = recent[-1].dropped
        status.pose_age_ms = _mean(timing.pose_age_ms for timing in latest)
        status.latency_ms = _mean(timing.latency_ms for timing in latest)
        status.stages_ms = {stage: _mean(timing.stages_ms[stage] for timing in latest) or 0.0 for stage in PHASES}
        status.graph_ms = [[round(timing.stages_ms[stage], 1) for stage in PHASES] for timing in recent]


def _add_people(status: Status, controls: Controls, watch: Watch) -> None:
    last, display, look = watch.last, controls.presenter.display, controls.config.look
    status.visits_today = watch.visits_today
    status.events = [{"time_s": at_s, **asdict(event)} for at_s, event in list(watch.events)]
    status.people = len(last.indices) if last else 0
    status.zones = {
        zone.name: len(last.zones.get(zone.name, ())) if last else 0 for zone in controls.config.analysis.zones
    }
    if last and display and look.view != "input" and min(size := display.window.size) > 0:
        shrink = Transform.zoom(1 / size.width, 1 / size.height)
        status.to_picture = fractions_to_picture(last.frame.size, size, look).then(shrink).matrix[:2].T.ravel().tolist()


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(statistics.fmean(known), 1) if known else None
