"""This module wraps GL's programs, textures, buffers and framebuffers, and uploads frames as textures."""

from __future__ import annotations

import ctypes
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import cv2
import numpy as np

from posedemo.errors import DisplayError
from posedemo.frame import Frame
from posedemo.geometry import Array, Size
from posedemo.gl.api import check_errors, gl, gl_ints
from posedemo.gl.driver import gl_limit
from posedemo.gl.glsl import shader_text
from posedemo.system.memory import release_free_memory

_SHADER_KINDS = {"vert": gl.GL_VERTEX_SHADER, "frag": gl.GL_FRAGMENT_SHADER, "comp": gl.GL_COMPUTE_SHADER}
_FORMATS = {1: gl.GL_LUMINANCE, 3: gl.GL_RGB, 4: gl.GL_RGBA}
_GROWTH_PX = 64
_LONGEST_LOG = 1 << 16


class GlObject:
    """The base of objects that GL allocates. Each must be closed explicitly, and `alive` counts the open ones."""

    alive: ClassVar[int] = 0

    def __init__(self, name: int) -> None:
        self.name = name
        GlObject.alive += 1

    def close(self) -> None:
        if self.name:
            self._delete()
            self.name = 0
            GlObject.alive -= 1

    def _delete(self) -> None:
        raise NotImplementedError


class ShaderBuildError(DisplayError):
    """Raised when the driver cannot compile or link a program."""

    def __init__(self, files: Iterable[str], file: str, log: str) -> None:
        """`file` names the shader that did not compile, and is empty if linking failed."""
        reason = re.sub(r"\s+", " ", log)[:300]
        super().__init__(f"The GL driver refused {' and '.join(files)}: {reason}")
        self.file = file
        self.log = log


def _info_log(read: Any, name: int) -> str:
    log = ctypes.create_string_buffer(_LONGEST_LOG)
    read(name, len(log), None, log)
    return log.value.decode(errors="replace")


