"""Turns pictures into a film: a stream, or a fragmented file that plays wherever it is cut off."""

from __future__ import annotations

import logging
import time
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.frame import PictureType

from posedemo.config.outputs import StreamAddress
from posedemo.errors import OutputError
from posedemo.frame import Sound
from posedemo.geometry import Array, Size, letterbox
from posedemo.outputs.destination import Destination, is_stream
from posedemo.outputs.screenshot import opaque
from posedemo.stored.files import OWNER_ONLY
from posedemo.system.certificates import tls_options

log = logging.getLogger(__name__)

_TICKS_PER_S = 90_000
_LONGEST_PAUSE_S = 600  # Nobody would sit through more, and MP4's 32 bits of ticks end at 6.6 hours.
_KEY_FRAME_TICKS = _TICKS_PER_S  # A receiver can join a stream only at a key frame.
_FILE_OPTIONS = {
    # The trailer is an index of all fragments, which would grow in memory for as long as we record.
    "movflags": "empty_moov+default_base_moof+skip_trailer",
    "frag_duration": "500000",  # microseconds
    "flush_packets": "1",
}
_STREAM_OPTIONS = {"flush_packets": "1", "rw_timeout": "3000000"}
_RTMP = ("flv", {"tcp_nodelay": "1", "flvflags": "no_duration_filesize"})
_FORMAT_BY_SCHEME = {
    "udp": ("mpegts", {}),
    "tcp": ("mpegts", {"tcp_nodelay": "1"}),
    "rtmp": _RTMP,
    "rtmps": _RTMP,
}
_SILENCE_HZ = 44_100
_SOUND_HZ = 48_000
_SOUND_BITS_PER_S = 192_000
_AAC_FRAME_SAMPLES = 1024
_AUDIO_LEAD_S = 0.1  # The muxer holds a picture back until the sound has passed it, and the encoder lags by a frame.
_RETRY_S = 1.0
# PyAV converts RGB with this matrix. Unless told, players assume another matrix for large pictures.
_COLOURS = {"colorspace": "smpte170m"}
# zerolatency holds no frames back, which a kill would lose.
_H264 = {"tune": "zerolatency", "crf": "20", "g": "60", **_COLOURS}
_STREAMED_H264 = {"forced-idr": "1", "maxrate": "12M", "bufsize": "3M"}  # A burst would overflow a UDP receiver.


class FragmentBuffer(bytearray):
    """Collects the bytes of the file that FFmpeg writes. It has no `seek`, so FFmpeg treats it as a pipe."""

    write = bytearray.extend


def check_pyav(where: Path | StreamAddress) -> None:
    """Raises OutputError if the installed PyAV cannot record to that place."""
    if "libx264" not in av.codecs_available:
        raise OutputError("This PyAV has no H.264 encoder. Install its wheel: pip install --only-binary av av")
    # Older versions drop an output's protocol options, so they would send the stream's key to any server.
    passes_tls_options = tuple(map(int, av.__version__.split(".")[:2])) >= (18, 1)
    if isinstance(where, StreamAddress) and where.url.startswith("rtmps:") and not passes_tls_options:
        raise OutputError(
            f"PyAV {av.__version__} cannot verify the certificate of {where}. "
            "With Python 3.11 or later, run: pip install 'av>=18.1'"
        )


