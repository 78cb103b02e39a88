"""This module draws a look off screen and unrotated, for its shaders or for a fade."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path

from posedemo.config import Look
from posedemo.draw.canvas import ResourceOwner
from posedemo.draw.layers.base import DrawContext
from posedemo.draw.painter import Painter
from posedemo.draw.palette import rgb
from posedemo.draw.shaders.bindings import ParameterBindings
from posedemo.draw.shaders.library import CompiledShader, ShaderLibrary
from posedemo.draw.shaders.memory import MemoryBudget, pass_sizes
from posedemo.draw.shaders.passes import ShaderPasses
from posedemo.draw.silhouettes import SilhouetteBuilder
from posedemo.draw.target import CLEAR, RenderTarget
from posedemo.errors import DisplayError, PosedemoError
from posedemo.geometry import Size
from posedemo.gl.api import gl
from posedemo.gl.objects import Texture

log = logging.getLogger(__name__)


def ground(look: Look) -> tuple[float, ...]:
    """Returns the RGBA colour to which the look's picture is cleared."""
    if look.transparent:
        return CLEAR
    return (*rgb(look.background if isinstance(look.background, str) else "#000000"), 1.0)


class ShaderChain(ResourceOwner):
    """Draws one look into a texture, and runs its chain of shaders over it."""

    def __init__(self, painter: Painter, library: ShaderLibrary) -> None:
        super().__init__()
        self.bindings = ParameterBindings()
        self.silhouettes = SilhouetteBuilder()
        self.holds_camera = False  # While this is set, the textures may hold camera pixels.
        self._painter = painter
        self._library = library
        self._targets: dict[str, RenderTarget] = {}
        self._running: dict[tuple[Path, int], ShaderPasses] = {}
        self._warned: set[tuple[Path, int]] = set()
        self._made_for: object = None
        self.callback(self.forget)

    def forget(self) -> None:
        """Frees all the textures, including the shaders' persistent buffers."""
        parts: list[RenderTarget | ShaderPasses] = [*self._targets.values(), *self._running.values()]
        for part in parts:
            part.close()
        self._targets = {}
        self._running = {}
        self._made_for = None
        self.holds_camera = False

    def picture(self, context: DrawContext, draw_layers: Callable[[DrawContext], None]) -> Texture:
        """Draws the layers, runs the shaders over them, and returns the result with premultiplied alpha."""
        state = context.state
        size = context.canvas.size
        look = state.look
        if self.holds_camera and not look.shows_camera:
            self.forget()
        self.holds_camera |= look.shows_camera
        # A screenshot asks for the same moment again, which must not advance the shaders.
        moment = (state.time_s, state.frame, list(state.poses), look, size, state.photo)
        if moment != self._made_for:
            self._made_for = moment
            self._target("picture", size).clear(ground(look))
            draw_layers(context)
            self._run_shaders(context)
        return self._targets["picture"].texture

    def _target(self, name: str, size: Size) -> RenderTarget:
        if name not in self._targets:
            self._targets[name] = RenderTarget(size)
        self._targets[name].fit(size)
        return self._targets[name]

    def _run_shaders(self, context: DrawContext) -> None:
        paths = context.state.look.shaders
        keys = [(path, paths[:index].count(path)) for index, path in enumerate(paths)]
        for key in self._running.keys() - keys:
            self._stop(key)
        mask = None
        budget = MemoryBudget(context.canvas.size)
        for key in keys:
            try:
                compiled = self._library.get(key[0])
                if compiled.watchdog.tripped:
                    self._stop(key)
                    continue
                if "maskImage" in compiled.isf.pictures:
                    mask = mask or self._mask(context)
                self._run(self._running.setdefault(key, ShaderPasses(self._painter)), compiled, context, mask, budget)
                self._warned.discard(key)
            except DisplayError:
                raise
            except PosedemoError as error:  # The shader needs too much memory or time, so the show goes on without it.
                if key not in self._warned:
                    log.warning("%s", error)
                self._warned.add(key)
                self._stop(key)

    def _stop(self, key: tuple[Path, int]) -> None:
        passes = self._running.pop(key, None)
        if passes:
            passes.close()

    def _mask(self, context: DrawContext) -> Texture:
        target = self._target("mask", context.canvas.size)
        target.clear()
        for silhouette in context.silhouettes:
            to_canvas = context.view.to_canvas_for(silhouette.id)
            self._painter.body(context.canvas, silhouette.mask, to_canvas, opacity=silhouette.opacity)
        return target.texture

    def _run(
        self,
        passes: ShaderPasses,
        compiled: CompiledShader,
        context: DrawContext,
        mask: Texture | None,
        budget: MemoryBudget,
    ) -> None:
        isf = compiled.isf
        painter = self._painter
        size = context.canvas.size
        look = context.state.look
        values = {
            name: self.bindings.value(f"{isf.path.stem}.{name}", parameter, name in isf.in_pixels, by_name=True)
            for name, parameter in isf.parameters.items()
        }
        sizes = pass_sizes(isf, values, size, painter.longest_px)
        budget.reserve(isf, sizes, compiled.picture_bytes)
        silence = {"audio": painter.silence, "audioFFT": painter.blank}
        pictures = {name: silence[kind] for name, kind in isf.pictures.items() if kind in silence}
        if mask and "maskImage" in isf.pictures:
            pictures["maskImage"] = mask
        onto = picture = self._targets["picture"]
        # A filter replaces the picture, whereas a generator is drawn over it.
        inputs = isf.pictures.keys() - pictures.keys()
        if inputs:
            texture = picture.texture
            if look.transparent:
                straight = self._target("straight", size)
                straight.bind()
                painter.straighten(texture)
                texture = straight.texture
            pictures |= dict.fromkeys(inputs, texture)
            onto = self._target("spare", size)
            onto.clear(ground(look))
        settings = size, [look.param.get(f"{isf.path.stem}.{name}") for name in isf.parameters]
        try:
            with compiled.watchdog.frame(settings):
                passes.run(compiled, values, pictures, sizes, context.state.time_s, onto)
        finally:
            gl.glEnable(gl.GL_BLEND)
            gl.glBlendFunc(gl.GL_ONE, gl.GL_ONE_MINUS_SRC_ALPHA)
        if onto is not picture:
            self._targets |= {"picture": onto, "spare": picture}
