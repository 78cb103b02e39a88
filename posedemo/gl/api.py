"""This module calls OpenGL ES through ctypes, with the arguments of the C functions.

PyOpenGL's conversions and checks cost far more than a call itself, and its tables take 10 MB. Here an array is passed
as its address or as bytes.
"""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_float, c_int, c_ssize_t, c_ubyte, c_uint64, c_void_p
from typing import Any

from posedemo.errors import DisplayError
from posedemo.gl.enums import Enums

_LIBRARY = "libGLESv2.so.2"

# Each signature lists the type of the function's result, and then those of its arguments. A function that is not listed
# takes only integers, bytes and ctypes' own pointers, and returns an integer or nothing.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "glBlendColor": (None, *[c_float] * 4),
    "glBufferData": (None, c_int, c_ssize_t, c_void_p, c_int),
    "glBufferSubData": (None, c_int, c_ssize_t, c_ssize_t, c_void_p),
    "glClearColor": (None, *[c_float] * 4),
    "glClientWaitSync": (c_int, c_void_p, c_int, c_uint64),
    "glDeleteSync": (None, c_void_p),
    "glFenceSync": (c_void_p, c_int, c_int),
    "glGetString": (c_char_p, c_int),
    "glIsProgram": (c_ubyte, c_int),
    "glMapBufferRange": (c_void_p, c_int, c_ssize_t, c_ssize_t, c_int),
    "glReadPixels": (None, *[c_int] * 6, c_void_p),
    "glTexImage2D": (None, *[c_int] * 8, c_void_p),
    "glTexSubImage2D": (None, *[c_int] * 8, c_void_p),
    **{f"glUniform{count}f": (None, c_int, *[c_float] * count) for count in range(1, 5)},
}

# The functions in these two groups are called for every frame, so their callers ask for errors once, after many calls.
# Those that start like this only set state. They keep Python's lock, since winning it back from a busy thread takes
# much longer than they do.
_QUICK = (
    "glActiveTexture",
    "glBindBuffer",
    "glBindImageTexture",
    "glBindSampler",
    "glBindTexture",
    "glBindVertexArray",
    "glBlend",
    "glClearColor",
    "glColorMask",
    "glDisable",
    "glEnable",
    "glPixelStorei",
    "glUniform",
    "glUseProgram",
    "glVertexAttribPointer",
    "glViewport",
)
# These may wait for the GPU or compile a shader, so other threads run meanwhile.
_SLOW = {
    "glBindFramebuffer",
    "glBufferData",
    "glClear",
    "glDispatchCompute",
    "glDrawArrays",
    "glGetError",
    "glMemoryBarrier",
    "glTexImage2D",
    "glTexSubImage2D",
}


class GlError(Exception):
    """A GL call has failed. `code` is what glGetError said."""

    def __init__(self, code: int) -> None:
        super().__init__(f"GL error {code:#x}")
        self.code = code


class _Gles(Enums):
    """Has each GL function as an attribute. It is looked up on first use, since an ES 2.0 library lacks some."""

    def __init__(self) -> None:
        try:
            self._releasing_lock = ctypes.CDLL(_LIBRARY, ctypes.RTLD_GLOBAL)
            self._keeping_lock = ctypes.PyDLL(_LIBRARY)
        except OSError as error:
            raise DisplayError(
                "OpenGL ES is not installed. On Debian or Ubuntu: apt install libegl1 libgles2 libgl1-mesa-dri"
            ) from error

    def __getattr__(self, name: str) -> Any:
        is_quick = name.startswith(_QUICK)
        function = getattr(self._keeping_lock if is_quick else self._releasing_lock, name)
        if name in _SIGNATURES:
            function.restype = _SIGNATURES[name][0]
            function.argtypes = _SIGNATURES[name][1:]
        if not is_quick and name not in _SLOW:
            function.errcheck = _checked
        setattr(self, name, function)
        return function


gl = _Gles()


def check_errors() -> None:
    """Raises GlError if any call has failed since the last check."""
    if code := gl.glGetError():
        raise GlError(code)


def _checked(result: Any, *_: object) -> Any:
    check_errors()
    return result


def gl_ints(function: Any, *arguments: int) -> list[int]:
    """Calls a GL function whose last argument receives up to four integers, and returns those."""
    values = (c_int * 4)()
    function(*arguments, values)
    return list(values)
