"""One model on one delegate: a frame goes in, a timed result comes out."""

from __future__ import annotations

import pkgutil
from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import replace

from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS
from posedemo.delegates.base import Host, Session
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.geometry import Array, Transform
from posedemo.networks.base import Stage
from posedemo.networks.loading import Model
from posedemo.system.clock import Stopwatch
from posedemo.update import Ask, Result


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
            self.sessions = []
            for stage in model.network.stages:
                self.sessions.append(session := open_session(stage, settings, host))
                stack.callback(session.close)
                if self.name != "cpu" and not session.delegated:
                    raise DelegateError(_took_nothing(session))
            self._stack = stack.pop_all()

    @property
    def operators(self) -> tuple[int, int]:
        """How many the delegate took, and how many there are."""
        return sum(len(s.delegated) for s in self.sessions), sum(len(s.stage.graph.operators) for s in self.sessions)

    @property
    def label(self) -> str:
        taken, total = self.operators
        return self.sessions[-1].label + ("" if self.name == "cpu" else f", {taken}/{total} ops")

    @property
    def renderer(self) -> str | None:
        return self.sessions[-1].renderer

    @property
    def software(self) -> bool:
        return self.sessions[-1].software

    def run(self, frame: Frame, ask: Ask | None = None) -> Result:
        """On any one thread at a time. Time that GL work spends waiting for the context's thread is not counted."""
        result, watch = Result(frame, []), Stopwatch(lambda: self._handover.waited_ms)
        ask, self.outputs = ask or Ask(self.settings), {}

        def run_stage(number: int, to_input: Transform) -> list[Array]:
            nonlocal result
            session, decode_ms = self.sessions[number], watch.lap_ms()
            session.prepare(frame, to_input)
            picture = session.stage.as_picture(session.input_values()) if ask.keep_input else None
            prepare_ms = watch.lap_ms()
            self.outputs[number] = session.invoke()
            result = replace(
                result,
                network_input=picture,
                to_input=to_input,
                prepare_ms=result.prepare_ms + prepare_ms,
                inference_ms=result.inference_ms + watch.lap_ms(),
                decode_ms=result.decode_ms + decode_ms,
            )
            return self.outputs[number]

        hint = self._hint if frame.shot == self._shot and not frame.still else None
        estimate = self.model.network.estimate(run_stage, frame.size, hint, ask.config)
        self._hint, self._shot = estimate.hint, frame.shot
        decode_ms = result.decode_ms + watch.lap_ms()
        return replace(result, poses=estimate.poses, heatmaps=estimate.heatmaps, decode_ms=decode_ms)

    def forget(self) -> None:
        """The next frame does not follow from the last."""
        self._shot = None

    def close(self) -> None:
        self._stack.close()


def _took_nothing(session: Session) -> str:
    remedy = "Try --precision fp32." if session.stage.graph.quantized else "`posedemo inspect` gives its reasons."
    return f"The delegate ({session.label}) took none of the model's operators, so all would run on the CPU. {remedy}"
