"""Pictures and folders of them, as upright 8-bit RGB."""

from __future__ import annotations

import logging
import re
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from natsort import natsorted, ns
from PIL import ExifTags, Image, UnidentifiedImageError

from posedemo.errors import SourceError
from posedemo.frame import Frame
from posedemo.geometry import Array, Size
from posedemo.sources.playback import PICTURE_S, Clip, Frames, Incomplete
from posedemo.system.clock import Stopwatch
from posedemo.system.names import printable

log = logging.getLogger(__name__)

MAX_PIXELS = 256_000_000
# Pillow's own limit is lower than ours, and lower than what phones take.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

_STRIP_PIXELS = 1 << 20  # converting makes several copies, too many of a large picture for a board
_HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", re.DOTALL)
_SIGNATURES = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM....\0\0|II[*+]\0|MM\0[*+]|RIFF....WEBP|P[1-6]\s+[#\d]"
    rb"|....ftypavif|....jP  |" + _HEIC.pattern,
    re.DOTALL,
)
_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif"}
# Thumbnails and raw originals beside the real picture, which begin as JPEG or TIFF does.
_SIDECARS = {".thm", ".dng", ".cr2", ".nef", ".arw"}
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


def is_picture(head: bytes) -> bool:
    return bool(_SIGNATURES.match(head))


def is_moving(path: Path) -> bool:
    """Whether a file that begins as a picture is a video. A phone's JPEG has further frames, and is not."""
    if path.suffix.lower() in (".mjpg", ".mjpeg"):
        return True
    try:
        with Image.open(path, formats=("GIF", "PNG")) as picture:
            return picture.width * picture.height <= MAX_PIXELS and getattr(picture, "is_animated", False)
    except Exception:
        return False  # reading it as a picture names the fault


def picture_clip(path: Path) -> Clip:
    frame = read_picture(path)

    def frames() -> Frames:
        yield replace(frame, captured_s=time.monotonic())

    return Clip(printable(path.name), frames, 1, [path], seamless=True)


def folder_clip(folder: Path) -> Clip:
    name = printable(folder)
    paths = natsorted(filter(_belongs, sorted(folder.iterdir())), alg=ns.PATH | ns.IGNORECASE)
    if not paths:
        raise SourceError(f"{name} has no pictures. Videos and sub-folders are not read: name one of them.")
    if len(paths) == 1:
        return picture_clip(paths[0])

    def frames() -> Frames:
        shown = 0
        for path in paths:
            try:
                frame = read_picture(path)
            except SourceError as error:
                log.warning("%s", error)
                continue
            yield replace(frame, time_s=shown * PICTURE_S, take=shown)
            shown += 1
        if shown < len(paths):
            raise Incomplete(f"{len(paths) - shown} of the {len(paths)} pictures in {name} could not be read.")

    return Clip(printable(folder.resolve().name), frames, len(paths), paths)


def _belongs(path: Path) -> bool:
    if path.name.startswith(".") or path.suffix.lower() in _SIDECARS or not path.is_file():
        return False
    try:
        return path.suffix.lower() in _SUFFIXES or is_picture(_head(path))
    except OSError:
        return False


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


def read_picture(path: Path) -> Frame:
    watch, name = Stopwatch(), printable(path)
    try:
        with Image.open(path) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image = _upright_rgb(picture)
    except Image.DecompressionBombError:
        raise SourceError(f"{name} is over the limit of 256 megapixels. Scale it down first.") from None
    except MemoryError:
        raise SourceError(f"{name} is too large for this machine's memory. Scale it down first.") from None
    except UnidentifiedImageError:
        head = _head(path)
        if _HEIC.match(head):
            raise SourceError(f"{name} is HEIC, which posedemo cannot read. Export it as JPEG.") from None
        fault = "is cut short, damaged or in a format that Pillow lacks" if head else "is empty"
        raise SourceError(f"{name} {fault}. Copy it again, or save it as JPEG or PNG.") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        if isinstance(error, OSError) and error.strerror:
            raise SourceError(f"Cannot read {name}: {error.strerror}.") from None
        raise SourceError(f"{name} is cut short or damaged. Copy or save it again.") from None
    size = Size(image.shape[1], image.shape[0])
    return Frame(size, image, capture_ms=watch.lap_ms(), file=printable(path.name))


def _upright_rgb(picture: Image.Image) -> Array:
    picture.load()  # first, because this turns a TIFF and removes its tag
    turn = _UPRIGHT.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    if turn is not None:
        picture = picture.transpose(turn)
    width, height = picture.size
    rows = max(1, _STRIP_PIXELS // width)
    if height <= rows:
        return _rgb(picture)
    image = np.empty((height, width, 3), np.uint8)
    for top in range(0, height, rows):
        image[top : top + rows] = _rgb(picture.crop((0, top, width, min(top + rows, height))))
    return image


def _rgb(picture: Image.Image) -> Array:
    if picture.mode.startswith(("I", "F")):  # deep grey, which convert() would clip to white
        scale = np.float32(255 if picture.mode == "F" else 1 / 257)
        picture = Image.fromarray((np.asarray(picture) * scale).round().clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        layer = picture.convert("RGBA")
        picture = Image.new("RGB", layer.size, "white")
        picture.paste(layer, mask=layer)
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    return np.asarray(picture)
