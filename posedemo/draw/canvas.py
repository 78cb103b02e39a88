"""This module holds the GL basics that every layer uses: the canvas, the GL state, programs and meshes."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import lru_cache
from typing import Any, Protocol, TypeVar

import numpy as np

from posedemo.draw.view import layout_unit_px, to_window, upright
from posedemo.geometry import Array, Size, Transform
from posedemo.gl.api import gl
from posedemo.gl.objects import Buffer, Program

CORNERS = np.array([(x, y, 0, 0) for x, y in ((0, 0), (1, 0), (0, 1), (0, 1), (1, 0), (1, 1))], np.float32)


class _Closable(Protocol):
    def close(self) -> None: ...


_Part = TypeVar("_Part", bound=_Closable)


class ResourceOwner(ExitStack):
    """Owns GL objects, and closes them when it is closed."""

    def own(self, part: _Part) -> _Part:
        """Takes ownership of `part`, and returns it."""
        return self.enter_context(closing(part))


@lru_cache(maxsize=8)
def _to_clip(window: Size, rotate_deg: int) -> Array:
    """Returns the matrix from the canvas to GL's clip space."""
    return to_window(window, rotate_deg).then(rectangle(-1, 1, 2 / window.width, -2 / window.height)).matrix


class Canvas:
    """A framebuffer to draw on, as the viewer sees it after rotation, in pixels from the top left."""

    def __init__(self, window: Size, scale: float, rotate_deg: int) -> None:
        self.window = window
        self.size = upright(window, rotate_deg)
        self.to_clip = _to_clip(window, rotate_deg)
        self.unit_px = layout_unit_px(window, scale)

    def clear_window(self, colour: Sequence[float]) -> None:
        """Binds the window and clears it. The colour's alpha must be 1, or the desktop would show through."""
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, 0)
        gl.glViewport(0, 0, *self.window)
        gl.glClearColor(*colour)
        gl.glClear(gl.GL_COLOR_BUFFER_BIT)


def reset_state(es3: bool, texture_units: int) -> None:
    """Sets all the GL state that drawing relies on, since a delegate that shares the context changes it."""
    for feature in (gl.GL_SCISSOR_TEST, gl.GL_DEPTH_TEST, gl.GL_STENCIL_TEST, gl.GL_CULL_FACE):
        gl.glDisable(feature)
    if es3:
        gl.glDisable(gl.GL_RASTERIZER_DISCARD)
        gl.glBindVertexArray(0)
        gl.glBindBuffer(gl.GL_PIXEL_UNPACK_BUFFER, 0)
        for unit in range(texture_units):
            gl.glBindSampler(unit, 0)
    gl.glColorMask(True, True, True, True)
    # Alpha is premultiplied, so one blend mode serves both opaque paint and additive light.
    gl.glBlendEquation(gl.GL_FUNC_ADD)
    gl.glBlendFunc(gl.GL_ONE, gl.GL_ONE_MINUS_SRC_ALPHA)
    gl.glEnable(gl.GL_BLEND)


class DrawProgram:
    """A GL program that is built from files in shaders/draw/. All of its attributes are vec4.

    It is built when it is first used, since most runs need only a few programs, and each takes about 0.4 MB.
    """

    def __init__(self, vertex: str, fragment: str, *attributes: str) -> None:
        self._files = f"draw/{vertex}.vert", f"draw/{fragment}.frag"
        self._attribute_names = attributes
        self._program: Program | None = None
        self.attributes: list[int] = []  # These are their locations, once it has been used.

    def use(self, **uniforms: Any) -> None:
        if not self._program:
            self._program = Program(*self._files)
            self.attributes = [self._program.attribute(name) for name in self._attribute_names]
        self._program.use(**uniforms)

    def close(self) -> None:
        if self._program:
            self._program.close()


class Mesh(Buffer):
    """A vertex buffer that can be drawn with a DrawProgram."""

    def __init__(self, vertices: Array | None = None, mode: int = gl.GL_TRIANGLES) -> None:
        super().__init__(gl.GL_ARRAY_BUFFER)
        self._mode = mode
        self._count = 0
        if vertices is not None:
            self.upload(vertices, gl.GL_STATIC_DRAW)

    def upload(self, data: Array, usage: int = gl.GL_STREAM_DRAW) -> None:
        self._count = len(data)
        if self._count:
            super().upload(data.astype(np.float32, copy=False), usage)

    def draw(self, shader: DrawProgram, canvas: Canvas, **uniforms: Any) -> None:
        if not self._count:
            return
        shader.use(to_clip=canvas.to_clip, **uniforms)
        self.submit(shader.attributes)

    def submit(self, attributes: Sequence[int]) -> None:
        """Draws the vertices with the program in use, whose attributes are at the given locations."""
        self.bind()
        stride = 16 * len(attributes)
        for index, location in enumerate(attributes):
            gl.glEnableVertexAttribArray(location)
            gl.glVertexAttribPointer(location, 4, gl.GL_FLOAT, False, stride, ctypes.c_void_p(16 * index))
        gl.glDrawArrays(self._mode, 0, self._count)
        for location in attributes:
            gl.glDisableVertexAttribArray(location)


def quads(rows: Any) -> Array:
    """Returns six vertices for each row, each a corner followed by the row, since ES 2.0 has no instancing."""
    if not len(rows):
        return CORNERS[:0]
    table = np.asarray(rows, np.float32)
    vertices = np.empty((len(table), len(CORNERS), 4 + table.shape[1]), np.float32)
    vertices[..., :4] = CORNERS
    vertices[..., 4:] = table[:, None]
    return vertices.reshape(-1, vertices.shape[2])


def rectangle(x: float, y: float, width: float, height: float) -> Transform:
    """Returns the transform from the unit square to this rectangle."""
    return Transform(np.array([[width, 0, x], [0, height, y], [0, 0, 1]], float))
