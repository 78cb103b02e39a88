"""This module runs Google's GPU delegate, V2 or V1, in the application's GL context."""

from __future__ import annotations

import ctypes as c
import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from posedemo.config import InferenceConfig
from posedemo.delegates.base import DelegateHost, InterpreterSession, in_precision, reads_frames
from posedemo.delegates.gles.device import Device, compute_driver, read_buffer
from posedemo.delegates.gles.prepare import prepare_on_gpu
from posedemo.delegates.gles.variants import VARIANTS
from posedemo.delegates.libraries import MissingKernelError, kind_of, load_library
from posedemo.delegates.runtime import runtime_errors
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.geometry import Array, Transform
from posedemo.gl.api import gl, gl_ints
from posedemo.gl.driver import drain_errors, gl_limit
from posedemo.gl.objects import Buffer
from posedemo.graph import Graph
from posedemo.graph.rewrite import with_dead_end_outputs, with_plain_constants, without_transposes
from posedemo.networks.base import Stage

_ENABLE_QUANT = 1
_GL_ONLY = 4
_MAX_PRECISION = 1
_MIN_LATENCY = 2
# The runtime cuts each report at 1023 bytes.
_DECLINED = re.compile(r"(?s)Following operations are not supported(?:.{0,985}?will run on the CPU\.|.{985})")
log = logging.getLogger(__name__)


# Both structures end in spare room, since builds append fields and the defaults come back by value.
class _V2Options(c.Structure):
    _fields_ = (
        ("is_precision_loss_allowed", c.c_int32),
        ("inference_preference", c.c_int32),
        ("inference_priority1", c.c_int32),
        ("inference_priority2", c.c_int32),
        ("inference_priority3", c.c_int32),
        ("experimental_flags", c.c_int64),
        ("max_delegated_partitions", c.c_int32),
        ("serialization_dir", c.c_char_p),
        ("model_token", c.c_char_p),
        ("_spare", c.c_char * 128),
    )


class _V1Options(c.Structure):
    _fields_ = (
        ("_metadata", c.c_void_p),
        ("precision_loss_allowed", c.c_int32),
        ("preferred_gl_object_type", c.c_int32),
        ("dynamic_batch_enabled", c.c_int32),
        ("inline_parameters", c.c_int32),
        ("_spare", c.c_char * 128),
    )


class _Delegate:
    """This wraps Google's delegate through its C functions, because its plug-in entry mixes up its option keys."""

    def __init__(self, settings: InferenceConfig) -> None:
        assert settings.library
        self._library = load_library(settings.library)
        self.v2 = kind_of(self._library) == "v2"
        self._prefix = "TfLiteGpuDelegateV2" if self.v2 else "TfLiteGpuDelegate"
        half = settings.precision == "fp16"
        if self.v2:
            options = self._call("TfLiteGpuDelegateOptionsV2Default", _V2Options)
            options.experimental_flags = _ENABLE_QUANT | _GL_ONLY
            options.inference_preference = 1  # This value prefers sustained speed.
            if half:
                options.inference_priority1 = _MIN_LATENCY
        else:
            options = self._call("TfLiteGpuDelegateOptionsDefault", _V1Options)
            options.precision_loss_allowed = half
        _apply_options(options, settings.options)
        if not self.v2:
            self.half = bool(options.precision_loss_allowed)
        elif options.is_precision_loss_allowed == -1:  # With -1, the priorities decide.
            self.half = options.inference_priority1 != _MAX_PRECISION
        else:
            self.half = bool(options.is_precision_loss_allowed)
        self._options = options  # The library keeps pointers to these strings.
        self._pointer = c.c_void_p(self._call(f"{self._prefix}Create", c.c_void_p, c.byref(options)))
        if not self._pointer:
            raise DelegateError(f"{settings.library} would not create its delegate.")

    def _call(self, name: str, returns: Any, *arguments: Any) -> Any:
        function = getattr(self._library, name)
        function.restype = returns
        return function(*arguments)

    def _get_native_delegate_pointer(self) -> int | None:
        return self._pointer.value

    def bind(self, buffer: Buffer, tensor_index: int) -> None:
        if self._call("TfLiteGpuDelegateBindBufferToTensor", c.c_int, self._pointer, buffer.name, tensor_index):
            raise DelegateError("Google's delegate would not take the input buffer.")

    def close(self) -> None:
        self._call(f"{self._prefix}Delete", None, self._pointer)


def _apply_options(options: Any, given: dict[str, str]) -> None:
    kinds = {name: kind for name, kind in options._fields_ if not name.startswith("_")}
    for name, value in given.items():
        if name not in kinds:
            raise DelegateError(f"Google's delegate has no option {name!r}. It has: {', '.join(kinds)}.")
        try:
            setattr(options, name, value.encode() if kinds[name] is c.c_char_p else int(value, 0))
        except ValueError:
            raise DelegateError(f"The delegate option {name} takes a whole number, not {value!r}.") from None


@contextmanager
def _preserved_gl_state() -> Iterator[None]:
    """Clears pending GL errors, and restores the application's GL state afterwards.

    The delegate fails on an error that was pending before it, and leaves its own framebuffer bound.
    """
    drain_errors()
    viewport = gl_ints(gl.glGetIntegerv, gl.GL_VIEWPORT)
    draw, read, program = map(
        gl_limit, (gl.GL_DRAW_FRAMEBUFFER_BINDING, gl.GL_READ_FRAMEBUFFER_BINDING, gl.GL_CURRENT_PROGRAM)
    )
    try:
        yield
    finally:
        drain_errors()
        gl.glBindFramebuffer(gl.GL_DRAW_FRAMEBUFFER, draw)
        gl.glBindFramebuffer(gl.GL_READ_FRAMEBUFFER, read)
        gl.glViewport(*viewport)
        gl.glUseProgram(program if gl.glIsProgram(program) else 0)


