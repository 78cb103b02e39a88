"""This module holds the GL side of the kernels: their programs, storage and dispatch."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from posedemo.delegates.gles.step import KernelStep
from posedemo.delegates.gles.variants import MOST_TEXELS, ROW_TEXELS, Variant
from posedemo.errors import DelegateError, DisplayError
from posedemo.geometry import Array, Size
from posedemo.gl.api import gl
from posedemo.gl.driver import Driver
from posedemo.gl.objects import Buffer, GlObject, Program, Texture

_BARRIER = (
    "glMemoryBarrier",
    gl.GL_SHADER_IMAGE_ACCESS_BARRIER_BIT
    | gl.GL_TEXTURE_FETCH_BARRIER_BIT
    | gl.GL_SHADER_STORAGE_BARRIER_BIT
    | gl.GL_BUFFER_UPDATE_BARRIER_BIT,
)
_LARGEST_BLOCK = 16  # A kernel assumes that a block of this many texels of weights lies in one row.

Call = tuple[Any, ...]  # A call is a GL function's name, followed by its arguments.


class Dispatch(NamedTuple):
    """A dispatch holds the GL calls that run one kernel step, and the objects that the step reads and writes."""

    state: dict[Hashable, list[Call]]  # These calls set each piece of GL state that it needs.
    launch: Callable[[int], list[Call]]  # This returns the calls that start it, for a batch of so many items.
    reads: set[GlObject]
    writes: set[GlObject]


class Weights(NamedTuple):
    """This locates a step's weights, by their texture or buffer and their first texel in it."""

    store: Texture | Buffer
    first: int


def compute_driver() -> Driver:
    """Returns the current GL driver, or raises DelegateError if it has no compute shaders."""
    driver = Driver.current()
    if driver.es < (3, 1):
        raise DelegateError(
            f"GPU inference needs OpenGL ES 3.1, and {driver.renderer} offers {driver.es[0]}.{driver.es[1]}. "
            "Use --delegate cpu."
        )
    return driver


