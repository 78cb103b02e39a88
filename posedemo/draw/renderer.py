"""This module draws a render state, with the layers that config/layers.py lists and the look's shaders.

The picture is drawn once. It goes straight into the window, which spares a copy of every pixel, unless a shader or a
fade has to read it or it is transparent.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable

from posedemo.config import Look
from posedemo.config.isf import cached_isf
from posedemo.config.layers import LAYERS
from posedemo.draw.canvas import Canvas, ResourceOwner, rectangle, reset_state
from posedemo.draw.layers.base import DrawContext, Layer
from posedemo.draw.limb_history import LimbHistory
from posedemo.draw.painter import Painter
from posedemo.draw.palette import palette_of
from posedemo.draw.prominence import Prominence
from posedemo.draw.shaders.chain import ShaderChain, ground
from posedemo.draw.shaders.fade import CrossFade
from posedemo.draw.shaders.library import ShaderLibrary
from posedemo.draw.state import RenderState
from posedemo.draw.target import RenderTarget
from posedemo.draw.text import labels
from posedemo.draw.text.atlas import QuadBatch
from posedemo.draw.text.banner import Banner
from posedemo.draw.view import upright, view_content
from posedemo.geometry import Array, Size
from posedemo.gl.api import check_errors, gl
from posedemo.gl.driver import Driver, gl_limit
from posedemo.gl.objects import FrameTextures, Texture, read_pixels


class Renderer:
    """Draws every picture that the window, a photo, a recording or the web gets."""

    def __init__(self, frames: FrameTextures) -> None:
        self.motion = LimbHistory()
        self._prominence = Prominence()
        self._es3 = Driver.current().es >= (3, 0)
        self._units = min(gl_limit(gl.GL_MAX_TEXTURE_IMAGE_UNITS), 32)
        self._layers: dict[str, Layer] = {}
        self._transparent: RenderTarget | None = None  # A transparent picture is drawn into this.
        self._straight: RenderTarget | None = None
        self._last_context: DrawContext | None = None
        with ResourceOwner() as parts:
            self._painter = parts.own(Painter(frames))
            self._library = parts.own(ShaderLibrary())
            self._fade = parts.own(CrossFade(self._painter, self._library))
            self._banner = parts.own(Banner(self._painter))
            for name, entry in LAYERS.items():
                layer_class = pkgutil.resolve_name(f"{__package__}.layers.{entry.layer}")
                self._layers[name] = parts.own(layer_class(self._painter))
                self._layers[name].open()
            self._parts = parts.pop_all()

    def prepare(self, looks: Iterable[Look], size: Size) -> None:
        """Compiles the looks' shaders and draws each look once, as many drivers finish compiling only then."""
        for look in looks:
            canvas = Canvas(upright(size, look.rotate_deg), 1, 0)
            for path in look.shaders:
                self._library.load(path)
            reset_state(self._es3, self._units)
            with ShaderChain(self._painter, self._library) as chain:
                chain.picture(self._draw_context(RenderState(look=look), canvas, chain), self._draw_shaded)
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, 0)

    def advance(self, state: RenderState, size: Size | None = None, scale: float = 1.0) -> None:
        """Records a state that will not be shown, so that trails, fades and shaders' buffers stay continuous."""
        has_persistent_buffer = any(step.persistent for path in state.look.shaders for step in cached_isf(path).passes)
        if size and (has_persistent_buffer or state.fade < 1):
            self.draw(state, size, scale)
        else:
            self._record(state.redacted())

    def _record(self, state: RenderState) -> RenderState:
        """Adds the state to all that has a memory, and returns it with how prominent each person is."""
        state = self._prominence.added_to(state)
        self._fade.note(state)
        self.motion.advance(state, (state.look, *self._fade.leaving))
        return state

    def draw(self, state: RenderState, size: Size, scale: float) -> None:
        """Draws the state into framebuffer 0, which has `size` pixels, with `scale` pixels to a desktop unit."""
        state = state.redacted()  # After this, no layer, shader or fade can draw what the privacy rule forbids.
        look = state.look
        painter = self._painter
        reset_state(self._es3, self._units if look.shaders or state.fade < 1 else 2)
        state = self._record(state)
        self._last_context = None
        if min(size) < 1:
            return
        if painter.atlas.is_full:
            painter.atlas.clear()
        canvas = Canvas(size, scale, look.rotate_deg)
        shaded_texture = None
        if look.shaders or self._fade.running:
            unrotated = Canvas(canvas.size, scale, 0)

            def picture(chain: ShaderChain, state: RenderState) -> Texture:
                return chain.picture(self._draw_context(state, unrotated, chain), self._draw_shaded)

            shaded_texture = self._fade.mixed(state, canvas.size, picture)
        else:
            self._fade.chain.forget()
        context = self._draw_context(state, canvas, None if shaded_texture else self._fade.chain)
        self._last_context = context
        if look.transparent:
            self._transparent = self._transparent or RenderTarget(size)
            self._transparent.fit(size)
            self._transparent.clear()
        else:
            canvas.clear_window((0.0, 0.0, 0.0, 1.0) if shaded_texture else ground(look))
        if shaded_texture:
            width, height = canvas.size
            painter.picture(canvas, shaded_texture, rectangle(0, height, width, -height), (1.0,) * 4)
        else:
            self._draw_shaded(context)
        self._draw_layers(context, shaded=False)
        if state.master < 1 and not state.photo:
            painter.dim(max(state.master, 0.0), alpha_too=look.transparent)
        if look.transparent and self._transparent:
            canvas.clear_window((0.0, 0.0, 0.0, 1.0))
            painter.copy(self._transparent.texture)
        check_errors()

    def read(self, size: Size) -> Array:
        """Returns the picture that draw() has just made, as RGB, or as straight RGBA if it is transparent."""
        if not (self._last_context and self._last_context.state.look.transparent and self._transparent):
            return read_pixels(size)
        self._straight = self._straight or RenderTarget(size)
        self._straight.fit(size)
        self._straight.bind()
        self._painter.straighten(self._transparent.texture)
        pixels = read_pixels(size, alpha=True)
        gl.glBindFramebuffer(gl.GL_FRAMEBUFFER, 0)
        return pixels

    def annotate(self, recording: bool) -> None:
        """Draws the overlays that only the operator sees. Call it after read(), so that no stream or file has them."""
        context = self._last_context
        if not context:
            return
        state = context.state
        canvas = context.canvas
        if state.operator_notice:
            self._banner.show(context, state.operator_notice)
        if recording or state.keys:
            batch = QuadBatch(self._painter.atlas, canvas.size, canvas.unit_px, context.palette)
            if recording:
                labels.recording(batch, state.time_s)
            if state.keys:
                labels.help_card(batch, state.keys)
            self._painter.draw_batch(canvas, batch)
        check_errors()

    def _draw_context(self, state: RenderState, canvas: Canvas, chain: ShaderChain | None) -> DrawContext:
        """Builds what the layers draw from. With no `chain`, it serves only the layers above the shaders."""
        look = state.look
        view = view_content(state, canvas.size)
        palette = palette_of(look.theme)
        active_chain = chain or self._fade.chain
        people = view.figures(state, palette.people)
        if chain:
            chain.bindings.update(state, people, canvas.size)
        trails = {who: trail for who, trail in self.motion.trails.items() if not view.tiles or who in view.tiles}
        return DrawContext(
            state,
            canvas,
            palette,
            view,
            people,
            trails,
            active_chain.silhouettes,
            active_chain.bindings,
            canvas.size.height,
        )

    def _draw_shaded(self, context: DrawContext) -> None:
        self._draw_layers(context, shaded=True)

    def _draw_layers(self, context: DrawContext, shaded: bool) -> None:
        state = context.state
        for name, entry in LAYERS.items():
            enabled = name in state.look.effects or not entry.key
            hidden_in_photo = state.photo and not entry.in_photo
            if enabled and not hidden_in_photo and entry.shaded == shaded:
                self._layers[name].draw(context)

    def close(self) -> None:
        for target in filter(None, (self._transparent, self._straight)):
            target.close()
        self._parts.close()
