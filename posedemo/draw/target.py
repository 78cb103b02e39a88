"""This module provides off-screen render targets. Their bottom row comes first, as in GL and ISF."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from posedemo.errors import DisplayError
from posedemo.geometry import Size
from posedemo.gl.api import GlError, gl
from posedemo.gl.driver import Driver
from posedemo.gl.objects import Framebuffer

CLEAR = (0.0, 0.0, 0.0, 0.0)
_BYTES = (gl.GL_RGBA, gl.GL_UNSIGNED_BYTE)
_HALF_FLOAT_OES = 0x8D61
log = logging.getLogger(__name__)


def _float_formats() -> list[tuple[int, int]]:
    """Returns the float formats that support linear filtering, best first.

    Only a trial shows whether one can be drawn into.
    """
    driver = Driver.current()
    extensions = driver.extensions()
    if driver.es < (3, 0):
        return [(gl.GL_RGBA, _HALF_FLOAT_OES)] if "GL_OES_texture_half_float_linear" in extensions else []
    float32 = [(gl.GL_RGBA32F, gl.GL_FLOAT)] if "GL_OES_texture_float_linear" in extensions else []
    return [*float32, (gl.GL_RGBA16F, gl.GL_HALF_FLOAT)]


@cache
def _warn_of_bytes() -> None:
    log.warning("This GPU cannot draw into float textures, so a shader's FLOAT buffers have 8 bits a channel.")


class RenderTarget(Framebuffer):
    """A resizable framebuffer that is drawn into, and then read as a texture."""

    def __init__(self, size: Size, is_float: bool = False) -> None:
        """Makes a cleared target and binds it. With `is_float` it holds floats, where the GPU supports that."""
        super().__init__(Size(1, 1))
        for self._format in (*(_float_formats() if is_float else ()), _BYTES):
            with suppress(GlError):
                if self._allocate(size):
                    break
        else:
            self.close()
            raise DisplayError(f"The GL driver cannot draw into a texture of {size}.")
        if is_float and self._format == _BYTES:
            _warn_of_bytes()
        self.clear()

    def _allocate(self, size: Size) -> bool:
        self.texture.bind()
        internal_format, pixel_type = self._format
        gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, internal_format, *size, 0, gl.GL_RGBA, pixel_type, None)
        self.texture.size = size
        self.bind()
        return bool(gl.glCheckFramebufferStatus(gl.GL_FRAMEBUFFER) == gl.GL_FRAMEBUFFER_COMPLETE)

    def fit(self, size: Size) -> None:
        """Resizes and clears the target, unless it has that size already."""
        if size != self.texture.size:
            self._allocate(size)
            self.clear()

    def clear(self, colour: Sequence[float] = CLEAR) -> None:
        """Binds the target, and fills it with the colour."""
        self.bind()
        gl.glClearColor(*colour)
        gl.glClear(gl.GL_COLOR_BUFFER_BIT)
