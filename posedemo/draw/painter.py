"""This module holds the drawing operations that layers share, so that each GL program is compiled once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageOps

from posedemo.draw.canvas import CORNERS, Canvas, DrawProgram, Mesh, ResourceOwner, quads, rectangle
from posedemo.draw.lights import LightPainter
from posedemo.draw.palette import Colour
from posedemo.draw.strokes import StrokePainter
from posedemo.draw.text.atlas import GlyphAtlas, QuadBatch
from posedemo.draw.text.typeface import Typeface
from posedemo.geometry import Array, Size, Transform
from posedemo.gl.api import gl
from posedemo.gl.driver import gl_limit
from posedemo.gl.objects import FrameTextures, Texture
from posedemo.pose import Mask

_WHITE = (1.0, 1.0, 1.0)
_UNIT_CANVAS = Canvas(Size(1, 1), 1, 0)
_FLIP_Y = rectangle(0, 1, 1, -1)


class Painter(ResourceOwner):
    """Draws the primitives that layers share: textures, body masks, rings, text, strokes and lights."""

    def __init__(self, frames: FrameTextures) -> None:
        super().__init__()
        self.frames = frames
        self.atlas = GlyphAtlas()
        self.longest_px = gl_limit(gl.GL_MAX_TEXTURE_SIZE)
        with ResourceOwner() as parts:  # If a GL call fails, the parts made so far are closed.
            self.lights = parts.own(LightPainter())
            self.strokes = parts.own(StrokePainter())
            self.square = parts.own(Mesh(CORNERS))
            self._batch_mesh = parts.own(Mesh())
            self._picture = parts.own(DrawProgram("quad", "picture", "corner"))
            self._ring = parts.own(DrawProgram("quad", "ring", "corner"))
            self._batch_program = parts.own(DrawProgram("sheet", "sheet", "corner", "box", "cut", "colour"))
            self._atlas_texture = parts.own(Texture(smooth=False))
            self._cover = parts.own(DrawProgram("quad", "cover", "corner"))
            self._straight = parts.own(DrawProgram("quad", "straight", "corner"))
            self._bodies = {ndim: parts.own(Texture()) for ndim in (2, 3)}  # One is grey, and one has colours.
            self._body_mesh = parts.own(Mesh())
            self.blank = parts.own(Texture())
            self.silence = parts.own(Texture())  # Shaders get this as their audio input.
            self.blank.upload(np.zeros((1, 1, 4), np.uint8))
            self.silence.upload(np.full((1, 1, 4), 128, np.uint8))
            self.enter_context(parts.pop_all())

    def fill(self, canvas: Canvas, shader: DrawProgram, place: Transform, **uniforms: Any) -> None:
        """Draws the unit square, transformed by `place`, with a program that uses quad.vert."""
        self.square.draw(shader, canvas, place=place.matrix, **uniforms)

    def picture(self, canvas: Canvas, texture: Texture, place: Transform, tint: tuple[float, ...]) -> None:
        texture.bind()
        self.fill(canvas, self._picture, place, tint=tint)

    def copy(self, texture: Texture, level: float = 1.0) -> None:
        """Draws the texture over the whole bound target, with its first row at the bottom."""
        self.picture(_UNIT_CANVAS, texture, _FLIP_Y, (float(level),) * 4)

    def straighten(self, texture: Texture) -> None:
        """Replaces the bound target's pixels with the texture's, in straight alpha."""
        texture.bind()
        gl.glDisable(gl.GL_BLEND)
        self.fill(_UNIT_CANVAS, self._straight, _FLIP_Y)
        gl.glEnable(gl.GL_BLEND)

    def dim(self, level: float, alpha_too: bool) -> None:
        """Multiplies the colours of the bound target by `level`."""
        gl.glBlendColor(0, 0, 0, level)
        gl.glBlendFuncSeparate(gl.GL_ZERO, gl.GL_CONSTANT_ALPHA, gl.GL_ZERO, gl.GL_CONSTANT_ALPHA if alpha_too else 1)
        self.copy(self.blank)
        gl.glBlendFunc(gl.GL_ONE, gl.GL_ONE_MINUS_SRC_ALPHA)

    def body(
        self,
        canvas: Canvas,
        mask: Mask,
        to_canvas: Transform,
        shader: DrawProgram | None = None,
        texels: Array | None = None,
        to_detail: Transform | None = None,
        opacity: float = 1.0,
        **uniforms: Any,
    ) -> None:
        """Draws a person's mask in white, or with a program that includes body.glsl.

        Both transforms start from the frame's pixels.
        """
        texels = mask.alpha if texels is None else texels
        texture = self._bodies[texels.ndim]
        # A mask's size changes with every frame, so it fills only a part of the texture, and only that part is drawn.
        # The border keeps filtering from reaching what an earlier mask has left.
        texture.upload_part(cv2.copyMakeBorder(texels, 0, 1, 0, 1, cv2.BORDER_REPLICATE))
        rows, columns = mask.alpha.shape
        self._body_mesh.upload(CORNERS * (columns / texture.size.width, rows / texture.size.height, 0, 0))
        to_frame = Transform.scaling(*texture.size).then(mask.to_frame)
        if to_detail:
            uniforms["to_detail"] = to_frame.then(to_detail).matrix
        softness = min(0.03 + 0.22 / (mask.to_frame.scale * to_canvas.scale), 0.4)
        place = to_frame.then(to_canvas).matrix
        self._body_mesh.draw(shader or self._cover, canvas, place=place, softness=softness, opacity=opacity, **uniforms)

    def ring(
        self,
        canvas: Canvas,
        centre: complex,
        radius_px: float,
        fraction: float,
        colour: Colour,
        background: Colour,
        ticked: bool = False,
    ) -> None:
        """Draws a disc of `background`, with a fraction of its edge lit, clockwise from the top."""
        place = rectangle(centre.real - radius_px, centre.imag - radius_px, 2 * radius_px, 2 * radius_px)
        thickness = min(0.02 + 4.4 * canvas.unit_px / radius_px, 0.3)
        shape = (float(fraction), thickness, 1 / radius_px, float(ticked))
        self.fill(canvas, self._ring, place, shape=shape, colour=colour, ground=background)

    def draw_batch(self, canvas: Canvas, batch: QuadBatch) -> None:
        if batch.rows:
            self._batch_mesh.upload(quads(batch.rows))
            self.draw_batch_mesh(canvas, self._batch_mesh)

    def draw_batch_mesh(self, canvas: Canvas, mesh: Mesh) -> None:
        """Draws a mesh that holds a QuadBatch's rows, which must come from the atlas's current generation."""
        if self.atlas.changed:
            self._atlas_texture.upload(self.atlas.pixels)
            self.atlas.changed = False
        self._atlas_texture.bind()
        mesh.draw(self._batch_program, canvas, atlas_px=tuple(map(float, self._atlas_texture.size)))


class Sprite(Texture):
    """A texture that is made at the size at which it is shown, and made again only when it changes."""

    def __init__(self, painter: Painter) -> None:
        super().__init__()
        self.extent = Size(0, 0)  # This is its size on the canvas. The texture is smaller if the GPU cannot hold that.
        self._painter = painter
        self._cache_key: object = None
        self._original: object = None

    def update(self, cache_key: object, make: Callable[[], Image.Image], original: object = None) -> None:
        """Uploads what `make` returns, if `cache_key` or `original` has changed.

        `original` is compared by identity, since comparing pictures would read every pixel.
        """
        if cache_key != self._cache_key or original is not self._original:
            image = make()
            self.extent = Size(*image.size)
            self._cache_key = cache_key
            self._original = original
            image.thumbnail((self._painter.longest_px,) * 2)
            self.upload(np.asarray(image))

    def draw(self, canvas: Canvas, centre: complex, colour: Colour = _WHITE, opacity: float = 1.0) -> None:
        width, height = self.extent
        place = rectangle(round(centre.real - width / 2), round(centre.imag - height / 2), width, height)
        self._painter.picture(canvas, self, place, tuple(float(part * opacity) for part in (*colour, 1)))


class TextSprite(Sprite):
    """A sprite that shows a block of text in any script."""

    # These leave out the shadow.
    width_px = 0
    height_px = 0

    def set(self, typeface: Typeface, text: str, size_px: float, room_px: complex, shadow: bool = False) -> None:
        """Lays out the text to fit `room_px`, which is width + i height.

        A `shadow` keeps light text legible over video and sparks.
        """

        def make() -> Image.Image:
            ink = typeface.block(text, size_px, room_px.real, room_px.imag)
            self.width_px, self.height_px = ink.size if text else (0, 0)
            cover = ink
            if shadow:
                blur_px = 1 + size_px / 14
                ink = ImageOps.expand(ink, round(2.5 * blur_px))
                cover = ImageChops.screen(ink, ink.filter(ImageFilter.GaussianBlur(blur_px)))
            return Image.merge("RGBa", (ink, ink, ink, cover))

        self.update((typeface, text, size_px, room_px, shadow), make)
