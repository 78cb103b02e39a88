"""Turns pictures into the bytes of a fragmented H.264 MP4, which plays wherever it is cut off."""

from __future__ import annotations

from fractions import Fraction

import av
import cv2
import numpy as np

from posedemo.errors import OutputError
from posedemo.geometry import Array, Size, letterbox
from posedemo.outputs.screenshot import opaque

_TICKS_PER_S = 90_000
_LONGEST_PAUSE_S = 600  # nobody would sit through more, and MP4's 32 bits of ticks end at 6.6 hours
_CONTAINER = {
    # The trailer is an index of all fragments, which would grow in memory for as long as we record.
    "movflags": "empty_moov+default_base_moof+frag_keyframe+skip_trailer",
    "frag_duration": "500000",  # microseconds
    "flush_packets": "1",
}
_ENCODER = {
    "tune": "zerolatency",  # holds no frames back, which a kill would lose
    "crf": "20",
    "g": "60",
    # What PyAV converts RGB with. Unless told, players assume another matrix for large pictures.
    "colorspace": "smpte170m",
}


class _Spool(bytearray):
    """What FFmpeg writes to. Having no `seek`, it is treated as a pipe."""

    write = bytearray.extend

    def take(self) -> bytes:
        taken = bytes(self)
        self.clear()
        return taken


class Movie:
    """Keeps its first picture's size, made even as H.264 needs."""

    def __init__(self, hurried: bool) -> None:
        if "libx264" not in av.codecs_available:
            raise OutputError("This PyAV has no H.264 encoder. Install its wheel: pip install --only-binary av av")
        self._spool = _Spool()
        self._container = av.open(self._spool, "w", format="mp4", options=_CONTAINER)
        options = {**_ENCODER, "preset": "ultrafast" if hurried else "veryfast"}
        self._stream = self._container.add_stream("libx264", rate=30, options=options)
        self._stream.time_base = self._stream.codec_context.time_base = Fraction(1, _TICKS_PER_S)
        self._start_s = 0.0
        self._tick: int | None = None

    def add(self, image: Array, time_s: float) -> bytes:
        """Takes RGB, and returns the fragments that it completes."""
        stream = self._stream
        if self._tick is None:
            stream.height, stream.width = (side + side % 2 for side in image.shape[:2])
            self._start_s, self._tick, step = time_s, 0, _TICKS_PER_S // 30
        else:
            pause_s = time_s - self._start_s - self._tick / _TICKS_PER_S
            if not -1 < pause_s <= _LONGEST_PAUSE_S:  # as between the runs in a recording that was appended to
                self._start_s = time_s - self._tick / _TICKS_PER_S - 1 / 30
            step = max(round((time_s - self._start_s) * _TICKS_PER_S) - self._tick, 1)
            self._tick += step
        frame = av.VideoFrame.from_ndarray(_fitted(opaque(image), Size(stream.width, stream.height)), format="rgb24")
        frame.pts, frame.time_base = self._tick, Fraction(1, _TICKS_PER_S)
        for packet in stream.encode(frame):
            packet.duration = step  # a guess, which counts only for the very last frame
            self._container.mux(packet)
        return self._spool.take()

    def finish(self) -> bytes:
        if self._tick is not None:
            self._container.mux(self._stream.encode(None))
        self.close()
        return self._spool.take()

    def close(self) -> None:
        self._container.close()


def _fitted(image: Array, size: Size) -> Array:
    if not image.flags.c_contiguous:  # by channel, as NumPy copies a view of RGBA three bytes at a time
        image = np.stack([image[..., channel] for channel in range(3)], axis=-1)
    if image.shape[0] % 2 or image.shape[1] % 2:
        image = cv2.copyMakeBorder(image, 0, image.shape[0] % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE)
    own = Size(image.shape[1], image.shape[0])
    if own == size:
        return image
    scale = letterbox(own, size).scale
    width, height = (max(round(side * scale), 1) for side in own)
    left, top = (size.width - width) // 2, (size.height - height) // 2
    canvas = np.zeros((size.height, size.width, 3), np.uint8)
    canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return canvas
