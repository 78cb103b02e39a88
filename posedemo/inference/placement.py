"""Where the finder and the followers run."""

from __future__ import annotations

import itertools
import logging
from contextlib import ExitStack, closing
from dataclasses import replace

from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS, CPU, spelt
from posedemo.delegates.base import Host
from posedemo.errors import DelegateError, ModelError
from posedemo.inference.choice import BUILT_IN, PLUG_IN, Usable, candidates, choose_engine, usable
from posedemo.inference.engine import Engine
from posedemo.inference.following import ANSWER_AFTER, Following
from posedemo.networks.base import Follower
from posedemo.networks.catalogue import Progress
from posedemo.networks.loading import Model, load_model

Lane = Engine | Following

_FRAMES_TO_A_FIND = 10
SLOWEST_FIND_MS = 250.0  # with a slower finder, a newcomer waits over half a second
log = logging.getLogger(__name__)


def engines_of(lane: Lane) -> tuple[Engine, Engine | None]:
    """Its finder, and its follower if it has one."""
    return (lane.finder, lane.follower) if isinstance(lane, Following) else (lane, None)


def follower_settings(settings: InferenceConfig, finder: Engine | None = None) -> InferenceConfig:
    """The follower's, as if it were the only model. It joins a `finder` that runs already, unless that has an NPU."""
    assert settings.follower
    delegate = settings.delegate
    if finder and delegate != "auto":
        delegate = CPU if finder.name == PLUG_IN else BACKENDS[finder.name].spelling
    own = replace(settings, model=settings.follower, input_size=None, delegate=settings.follow_delegate or delegate)
    return _beside(own, settings.delegate)


def _beside(settings: InferenceConfig, other: str) -> InferenceConfig:
    """Without what can only have been meant for the other delegate."""
    if settings.delegate not in BUILT_IN or settings.delegate == other:
        return settings
    if settings.delegate != CPU:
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
    return replace(model, network=model.network.as_follower())


def open_lane(
    model: Model, settings: InferenceConfig, host: Host, follower: Model | None = None, live: bool = False
) -> Lane:
    """An engine, or with --follow a pair of them. `follower` saves loading it again."""
    follower = follower or load_follower(settings, host.progress)
    if not follower:
        return choose_engine(model, settings, host)
    finding, following = _beside(settings, settings.follow_delegate or settings.delegate), follower_settings(settings)
    if model.for_edge_tpu and not follower.for_edge_tpu and not settings.follow_delegate:
        following = _beside(replace(following, delegate=CPU), PLUG_IN)
    finders, followers = _timed(model, finding, host), _timed(follower, following, host)
    if finders or followers:
        finders, followers = finders or _only(model, finding), followers or _only(follower, following)
        times_ms = [{name: each.ms for name, each in timed.items()} for timed in (finders, followers)]
        finds, follows = best_split(times_ms[0], times_ms[1], live)
        told = [", ".join(f"{name} {ms:.0f} ms" for name, ms in each.items() if ms) or "no choice" for each in times_ms]
        log.info("Chose %s to find (%s) and %s to follow (%s).", finds, told[0], follows, told[1])
        try:
            return _pair(model, finders[finds].settings, follower, followers[follows].settings, host, live)
        except DelegateError as error:  # it worked when it was measured
            log.warning("%s", error)
    elif finding.delegate == following.delegate == "auto":  # the finder's line gives the reason for both
        following = _beside(replace(following, delegate=CPU), "auto")
    return _pair(model, finding, follower, following, host, live)


def _pair(
    finder: Model, finding: InferenceConfig, follower: Model, following: InferenceConfig, host: Host, live: bool
) -> Following:
    with ExitStack() as stack:
        first = stack.enter_context(closing(choose_engine(finder, _as_typed(finding), host)))
        second = stack.enter_context(closing(choose_engine(follower, _as_typed(following), host)))
        lane = Following(first, second, host, live)
        stack.pop_all()
    return lane


def _as_typed(settings: InferenceConfig) -> InferenceConfig:
    name = settings.delegate
    return replace(settings, delegate=BACKENDS[name].spelling) if name in BACKENDS else settings


def _timed(model: Model, settings: InferenceConfig, host: Host) -> dict[str, Usable]:
    """The delegates that `auto` may choose among. Empty where there is no choice."""
    if settings.delegate != "auto" or model.for_edge_tpu:
        return {}
    return usable(model, candidates(settings, host), host)[0]


def _only(model: Model, settings: InferenceConfig) -> dict[str, Usable]:
    unasked = PLUG_IN if model.for_edge_tpu else CPU
    return {unasked if settings.delegate == "auto" else spelt(settings.delegate)[-1]: Usable(settings, 0.0)}


def best_split(find_ms: dict[str, float], follow_ms: dict[str, float], live: bool) -> tuple[str, str]:
    """The delegates that give the shortest frame. On a device of its own, a finder runs while the followers do."""
    quick = [name for name, ms in find_ms.items() if ms <= max(SLOWEST_FIND_MS, min(find_ms.values()))]

    def frame_ms(pair: tuple[str, str]) -> tuple[float, float]:
        (finder, follower), held_up_ms = pair, find_ms[pair[0]]
        if finder != follower and not (BACKENDS[finder].gpu and BACKENDS[follower].gpu):
            held_up_ms = 0 if live else max(held_up_ms - ANSWER_AFTER * follow_ms[follower], 0)
        return follow_ms[follower] + held_up_ms / _FRAMES_TO_A_FIND, find_ms[finder]

    return min(itertools.product(quick, follow_ms), key=frame_ms)