class _SoundTrack:
    """Adds an AAC track. It is silent without a `sound`, and after that sound has ended."""

    def __init__(self, container: av.container.OutputContainer, sound: Sound | None = None) -> None:
        self._container = container
        self._rate_hz = _SOUND_HZ if sound else _SILENCE_HZ
        self._stream = container.add_stream("aac", rate=self._rate_hz, layout="stereo")
        if sound:
            self._stream.codec_context.bit_rate = _SOUND_BITS_PER_S
        self._blocks = sound(self._rate_hz) if sound else None
        self._waiting = np.zeros((2, 0), np.float32)
        # The encoder starts with a frame of its own, and a fragmented file cannot tell players to skip it. So the
        # sound's first frame gives way to it, and all the rest is in step.
        self._samples = self._take(_AAC_FRAME_SAMPLES).shape[1] if sound else 0

    def fill_until(self, time_s: float) -> None:
        while self._samples < time_s * self._rate_hz:
            frame = av.AudioFrame.from_ndarray(self._take(_AAC_FRAME_SAMPLES), "fltp", "stereo")
            frame.sample_rate = self._rate_hz
            frame.pts = self._samples
            self._container.mux(self._stream.encode(frame))
            self._samples += _AAC_FRAME_SAMPLES

    def finish(self, time_s: float) -> None:
        self.fill_until(time_s)
        self._container.mux(self._stream.encode(None))

    def close(self) -> None:
        if self._blocks:
            self._blocks.close()

    def _take(self, count: int) -> Array:
        """Returns the next samples."""
        while self._waiting.shape[1] < count:
            silence = np.zeros((2, count), np.float32)
            self._waiting = np.hstack([self._waiting, next(self._blocks, silence) if self._blocks else silence])
        taken, self._waiting = np.hsplit(self._waiting, [count])
        return np.ascontiguousarray(taken)


class VideoEncoder:
    """Encodes pictures as H.264, or with `alpha` as ProRes 4444, into a buffer or to a stream's URL.

    The video keeps its first picture's size, made even as H.264 needs. `hurried` trades compression for speed.
    """

    def __init__(
        self, output: FragmentBuffer | str, hurried: bool, alpha: bool = False, sound: Sound | None = None
    ) -> None:
        self._alpha = alpha
        self._streamed = isinstance(output, str)
        if isinstance(output, str):
            container_format, options = _FORMAT_BY_SCHEME[output.partition(":")[0]]
            if output.startswith("rtmps:"):
                options = options | tls_options()
            if (
                output.startswith("udp") and "pkt_size=" not in output
            ):  # Each datagram then holds whole MPEG-TS packets.
                output += f"{'&' if '?' in output else '?'}pkt_size=1316"
            self._container = av.open(
                output, "w", format=container_format, container_options={**_STREAM_OPTIONS, **options}
            )
        else:
            container_format = "mov" if alpha else "mp4"
            self._container = av.open(output, "w", format=container_format, container_options=_FILE_OPTIONS)
        if alpha:
            stream = self._container.add_stream("prores_aw", rate=30, options={"profile": "4", **_COLOURS})
            assert isinstance(stream, av.VideoStream)
            stream.codec_context.pix_fmt = "yuva444p10le"
            stream.codec_context.thread_type = "SLICE"
        else:
            options = {**_H264, **(_STREAMED_H264 if self._streamed else {})}
            options["preset"] = "ultrafast" if hurried else "veryfast"
            stream = self._container.add_stream("libx264", rate=30, options=options)
        self._stream: av.VideoStream = stream
        stream.time_base = stream.codec_context.time_base = Fraction(1, _TICKS_PER_S)
        # YouTube shows nothing of an RTMP stream that has no sound.
        self._sound_track = _SoundTrack(self._container, sound) if sound or container_format == "flv" else None
        self._end_s = 0.0  # when the last picture ends, on the film's clock
        self._start_s = 0.0
        self._key_tick = 0
        self._tick: int | None = None

    def add(self, image: Array, time_s: float) -> None:
        """Encodes one picture, in RGB or straight RGBA."""
        stream = self._stream
        codec = self._stream.codec_context
        if self._tick is None:
            codec.height, codec.width = (side + side % 2 for side in image.shape[:2])
            self._start_s = time_s
            self._tick = 0
            step = _TICKS_PER_S // 30
        else:
            pause_s = time_s - self._start_s - self._tick / _TICKS_PER_S
            if not -1 < pause_s <= _LONGEST_PAUSE_S:  # Such gaps lie between the runs of an appended replay.
                self._start_s = time_s - self._tick / _TICKS_PER_S - 1 / 30
            step = max(round((time_s - self._start_s) * _TICKS_PER_S) - self._tick, 1)
            self._tick += step
        image = _fitted(image if self._alpha else opaque(image), Size(codec.width, codec.height))
        frame = av.VideoFrame.from_numpy_buffer(image, format="rgba" if image.shape[2] == 4 else "rgb24")
        frame.pts = self._tick
        frame.time_base = Fraction(1, _TICKS_PER_S)
        if self._streamed and self._tick - self._key_tick >= _KEY_FRAME_TICKS:
            frame.pict_type = PictureType.I
            self._key_tick = self._tick
        for packet in stream.encode(frame):
            packet.duration = step  # This is a guess, which counts only for the very last frame.
            self._container.mux(packet)
        self._end_s = (self._tick + step) / _TICKS_PER_S
        if self._sound_track:
            self._sound_track.fill_until(self._tick / _TICKS_PER_S + (_AUDIO_LEAD_S if self._streamed else 0))

    def finish(self) -> None:
        if self._tick is not None:
            self._container.mux(self._stream.encode(None))
            if self._sound_track:
                self._sound_track.finish(self._end_s)
        self.close()

    def close(self) -> None:
        if self._sound_track:
            self._sound_track.close()
        self._container.close()


