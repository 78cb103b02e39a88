"""One model on one delegate: a frame goes in, a timed result comes out."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import replace

from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS, CPU
from posedemo.delegates.base import Host, Session
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.geometry import Array, Transform
from posedemo.networks.base import Run, Stage
from posedemo.networks.loading import Model
from posedemo.pose import Pose
from posedemo.system.clock import Stopwatch
from posedemo.system.crash import in_use
from posedemo.system.handover import Handover
from posedemo.update import Ask, Heatmaps, Result

_SPARE_POSES = 8


def open_session(stage: Stage, settings: InferenceConfig, host: Host) -> Session:
    backend = BACKENDS[settings.delegate]
    if settings.precision == "auto":
        settings = replace(settings, precision=backend.precision)
    session: Session = pkgutil.resolve_name(f"posedemo.delegates.{backend.session}")(stage, settings, host)
    return session


class Engine:
    def __init__(self, model: Model, settings: InferenceConfig, host: Host) -> None:
        """`settings.delegate` is a key of BACKENDS: choice.py has resolved `auto` and `gpu`."""
        self.model, self.settings, self.name = model, settings, settings.delegate
        self.in_context = BACKENDS[self.name].in_context
        self.outputs: dict[int, list[Array]] = {}  # of the last frame, by stage
        self._hint: Transform | None = None
        self._shot: Hashable = None
        self._handover = host.handover
        with ExitStack() as stack:
            stack.enter_context(in_use(model.name, self.name))
            self.sessions = []
            for stage in model.network.stages:
                self.sessions.append(session := open_session(stage, settings, host))
                stack.callback(session.close)
                if self.name != CPU and not session.delegated:
                    raise DelegateError(_took_nothing(session))
            self._stack = stack.pop_all()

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

        def run(number: int, to_input: Transform) -> list[Array]:
            session = engine.sessions[number]
            self._decode_ms += self._watch.lap_ms()
            session.prepare(frame, to_input)
            self._picture = session.stage.as_picture(session.input_values()) if self._keep_input else None
            self._to_input = to_input
            self._prepare_ms += self._watch.lap_ms()
            engine.outputs[number] = session.invoke()
            self._inference_ms += self._watch.lap_ms()
            return engine.outputs[number]

        return run

    def wait(self, until: Callable[[], object]) -> float:
        """For another thread's inference. Returns how long that took, in ms."""
        self._decode_ms += self._watch.lap_ms()
        until()
        self._inference_ms += (waited_ms := self._watch.lap_ms())
        return waited_ms

    def result(self, frame: Frame, poses: list[Pose], heatmaps: Heatmaps | None) -> Result:
        times_ms = self._prepare_ms, self._inference_ms, self._decode_ms + self._watch.lap_ms()
        return Result(frame, poses, heatmaps, self._picture, self._to_input, *times_ms)


def with_spare_poses(config: InferenceConfig) -> InferenceConfig:
    return replace(config, max_poses=config.max_poses + _SPARE_POSES)


def _took_nothing(session: Session) -> str:
    remedy = "Try --precision fp32." if session.stage.graph.quantized else "`posedemo inspect` gives its reasons."
    return f"The delegate ({session.label}) took none of the model's operators, so all would run on the CPU. {remedy}"
