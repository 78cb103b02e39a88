"""This module describes the current context's driver, and waits for the GPU."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from posedemo.errors import DisplayError
from posedemo.gl.api import gl, gl_ints
from posedemo.gl.egl import current_context

WAIT_LIMIT_S = 20.0
_SOFTWARE = re.compile("llvmpipe|softpipe|swrast|swiftshader|lavapipe|software", re.IGNORECASE)


def is_software(renderer: str) -> bool:
    return bool(_SOFTWARE.search(renderer))


def gl_limit(name: int) -> int:
    return gl_ints(gl.glGetIntegerv, name)[0]


@dataclass(frozen=True)
class Driver:
    """Describes the GL driver of a context: its renderer, version and extensions."""

    renderer: str
    version: str

    @staticmethod
    def current() -> Driver:
        if not current_context():
            raise DisplayError("No EGL context is current on this thread.")
        names = (gl.glGetString(name) for name in (gl.GL_RENDERER, gl.GL_VERSION))
        return Driver(*(name.decode(errors="replace") for name in names))

    @cached_property
    def es(self) -> tuple[int, int]:
        """Returns the major and minor version of OpenGL ES, or (0, 0) if the driver names none."""
        match = re.search(r"OpenGL ES (\d+)\.(\d+)", self.version)
        return (int(match[1]), int(match[2])) if match else (0, 0)

    @property
    def software(self) -> bool:
        return is_software(self.renderer)

    @property
    def label(self) -> str:
        return f"{self.renderer}, software" if self.software else self.renderer

    def extensions(self) -> list[str]:
        names: bytes = gl.glGetString(gl.GL_EXTENSIONS)
        return names.decode(errors="replace").split()

    def finish(self) -> None:
        """Waits until the GPU has done all that was asked of it. GL calls return early, so timing needs this."""
        if self.es < (3, 0):  # ES 2.0 has no fences.
            gl.glFinish()
            return
        fence = gl.glFenceSync(gl.GL_SYNC_GPU_COMMANDS_COMPLETE, 0)
        status = gl.glClientWaitSync(fence, gl.GL_SYNC_FLUSH_COMMANDS_BIT, int(WAIT_LIMIT_S * 1e9))
        gl.glDeleteSync(fence)
        if status not in (gl.GL_ALREADY_SIGNALED, gl.GL_CONDITION_SATISFIED):
            raise hung()


def hung() -> DisplayError:
    """Returns the error to raise when a wait for the GPU has timed out."""
    return DisplayError(f"The GPU did not finish within {WAIT_LIMIT_S:g} s: its driver has hung.")


def drain_errors() -> None:
    """Clears pending errors, which foreign code would take for its own."""
    for _ in range(32):  # The count is limited, since a lost context reports errors for ever.
        if not gl.glGetError():
            return
