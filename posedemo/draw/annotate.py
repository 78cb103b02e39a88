"""This module draws skeletons and ids on a picture without GL. The window lays out the same strokes and badges."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from typing import overload

import cv2
import numpy as np
from PIL import Image

from posedemo.config import InferenceConfig
from posedemo.config.theme import Theme
from posedemo.draw.figure import figures, unit
from posedemo.draw.palette import palette_of
from posedemo.draw.prominence import first_opacity
from posedemo.draw.skeleton import RIM_OPACITY, Stroke, skeleton_strokes
from posedemo.draw.text import labels
from posedemo.draw.text.atlas import GlyphAtlas, QuadBatch
from posedemo.draw.view import layout_unit_px
from posedemo.geometry import Array, Size, Transform
from posedemo.pose import Pose
from posedemo.system.pictures import Picture, rgb_pixels

_THINNEST_PX = 0.7  # This is the least radius of a stroke, as in stroke.vert.


@overload
def annotate(image: Array, poses: Iterable[Pose], *, threshold: float = ..., faces: bool = ...) -> Array: ...


@overload
def annotate(
    image: Image.Image | str | os.PathLike[str], poses: Iterable[Pose], *, threshold: float = ..., faces: bool = ...
) -> Image.Image: ...


def annotate(
    image: Picture, poses: Iterable[Pose], *, threshold: float = InferenceConfig.threshold, faces: bool = False
) -> Array | Image.Image:
    """Returns a new picture with each person's skeleton and id on it, as the window draws them.

    An RGB array gives an array. A path or a Pillow picture gives a Pillow picture.
    """
    people = list(poses) if isinstance(poses, Iterable) else None
    if people is None or not all(isinstance(pose, Pose) for pose in people):
        raise ValueError("poses has to be a list of poses, as Estimator gives it")
    pixels = rgb_pixels(image).copy()
    size = Size(pixels.shape[1], pixels.shape[0])
    palette = palette_of(Theme())
    opacities = {pose.id: first_opacity(pose) for pose in people}
    drawn = figures(people, threshold, Transform.translation(0, 0), palette.people, opacities)
    for stroke in skeleton_strokes(drawn, size, "marked" if faces else "bare"):
        _draw_stroke(pixels, stroke)
    atlas = GlyphAtlas()
    batch = QuadBatch(atlas, size, layout_unit_px(size, scale=1.0), palette)
    labels.badges(batch, drawn, [figure.top(masked=False) for figure in drawn])
    for quad in batch.rows:
        _draw_quad(pixels, quad, atlas.pixels)
    return pixels if isinstance(image, np.ndarray) else Image.fromarray(pixels)


def _region(pixels: Array, left: float, top: float, right: float, bottom: float) -> tuple[Array, Array, Array]:
    """Returns the part of the picture within a box, and the x and y of its pixels' centres as a row and a column."""
    height, width = pixels.shape[:2]
    first_x, last_x = (min(max(side, 0), width) for side in (math.floor(left), math.ceil(right)))
    first_y, last_y = (min(max(side, 0), height) for side in (math.floor(top), math.ceil(bottom)))
    xs = np.arange(first_x, last_x, dtype=np.float32) + 0.5
    ys = np.arange(first_y, last_y, dtype=np.float32) + 0.5
    return pixels[first_y:last_y, first_x:last_x], xs[None], ys[:, None]


def _blend(region: Array, channels: Sequence[Array], alpha: Array) -> None:
    """Paints over the region. The paint's red, green and blue are from 0 to 1, and premultiplied by its alpha."""
    kept = 1 - alpha
    for number, paint in enumerate(channels):
        region[..., number] = region[..., number] * kept + (255 * paint + 0.5)


def _draw_stroke(pixels: Array, stroke: Stroke) -> None:
    """Draws one stroke from each pixel's distance to its centre line, as stroke.vert and bone.frag do."""
    x0, y0, x1, y1, start_px, end_px, ring_px, white, *colour, strength = stroke
    start_px = max(start_px, _THINNEST_PX)
    end_px = max(end_px, _THINNEST_PX)
    reach_px = ring_px + 1.3 * max(start_px, end_px) + 1.5
    region, xs, ys = _region(
        pixels, min(x0, x1) - reach_px, min(y0, y1) - reach_px, max(x0, x1) + reach_px, max(y0, y1) + reach_px
    )
    if not region.size:
        return
    line = complex(x1 - x0, y1 - y0)
    direction = unit(line)
    along = (xs - x0) * direction.real + (ys - y0) * direction.imag
    across = (ys - y0) * direction.real - (xs - x0) * direction.imag
    radius_px = start_px + (end_px - start_px) * ((along + reach_px) / (abs(line) + 2 * reach_px)).clip(0, 1)
    away_px = abs(cv2.magnitude(along - along.clip(0, abs(line)), across) - ring_px)

    body = (radius_px - away_px + 0.5).clip(0, 1)
    rim = (1 - (away_px - radius_px) / (1.5 + 0.3 * radius_px)).clip(0, 1) * RIM_OPACITY
    core = (radius_px * white - away_px + 0.5).clip(0, 1) if white else 0.0
    channels = [(level + (1 - level) * core) * body * strength for level in colour]
    _blend(region, channels, np.maximum(body, rim) * strength)


def _draw_quad(pixels: Array, quad: Sequence[float], atlas: Array) -> None:
    """Paints a rectangle through a part of the glyph atlas, as sheet.vert and sheet.frag do."""
    left, top, right, bottom, u0, v0, u1, v1, *colour, opacity = quad
    region, xs, ys = _region(pixels, left, top, right, bottom)
    if region.size:
        columns = (u0 + (xs - left) * (u1 - u0) / (right - left)).astype(int)
        rows = (v0 + (ys - top) * (v1 - v0) / (bottom - top)).astype(int)
        alpha = atlas[rows, columns] * (opacity / 255)
        _blend(region, [level * alpha for level in colour], alpha)
