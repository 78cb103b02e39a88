import ctypes
from contextlib import closing

import pytest

from posedemo.config import WindowConfig
from posedemo.errors import DisplayError
from posedemo.geometry import Size
from posedemo.gl import egl
from posedemo.gl.api import gl, gl_ints
from posedemo.gl.driver import Driver, gl_limit
from posedemo.windows import headless, open_offscreen, open_window

pytestmark = pytest.mark.gl


@pytest.fixture(autouse=True)
def keep_the_current_context():
    """Other tests may share one context, and expect to find it current."""
    lib = egl._lib()
    lib.eglGetCurrentSurface.restype = ctypes.c_void_p
    context, display = lib.eglGetCurrentContext(), lib.eglGetCurrentDisplay()
    surface = lib.eglGetCurrentSurface(0x3059)  # EGL_DRAW
    yield
    if context:
        lib.eglMakeCurrent(display, surface, surface, context)


def opened(width=8, height=8):
    return closing(open_window("headless", WindowConfig(Size(width, height))))


def fill(*colour):
    gl.glClearColor(*colour, 0)
    gl.glClear(gl.GL_COLOR_BUFFER_BIT)


def last_pixel(window):
    pixel = (ctypes.c_ubyte * 4)()
    gl.glReadPixels(window.size.width - 1, window.size.height - 1, 1, 1, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, pixel)
    return tuple(pixel)


def test_closing_one_window_leaves_another_whole():
    with opened() as first:
        fill(1, 0, 0)
        with opened() as second:
            fill(0, 1, 0)
            assert last_pixel(second) == (0, 255, 0, 255)
            first.make_current()
        first.present()
        assert last_pixel(first) == (255, 0, 0, 255)


def test_resizing_keeps_the_context_and_stays_within_the_gpus_limit():
    with opened() as window:
        texture = gl_ints(gl.glGenTextures, 1)[0]
        gl.glBindTexture(gl.GL_TEXTURE_2D, texture)
        side = gl_limit(gl.GL_MAX_RENDERBUFFER_SIZE)
        window.resize(Size(2 * side, 20))
        fill(0, 0, 1)
        assert window.size == (side, 10)
        assert last_pixel(window) == (0, 0, 255, 255)
        assert gl_limit(0x8069) == texture  # GL_TEXTURE_BINDING_2D
        assert gl_limit(0x0D56) == 0  # GL_DEPTH_BITS


def test_a_reset_of_the_gpu_is_an_error():
    with closing(open_offscreen()) as window:
        assert gl_limit(0x8256) == 0x8252  # the reset strategy is to lose the context
        window.present()
        window._context._reset_status = lambda: 0x8255  # no call resets a GPU on purpose
        with pytest.raises(DisplayError, match="context was lost"):
            window.present()


def test_the_device_platform_serves_where_surfaceless_is_missing(monkeypatch):
    assert "device" in egl.egl_platforms()
    monkeypatch.setattr(headless, "egl_platforms", lambda: ["device"])
    with closing(egl.Context(headless._display.__wrapped__(), Size(4, 4))):
        assert Driver.current().es >= (2, 0)
