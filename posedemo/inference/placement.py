"""Where the finder and the followers run."""

from __future__ import annotations

import itertools
import logging
from contextlib import ExitStack, closing
from dataclasses import replace

from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS
from posedemo.delegates.base import Host
from posedemo.errors import ModelError
from posedemo.inference.choice import BUILT_IN, _objection, candidates, choose_engine
from posedemo.inference.engine import Engine
from posedemo.inference.following import Following
from posedemo.inference.trust import known_verdict
from posedemo.networks.base import Follower
from posedemo.networks.catalogue import Progress
from posedemo.networks.loading import Model, load_model

Lane = Engine | Following

_FRAMES_TO_A_FIND = 10
_SLOWEST_FIND_MS = 250.0  # with a slower finder, a newcomer waits over half a second
log = logging.getLogger(__name__)


def engines_of(lane: Lane) -> tuple[Engine, Engine | None]:
    """Its finder, and its follower if it has one."""
    return (lane.finder, lane.follower) if isinstance(lane, Following) else (lane, None)


def follower_settings(settings: InferenceConfig, finder: Engine | None = None) -> InferenceConfig:
    """The follower's, as if it were the only model. It joins a `finder` that runs already, unless that has an NPU."""
    assert settings.follower
    delegate = settings.delegate
    if finder and delegate != "auto":
        delegate = "cpu" if finder.name == "external" else BACKENDS[finder.name].spelling or finder.name
    own = replace(settings, model=settings.follower, input_size=None, delegate=settings.follow_delegate or delegate)
    return _beside(own, settings.delegate)


def _beside(settings: InferenceConfig, other: str) -> InferenceConfig:
    """Without what can only have been meant for the other delegate."""
    if settings.delegate not in BUILT_IN or settings.delegate == other:
        return settings
    if settings.delegate != "cpu":
        return replace(settings, library=None, options={} if settings.library else settings.options)
    return replace(settings, library=None, options={}, precision=settings.precision.replace("fp16", "auto"))


def load_follower(settings: InferenceConfig, progress: Progress | None = None) -> Model | None:
    if not settings.follower:
        return None
    model = load_model(follower_settings(settings), progress)
    if not isinstance(model.network, Follower):
        raise ModelError(
            f"--follow takes a one-person model, MoveNet SinglePose or BlazePose, and {model.name} is "
            f"{model.network.family}. That can find people, as --model."
        )
    return model


def open_lane(
    model: Model, settings: InferenceConfig, host: Host, follower: Model | None = None, live: bool = False
) -> Lane:
    """An engine, or with --follow a pair of them. `follower` saves loading it again."""
    follower = follower or load_follower(settings, host.progress)
    if not follower:
        return choose_engine(model, settings, host)
    finding, following = _beside(settings, settings.follow_delegate or settings.delegate), follower_settings(settings)
    if model.for_edge_tpu and not follower.for_edge_tpu and not settings.follow_delegate:
        following = _beside(replace(following, delegate="cpu"), "external")
    roles = (model, finding), (follower, following)
    (find_ms, finders), (follow_ms, followers) = (_options(*role, host) for role in roles)
    finds, follows = best_split(find_ms, follow_ms)
    if len(find_ms) > 1 or len(follow_ms) > 1:
        measured = ("; ".join(f"{name} {ms:.0f} ms" for name, ms in times.items()) for times in (find_ms, follow_ms))
        log.info("Chose %s to find (%s) and %s to follow (%s).", finds, next(measured), follows, next(measured))
    elif finding.delegate == following.delegate == "auto" and follows == "cpu":  # the finder's line gives the reason
        followers[follows] = _beside(replace(following, delegate="cpu"), "auto")
    with ExitStack() as stack:
        first = stack.enter_context(closing(choose_engine(model, finders[finds], host)))
        second = stack.enter_context(closing(choose_engine(follower, followers[follows], host)))
        lane = Following(first, second, host, live)
        stack.pop_all()
    return lane


def _options(
    model: Model, settings: InferenceConfig, host: Host
) -> tuple[dict[str, float], dict[str, InferenceConfig]]:
    """The times and settings of the delegates that it may run on. Where there is no choice, nothing is timed."""
    if settings.delegate == "auto" and not model.for_edge_tpu:
        found = candidates(settings, host)
        if times_ms := usable_times_ms(model, found, host)[0]:
            return times_ms, found
    name = {"auto": "external" if model.for_edge_tpu else "cpu", "gpu": "gles"}.get(
        settings.delegate, settings.delegate
    )
    return {name: 0.0}, {name: settings}


def usable_times_ms(model: Model, found: dict[str, InferenceConfig], host: Host) -> tuple[dict[str, float], list[str]]:
    tried = [name for name in found if name != "cpu" and not _objection(name, host)]
    verdicts = {name: known_verdict(model, found[name], host) for name in tried}
    times_ms = {name: verdict.ms for name, verdict in verdicts.items() if not verdict.refusal}
    return times_ms and times_ms | {"cpu": known_verdict(model, found["cpu"], host).ms}, []


def best_split(find_ms: dict[str, float], follow_ms: dict[str, float]) -> tuple[str, str]:
    """The delegates that give the shortest frame. A finder costs the followers nothing on a device of its own."""
    quick = [name for name, ms in find_ms.items() if ms <= max(_SLOWEST_FIND_MS, min(find_ms.values()))]

    def frame_ms(pair: tuple[str, str]) -> tuple[float, float]:
        shared = pair[0] == pair[1] or (BACKENDS[pair[0]].gpu and BACKENDS[pair[1]].gpu)
        return follow_ms[pair[1]] + shared * find_ms[pair[0]] / _FRAMES_TO_A_FIND, find_ms[pair[0]]

    return min(itertools.product(quick, follow_ms), key=frame_ms)