class Device:
    """A device creates the programs, textures and buffers of one kernel variant, and owns them until it is closed."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.driver = compute_driver()
        self._format = gl.GL_RGBA16F if variant.half else gl.GL_RGBA32F
        self._programs: dict[Hashable, Program] = {}
        self._objects = ExitStack()

    def program(self, step: KernelStep) -> Program:
        """Returns the step's program, and compiles it on first use.

        Shapes are uniforms, so a few programs serve a whole network.
        """
        key = (step.shader, *step.defines.items())
        if key not in self._programs:
            try:
                program = Program(f"compute/{step.shader}.comp", defines=self.variant.defines | step.defines)
            except DisplayError as error:  # The window is not affected, so this is the delegate's failure.
                raise DelegateError(str(error)) from error
            self._objects.callback(program.close)
            self._programs[key] = program
        return self._programs[key]

    def texture(self, size: Size) -> Texture:
        texture = Texture(smooth=False)
        self._objects.callback(texture.close)
        gl.glTexStorage2D(gl.GL_TEXTURE_2D, 1, self._format, *size)
        return texture

    def buffer(self, values: Array, usage: int) -> Buffer:
        buffer = Buffer(gl.GL_SHADER_STORAGE_BUFFER)
        self._objects.callback(buffer.close)
        buffer.upload(values.astype(np.float32, copy=False), usage)
        return buffer

    def weights(self, steps: Iterable[KernelStep]) -> dict[KernelStep, Weights]:
        """Uploads the steps' weights. Steps share a texture or buffer while it has room, so that it stays bound."""
        pages: list[dict[KernelStep, Array]] = []
        free_texels = 0
        for step in steps:
            if step.weights is not None:
                values = np.pad(step.weights, ((0, -len(step.weights) % _LARGEST_BLOCK), (0, 0)))
                if len(values) > free_texels:
                    pages.append({})
                    free_texels = MOST_TEXELS
                pages[-1][step] = values
                free_texels -= len(values)
        placed = {}
        for page in pages:
            store = self._store(np.vstack(list(page.values())))
            first = 0
            for step, values in page.items():
                placed[step] = Weights(store, first)
                first += len(values)
        return placed

    def _store(self, values: Array) -> Texture | Buffer:
        if self.variant.weights == "buffer":
            return self.buffer(values, gl.GL_STATIC_DRAW)
        rows = np.pad(values.astype(np.float32, order="C"), ((0, -len(values) % ROW_TEXELS), (0, 0)))
        size = Size(ROW_TEXELS, len(rows) // ROW_TEXELS)
        texture = self.texture(size)
        gl.glTexSubImage2D(gl.GL_TEXTURE_2D, 0, 0, 0, *size, gl.GL_RGBA, gl.GL_FLOAT, rows.ctypes.data)
        return texture

    def dispatch(
        self,
        step: KernelStep,
        result: Texture | None,
        sources: Sequence[Texture] = (),
        weights: Weights | None = None,
        packed: Buffer | None = None,
        capacity: int = 1,
    ) -> Dispatch:
        """Compiles a step's program and describes its dispatch. Nothing runs until `calls` and `submit` are used."""
        program = self.program(step)
        images = self.variant.weights == "image"

        def image(unit: int, texture: Texture, access: int = gl.GL_READ_ONLY) -> list[Call]:
            return [("glBindImageTexture", unit, texture.name, 0, False, 0, access, self._format)]

        def sampler(unit: int, texture: Texture) -> list[Call]:
            bind = ("glBindTexture", gl.GL_TEXTURE_2D, texture.name)
            active = gl.GL_TEXTURE1
            if unit == 1:
                return [bind]
            return [("glActiveTexture", gl.GL_TEXTURE0 + unit), bind, ("glActiveTexture", active)]

        def storage(unit: int, buffer: Buffer) -> list[Call]:
            return [("glBindBufferBase", gl.GL_SHADER_STORAGE_BUFFER, unit, buffer.name)]

        readable = image if images else sampler
        state: dict[Hashable, list[Call]] = {
            "program": [("glUseProgram", program.name)],
            "unit": [("glActiveTexture", gl.GL_TEXTURE1)],
        }
        if result:
            state["result"] = image(0, result, gl.GL_WRITE_ONLY)
        if sources:
            state["a"] = readable(1, sources[0])
        if sources[1:]:
            state["b"] = image(2, sources[1])
        if weights:
            store = weights.store
            state["weights"] = storage(0, store) if isinstance(store, Buffer) else readable(3, store)
        if packed:
            state["packed"] = storage(1, packed)

        @cache
        def set_parameters(batch: int) -> Call:
            parameters = step.packed(weights.first if weights else 0, capacity, batch)
            return "glUniform4iv", program.location("parameters"), len(parameters), parameters.tobytes()

        def launch(batch: int) -> list[Call]:
            groups = step.groups(self.variant, batch)
            return [set_parameters(batch if step.spans_batch else 1), ("glDispatchCompute", *groups)]

        return Dispatch(state, launch, {*sources}, {written for written in (result, packed) if written})

    def close(self) -> None:
        self._objects.close()
        self._programs.clear()


def calls(dispatches: Iterable[Dispatch], batch: int = 1) -> list[Call]:
    """Returns the GL calls that run these dispatches in order, on the first `batch` items.

    They set only the state that changes, and have a barrier only where a dispatch could conflict with an earlier one.
    The first sets all that it needs, since the window may have drawn since the last run.
    """
    gl_calls: list[Call] = []
    current: dict[Hashable, list[Call]] = {}
    # These are the objects that were read and written since the last barrier.
    read = set[GlObject]()
    written = set[GlObject]()
    for state, launch, reads, writes in dispatches:
        if reads & written or writes & (read | written):
            gl_calls.append(_BARRIER)
            read = set()
            written = set()
        gl_calls += [
            call for piece, setting in state.items() if current.get(piece) != setting for call in setting
        ] + launch(batch)
        current = current | state
        read = read | reads
        written = written | writes
    return [*gl_calls, _BARRIER]


def submit(gl_calls: Iterable[Call]) -> None:
    """Makes the GL calls, and then checks for an error."""
    for name, *arguments in gl_calls:
        getattr(gl, name)(*arguments)
    if error := gl.glGetError():
        raise DelegateError(f"The GL driver refused a kernel, or its context was lost (error {error:#x}).")


def map_buffer(buffer: Buffer, shape: tuple[int, ...]) -> Array:
    """Returns a buffer's first values in place. Reading the array after `unmap_buffer` would crash the process.

    Mapping waits without limit, so the caller has to wait for the GPU first.
    """
    buffer.bind()
    address = gl.glMapBufferRange(buffer.target, 0, 4 * math.prod(shape), gl.GL_MAP_READ_BIT)
    if not address:
        raise DelegateError("The GL driver would not hand back the GPU's result.")
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)


def unmap_buffer(buffer: Buffer) -> None:
    buffer.bind()
    gl.glUnmapBuffer(buffer.target)


def read_buffer(buffer: Buffer, into: Array) -> None:
    """Copies a buffer's first values into an array. The caller has to wait for the GPU first."""
    into[...] = map_buffer(buffer, into.shape)
    unmap_buffer(buffer)
