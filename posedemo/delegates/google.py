"""Google's GPU delegate, V2 or V1, in the application's context."""

from __future__ import annotations

import ctypes as c
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from posedemo.config import InferenceConfig
from posedemo.delegates.base import Host, InterpreterSession, in_form
from posedemo.delegates.gles.device import Device, compute_driver, read_buffer
from posedemo.delegates.gles.prepare import prepare_on_gpu
from posedemo.delegates.gles.variants import VARIANTS
from posedemo.delegates.libraries import kind_of, load_library
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.geometry import Array, Transform
from posedemo.gl.api import gl
from posedemo.gl.driver import drain_errors, limit
from posedemo.gl.objects import Buffer
from posedemo.networks.base import Stage, takes_pictures

_ENABLE_QUANT, _GL_ONLY = 1, 4
_MIN_LATENCY = 2


# Both end in spare room, since builds append fields and the defaults come back by value.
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
    """Made through the C functions: the library's plug-in entry mixes up its option keys."""

    def __init__(self, settings: InferenceConfig) -> None:
        assert settings.library
        self._library = load_library(settings.library)
        self.v2 = kind_of(self._library) == "v2"
        self._prefix = "TfLiteGpuDelegateV2" if self.v2 else "TfLiteGpuDelegate"
        half = settings.precision == "fp16"
        if self.v2:
            options = self._call("TfLiteGpuDelegateOptionsV2Default", _V2Options)
            options.experimental_flags = _ENABLE_QUANT | _GL_ONLY
            options.inference_preference = 1  # sustained speed
            if half:
                options.inference_priority1 = _MIN_LATENCY
        else:
            options = self._call("TfLiteGpuDelegateOptionsDefault", _V1Options)
            options.precision_loss_allowed = half
        _apply(options, settings.options)
        self._options = options  # the library keeps pointers to its strings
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


def _apply(options: Any, given: dict[str, str]) -> None:
    kinds = {name: kind for name, kind in options._fields_ if not name.startswith("_")}
    for name, value in given.items():
        if name not in kinds:
            raise DelegateError(f"Google's delegate has no option {name!r}. It has: {', '.join(kinds)}.")
        try:
            setattr(options, name, value.encode() if kinds[name] is c.c_char_p else int(value, 0))
        except ValueError:
            raise DelegateError(f"The delegate option {name} takes a whole number, not {value!r}.") from None


@contextmanager
def _our_state() -> Iterator[None]:
    """The delegate fails on an error that was pending before it, and leaves its own framebuffer bound."""
    drain_errors()
    viewport = (gl.GLint * 4)()
    gl.glGetIntegerv(gl.GL_VIEWPORT, viewport)
    draw, read, program = map(
        limit, (gl.GL_DRAW_FRAMEBUFFER_BINDING, gl.GL_READ_FRAMEBUFFER_BINDING, gl.GL_CURRENT_PROGRAM)
    )
    try:
        yield
    finally:
        drain_errors()
        gl.glBindFramebuffer(gl.GL_DRAW_FRAMEBUFFER, draw)
        gl.glBindFramebuffer(gl.GL_READ_FRAMEBUFFER, read)
        gl.glViewport(*viewport)
        gl.glUseProgram(program if gl.glIsProgram(program) else 0)


class GoogleSession(InterpreterSession):
    def __init__(self, stage: Stage, settings: InferenceConfig, host: Host) -> None:
        self._frames, self._in_context = host.textures(), host.handover.call
        driver = compute_driver()
        self.renderer, self.software = driver.label, driver.software
        stage = in_form(stage, settings.precision)
        self._input: tuple[Device, Buffer] | None = None
        host.progress("Compiling shaders", None)
        with ExitStack() as stack, _our_state():
            delegate = _Delegate(settings)
            stack.callback(delegate.close)
            # V2 has no way to bind a buffer.
            if not delegate.v2 and takes_pictures(stage.graph) and stage.graph.input.dtype == "float32":
                device = Device(next(iter(VARIANTS.values())))
                stack.callback(device.close)
                self._input = device, device.buffer(np.zeros(stage.graph.input.shape), gl.GL_DYNAMIC_COPY)
                delegate.bind(self._input[1], stage.graph.inputs[0])
            super().__init__(stage, settings, delegate)
            self._parts = stack.pop_all()
        self.label = f"Google GL {'V2' if delegate.v2 else 'V1'}, {'fp16' if settings.precision == 'fp16' else 'fp32'}"

    def prepare(self, frame: Frame, to_input: Transform) -> None:
        if self._input and 0 in self.delegated:
            device, buffer = self._input
            self._in_context(lambda: prepare_on_gpu(device, self._frames, self.stage, frame, to_input, buffer))
        else:
            super().prepare(frame, to_input)

    def input_values(self) -> Array:
        if not (self._input and 0 in self.delegated):
            return super().input_values()
        values = np.empty(self.stage.graph.input.shape, np.float32)
        self._in_context(partial(read_buffer, self._input[1], values))
        return values

    def invoke(self) -> list[Array]:
        return self._in_context(_our_state()(super().invoke))

    def close(self) -> None:
        with _our_state():
            super().close()  # the interpreter first: it touches the delegate as it goes
            self._parts.close()
