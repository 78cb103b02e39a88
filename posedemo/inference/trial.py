"""What runs in a child process, through child.py: a delegate on trial, or one row of `bench`."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from typing import Any

import cv2

from posedemo import sample
from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS
from posedemo.delegates.base import Host
from posedemo.delegates.runtime import load_runtime
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.graph import Graph
from posedemo.graph.rewrite import with_outputs
from posedemo.graph.writer import write_graph
from posedemo.inference.engine import Engine, open_session
from posedemo.networks.base import Stage
from posedemo.networks.loading import load_model
from posedemo.pose import Pose
from posedemo.system.board import memory_mb
from posedemo.windows import open_offscreen

_held: dict[str, Any] = {}  # for the life of the child


@dataclass(frozen=True)
class TimedFrame:
    poses: list[Pose]
    stages_ms: dict[str, float]
    processor_ms: float  # of all its threads
    peak_memory_mb: float


def _host(settings: InferenceConfig) -> Host:
    if not BACKENDS[settings.delegate].in_context:
        return Host()
    _held["window"] = open_offscreen()
    return Host.in_current_context()


def driver() -> str:
    found = _host(InferenceConfig(delegate="gles")).driver
    assert found
    return f"{found.renderer}; {found.version}"


def start(settings: InferenceConfig) -> dict[str, Any]:
    cv2.setNumThreads(1)
    start_s = time.perf_counter()
    engine = _held["engine"] = Engine(load_model(settings), settings, _host(settings))
    engine.run(Frame.of(sample.render(0)))
    return {
        "label": engine.sessions[-1].label,
        "renderer": engine.renderer,
        "software": engine.software,
        "startup_s": time.perf_counter() - start_s,
        "operators_delegated": engine.operators[0],
        "operators": engine.operators[1],
        "partitions": sum(session.partitions for session in engine.sessions),
    }


def step(time_s: float) -> TimedFrame:
    frame = Frame.of(sample.render(time_s), time_s)
    before_s = time.process_time()
    result = _held["engine"].run(frame)
    stages_ms = {"prepare": result.prepare_ms, "inference": result.inference_ms, "decode": result.decode_ms}
    return TimedFrame(result.poses, stages_ms, (time.process_time() - before_s) * 1000, memory_mb())


def layers() -> list[dict[str, Any]]:
    return [layer for session in _held["engine"].sessions for layer in session.layers()]


def taken_operators(graph: Graph, settings: InferenceConfig) -> frozenset[int]:
    """Of any graph, as it is stored."""
    session = _held["session"] = open_session(Stage(graph, 0, 1), settings, _host(settings))
    return session.delegated


def unresolved_operators(graphs: list[Graph], settings: InferenceConfig) -> tuple[str, list[str]]:
    """The runtime, and every custom operator that it lacks. It names only the first, so each is tried alone."""
    runtime, unresolved = load_runtime(settings.runtime), []
    for graph, op in {op.name: (g, op) for g in graphs for op in g.operators if op.custom is not None}.values():
        inputs = tuple(index for index in op.inputs if index >= 0 and graph.tensors[index].data is None)
        alone = with_outputs(Graph(graph.tensors, [op], inputs, ()), op.outputs)
        try:
            runtime.interpreter(write_graph(alone), 1)
        except DelegateError as error:
            if re.search("unresolved custom op|not supported by this interpreter", str(error)):
                unresolved.append(op.name)
    return runtime.label, unresolved
