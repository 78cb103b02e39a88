"""This module runs the passes of one ISF shader, and keeps its buffers."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import closing
from functools import partial

from posedemo.config.isf import IsfPass, IsfShader
from posedemo.config.parameters import ParameterValue
from posedemo.draw.painter import Painter
from posedemo.draw.shaders.library import CompiledShader
from posedemo.draw.shaders.memory import textures_per_buffer
from posedemo.draw.shaders.translation import uniform_name
from posedemo.draw.target import RenderTarget
from posedemo.geometry import Size
from posedemo.gl.api import gl
from posedemo.gl.objects import Texture

_TIME_WRAPS_S = 4 * 3600  # Beyond this, a float would be too coarse for smooth motion.
_MAX_STEP_S = 0.25
_LARGEST_INT = 2**31 - 1


def _typed(kind: str, value: ParameterValue) -> object:
    """Converts a parameter's value to the type of its uniform."""
    if isinstance(value, tuple):
        return tuple(map(float, value))
    if kind == "long":
        return round(min(max(value, -_LARGEST_INT), _LARGEST_INT))
    return float(value) if kind == "float" else int(value >= 0.5)


def _as_floats(size: Size) -> tuple[float, float]:
    return float(size.width), float(size.height)


class ShaderPasses:
    """Runs one shader of a chain, and holds the buffers that it keeps between frames."""

    def __init__(self, painter: Painter) -> None:
        self._painter = painter
        # In each list, the target that was written last comes first.
        self._buffers: dict[tuple[str, bool], list[RenderTarget]] = {}
        self._frame_index = 0
        self._time_s = 0.0

    def run(
        self,
        compiled: CompiledShader,
        values: Mapping[str, ParameterValue],
        pictures: Mapping[str, Texture],
        all_sizes: list[Size],
        time_s: float,
        onto: RenderTarget,
    ) -> None:
        """Lays the shader's picture over what `onto` holds. Raises PosedemoError if that takes far too long."""
        isf = compiled.isf
        now = time.localtime()
        buffers = self._prepare_buffers(isf, all_sizes)
        uniforms = {uniform_name(name): _typed(isf.parameters[name].type, value) for name, value in values.items()}
        uniforms.update(
            TIME=float(time_s % _TIME_WRAPS_S),
            TIMEDELTA=float(min(max(time_s - self._time_s, 0), _MAX_STEP_S) if self._frame_index else 0),
            FRAMEINDEX=self._frame_index,
            DATE=tuple(map(float, (*now[:3], now.tm_hour * 3600 + now.tm_min * 60 + now.tm_sec + time.time() % 1))),
        )
        self._frame_index = self._frame_index + 1
        self._time_s = time_s
        textures = {**pictures, **compiled.imported, **{name: pair[0].texture for name, pair in buffers.items()}}
        for index, step in enumerate(isf.passes):
            if step.target:
                pair = buffers[step.target]
                textures[step.target] = pair[0].texture if len(pair) > 1 else self._painter.blank
                pair.reverse()
                pair[0].fit(all_sizes[index])
                gl.glDisable(gl.GL_BLEND)
                self._draw(compiled, index, uniforms, textures, pair[0])
                textures[step.target] = pair[0].texture
            elif index == len(isf.passes) - 1:
                self._blend_straight()
                self._draw(compiled, index, uniforms, textures, onto)
        last = isf.passes[-1].target
        if last:
            self._blend_straight()
            onto.bind()
            self._painter.copy(buffers[last][0].texture)

    @staticmethod
    def _blend_straight() -> None:
        gl.glEnable(gl.GL_BLEND)
        gl.glBlendFuncSeparate(gl.GL_SRC_ALPHA, gl.GL_ONE_MINUS_SRC_ALPHA, gl.GL_ONE, gl.GL_ONE_MINUS_SRC_ALPHA)

    def _draw(
        self,
        compiled: CompiledShader,
        index: int,
        shared: Mapping[str, object],
        textures: Mapping[str, Texture],
        target: RenderTarget,
    ) -> None:
        program = compiled.programs[index]
        inputs = compiled.inputs[index]
        uniforms = {name: shared[name] for name in inputs.uniforms}
        uniforms["RENDERSIZE"] = _as_floats(target.texture.size)
        for unit, name in enumerate(inputs.sampled):
            textures[name].bind(unit)
            uniforms[uniform_name(name)] = unit
        for name in inputs.measured:
            size = _as_floats(textures[name].size)
            uniforms |= {f"_{name}_imgSize": size, f"_{name}_imgRect": (0.0, 0.0, *size)}
        program.use(**uniforms)
        target.bind()
        attributes = [inputs.corner] if inputs.corner >= 0 else []
        compiled.watchdog.draw(partial(self._painter.square.submit, attributes), target.texture.size)

    def _prepare_buffers(self, isf: IsfShader, all_sizes: list[Size]) -> dict[str, list[RenderTarget]]:
        """Returns the textures of each buffer, and makes or resizes them as needed."""
        counts = textures_per_buffer(isf)
        wanted: dict[str, tuple[IsfPass, Size]] = {}
        for step, size in zip(isf.passes, all_sizes, strict=True):
            if step.target:
                wanted[step.target] = step, size
        old = self._buffers
        self._buffers = {}
        for name, (step, size) in wanted.items():
            pair = self._buffers[name, step.is_float] = old.pop((name, step.is_float), [])
            while len(pair) < counts[name]:
                pair.append(RenderTarget(size, step.is_float))
            # A persistent buffer keeps its content through a resize.
            if step.persistent and pair[0].texture.size != size:
                with closing(pair[0]) as before:
                    pair[0] = RenderTarget(size, step.is_float)
                    gl.glDisable(gl.GL_BLEND)
                    self._painter.copy(before.texture)
        for pair in old.values():
            for target in pair:
                target.close()
        return {name: pair for (name, _), pair in self._buffers.items()}

    def close(self) -> None:
        for pair in self._buffers.values():
            for target in pair:
                target.close()
        self._buffers = {}
