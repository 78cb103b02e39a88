"""This module runs one model on one delegate, and times each of its passes.

A frame's crops go through a GPU as one batch, and on the CPU they are spread over the cores.
"""

from __future__ import annotations

import pkgutil
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS, CPU
from posedemo.delegates.base import DelegateHost, Session
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.geometry import Array, Size, Transform
from posedemo.inference.selection.scaling import choose_scaling
from posedemo.networks.base import Detection, Finder, Invoker, Stage
from posedemo.networks.loading import Model
from posedemo.pose import Pose
from posedemo.system.clock import Stopwatch
from posedemo.system.crash import note_in_use
from posedemo.system.gl_queue import GlThreadQueue
from posedemo.update import Heatmaps, InferenceOptions, InferenceResult

_SPARE_POSES = 8  # The tracker chooses among this many poses beyond --max-poses.
_Value = TypeVar("_Value")
_Job = tuple[Transform, list[Array]]  # a crop, and where its outputs go


def open_session(stage: Stage, settings: InferenceConfig, host: DelegateHost) -> Session:
    backend = BACKENDS[settings.delegate]
    if settings.precision == "auto":
        settings = replace(settings, precision=backend.precision)
    session: Session = pkgutil.resolve_name(f"posedemo.delegates.{backend.session}")(stage, settings, host)
    return session


class Engine:
    """An engine is one model on one delegate, with a session for each of the network's stages."""

    def __init__(self, model: Model, settings: InferenceConfig, host: DelegateHost) -> None:
        """`settings.delegate` is a key of BACKENDS: inference/selection/delegate.py has resolved `auto` and `gpu`."""
        model = choose_scaling(model, settings)
        self.model = model
        self.settings = settings
        self.name = settings.delegate
        self.in_context = BACKENDS[self.name].in_context
        self.outputs: dict[int, list[Array]] = {}  # of the last frame, by stage
        self._buffers: dict[int, list[Array]] = {}
        self._hint: Transform | None = None
        self._shot: Hashable = None
        self._host = host
        self._gl_queue = host.gl_queue
        self._by_size: dict[tuple[int, Size], Session] = {}
        with ExitStack() as self._stack:
            self._stack.enter_context(note_in_use(model.name, self.name))
            self.helpers = self._stack.enter_context(futures.ThreadPoolExecutor(settings.threads, "follower"))
            self.sessions = [self._open(number, stage) for number, stage in enumerate(model.network.stages)]
            self._stack = self._stack.pop_all()

    def _open(self, number: int, stage: Stage) -> Session:
        session = self._on_gl_thread(partial(open_session, stage, self.settings, self._host))
        self._stack.callback(self._on_gl_thread, session.close)
        if self.name != CPU and not session.delegated:
            raise DelegateError(_took_nothing(session))
        self._by_size[number, stage.size] = session
        self.model.release_weights()
        return session

    def with_threads(self, threads: int) -> Engine:
        """Opens the same model on the same delegate again, with this many threads."""
        return Engine(self.model, replace(self.settings, threads=threads), self._host)

    def session(self, number: int, size: Size) -> Session:
        """Returns a stage's session for frames of this size. Only a stage with a dynamic input has several."""
        stage = self.model.network.stages[number].for_frames(size)
        self.sessions[number] = self._by_size.get((number, stage.size)) or self._open(number, stage)
        return self.sessions[number]

    def _on_gl_thread(self, work: Callable[[], _Value]) -> _Value:
        """A session with GL objects is opened and closed on the context's thread."""
        return self._gl_queue.call(work) if self.in_context else work()

    @property
    def operators(self) -> tuple[int, int]:
        """Says how many operators the delegate took, and how many there are."""
        return sum(len(s.delegated) for s in self.sessions), sum(len(s.stage.graph.operators) for s in self.sessions)

    @property
    def precision(self) -> str:
        """Returns the --precision that really runs. The processor or the file may rule out the one asked for."""
        asked = self.settings.precision.replace("auto", BACKENDS[self.name].precision)
        if any(session.half for session in self.sessions):
            return "fp16"
        if asked == "stored":
            return asked
        if any(session.stage.graph.quantized for session in self.sessions):
            return "int8" if asked == "int8" else "stored"
        return "fp32"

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

    def run(self, frame: Frame, options: InferenceOptions | None = None) -> InferenceResult:
        """Estimates the poses in a frame. Any thread may call it, but only one at a time."""
        options = options or InferenceOptions(self.settings)
        timer = InferenceTimer(self._gl_queue, options.keep_input, options.keep_heatmaps)
        self._buffers = {}  # The checks of a delegate keep each frame's outputs, so these are not overwritten.
        hint = self._hint if frame.shot == self._shot and not frame.is_still else None
        estimate = self.model.network.estimate(
            timer.invoker(self, frame), frame.size, hint, with_spare_poses(options.config)
        )
        self._hint = estimate.hint
        self._shot = frame.shot
        # In a video the tracker applies --max-poses, since it knows who was there before.
        poses = estimate.poses[: options.config.max_poses] if frame.is_still else estimate.poses
        return timer.result(frame, poses, estimate.heatmaps)

    def detect(self, frame: Frame) -> list[Detection]:
        """Returns a finder's detections at the default threshold."""
        network = self.model.network
        assert isinstance(network, Finder)
        usual = replace(self.settings, threshold=InferenceConfig.threshold)
        return network.detect(InferenceTimer(self._gl_queue, False).invoker(self, frame), frame.size, usual).detections

    def buffers(self, stage: int, crops: int) -> list[Array]:
        """Returns arrays for a stage's outputs on this many crops. They are used again from frame to frame."""
        if stage not in self._buffers or len(self._buffers[stage][0]) < crops:
            graph = self.sessions[stage].stage.graph
            self._buffers[stage] = [np.empty((crops, *graph.tensors[i].shape[1:]), np.float32) for i in graph.outputs]
        return [buffer[:crops] for buffer in self._buffers[stage]]

    def reset(self) -> None:
        """Notes that the next frame does not follow from the last."""
        self._shot = None

    def close(self) -> None:
        self._stack.close()


