"""This module opens EGL displays, and makes the one OpenGL ES context. It needs only EGL 1.4.

The calls go through ctypes. Handles are plain integers.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_uint, c_uint64, c_void_p
from functools import cache
from itertools import product
from typing import Any

from posedemo.errors import DisplayError
from posedemo.geometry import Size
from posedemo.gl.api import gl

# These numbers are those of EGL's headers.
_ALPHA_SIZE = 0x3021
_BLUE_SIZE = 0x3022
_CONTEXT_CLIENT_VERSION = 0x3098
_DEPTH_SIZE = 0x3025
_EXTENSIONS = 0x3055
_GREEN_SIZE = 0x3023
_HEIGHT = 0x3056
_NATIVE_VISUAL_ID = 0x302E
_NONE = 0x3038
_OPENGL_ES_API = 0x30A0
_PBUFFER_BIT = 0x0001
_RED_SIZE = 0x3024
_RENDERABLE_TYPE = 0x3040
_SAMPLES = 0x3031
_STENCIL_SIZE = 0x3026
_SURFACE_TYPE = 0x3033
_WIDTH = 0x3057
_WINDOW_BIT = 0x0004
_PLATFORMS = {"wayland": 0x31D8, "x11": 0x31D5, "surfaceless": 0x31DD, "device": 0x313F, "gbm": 0x31D7}
_LOSE_CONTEXT_ON_RESET = [0x3138, 0x31BF]  # EGL_EXT_create_context_robustness
_MINOR_VERSION = 0x30FB  # EGL_KHR_create_context
_SYNC_FENCE = 0x30F9  # EGL_KHR_fence_sync
_CONDITION_SATISFIED = 0x30F6  # EGL_KHR_fence_sync
_RENDERABLE = {3: 0x40, 2: 0x04}
_MAX_CONFIGS = 256
_MAX_DEVICES = 32

# Each signature lists the type of the function's result, and then those of its arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "eglBindAPI": (c_uint, c_uint),
    "eglChooseConfig": (c_uint, c_void_p, c_void_p, c_void_p, c_int, c_void_p),
    "eglCreateContext": (c_void_p, c_void_p, c_void_p, c_void_p, c_void_p),
    "eglCreatePbufferSurface": (c_void_p, c_void_p, c_void_p, c_void_p),
    "eglCreateWindowSurface": (c_void_p, c_void_p, c_void_p, c_void_p, c_void_p),
    "eglDestroyContext": (c_uint, c_void_p, c_void_p),
    "eglDestroySurface": (c_uint, c_void_p, c_void_p),
    "eglGetConfigAttrib": (c_uint, c_void_p, c_void_p, c_int, c_void_p),
    "eglGetCurrentContext": (c_void_p,),
    "eglGetCurrentDisplay": (c_void_p,),
    "eglGetDisplay": (c_void_p, c_void_p),
    "eglGetError": (c_int,),
    "eglGetProcAddress": (c_void_p, c_char_p),
    "eglInitialize": (c_uint, c_void_p, c_void_p, c_void_p),
    "eglMakeCurrent": (c_uint, c_void_p, c_void_p, c_void_p, c_void_p),
    "eglQueryString": (c_char_p, c_void_p, c_int),
    "eglSwapBuffers": (c_uint, c_void_p, c_void_p),
    "eglSwapInterval": (c_uint, c_void_p, c_int),
    "eglTerminate": (c_uint, c_void_p),
}


@cache
def _lib() -> ctypes.CDLL:
    try:
        lib = ctypes.CDLL("libEGL.so.1", ctypes.RTLD_GLOBAL)  # A delegate's library may use it without linking to it.
    except OSError as error:
        raise DisplayError(f"EGL cannot be loaded: {error}. On Debian or Ubuntu: apt install libegl1") from error
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(lib, name)
        function.restype = result
        function.argtypes = arguments
    return lib


@cache
def _extension(name: str, result: Any, *arguments: Any) -> Any:
    address = _lib().eglGetProcAddress(name.encode())
    return ctypes.CFUNCTYPE(result, *arguments)(address) if address else None


def _extensions(display: int | None = None) -> list[str]:
    names: bytes = _lib().eglQueryString(display, _EXTENSIONS) or b""
    return names.decode().split()


def _attributes(*values: int) -> ctypes.Array[c_int]:
    return (c_int * (len(values) + 1))(*values, _NONE)


def _failure(what: str) -> DisplayError:
    code = _lib().eglGetError()
    return DisplayError(f"{what} (EGL error {code:#x}). Run `posedemo doctor` to check the graphics driver.")


def current_context() -> int | None:
    """Returns the handle of the context that is current on this thread, whoever made it."""
    handle: int | None = _lib().eglGetCurrentContext()
    return handle


def egl_platforms() -> list[str]:
    """Returns those of wayland, x11, surfaceless, device and gbm that the installed drivers offer."""
    offered = {name.partition("_platform_")[2] for name in _extensions()}
    return [platform for platform in _PLATFORMS if platform in offered]


def devices() -> list[tuple[int, bool]]:
    """Returns the native handle of each EGL device, and whether it reports itself as software."""
    query = _extension("eglQueryDevicesEXT", c_uint, c_int, c_void_p, c_void_p)
    describe = _extension("eglQueryDeviceStringEXT", c_char_p, c_void_p, c_int)
    found = (c_void_p * _MAX_DEVICES)()
    count = c_int()
    if not (query and describe and query(_MAX_DEVICES, found, byref(count))):
        return []
    return [(device, b"_device_software" in (describe(device, _EXTENSIONS) or b"")) for device in filter(None, found)]


class Fence:
    """Marks a point in the current context's work. Unlike GL's own fences, it can be waited for without the context."""

    def __init__(self, display: int, handle: int) -> None:
        self._display = display
        self._handle = handle

    @staticmethod
    def after_all() -> Fence | None:
        """Returns a fence after all the work submitted so far, or None if the driver has no fences."""
        display = _lib().eglGetCurrentDisplay()
        if "EGL_KHR_fence_sync" not in _extensions(display):
            return None
        handle = _extension("eglCreateSyncKHR", c_void_p, c_void_p, c_uint, c_void_p)(display, _SYNC_FENCE, None)
        gl.glFlush()  # The waiting thread has no context, so it could not flush.
        return Fence(display, handle) if handle else None

    def wait(self, limit_s: float) -> bool:
        """Waits, and returns whether the GPU reached the fence in time. Call it only once, since it frees the fence."""
        wait = _extension("eglClientWaitSyncKHR", c_int, c_void_p, c_void_p, c_int, c_uint64)
        status: int = wait(self._display, self._handle, 0, int(limit_s * 1e9))
        _extension("eglDestroySyncKHR", c_uint, c_void_p, c_void_p)(self._display, self._handle)
        return status == _CONDITION_SATISFIED


class EglDisplay:
    """An initialised EGL display. EGL returns the same display to all who give the same native handle."""

    def __init__(self, platform: str, native: int | None = None, visual: int | None = None) -> None:
        """`visual` is the pixel format that its windows must have."""
        self._visual = visual
        if platform in egl_platforms():
            get = _extension("eglGetPlatformDisplayEXT", c_void_p, c_uint, c_void_p, c_void_p)
            self.handle: int = get(_PLATFORMS[platform], native, None)
        else:  # A vendor's driver may be built for one window system only.
            self.handle = _lib().eglGetDisplay(native)
        if not (self.handle and _lib().eglInitialize(self.handle, None, None)):
            raise _failure(f"No graphics driver serves EGL's {platform} platform")
        self.extensions = _extensions(self.handle)

    def config(self, es_major: int, surface_bit: int) -> int | None:
        """Returns the plainest RGB8 configuration, with no alpha, depth or samples where the driver allows."""
        colour = (_RED_SIZE, _GREEN_SIZE, _BLUE_SIZE)
        extras = (_ALPHA_SIZE, _SAMPLES, _DEPTH_SIZE, _STENCIL_SIZE)
        wanted = _attributes(_RENDERABLE_TYPE, _RENDERABLE[es_major], _SURFACE_TYPE, surface_bit)
        found = (c_void_p * _MAX_CONFIGS)()
        count = c_int()
        _lib().eglChooseConfig(self.handle, wanted, found, _MAX_CONFIGS, byref(count))
        # EGL's sizes are minimums, and it would sort ten bits first.
        rgb8 = [config for config in filter(None, found) if self._values(config, colour) == [8, 8, 8]]
        if self._visual:
            rgb8 = [config for config in rgb8 if self._values(config, (_NATIVE_VISUAL_ID,)) == [self._visual]]
        return min(rgb8, key=lambda config: self._values(config, extras), default=None)

    def _values(self, config: int, names: tuple[int, ...]) -> list[int]:
        values = [c_int() for _ in names]
        for name, value in zip(names, values, strict=True):
            _lib().eglGetConfigAttrib(self.handle, config, name, byref(value))
        return [value.value for value in values]

    def close(self) -> None:
        _lib().eglTerminate(self.handle)


class Context:
    """An OpenGL ES context of the highest available version, made current on a native window or a pbuffer."""

    def __init__(self, display: EglDisplay, target: int | Size) -> None:
        self._display = display
        self._surface: int | None = None
        self._handle: int | None = None
        self._reset_status: Any = None
        robust = self._create(_PBUFFER_BIT if isinstance(target, Size) else _WINDOW_BIT)
        try:
            self.attach(target)
        except DisplayError:
            self.close()
            raise
        extensions = gl.glGetString(gl.GL_EXTENSIONS).split()
        for vendor in ("KHR", "EXT") if robust else ():
            if f"GL_{vendor}_robustness".encode() in extensions:
                self._reset_status = _extension(f"glGetGraphicsResetStatus{vendor}", c_uint)

    def _requests(self) -> Iterator[tuple[int, list[int], bool]]:
        """Yields the major version, attributes and robustness of each context to try, best first."""
        extensions = self._display.extensions
        minors = (2, 1, 0) if "EGL_KHR_create_context" in extensions else (0,)
        resets = (True, False) if "EGL_EXT_create_context_robustness" in extensions else (False,)
        for (major, minor), robust in product([*((3, minor) for minor in minors), (2, 0)], resets):
            version = [_CONTEXT_CLIENT_VERSION, major, *([_MINOR_VERSION, minor] if minor else [])]
            yield major, version + (_LOSE_CONTEXT_ON_RESET if robust else []), robust

    def _create(self, surface_bit: int) -> bool:
        """Creates the best context that the driver offers, and returns whether it reports GPU resets."""
        _lib().eglBindAPI(_OPENGL_ES_API)
        for major, attributes, robust in self._requests():
            self._config = self._display.config(major, surface_bit)
            if self._config:
                self._handle = _lib().eglCreateContext(
                    self._display.handle, self._config, None, _attributes(*attributes)
                )
            if self._handle:
                return robust
        raise _failure("The graphics driver offers no OpenGL ES 2.0 context with 8-bit colour")

    def attach(self, target: int | Size) -> None:
        """Puts a new surface behind framebuffer 0. On failure the old one stays."""
        display = self._display.handle
        if isinstance(target, Size):
            size = _attributes(_WIDTH, target.width, _HEIGHT, target.height)
            surface = _lib().eglCreatePbufferSurface(display, self._config, size)
        else:
            surface = _lib().eglCreateWindowSurface(display, self._config, target, None)
        if not surface:
            raise _failure("The graphics driver cannot make a surface to draw on")
        old = self._surface
        self._surface = surface
        self.make_current()
        _lib().eglSwapInterval(display, 0)  # With an interval of 1, a swap blocks for as long as the window is hidden.
        if old:
            _lib().eglDestroySurface(display, old)

    def make_current(self) -> None:
        if not _lib().eglMakeCurrent(self._display.handle, self._surface, self._surface, self._handle):
            raise _failure("The OpenGL ES context cannot be made current")

    def swap(self) -> None:
        if self._reset_status and self._reset_status():
            raise DisplayError("The OpenGL ES context was lost, because the GPU was reset. Start posedemo again.")
        if not _lib().eglSwapBuffers(self._display.handle, self._surface):
            raise _failure("The display or the OpenGL ES context was lost")

    def detach(self) -> None:
        """Destroys the surface. A native window can have only one at a time."""
        if self._surface:
            if current_context() == self._handle:  # Another window's context is left current.
                _lib().eglMakeCurrent(self._display.handle, None, None, None)
            _lib().eglDestroySurface(self._display.handle, self._surface)
        self._surface = None

    def close(self) -> None:
        self.detach()
        if self._handle:
            _lib().eglDestroyContext(self._display.handle, self._handle)
        self._handle = None
