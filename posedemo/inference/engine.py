"""One model on one delegate: a frame goes in, a timed result comes out."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from posedemo.delegates.base import Host, Session
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.geometry import Array, Transform
from posedemo.networks.base import Stage
from posedemo.networks.loading import Model
from posedemo.result import Result
from posedemo.settings import Settings
from posedemo.timing import Stopwatch

# Imported on demand, so that the CPU works where GL is not installed.
_SESSIONS = {
    "cpu": ("cpu", "CpuSession"),
    "gles": ("gles.session", "GlesSession"),
    "google": ("google", "GoogleSession"),
    "external": ("external", "ExternalSession"),
    "webgpu": ("webgpu", "WebGpuSession"),
}
IN_CONTEXT = ("gles", "google")  # these must run on the thread that draws


def open_session(stage: Stage, settings: Settings, host: Host) -> Session:
    module, name = _SESSIONS[settings.delegate]
    session: Session = getattr(importlib.import_module(f"posedemo.delegates.{module}"), name)(stage, settings, host)
    return session


class Engine:
    def __init__(self, model: Model, settings: Settings, host: Host) -> None:
        """`settings.delegate` is a key of _SESSIONS: choice.py has resolved `auto` and `gpu`."""
        self.model, self.settings, self.name = model, settings, settings.delegate
        self.keep_input = False
        self.outputs: dict[int, list[Array]] = {}  # of the last frame, by stage
        self._hint: Transform | None = None
        self._scene: object = None
        self._paused_ms = 0.0
        host = replace(host, pause=host.pause and self._timed(host.pause))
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

    def run(self, frame: Frame) -> Result:
        result, watch = Result(frame, []), Stopwatch()
        self.outputs = {}

        def run_stage(number: int, to_input: Transform) -> list[Array]:
            nonlocal result
            session, decode_ms = self.sessions[number], watch.lap_ms()
            session.prepare(frame, to_input)
            picture = session.stage.as_picture(session.input_values()) if self.keep_input else None
            prepare_ms, self._paused_ms = watch.lap_ms(), 0.0
            self.outputs[number] = session.invoke()
            result = replace(
                result,
                network_input=picture,
                to_input=to_input,
                prepare_ms=result.prepare_ms + prepare_ms,
                inference_ms=result.inference_ms + watch.lap_ms() - self._paused_ms,
                decode_ms=result.decode_ms + decode_ms,
            )
            return self.outputs[number]

        scene = None if frame.file else (frame.take, frame.size)
        estimate = self.model.network.estimate(
            run_stage, frame.size, self._hint if scene and scene == self._scene else None
        )
        self._hint, self._scene = estimate.hint, scene
        return replace(
            result,
            poses=estimate.poses,
            heatmaps=estimate.heatmaps,
            decode_ms=result.decode_ms + watch.lap_ms(),
        )

    def forget(self) -> None:
        """The next frame does not follow from the last."""
        self._scene = None

    def close(self) -> None:
        self._stack.close()

    def _timed(self, pause: Callable[[], None]) -> Callable[[], None]:
        """Time that is lent to the window does not count as inference."""

        def timed() -> None:
            watch = Stopwatch()
            pause()
            self._paused_ms += watch.lap_ms()

        return timed


def _took_nothing(session: Session) -> str:
    remedy = "Try --precision fp32." if session.stage.graph.quantized else "`posedemo inspect` gives its reasons."
    return f"The delegate ({session.label}) took none of the model's operators, so all would run on the CPU. {remedy}"
