"""The GL side of the kernels: programs, storage and dispatch."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from posedemo.delegates.gles.kernels import Step
from posedemo.delegates.gles.variants import ROW_TEXELS, Variant
from posedemo.errors import DelegateError, DisplayError
from posedemo.geometry import Array
from posedemo.gl.api import gl
from posedemo.gl.driver import Driver
from posedemo.gl.objects import Buffer, Program, Texture

_BARRIERS = (
    gl.GL_SHADER_IMAGE_ACCESS_BARRIER_BIT
    | gl.GL_TEXTURE_FETCH_BARRIER_BIT
    | gl.GL_SHADER_STORAGE_BARRIER_BIT
    | gl.GL_BUFFER_UPDATE_BARRIER_BIT
)


def compute_driver() -> Driver:
    driver = Driver.current()
    if driver.es < (3, 1):
        raise DelegateError(
            f"GPU inference needs OpenGL ES 3.1, and {driver.renderer} offers {driver.es[0]}.{driver.es[1]}. "
            "Use --delegate cpu."
        )
    return driver


class Device:
    """Owns every GL object that it makes."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.driver = compute_driver()
        self._format = gl.GL_RGBA16F if variant.half else gl.GL_RGBA32F
        self._programs: dict[Any, Program] = {}
        self._objects = ExitStack()

    def program(self, step: Step) -> Program:
        """Shapes are uniforms, so a few programs serve a whole network."""
        key = (step.shader, *step.defines.items())
        if key not in self._programs:
            try:
                program = Program(f"compute/{step.shader}.comp", defines=self.variant.defines | step.defines)
            except DisplayError as error:  # the window is none the worse for it
                raise DelegateError(str(error)) from error
            self._objects.callback(program.close)
            self._programs[key] = program
        return self._programs[key]

    def texture(self, texels: int) -> Texture:
        texture = Texture(smooth=False)
        self._objects.callback(texture.close)
        gl.glTexStorage2D(gl.GL_TEXTURE_2D, 1, self._format, min(texels, ROW_TEXELS), -(-texels // ROW_TEXELS))
        return texture

    def buffer(self, values: Array, usage: int) -> Buffer:
        buffer = Buffer(gl.GL_SHADER_STORAGE_BUFFER)
        self._objects.callback(buffer.close)
        buffer.upload(values.astype(np.float32, copy=False), usage)
        return buffer

    def weights(self, values: Array) -> Texture | Buffer:
        if self.variant.weights == "buffer":
            return self.buffer(values, gl.GL_STATIC_DRAW)
        texture, width = self.texture(len(values)), min(len(values), ROW_TEXELS)
        rows = np.pad(values.astype(np.float32), ((0, -len(values) % width), (0, 0)))
        gl.glTexSubImage2D(gl.GL_TEXTURE_2D, 0, 0, 0, width, len(rows) // width, gl.GL_RGBA, gl.GL_FLOAT, rows)
        return texture

    def dispatch(
        self, step: Step, result: Texture | None, sources: Sequence[Texture], data: Texture | Buffer | None
    ) -> None:
        """Binds all it needs each time: the window may have drawn since the last one."""
        self.program(step).use(**step.uniforms)
        if result:
            gl.glBindImageTexture(0, result.name, 0, False, 0, gl.GL_WRITE_ONLY, self._format)
        readable = dict(enumerate(sources, 1))
        if isinstance(data, Buffer):
            gl.glBindBufferBase(gl.GL_SHADER_STORAGE_BUFFER, 0, data.name)
        elif data:
            readable[3] = data
        for unit, texture in readable.items():
            if self.variant.weights == "image":
                gl.glBindImageTexture(unit, texture.name, 0, False, 0, gl.GL_READ_ONLY, self._format)
            else:
                texture.bind(unit)
        gl.glDispatchCompute(*step.groups(self.variant))
        gl.glMemoryBarrier(_BARRIERS)

    def close(self) -> None:
        self._objects.close()
        self._programs.clear()


def read_buffer(buffer: Buffer, into: Array) -> None:
    """Mapping waits without limit, so call Driver.finish() first."""
    buffer.bind()
    address = gl.glMapBufferRange(buffer.target, 0, into.nbytes, gl.GL_MAP_READ_BIT)
    if not address:
        raise DelegateError("The GL driver would not hand back the GPU's result.")
    ctypes.memmove(into.ctypes.data, address, into.nbytes)
    gl.glUnmapBuffer(buffer.target)