def with_spare_poses(config: InferenceConfig) -> InferenceConfig:
    return replace(config, max_poses=config.max_poses + _SPARE_POSES)


def _took_nothing(session: Session) -> str:
    remedy = "Try --precision fp32." if session.stage.graph.quantized else "`posedemo inspect` gives its reasons."
    return f"The delegate ({session.label}) took none of the model's operators, so all would run on the CPU. {remedy}"


class InferenceTimer:
    """Runs stages, and adds up their times. Time that GL work spends waiting for the context's thread is left out."""

    def __init__(self, gl_queue: GlThreadQueue, keep_input: bool, keep_heatmaps: bool = False) -> None:
        self.inputs: dict[Transform, Array] = {}  # With `keep_input`, this holds each crop's tensor as RGB uint8.
        self.crops = 0  # This counts the crops that `invoke_batch` has run.
        self._keep_input = keep_input
        self._keep_heatmaps = keep_heatmaps
        self._watch = Stopwatch(lambda: gl_queue.waited_ms)
        self._prepare_ms = 0.0
        self._inference_ms = 0.0
        self._decode_ms = 0.0

    def invoker(self, engine: Engine, frame: Frame) -> Invoker:
        engine.outputs = {}
        return _TimedInvoker(self, engine, frame, self._keep_heatmaps)

    def invoke(self, engine: Engine, number: int, frame: Frame, to_input: Transform) -> list[Array]:
        session = engine.session(number, frame.size)
        self._decode_ms += self._watch.lap_ms()
        self._prepare(session, frame, to_input)
        engine.outputs[number] = session.invoke()
        self._inference_ms += self._watch.lap_ms()
        return engine.outputs[number]

    def invoke_batch(self, engine: Engine, number: int, frame: Frame, crops: Sequence[Transform]) -> list[Any]:
        session = engine.sessions[number]
        self._decode_ms += self._watch.lap_ms()
        self.crops += len(crops)
        reads_parts = session.stage.search and not self._keep_heatmaps
        if reads_parts and 0 < len(crops) <= session.batch_size:
            self._prepare_batch(session, frame, crops)
            maps = session.invoke_in_place()
            self._inference_ms += self._watch.lap_ms()
            return maps
        outputs = engine.buffers(number, len(crops))
        engine.outputs[number] = outputs
        if session.batch_size:
            self._run_in_batches(session, frame, crops, outputs)
        else:
            self._run_one_by_one(engine, session, frame, crops, outputs)
        return outputs

    def _run_in_batches(self, session: Session, frame: Frame, crops: Sequence[Transform], outputs: list[Array]) -> None:
        for first in range(0, len(crops), session.batch_size):
            batch = slice(first, first + session.batch_size)
            self._prepare_batch(session, frame, crops[batch])
            session.invoke_into([output[batch] for output in outputs])
            self._inference_ms += self._watch.lap_ms()

    def _run_one_by_one(
        self, engine: Engine, session: Session, frame: Frame, crops: Sequence[Transform], outputs: list[Array]
    ) -> None:
        threads = engine.settings.threads
        jobs = deque((to_input, [output[at : at + 1] for output in outputs]) for at, to_input in enumerate(crops))
        may_share = len(jobs) >= threads > 1 and not self._keep_input
        twins = session.parallel_sessions() if may_share else ()
        if twins:
            # Each twin is a session with one thread. The remaining crops go to the session that has all the threads.
            shared = deque(jobs.pop() for _ in range(len(jobs) - len(jobs) % threads))
            helping = [engine.helpers.submit(_run_jobs, twin, frame, shared) for twin in twins[1:]]
            try:
                self._run_timed_jobs(twins[0], frame, shared)
            finally:
                futures.wait(helping)
            for task in helping:
                task.result()
            self._inference_ms += self._watch.lap_ms()
        self._run_timed_jobs(session, frame, jobs)

    def _run_timed_jobs(self, session: Session, frame: Frame, jobs: deque[_Job]) -> None:
        for to_input, outputs in _pop_jobs(jobs):
            self._prepare(session, frame, to_input)
            session.invoke_into(outputs)
            self._inference_ms += self._watch.lap_ms()

    def _prepare(self, session: Session, frame: Frame, to_input: Transform) -> None:
        session.prepare(frame, to_input)
        self._note_prepared(session, [to_input])

    def _prepare_batch(self, session: Session, frame: Frame, crops: Sequence[Transform]) -> None:
        session.prepare_batch(frame, crops)
        self._note_prepared(session, crops)

    def _note_prepared(self, session: Session, crops: Sequence[Transform]) -> None:
        if self._keep_input:
            values = session.input_values()
            for index, to_input in enumerate(crops):
                self.inputs[to_input] = session.stage.to_image(values[index : index + 1])
        self._prepare_ms += self._watch.lap_ms()

    def wait(self, until: Callable[[], object]) -> float:
        """Waits for another thread's inference, and returns how long that took, in ms."""
        self._decode_ms += self._watch.lap_ms()
        until()
        waited_ms = self._watch.lap_ms()
        self._inference_ms += waited_ms
        return waited_ms

    def result(self, frame: Frame, poses: list[Pose], heatmaps: Heatmaps | None) -> InferenceResult:
        """Returns a result with the times so far, and with the last input if inputs are kept."""
        self._decode_ms += self._watch.lap_ms()
        to_input, image = next(reversed(self.inputs.items()), (None, None))
        times_ms = self._prepare_ms, self._inference_ms, self._decode_ms
        return InferenceResult(frame, poses, heatmaps, image, to_input, *times_ms)


def _pop_jobs(jobs: deque[_Job]) -> Iterator[_Job]:
    """Yields the jobs until none is left. Several threads may share them."""
    with suppress(IndexError):
        while True:
            yield jobs.pop()


def _run_jobs(session: Session, frame: Frame, jobs: deque[_Job]) -> None:
    for to_input, outputs in _pop_jobs(jobs):
        session.prepare(frame, to_input)
        session.invoke_into(outputs)


@dataclass
class _TimedInvoker:
    """This is the invoker that a network gets. It runs one engine on one frame, through the timer."""

    timer: InferenceTimer
    engine: Engine
    frame: Frame
    keeps_heatmaps: bool

    def __call__(self, stage: int, to_input: Transform, /) -> list[Array]:
        return self.timer.invoke(self.engine, stage, self.frame, to_input)

    def batch(self, stage: int, crops: Sequence[Transform], /) -> list[Any]:
        return self.timer.invoke_batch(self.engine, stage, self.frame, crops)
