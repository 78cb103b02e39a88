"""This module compiles ISF shaders, and compiles them again when their files change."""

from __future__ import annotations

import ctypes
import logging
import re
import time
from contextlib import closing
from ctypes import byref
from pathlib import Path

import numpy as np

from posedemo.config.isf import IsfShader, read_isf, stamp
from posedemo.draw.assets import imported_pictures
from posedemo.draw.canvas import ResourceOwner
from posedemo.draw.shaders.memory import checked_picture_bytes
from posedemo.draw.shaders.translation import translated, uniform_name
from posedemo.draw.shaders.watchdog import ShaderWatchdog
from posedemo.errors import PosedemoError
from posedemo.gl.api import gl
from posedemo.gl.driver import Driver, gl_limit
from posedemo.gl.objects import Program, ShaderBuildError, Texture
from posedemo.system.names import printable

_POLL_EVERY_S = 0.25
_NUMERIC_TYPES = {gl.GL_INT, gl.GL_FLOAT, *range(gl.GL_FLOAT_VEC2, gl.GL_FLOAT_MAT4 + 1)}
_CLOCKS = ("TIME", "TIMEDELTA", "FRAMEINDEX", "DATE")
log = logging.getLogger(__name__)


def _program(isf: IsfShader, index: int) -> Program:
    """Compiles one pass in the oldest version of GLSL ES that accepts it.

    If none does, the error that is furthest into the file is reported, since that is the real mistake.
    """
    errors = []
    es = Driver.current().es
    vertex = f"{isf.path.stem}.vert"
    fragment = f"{isf.path.stem}.frag"
    versions = [100]
    if es >= (3, 0):
        versions.append(310 if es >= (3, 1) else 300)
    for version in versions:
        stages = {vertex: translated(isf, True, version, index), fragment: translated(isf, False, version, index)}
        try:
            return Program(*stages, texts={name: glsl.text for name, glsl in stages.items()})
        except ShaderBuildError as build_error:
            lines = build_error.log.strip().splitlines() or ["the driver gives no reason"]
            reason = next((line for line in lines if "error" in line.lower()), lines[0])
            match = re.search(r"\b\d+[:(](\d+)\)?(?:\(\d+\))?\s*:\s*(?:error:?\s*)?(.*)", reason)
            line = max(int(match[1]) - stages[build_error.file].added_lines, 0) if match and build_error.file else 0
            path = isf.path.with_suffix(".vs") if build_error.file == vertex else isf.path
            where = printable(path) + (f", line {line}" if line else "")
            errors.append((build_error.file != vertex, line, f"{where}: {(match[2] if match else reason)[:300]}"))
    raise PosedemoError(f"The shader {max(errors, key=lambda entry: entry[:2])[2]}")


def _refuse_undeclared_inputs(isf: IsfShader, program: Program) -> None:
    """Raises PosedemoError if the program has a sampler or block that its header does not declare.

    It would read whatever is bound, which may be the camera's picture.
    """
    es = Driver.current().es
    declared = {uniform_name(name) for name in isf.textures}
    undeclared = []
    name = ctypes.create_string_buffer(256)
    kind = ctypes.c_uint()
    count = ctypes.c_int()
    for index in range(program.query(gl.GL_ACTIVE_UNIFORMS)):
        gl.glGetActiveUniform(program.name, index, len(name), None, byref(count), byref(kind), name)
        if kind.value not in _NUMERIC_TYPES and name.value.decode() not in declared:
            undeclared.append(name.value.decode())
    if es >= (3, 0) and program.query(gl.GL_ACTIVE_UNIFORM_BLOCKS):
        undeclared.append("a uniform block")
    if es >= (3, 1):
        gl.glGetProgramInterfaceiv(program.name, gl.GL_SHADER_STORAGE_BLOCK, gl.GL_ACTIVE_RESOURCES, byref(count))
        undeclared += ["a storage block"] * count.value
    if undeclared:
        raise PosedemoError(
            f"The shader {printable(isf.path)} reads {undeclared[0]}, which its header does not declare."
        )


class PassInputs:
    """Lists what one pass's program really reads, which is all that has to be set for it."""

    def __init__(self, isf: IsfShader, program: Program) -> None:
        def reads(uniform: str) -> bool:
            return program.location(uniform) >= 0

        self.corner = program.attribute("isf_corner")
        self.uniforms = list(filter(reads, [*map(uniform_name, isf.parameters), *_CLOCKS]))
        self.sampled = [name for name in isf.textures if reads(uniform_name(name))]
        self.measured = [name for name in isf.textures if reads(f"_{name}_imgSize") or reads(f"_{name}_imgRect")]


class CompiledShader(ResourceOwner):
    """Holds one version of a shader on the GPU: a program for each pass, and the pictures that it imports."""

    def __init__(self, isf: IsfShader) -> None:
        super().__init__()
        self.isf = isf
        self.imported = {}
        self.picture_bytes = checked_picture_bytes(isf)
        self.watchdog = ShaderWatchdog(isf.path)
        with ResourceOwner() as parts:
            self.programs = [parts.own(_program(isf, index)) for index in range(len(isf.passes))]
            self.inputs = [PassInputs(isf, program) for program in self.programs]
            for program in self.programs:
                _refuse_undeclared_inputs(isf, program)
            for name, file in imported_pictures(isf).items():
                image = file.read()
                image.thumbnail((gl_limit(gl.GL_MAX_TEXTURE_SIZE),) * 2)
                self.imported[name] = parts.own(Texture())
                self.imported[name].upload(np.asarray(image)[::-1])  # ISF counts rows from the bottom.
            self.enter_context(parts.pop_all())


class ShaderLibrary:
    """Compiles shaders by their paths, and keeps the last good version of each."""

    def __init__(self) -> None:
        self._compiled: dict[Path, CompiledShader] = {}
        self._stamps: dict[Path, object] = {}
        self._polled_s: dict[Path, float] = {}

    def load(self, path: Path) -> CompiledShader:
        """Returns the shader, and compiles it if its files have changed.

        If that fails, it returns the last good version, or raises PosedemoError if there is none.
        """
        last = self._compiled.get(path)
        self._polled_s[path] = time.monotonic()
        stamps = self._stamps_of(path, last)
        if last and stamps == self._stamps[path]:
            return last
        self._stamps[path] = stamps
        try:
            new = self._compiled[path] = CompiledShader(read_isf(path))
        except PosedemoError as error:
            if not last:
                raise PosedemoError(str(error)) from None
            log.warning("%s. The last good one stays.", str(error).rstrip("."))
            return last
        self._stamps[path] = [*stamps[:2], *self._stamps_of(path, new)[2:]]
        if last:
            with closing(last):
                log.info("Read the shader %s again.", printable(path))
        return new

    def get(self, path: Path) -> CompiledShader:
        """Returns the shader as load() does, but checks its files only a few times a second."""
        if path in self._compiled and time.monotonic() - self._polled_s[path] < _POLL_EVERY_S:
            return self._compiled[path]
        return self.load(path)

    @staticmethod
    def _stamps_of(path: Path, compiled: CompiledShader | None) -> list[object]:
        imported = compiled.isf.imported.values() if compiled else ()
        return [stamp(file) for file in (path, path.with_suffix(".vs"), *imported)]

    def close(self) -> None:
        for compiled in self._compiled.values():
            compiled.close()
