"""One model on one delegate: a frame goes in, a timed result comes out."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS, CPU
from posedemo.delegates.base import Host, Session
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.geometry import Array, Transform
from posedemo.inference.scaling import with_settled_scaling
from posedemo.networks.base import Find, Finder, Run, Stage
from posedemo.networks.loading import Model
from posedemo.pose import Pose
from posedemo.system.clock import Stopwatch
from posedemo.system.crash import in_use
from posedemo.system.handover import Handover
from posedemo.update import Ask, Heatmaps, Result

_SPARE_POSES = 8
_Value = TypeVar("_Value")


def open_session(stage: Stage, settings: InferenceConfig, host: Host) -> Session:
    backend = BACKENDS[settings.delegate]
    if settings.precision == "auto":
        settings = replace(settings, precision=backend.precision)
    session: Session = pkgutil.resolve_name(f"posedemo.delegates.{backend.session}")(stage, settings, host)
    return session


class Engine:
    def __init__(self, model: Model, settings: InferenceConfig, host: Host) -> None:
        """`settings.delegate` is a key of BACKENDS: choice.py has resolved `auto` and `gpu`."""
        model = with_settled_scaling(model, settings)
        self.model, self.settings, self.name = model, settings, settings.delegate
        self.in_context = BACKENDS[self.name].in_context
        self.outputs: dict[int, list[Array]] = {}  # of the last frame, by stage
        self._hint: Transform | None = None
        self._shot: Hashable = None
        self._handover = host.handover
        with ExitStack() as stack:
            stack.enter_context(in_use(model.name, self.name))
            self.sessions: list[Session] = []
            for stage in model.network.stages:
                self.sessions.append(session := self._at_home(partial(open_session, stage, settings, host)))
                stack.callback(self._at_home, session.close)
                if self.name != CPU and not session.delegated:
                    raise DelegateError(_took_nothing(session))
            self._stack = stack.pop_all()

    def _at_home(self, work: Callable[[], _Value]) -> _Value:
        """A session with GL objects is opened and closed on the context's thread."""
        return self._handover.call(work) if self.in_context else work()

    @property
    def operators(self) -> tuple[int, int]:
        """How many the delegate took, and how many there are."""
        return sum(len(s.delegated) for s in self.sessions), sum(len(s.stage.graph.operators) for s in self.sessions)

    @property
    def label(self) -> str:
        taken, total = self.operators
        return self.sessions[-1].label + ("" if self.name == CPU else f", {taken}/{total} ops")

    @property
    def renderer(self) -> str | None:
        return self.sessions[-1].renderer

    @property
    def software(self) -> bool:
        return self.sessions[-1].software

    def run(self, frame: Frame, ask: Ask | None = None) -> Result:
        """On any one thread at a time."""
        ask = ask or Ask(self.settings)
        passes = Passes(self._handover, ask.keep_input)
        hint = self._hint if frame.shot == self._shot and not frame.still else None
        estimate = self.model.network.estimate(passes.of(self, frame), frame.size, hint, with_spare_poses(ask.config))
        self._hint, self._shot = estimate.hint, frame.shot
        # Who is left out of a video is for the tracker to say, which knows who was there before.
        poses = estimate.poses[: ask.config.max_poses] if frame.still else estimate.poses
        return passes.result(frame, poses, estimate.heatmaps)

    def finds(self, frame: Frame) -> list[Find]:
        """Of a model that fills the finder's role."""
        network = self.model.network
        assert isinstance(network, Finder)
        return network.finds(Passes(self._handover, False).of(self, frame), frame.size, self.settings).finds

    def forget(self) -> None:
        """The next frame does not follow from the last."""
        self._shot = None

    def close(self) -> None:
        self._stack.close()


class Passes:
    """Runs stages, and adds up their times. Time that GL work spends waiting for the context's thread is left out."""

    def __init__(self, handover: Handover, keep_input: bool) -> None:
        self._watch, self._keep_input = Stopwatch(lambda: handover.waited_ms), keep_input
        self._prepare_ms = self._inference_ms = self._decode_ms = 0.0
        self._picture: Array | None = None
        self._to_input: Transform | None = None

    def of(self, engine: Engine, frame: Frame) -> Run:
        engine.outputs = {}
        return _Passing(self, engine, frame)

    def once(self, engine: Engine, number: int, frame: Frame, to_input: Transform) -> list[Array]:
        session = engine.sessions[number]
        self._decode_ms += self._watch.lap_ms()
        session.prepare(frame, to_input)
        self._picture = session.stage.as_picture(session.input_values()) if self._keep_input else None
        self._to_input = to_input
        self._prepare_ms += self._watch.lap_ms()
        engine.outputs[number] = session.invoke()
        self._inference_ms += self._watch.lap_ms()
        return engine.outputs[number]

    def each(self, engine: Engine, number: int, frame: Frame, crops: Sequence[Transform]) -> list[Array]:
        outputs = [self.once(engine, number, frame, to_input) for to_input in crops]
        return [np.concatenate(same) for same in zip(*outputs, strict=True)]

    def wait(self, until: Callable[[], object]) -> float:
        """For another thread's inference. Returns how long that took, in ms."""
        self._decode_ms += self._watch.lap_ms()
        until()
        self._inference_ms += (waited_ms := self._watch.lap_ms())
        return waited_ms

    def result(self, frame: Frame, poses: list[Pose], heatmaps: Heatmaps | None) -> Result:
        times_ms = self._prepare_ms, self._inference_ms, self._decode_ms + self._watch.lap_ms()
        return Result(frame, poses, heatmaps, self._picture, self._to_input, *times_ms)


@dataclass(frozen=True)
class _Passing:
    passes: Passes
    engine: Engine
    frame: Frame

    def __call__(self, stage: int, to_input: Transform, /) -> list[Array]:
        return self.passes.once(self.engine, stage, self.frame, to_input)

    def each(self, stage: int, crops: Sequence[Transform], /) -> list[Array]:
        return self.passes.each(self.engine, stage, self.frame, crops)


def with_spare_poses(config: InferenceConfig) -> InferenceConfig:
    return replace(config, max_poses=config.max_poses + _SPARE_POSES)


def _took_nothing(session: Session) -> str:
    remedy = "Try --precision fp32." if session.stage.graph.quantized else "`posedemo inspect` gives its reasons."
    return f"The delegate ({session.label}) took none of the model's operators, so all would run on the CPU. {remedy}"
