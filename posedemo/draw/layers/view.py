"""This layer draws what lies behind the people."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from posedemo.config.layers import LAYERS
from posedemo.draw import assets
from posedemo.draw.canvas import DrawProgram, rectangle
from posedemo.draw.layers.base import DrawContext, Layer
from posedemo.draw.painter import Sprite
from posedemo.draw.palette import is_light
from posedemo.draw.silhouettes import resampled
from posedemo.draw.view import ShownHeatmaps, Tile
from posedemo.frame import Frame
from posedemo.geometry import Array, Size, Transform
from posedemo.gl.api import gl
from posedemo.gl.objects import Texture
from posedemo.pose import KEYPOINTS, Mask, body_motion
from posedemo.update import Heatmaps

_HEAT_TEXELS = 256
_BORDER_PX = 2
_BORDER_RGBA = (128, 128, 128, 255)
# Light only shows against the dark, so the video is dimmed behind it.
_BRIGHTNESS_UNDER_LIGHTS = 0.55
_BRIGHTNESS_UNDER_ATTRACT = 0.2
_BACKGROUND_UNDER_ATTRACT = 0.5


def _heat_texels(heatmaps: Heatmaps, joint: str | None) -> Array:
    logits = heatmaps.logits[..., heatmaps.names.index(joint)] if joint else heatmaps.logits.max(axis=2)
    # Colour follows the logit, since PoseNet's scores are all but 1 over much of a body.
    level = np.interp(np.nan_to_num(logits, nan=-99), (-4, 0, 6), (0, 0.42, 1)).astype(np.float32)
    # Enlarging the coarse grid here spares the GPU a cubic filter at every pixel of the window.
    zoom = max(1, _HEAT_TEXELS // max(level.shape))
    fine = cv2.resize(level, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    texels: Array = (np.clip(cv2.GaussianBlur(fine, (0, 0), zoom / 4), 0, 1) * 255).astype(np.uint8)
    return texels


def _on_person(texels: Array, shown: ShownHeatmaps) -> tuple[Array, Transform]:
    """Returns a heatmap's texels and their transform to the frame, with each limb moved to where it is on screen."""
    rows, columns = shown.heatmaps.logits.shape[:2]
    size = Size(*texels.shape[::-1])
    to_frame = Transform.scaling(columns / size.width, rows / size.height).then(shown.heatmaps.to_frame)
    if not (shown.inferred and shown.shown) or shown.inferred.keypoints is shown.shown.keypoints:
        return texels, to_frame
    before = shown.inferred.keypoints[: len(KEYPOINTS)]
    after = shown.shown.keypoints[: len(KEYPOINTS)]
    moved = to_frame.then(body_motion(before, after))
    return resampled(Mask(texels, to_frame, before), after, moved, size), moved


def _square_to(size: Size, transform: Transform) -> Transform:
    return Transform(transform.matrix * (*size, 1))


def _attract_opacity(context: DrawContext) -> float:
    return 0.0 if context.state.photo else context.state.attract


def _covering(image: Image.Image, size: Size) -> Image.Image:
    """Returns the image scaled and cropped to cover `size`, in RGB. Transparent parts become black."""
    return Image.merge("RGB", ImageOps.fit(image, size, Image.Resampling.BILINEAR).split()[:3])


