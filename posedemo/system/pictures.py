"""The one loader of picture files: upright and 8 bits deep, however they were saved."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from posedemo.errors import SourceError
from posedemo.geometry import Array
from posedemo.system.names import printable

MAX_PIXELS = 256_000_000
# Pillow's own limit is lower than ours, and lower than what phones take.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_STRIP_PIXELS = 1 << 20  # converting makes several copies, too many of a large picture for a board
HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", re.DOTALL)
# Not ImageOps.exif_transpose: it also rewrites the EXIF block, and fails on tags that some cameras write.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_picture(path: Path, alpha: bool = False, role: str = "") -> Array:
    """RGB, white where it is transparent, or with `alpha` straight RGBA. `role`, as "The mask", leads its errors."""
    with opened_picture(path, role) as picture:
        return pixels(picture, alpha)


@contextmanager
def opened_picture(path: Path, role: str = "") -> Iterator[Image.Image]:
    """Whatever goes wrong with it inside the block becomes a SourceError."""
    name = f"{role} {printable(path)}".lstrip()
    try:
        with Image.open(path) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield picture
    except Image.DecompressionBombError:
        raise SourceError(f"{name} is over the limit of 256 megapixels. Scale it down first.") from None
    except MemoryError:
        raise SourceError(f"{name} is too large for this machine's memory. Scale it down first.") from None
    except UnidentifiedImageError:
        with path.open("rb") as file:
            head = file.read(32)
        if HEIC.match(head):
            raise SourceError(f"{name} is HEIC, which posedemo cannot read. Export it as JPEG.") from None
        fault = "is cut short, damaged or no picture that Pillow reads" if head else "is empty"
        raise SourceError(f"{name} {fault}. Copy it again, or save it as JPEG or PNG.") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        if isinstance(error, OSError) and error.strerror:
            raise SourceError(f"{name} cannot be read: {error.strerror}.") from None
        raise SourceError(f"{name} is cut short or damaged. Copy or save it again.") from None


def pixels(picture: Image.Image, alpha: bool = False) -> Array:
    picture.load()  # first, because this turns a TIFF and removes its tag
    turn = _UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    if turn is not None:
        picture = picture.transpose(turn)
    width, height = picture.size
    rows = max(1, _STRIP_PIXELS // width)
    if height <= rows:
        return _converted(picture, alpha)
    image = np.empty((height, width, 3 + alpha), np.uint8)
    for top in range(0, height, rows):
        image[top : top + rows] = _converted(picture.crop((0, top, width, min(top + rows, height))), alpha)
    return image


def _converted(picture: Image.Image, alpha: bool) -> Array:
    if picture.mode.startswith(("I", "F")):  # deep grey, which convert() would clip to white
        grey, clear = np.asarray(picture), picture.info.get("transparency")
        scale = np.float32(255 if picture.mode == "F" else 1 / 257)
        picture = Image.fromarray((grey * scale).round().clip(0, 255).astype(np.uint8))
        if clear is not None:
            picture.putalpha(Image.fromarray(grey != clear))
    if picture.has_transparency_data and not alpha:
        layer = picture.convert("RGBA")
        picture = Image.new("RGB", layer.size, "white")
        picture.paste(layer, mask=layer)
    mode = "RGBA" if alpha else "RGB"
    return np.asarray(picture if picture.mode == mode else picture.convert(mode))
