"""Video files, through OpenCV's FFmpeg."""

from __future__ import annotations

import logging
import os
import shlex
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2

from posedemo.errors import SourceError
from posedemo.frame import Frame
from posedemo.geometry import Size
from posedemo.sources.playback import Clip, Frames
from posedemo.system.clock import Stopwatch
from posedemo.system.names import printable

log = logging.getLogger(__name__)

_MOST_BAD_FRAMES = 1000  # in a row; OpenCV reports a damaged frame just as it reports the end


def video_clip(path: Path) -> Clip:
    with path.open("rb") as file:
        if _promised_bytes(file) > path.stat().st_size:
            raise SourceError(
                f"{printable(path)} is cut short. Copy it again, "
                f"or try to save what is there with: ffmpeg -i {shlex.quote(printable(path))} -c copy saved.mkv"
            )
    with closing(_frames(path)) as frames, _opened(path) as capture:
        next(frames)
        length = _listed_frames(capture)
    return Clip(printable(path.name), lambda: _frames(path), length or None, [path])


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise SourceError(f"Cannot read {printable(path)}: {error.strerror}.") from None
    with file:
        # FFmpeg would take a colon in the name for a protocol, % for a pattern, and believe the extension.
        capture = cv2.VideoCapture(f"/proc/self/fd/{file.fileno()}", cv2.CAP_FFMPEG)
        try:
            if not capture.isOpened():
                raise SourceError(
                    f"{printable(path)} holds no video, picture or recording of poses, or is cut short or damaged."
                )
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # the default differs between versions
            yield capture
        finally:
            capture.release()


def _listed_frames(capture: cv2.VideoCapture) -> int:
    return max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))


def _stretch(capture: cv2.VideoCapture) -> tuple[float, float]:
    """What makes the upright frame's pixels square, as camcorders' and DVDs' are not."""
    across, down = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
    ratio = across / down if down > 0 and 0.25 <= across / down <= 4 else 1
    return (1, ratio) if capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 else (ratio, 1)


def _frames(path: Path) -> Frames:
    name = printable(path)
    with _opened(path) as capture:
        listed, fps = _listed_frames(capture), capture.get(cv2.CAP_PROP_FPS)
        step_s = 1 / fps if 0 < fps < 1000 else 1 / 30
        stretch = _stretch(capture)
        count, bad, first_s, time_s, bgr = 0, 0, 0.0, 0.0, None
        while True:
            watch = Stopwatch()
            decoded, buffer = capture.read(bgr)
            if not decoded:
                bad += 1
                if bad > min(listed - count, _MOST_BAD_FRAMES):
                    break
                continue
            if bad:
                log.warning("%s is damaged after %.1f s: frames are missing there.", name, time_s)
            bgr, bad = buffer, 0
            stamp_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if count == 0:
                first_s = stamp_s
            else:  # a bare H.264 stream has no times
                time_s = stamp_s - first_s if stamp_s - first_s > time_s else time_s + step_s
            count += 1
            image = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
            if stretch != (1, 1):
                image = cv2.resize(image, None, fx=stretch[0], fy=stretch[1])
            yield Frame(Size(image.shape[1], image.shape[0]), image, time_s, capture_ms=watch.lap_ms())
    if count == 0:
        raise SourceError(f"{name} is damaged, or its codec is one that OpenCV lacks. Convert it to H.264.")
    # Only a warning: the list also counts frames that an editor has trimmed away, or is a guess.
    if max(count, time_s / step_s + 1) < listed * 0.9 - 1:
        log.warning("%s ends after %d of the %d frames it lists: it is cut or trimmed.", name, count, listed)


def _promised_bytes(file: BinaryIO) -> int:
    """How long an MP4, Matroska or AVI file says it is, or 0. FFmpeg plays cut ones without a word."""
    head = file.read(256)
    if head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:
        return int.from_bytes(head[4:8], "little")
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        segment = head.partition(b"\x18\x53\x80\x67")[2]
        if not segment:
            return 0
        width = 9 - segment[0].bit_length()
        unknown = (1 << 7 * width) - 1  # as a live recorder leaves it
        size = int.from_bytes(segment[:width], "big") & unknown
        return 0 if size == unknown else len(head) - len(segment) + width + size
    end = promised = 0
    if head[4:8] in (b"ftyp", b"moov", b"wide", b"mdat"):
        while len(box := os.pread(file.fileno(), 16, min(end, 1 << 62))) >= 8:
            size, kind, long_size = struct.unpack(">I4sQ", box.ljust(16, b"\xff"))
            size = long_size if size == 1 else size
            if size < 8:
                break
            end += size
            if kind in (b"mdat", b"moov", b"moof"):  # phones append trailers that are no boxes
                promised = end
    return promised