def _set_uniform(location: int, value: Any) -> None:
    if not isinstance(value, np.ndarray):
        parts = value if isinstance(value, tuple) else (value,)
        kind = "i" if set(map(type, parts)) <= {int, bool} else "f"
        getattr(gl, f"glUniform{len(parts)}{kind}")(location, *parts)
    elif value.shape == (3, 3):
        gl.glUniformMatrix3fv(location, 1, False, value.astype(np.float32).tobytes("F"))
    else:
        gl.glUniform4fv(location, value.size // 4, value.astype(np.float32).tobytes())


class Program(GlObject):
    """A linked GL program.

    It is built from files in shaders/, such as "draw/quad.vert" and "draw/ring.frag", or from their source in `texts`.
    """

    _compiler_is_loaded: ClassVar[bool] = False

    def __init__(
        self, *files: str, defines: Mapping[str, int] | None = None, texts: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(gl.glCreateProgram())
        self._locations: dict[str, int] = {}
        self._uniforms: dict[str, object] = {}  # GL keeps these values for the program, so they are not set again.
        Program._compiler_is_loaded = True
        logs = []
        shaders = []
        for file in files:
            shader = gl.glCreateShader(_SHADER_KINDS[file.rpartition(".")[2]])
            text = texts[file] if texts else shader_text(file, defines or {})
            gl.glShaderSource(shader, 1, ctypes.byref(ctypes.c_char_p(text.encode())), None)
            gl.glCompileShader(shader)
            if not gl_ints(gl.glGetShaderiv, shader, gl.GL_COMPILE_STATUS)[0]:
                logs.append((file, _info_log(gl.glGetShaderInfoLog, shader)))
            gl.glAttachShader(self.name, shader)
            shaders.append(shader)
        gl.glLinkProgram(self.name)
        for shader in shaders:  # The driver keeps a shader's source and syntax tree for as long as it is attached.
            gl.glDetachShader(self.name, shader)
            gl.glDeleteShader(shader)
        if not self.query(gl.GL_LINK_STATUS):
            file, log = logs[0] if logs else ("", _info_log(gl.glGetProgramInfoLog, self.name))
            self.close()
            raise ShaderBuildError(files, file, log)

    @staticmethod
    def release_compiler() -> None:
        """Frees the driver's shader compiler, if a program was built since the last call. The next build reloads it."""
        if Program._compiler_is_loaded:
            Program._compiler_is_loaded = False
            gl.glReleaseShaderCompiler()
            release_free_memory()

    def query(self, parameter: int) -> int:
        """Returns a value of glGetProgramiv, such as GL_LINK_STATUS."""
        return gl_ints(gl.glGetProgramiv, self.name, parameter)[0]

    def attribute(self, name: str) -> int:
        """Returns the location of a vertex attribute."""
        return int(gl.glGetAttribLocation(self.name, name.encode()))

    def location(self, uniform: str) -> int:
        if uniform not in self._locations:
            self._locations[uniform] = gl.glGetUniformLocation(self.name, uniform.encode())
        return self._locations[uniform]

    def use(self, **uniforms: Any) -> None:
        """Makes the program current and sets uniforms: ints, floats, tuples of either, and 3x3 or 4-column arrays."""
        gl.glUseProgram(self.name)
        for name, value in uniforms.items():
            comparable = value.tobytes() if isinstance(value, np.ndarray) else value
            if comparable != self._uniforms.get(name):
                self._uniforms[name] = comparable
                _set_uniform(self.location(name), value)

    def _delete(self) -> None:
        gl.glDeleteProgram(self.name)


def _size_and_layout(image: Array) -> tuple[Size, int]:
    return Size(image.shape[1], image.shape[0]), _FORMATS[image.shape[2] if image.ndim == 3 else 1]


class Texture(GlObject):
    """A 2D texture that clamps at its edges. It is filtered linearly if `smooth`, and else by nearest texel."""

    def __init__(self, smooth: bool = True) -> None:
        super().__init__(gl_ints(gl.glGenTextures, 1)[0])
        self.size = Size(0, 0)
        self._format = 0
        self.bind()
        for parameter in (gl.GL_TEXTURE_MIN_FILTER, gl.GL_TEXTURE_MAG_FILTER):
            gl.glTexParameteri(gl.GL_TEXTURE_2D, parameter, gl.GL_LINEAR if smooth else gl.GL_NEAREST)
        for parameter in (gl.GL_TEXTURE_WRAP_S, gl.GL_TEXTURE_WRAP_T):
            gl.glTexParameteri(gl.GL_TEXTURE_2D, parameter, gl.GL_CLAMP_TO_EDGE)

    def bind(self, unit: int = 0) -> None:
        gl.glActiveTexture(gl.GL_TEXTURE0 + unit)
        gl.glBindTexture(gl.GL_TEXTURE_2D, self.name)

    def upload(self, image: Array) -> None:
        """Uploads uint8 pixels with 1, 3 or 4 channels, top row first.

        Storage is reused while the shape is the same.
        """
        size, layout = _size_and_layout(image)
        if (size, layout) != (self.size, self._format):
            self._allocate(size, layout)
        self._write(image)

    def upload_part(self, image: Array) -> None:
        """Uploads pixels into the first rows and columns. The storage only grows, so a changing size costs nothing."""
        size, layout = _size_and_layout(image)
        fits = size.width <= self.size.width and size.height <= self.size.height
        if not fits or layout != self._format:
            sides = (math.ceil(max(pair) / _GROWTH_PX) * _GROWTH_PX for pair in zip(size, self.size, strict=True))
            self._allocate(Size(*sides), layout)
        self._write(image)

    def _allocate(self, size: Size, layout: int) -> None:
        self.bind()
        gl.glTexImage2D(gl.GL_TEXTURE_2D, 0, layout, *size, 0, layout, gl.GL_UNSIGNED_BYTE, None)
        check_errors()
        self.size = size
        self._format = layout

    def _write(self, image: Array) -> None:
        size, layout = _size_and_layout(image)
        pixels = np.ascontiguousarray(image)
        self.bind()
        gl.glPixelStorei(gl.GL_UNPACK_ALIGNMENT, 1)
        gl.glTexSubImage2D(gl.GL_TEXTURE_2D, 0, 0, 0, *size, layout, gl.GL_UNSIGNED_BYTE, pixels.ctypes.data)

    def _delete(self) -> None:
        gl.glDeleteTextures(1, ctypes.byref(ctypes.c_uint(self.name)))


class Buffer(GlObject):
    """A GL buffer object for one target, such as GL_ARRAY_BUFFER."""

    def __init__(self, target: int) -> None:
        super().__init__(gl_ints(gl.glGenBuffers, 1)[0])
        self.target = target

    def bind(self) -> None:
        gl.glBindBuffer(self.target, self.name)

    def upload(self, data: Array, usage: int = gl.GL_STREAM_DRAW) -> None:
        self.bind()
        contiguous = np.ascontiguousarray(data)
        gl.glBufferData(self.target, data.nbytes, contiguous.ctypes.data, usage)
        check_errors()

    def _delete(self) -> None:
        gl.glDeleteBuffers(1, ctypes.byref(ctypes.c_uint(self.name)))


class Framebuffer(GlObject):
    """A framebuffer object that draws into an RGBA texture of its own."""

    def __init__(self, size: Size) -> None:
        super().__init__(gl_ints(gl.glGenFramebuffers, 1)[0])
        self.texture = Texture()
        self.texture.upload(np.zeros((size.height, size.width, 4), np.uint8))
        self.bind()
        gl.glFramebufferTexture2D(gl.GL_FRAMEBUFFER, gl.GL_COLOR_ATTACHMENT0, gl.GL_TEXTURE_2D, self.texture.name, 0)

    def bind(self) -> None:
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, self.name)
        gl.glViewport(0, 0, *self.texture.size)

    def _delete(self) -> None:
        gl.glDeleteFramebuffers(1, ctypes.byref(ctypes.c_uint(self.name)))
        self.texture.close()


def read_pixels(size: Size, alpha: bool = False) -> Array:
    """Returns the bound framebuffer's pixels as RGB or RGBA, top row first."""
    pixels = np.empty((size.height, size.width, 4), np.uint8)
    gl.glReadPixels(0, 0, *size, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, pixels.ctypes.data)
    # The result is contiguous, since NumPy would copy a view that skips the alpha three bytes at a time.
    picture = pixels if alpha else cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    return cv2.flip(picture, 0, picture)


class FrameTextures:
    """Uploads each frame once, for both drawing and inference.

    It has two textures, so that the window can move on while slow inference still reads an older frame.
    """

    def __init__(self) -> None:
        self._textures = (Texture(), Texture())
        self._frames: list[Frame | None] = [None, None]
        self._held = 1
        self._rgba: Array | None = None  # It is kept, since fresh pages would cost more than the conversion.
        self._longest_px = gl_limit(gl.GL_MAX_TEXTURE_SIZE)

    def get(self, frame: Frame, hold: bool = False) -> Texture:
        """Returns the frame's texture. With `hold`, it is not overwritten until another frame is held."""
        if frame not in self._frames:
            image = frame.image
            assert image is not None
            if max(image.shape[:2]) > self._longest_px:
                width, height = (max(1, side * self._longest_px // max(frame.size)) for side in frame.size)
                image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
            # GPUs keep four bytes a pixel, and OpenCV adds the fourth several times faster than Mesa does.
            self._rgba = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA, self._rgba)
            self._textures[1 - self._held].upload(self._rgba)
            self._frames[1 - self._held] = frame
        slot = self._frames.index(frame)
        if hold:
            self._held = slot
        return self._textures[slot]

    def close(self) -> None:
        for texture in self._textures:
            texture.close()
