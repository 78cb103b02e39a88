"""The passes through a network that one frame takes: timed, and spread over the cores where there are several crops."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from posedemo.delegates.base import Session
from posedemo.frame import Frame
from posedemo.geometry import Array, Transform
from posedemo.networks.base import Run
from posedemo.pose import Pose
from posedemo.system.clock import Stopwatch
from posedemo.system.handover import Handover
from posedemo.update import Heatmaps, Result

if TYPE_CHECKING:
    from posedemo.inference.engine import Engine

_Job = tuple[Transform, list[Array]]  # a crop, and where its outputs go


class Passes:
    """Runs stages, and adds up their times. Time that GL work spends waiting for the context's thread is left out."""

    def __init__(self, handover: Handover, keep_input: bool, keep_heatmaps: bool = True) -> None:
        self._keep_heatmaps = keep_heatmaps
        self._watch, self._keep_input = Stopwatch(lambda: handover.waited_ms), keep_input
        self._prepare_ms = self._inference_ms = self._decode_ms = 0.0
        self._picture: Array | None = None
        self._to_input: Transform | None = None

    def of(self, engine: Engine, frame: Frame) -> Run:
        engine.outputs = {}
        return _Passing(self, engine, frame, self._keep_heatmaps)

    def once(self, engine: Engine, number: int, frame: Frame, to_input: Transform) -> list[Array]:
        session = engine.session(number, frame.size)
        self._decode_ms += self._watch.lap_ms()
        self._prepare(session, frame, to_input)
        engine.outputs[number] = session.invoke()
        self._inference_ms += self._watch.lap_ms()
        return engine.outputs[number]

    def each(self, engine: Engine, number: int, frame: Frame, crops: Sequence[Transform]) -> list[Array]:
        session, threads = engine.sessions[number], engine.settings.threads
        outputs = engine.outputs[number] = engine.buffers(number, len(crops))
        jobs = deque((to_input, [output[at : at + 1] for output in outputs]) for at, to_input in enumerate(crops))
        self._decode_ms += self._watch.lap_ms()
        if len(jobs) >= threads > 1 and not self._keep_input and (twins := session.twins()):
            # Crops too few to give every twin one are left to the session that has all the threads.
            shared = deque(jobs.pop() for _ in range(len(jobs) - len(jobs) % threads))
            helping = [engine.helpers.submit(_work_off, twin, frame, shared) for twin in twins[1:]]
            try:
                self._in_turn(twins[0], frame, shared)
            finally:
                futures.wait(helping)
            for task in helping:
                task.result()
            self._inference_ms += self._watch.lap_ms()
        self._in_turn(session, frame, jobs)
        return outputs

    def _in_turn(self, session: Session, frame: Frame, jobs: deque[_Job]) -> None:
        for to_input, outputs in _taken(jobs):
            self._prepare(session, frame, to_input)
            session.invoke_into(outputs)
            self._inference_ms += self._watch.lap_ms()

    def _prepare(self, session: Session, frame: Frame, to_input: Transform) -> None:
        session.prepare(frame, to_input)
        self._picture = session.stage.as_picture(session.input_values()) if self._keep_input else None
        self._to_input = to_input
        self._prepare_ms += self._watch.lap_ms()

    def wait(self, until: Callable[[], object]) -> float:
        """For another thread's inference. Returns how long that took, in ms."""
        self._decode_ms += self._watch.lap_ms()
        until()
        self._inference_ms += (waited_ms := self._watch.lap_ms())
        return waited_ms

    def result(self, frame: Frame, poses: list[Pose], heatmaps: Heatmaps | None) -> Result:
        times_ms = self._prepare_ms, self._inference_ms, self._decode_ms + self._watch.lap_ms()
        return Result(frame, poses, heatmaps, self._picture, self._to_input, *times_ms)


def _taken(jobs: deque[_Job]) -> Iterator[_Job]:
    """Last to first, so that the first crop is the one that the input view shows. Several threads may take."""
    with suppress(IndexError):
        while True:
            yield jobs.pop()


def _work_off(session: Session, frame: Frame, jobs: deque[_Job]) -> None:
    for to_input, outputs in _taken(jobs):
        session.prepare(frame, to_input)
        session.invoke_into(outputs)


@dataclass
class _Passing:
    passes: Passes
    engine: Engine
    frame: Frame
    keeps_heatmaps: bool

    def __call__(self, stage: int, to_input: Transform, /) -> list[Array]:
        return self.passes.once(self.engine, stage, self.frame, to_input)

    def each(self, stage: int, crops: Sequence[Transform], /) -> list[Array]:
        return self.passes.each(self.engine, stage, self.frame, crops)