@contextmanager
def _root_cause_errors(remedy: str) -> Iterator[None]:
    """Reduces the runtime's error to its cause.

    The error holds all that was ever reported to the runtime, and begins with a long list of declined operators.
    """
    try:
        yield
    except DelegateError as error:
        report = str(error.__cause__ or "")
        if lacked := re.search(r"No shader implementation for ([a-z0-9_]+)", report):
            raise MissingKernelError(
                f"Google's delegate has no OpenGL shader for the operator {lacked[1].upper()}, which this model uses. "
                "Use the built-in one, --delegate gles."
            ) from error
        # The runtime lacks that operator, and the delegate is not at fault.
        if not report or "unresolved custom op" in report:
            raise
        cause = _DECLINED.sub("", report)
        cause = " ".join(re.split(r"Node number \d+ \(TfLiteGpu", cause)[0].split())
        raise DelegateError(f"Google's delegate failed: {cause[:400]}{remedy}") from error


def _compatible_graph(graph: Graph) -> Graph:
    """Rewrites what Google's delegates cannot run.

    V1 fails on half-float and sparse constants. Both versions fail on TRANSPOSE, and zero an output that they also
    read.
    """
    return graph if graph.calls_subgraphs else with_dead_end_outputs(without_transposes(with_plain_constants(graph)))


class GoogleSession(InterpreterSession):
    """This session runs a stage on Google's GPU delegate, through OpenGL ES."""

    def __init__(self, stage: Stage, settings: InferenceConfig, host: DelegateHost) -> None:
        self._frames = host.textures()
        self._in_context = host.gl_queue.call
        driver = compute_driver()
        self.renderer = driver.label
        self.software = driver.software
        stage = in_precision(stage, settings.precision)
        self._input: tuple[Device, Buffer] | None = None
        host.progress("Compiling shaders", None)
        with ExitStack() as stack, _preserved_gl_state():
            delegate = _Delegate(settings)
            stack.callback(delegate.close)
            # V2 has no way to bind a buffer.
            if not delegate.v2 and reads_frames(stage) and stage.graph.input.dtype == "float32":
                device = Device(next(iter(VARIANTS.values())))
                stack.callback(device.close)
                self._input = device, device.buffer(np.zeros(stage.graph.input.shape), gl.GL_DYNAMIC_COPY)
                delegate.bind(self._input[1], stage.graph.inputs[0])
            running = _compatible_graph(stage.graph)
            wants_float = running.quantized and not delegate.v2
            with _root_cause_errors(
                "\nV1 takes only float models: run it with --precision fp32." if wants_float else ""
            ):
                super().__init__(replace(stage, graph=running), settings, delegate)
            self.reasons = self._stated_reasons()
            self._resources = stack.pop_all()
        self.half = delegate.half
        self.label = f"Google GL {'V2' if delegate.v2 else 'V1'}, {'fp16' if self.half else 'fp32'}"
        # Callers see the graph as it was given. Its tensors have kept their indices, and an operator that was folded
        # away counts as delegated.
        undelegated = {op for index, op in enumerate(running.operators) if index not in self.delegated}
        self.stage = stage
        self._outputs = running.outputs
        operators = stage.graph.operators
        if self.delegated:
            self.delegated = frozenset(index for index, op in enumerate(operators) if op not in undelegated)
        readers = {index for index, op in enumerate(operators) if stage.graph.inputs[0] in op.inputs}
        self._read_on_gpu = bool(readers & self.delegated)
        self._read_on_cpu = not (self._input and readers <= self.delegated)

    def _stated_reasons(self) -> dict[str, str]:
        """Returns the delegate's reason for each operator that it declined.

        The reasons wait in the runtime's error buffer, which only another error brings out.
        """
        graph = self.stage.graph
        try:
            self._interpreter.resize_tensor_input(graph.inputs[0], [*graph.input.shape, 1], strict=True)
        except (RuntimeError, ValueError) as error:
            for listed in _DECLINED.findall(str(error)):
                log.debug("%s", listed)
                return dict(re.findall(r"^(?:CUSTOM )?(\w+): +(\S.*)$", listed, re.MULTILINE))
        return {}

    def prepare(self, frame: Frame, to_input: Transform) -> None:
        if self._input and self._read_on_gpu:
            device, buffer = self._input
            self._in_context(lambda: prepare_on_gpu(device, self._frames, self.stage, frame, [to_input], buffer))
        if self._read_on_cpu:
            super().prepare(frame, to_input)

    def input_values(self) -> Array:
        if self._read_on_cpu or not self._input:
            return super().input_values()
        values = np.empty(self.stage.graph.input.shape, np.float32)
        self._in_context(partial(read_buffer, self._input[1], values))
        return values

    def invoke(self) -> list[Array]:
        return self._in_context(self._invoke)

    def _invoke(self) -> list[Array]:
        with _preserved_gl_state(), runtime_errors("Inference failed"):
            self._interpreter.invoke()
        graph = self.stage.graph
        pairs = zip(graph.outputs, self._outputs, strict=True)
        return [graph.tensors[given].dequantize(self._interpreter.tensor(running)()) for given, running in pairs]

    def close(self) -> None:
        with _preserved_gl_state():
            super().close()  # The interpreter goes first, since it uses the delegate while it is destroyed.
            self._resources.close()