class ViewLayer(Layer):
    """Draws the view's picture: the video, an empty stage, the heatmaps or the network's input."""

    def open(self) -> None:
        self._backdrop = self.own(DrawProgram("quad", "backdrop", "corner"))
        self._heatmap = self.own(DrawProgram("quad", "heatmap", "corner"))
        self._backgrounds: dict[str, Sprite] = {}
        self.callback(self._drop_backgrounds)
        self._heat = self.own(Texture())
        self._input = self.own(Texture(smooth=False))  # This view is there to show the single pixels.
        self._border = self.own(Texture())
        self._border.upload(np.full((1, 1, 4), _BORDER_RGBA, np.uint8))
        self._heat_cache: dict[tuple[Heatmaps, str | None], Array] = {}  # the last picture's texels, by joint

    def draw(self, context: DrawContext) -> None:
        frame = context.state.frame
        picture = context.view.picture
        gl.glDisable(gl.GL_BLEND)  # All of this is opaque, and a software renderer pays for every blended pixel.
        if picture in ("stage", "input") or context.state.look.fit != "cover":
            self._draw_background(context)
        if picture == "video" and frame:
            self._draw_video(context, frame)
        for tile in context.view.inputs.values():
            self._draw_border(context, tile)
        for tile in context.view.inputs.values():
            self._input.upload(tile.image)
            self.painter.picture(context.canvas, self._input, _square_to(self._input.size, tile.place), (1.0,) * 4)
        if picture == "heatmap" and frame:
            self._draw_heatmaps(context, frame)
        gl.glEnable(gl.GL_BLEND)

    def _draw_border(self, context: DrawContext, tile: Tile) -> None:
        """Draws a grey plate a little larger than the tile, which sets its black padding off from the background."""
        rows, columns = tile.image.shape[:2]
        margin = _BORDER_PX / tile.place.scale
        place = rectangle(-margin, -margin, columns + 2 * margin, rows + 2 * margin).then(tile.place)
        self.painter.picture(context.canvas, self._border, place, (1.0,) * 4)

    def _draw_background(self, context: DrawContext) -> None:
        """Draws the background picture or the stage. A plain colour is there already, from clearing the canvas."""
        canvas = context.canvas
        background = context.state.look.background
        if isinstance(background, Path):
            image = assets.background(background)
            if str(background) not in self._backgrounds:
                self._drop_backgrounds(assets.background.cued)
                self._backgrounds[str(background)] = Sprite(self.painter)
            sprite = self._backgrounds[str(background)]
            sprite.update(canvas.size, lambda: _covering(image, canvas.size), image)
            dimming = _attract_opacity(context) if is_light(context.palette.ink) else 0.0
            level = 1 - (1 - _BACKGROUND_UNDER_ATTRACT) * dimming
            sprite.draw(canvas, complex(*canvas.size) / 2, (level, level, level))
        elif background is None and context.view.picture == "stage":
            place = rectangle(0, 0, *canvas.size)
            self.painter.fill(canvas, self._backdrop, place, to_detail=place.then(Transform.scaling(0.5, 0.5)).matrix)

    def _drop_backgrounds(self, keep: Collection[str] = ()) -> None:
        for name in [name for name in self._backgrounds if name not in keep]:
            self._backgrounds.pop(name).close()

    def _draw_video(self, context: DrawContext, frame: Frame) -> None:
        lit = any(LAYERS[name].dims_video for name in context.state.look.effects)
        # A photo is not dimmed, so that its faces stay bright.
        level = _BRIGHTNESS_UNDER_LIGHTS if lit and not context.state.photo else 1.0
        level += (_BRIGHTNESS_UNDER_ATTRACT - level) * _attract_opacity(context)
        tint = (level**1.15, level**1.05, level**0.8, 1.0)  # Dimmed video turns a little blue, like a room at night.
        place = _square_to(frame.size, context.view.to_canvas)
        self.painter.picture(context.canvas, self.painter.frames.get(frame), place, tint)

    def _draw_heatmaps(self, context: DrawContext, frame: Frame) -> None:
        """Draws the video in grey, and each of the heatmaps over it."""
        video = self.painter.blank if frame.image is None else self.painter.frames.get(frame)
        to_video = Transform.scaling(1 / frame.size.width, 1 / frame.size.height)

        def fill(heat: Texture, to_frame: Transform, backdrop: float, opacity: float) -> None:
            video.bind(0)
            heat.bind(1)
            place = to_frame.then(context.view.to_canvas)
            to_detail = to_frame.then(to_video).matrix
            self.painter.fill(
                context.canvas, self._heatmap, place, to_detail=to_detail, heat=1, backdrop=backdrop, opacity=opacity
            )

        fill(self.painter.blank, Transform.scaling(*frame.size), backdrop=1.0, opacity=0.0)
        gl.glEnable(gl.GL_BLEND)
        earlier = self._heat_cache
        self._heat_cache = {}
        for shown in context.view.heatmaps:
            key = (shown.heatmaps, context.view.joint)
            self._heat_cache[key] = earlier[key] if key in earlier else _heat_texels(*key)
            texels, to_frame = _on_person(self._heat_cache[key], shown)
            self._heat.upload(texels)
            fill(self._heat, _square_to(self._heat.size, to_frame), backdrop=0.0, opacity=shown.opacity)