class VideoFile:
    """Records to a file. When `live`, it pauses while the disk refuses it, and then goes on in the same file.

    The fragment that did not fit is kept and nothing more is encoded, since each picture builds on those before it.
    """

    def __init__(self, path: Path, live: bool, overwrite: bool, alpha: bool, sound: Sound | None = None) -> None:
        suffix = path.suffix.lower()
        if suffix not in ("", ".mp4", ".m4v", ".mov"):
            raise OutputError(f"Cannot write {path}: a recording is an MP4 or MOV file. End its name in .mp4 or .mov.")
        if alpha and suffix != ".mov":
            log.warning("%s gets black for what is transparent. A name that ends in .mov keeps the alpha.", path)
        self.interruption = ""
        self._path = path
        self._live = live
        self._sound = sound
        self._alpha = alpha and suffix == ".mov"
        self._resumes = live and not is_stream(path)  # A pipe cannot take back half a fragment.
        self._retry_s = 0.0
        self._begin(overwrite)

    def _begin(self, overwrite: bool) -> None:
        self._destination = Destination(self._path, overwrite=overwrite, mode=OWNER_ONLY)
        self._fragments = FragmentBuffer()
        self._encoder = VideoEncoder(self._fragments, self._live, self._alpha, self._sound)

    def prepare(self) -> None:
        pass

    def add(self, image: Array, time_s: float) -> None:
        if self.interruption and time.monotonic() < self._retry_s:
            return
        try:
            if self.interruption and self._destination.deleted:  # Its space is not free until we close it.
                self.close()
                self._begin(overwrite=False)
            self._store()
            self._encoder.add(image, time_s)
            self._store()
            # The file may have been deleted during this very retry. The next one then begins a new file.
            if self.interruption and not self._destination.deleted:
                self.interruption = ""
        except OutputError as error:
            if not self._resumes:
                raise
            self.interruption = str(error)
            self._retry_s = time.monotonic() + _RETRY_S

    def finish(self) -> None:
        self._encoder.finish()
        self._store()

    def close(self) -> None:
        with closing(self._destination):
            self._encoder.close()

    def _store(self) -> None:
        if self._fragments:
            self._destination.write(bytes(self._fragments))
            self._fragments.clear()


def _fitted(image: Array, size: Size) -> Array:
    """Returns the picture contiguous and at the video's size, with black bars if its shape is another."""
    image = np.ascontiguousarray(image)
    if image.shape[0] % 2 or image.shape[1] % 2:
        image = cv2.copyMakeBorder(image, 0, image.shape[0] % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE)
    own = Size(image.shape[1], image.shape[0])
    if own == size:
        return image
    scale = letterbox(own, size).scale
    width, height = (max(round(side * scale), 1) for side in own)
    left, top = (size.width - width) // 2, (size.height - height) // 2
    canvas = np.zeros((size.height, size.width, image.shape[2]), np.uint8)
    canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return canvas
