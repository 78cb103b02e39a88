"""A mask on each face: our fox, or the user's picture."""

from __future__ import annotations

import cmath
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from posedemo.draw.canvas import CORNERS, Canvas, Mesh, Owner, Shader, rectangle
from posedemo.draw.figure import Figure
from posedemo.errors import PosedemoError
from posedemo.geometry import Array, Transform
from posedemo.gl.api import gl
from posedemo.gl.objects import Texture

_TEXELS = 512  # a power of two, as ES 2.0 asks of mipmaps
_LIMIT_MEGAPIXELS = 170  # Pillow refuses little more
_COVER = 1.33  # the mask's unit in the head's radii: it has to hide the face
_FOX_BOX = rectangle(-1.4, -1.95, 2.8, 3.4)
_BLINK_EVERY_S = 3.7
_BLINK_S = 0.12


def read_mask(path: Path) -> tuple[Array, float]:
    """Square, premultiplied RGBA texels, and the picture's height for a width of 1."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about size, for which there is a limit below
            with Image.open(path) as opened:
                if opened.width * opened.height > _LIMIT_MEGAPIXELS * 1e6:
                    raise Image.DecompressionBombError
                image = _rgba(ImageOps.exif_transpose(opened) or opened)
    except Image.DecompressionBombError:
        raise PosedemoError(f"The mask {path} has over {_LIMIT_MEGAPIXELS} megapixels. Scale it down.") from None
    except UnidentifiedImageError:
        raise PosedemoError(f"The mask {path} is empty or no picture. Save it as a PNG.") from None
    except (OSError, SyntaxError, ValueError) as error:
        reason = getattr(error, "strerror", None) or f"the file is damaged ({error})"
        raise PosedemoError(f"The mask {path} cannot be read: {reason}.") from None
    if not image.getchannel("A").getbbox():
        raise PosedemoError(f"The mask {path} is wholly transparent, so nothing of it would show.")
    inner = image.convert("RGBa").resize((_TEXELS - 16, _TEXELS - 16), Image.Resampling.BILINEAR)
    # A clear border gives an opaque picture smooth edges.
    return np.pad(np.asarray(inner), ((8, 8), (8, 8), (0, 0))), image.height / image.width


def _rgba(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        grey = np.asarray(image)
        alpha = (grey != image.info.get("transparency", -1)) * np.uint8(255)
        image = Image.fromarray(np.dstack([(grey >> 8).astype(np.uint8), alpha]))
    return image.convert("RGBA")


class Masks(Owner):
    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self._texture: Texture | None = None
        self._box = _FOX_BOX
        if path:
            texels, height = read_mask(path)
            self._box = rectangle(-1.3, -1.3 * height, 2.6, 2.6 * height)
            self._texture = self.own(Texture())
            self._texture.upload(texels)
            gl.glGenerateMipmap(gl.GL_TEXTURE_2D)
            gl.glTexParameteri(gl.GL_TEXTURE_2D, gl.GL_TEXTURE_MIN_FILTER, gl.GL_LINEAR_MIPMAP_LINEAR)
        self._shader = self.own(Shader("quad", "picture" if path else "fox", "corner"))
        self._square = self.own(Mesh(CORNERS))

    def draw(self, canvas: Canvas, figures: list[Figure], time_s: float) -> None:
        if self._texture:
            self._texture.bind()
        for figure in sorted(figures, key=lambda figure: figure.height_px):
            if not (head := figure.head):
                continue
            unit_px, opacity = head.radius_px * _COVER, min(1.0, 2 * head.strength)
            place = (
                self._box.then(Transform.zoom(unit_px, unit_px))
                .then(Transform.turn(cmath.phase(head.up * 1j)))
                .then(Transform.shift(head.centre.real, head.centre.imag))
            )
            eyes_open = min(abs((time_s + 1.3 * figure.id) % _BLINK_EVERY_S - 3) / _BLINK_S, 1.0)
            self._square.draw(
                self._shader,
                canvas,
                place=place.matrix,
                to_detail=self._box.matrix,
                tint=(opacity,) * 4,
                accent=figure.shades.middle,
                state=(1 / unit_px, head.turn, opacity, eyes_open),
            )
