"""Streams, GStreamer pipelines and CSI cameras: each is a child process that writes pictures to a pipe."""

from __future__ import annotations

import logging
import re
import shlex
import shutil
import sys
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from posedemo.config import SourceConfig
from posedemo.errors import SourceError
from posedemo.frame import Frame
from posedemo.geometry import Size
from posedemo.sources.base import Source
from posedemo.sources.live import LiveSource
from posedemo.sources.modes import DEFAULT_FPS, DEFAULT_SIZE
from posedemo.sources.producer import PICTURE_FD, Producer
from posedemo.system.clock import Stopwatch
from posedemo.system.names import without_passwords

log = logging.getLogger(__name__)

_SCHEMES = ("rtsp", "rtsps", "http", "https")
_JETSON = Path("/etc/nv_tegra_release")
# As `gst-launch-1.0 -v` prints the caps of our sink, and as stream_reader.py prints its size.
_SIZE = re.compile(r"(?:^|GstFdSink:)pictures\b(?=.*\bwidth=\(int\)(\d+))(?=.*\bheight=\(int\)(\d+))")
_COMPLAINT = re.compile(r"(?i)^(?!/Gst|.*WARN:).*(error|erroneous|fail|refused|timed out|no cameras)")
_LARGEST_JPEG = 1 << 26


@dataclass(frozen=True)
class _Program:
    spec: str
    command: list[str]
    remedy: str
    environment: dict[str, str] = field(default_factory=dict)
    row_bytes: int = 1  # RGB rows are padded to a multiple of this
    jpeg: bool = False
    timed: bool = False  # a double follows each RGB frame: the milliseconds that decoding it took


def open_piped(spec: str, options: SourceConfig) -> Source:
    scheme, _, rest = spec.partition(":")
    scheme = scheme.lower()
    if scheme == "gst":
        program = _gstreamer(spec, rest, "Try the pipeline with gst-launch-1.0; it must end in raw video.")
    elif scheme == "csi":
        program = _csi(spec, rest, options)
    elif scheme in _SCHEMES:
        command = [sys.executable, str(Path(__file__).with_name("stream_reader.py")), PICTURE_FD]
        address = {"POSEDEMO_STREAM": f"{scheme}:{rest.strip()}"}
        program = _Program(spec, command, "Check the address, the password and the network.", address, timed=True)
    else:
        raise SourceError(f"Cannot read {scheme}:// addresses. Give a path, rtsp://, http(s):// or gst:PIPELINE.")
    feed = _JpegFeed if program.jpeg else _RgbFeed
    return LiveSource(without_passwords(spec), lambda: feed(program), options.wait, options.camera_fps)


def _gstreamer(spec: str, pipeline: str, remedy: str) -> _Program:
    launch = shutil.which("gst-launch-1.0")
    if launch is None:
        raise SourceError("gst-launch-1.0 is missing. Install gstreamer1.0-tools and gstreamer1.0-plugins-good.")
    try:
        # Pipelines that were written for OpenCV, or tried in a terminal, end in a sink of their own.
        words = shlex.split(re.sub(r"!\s*(\w+sink\b[^!]*)?$", "", pipeline))
    except ValueError:
        raise SourceError("The pipeline after gst: has a quotation mark that is not closed.") from None
    if not words or words[0].startswith("-"):
        raise SourceError("gst: needs a pipeline, as in 'gst:videotestsrc is-live=true'.")
    # Not standard output, where elements such as nvarguscamerasrc print.
    sink = f"! videoconvert ! video/x-raw,format=RGB ! fdsink name=pictures sync=true fd={PICTURE_FD}"
    return _Program(spec, [launch, "-v", *words, *sink.split()], remedy, {"LC_MESSAGES": "C"}, row_bytes=4)


def _csi(spec: str, number: str, options: SourceConfig) -> _Program:
    if not re.fullmatch(r"[0-9]+", number):
        raise SourceError("csi: needs the camera's number, as in csi:0.")
    size, fps = options.camera_size or DEFAULT_SIZE, options.camera_fps or DEFAULT_FPS
    if rpicam := shutil.which("rpicam-vid") or shutil.which("libcamera-vid"):
        # JPEG says its own size. Raw rows are padded, by an amount that depends on the board.
        arguments = (
            f"--camera {number} --width {size.width} --height {size.height} --framerate {fps:g} "
            "--timeout 0 --nopreview --codec mjpeg --quality 90 --flush --output -"
        )
        remedy = "Check the ribbon cable, and `rpicam-hello --list-cameras`."
        return _Program(spec, [rpicam, *arguments.split()], remedy, jpeg=True)
    if not _JETSON.exists():
        raise SourceError(
            f"{spec} needs a Raspberry Pi with rpicam-apps installed, or a Jetson. "
            "On other boards try gst:libcamerasrc."
        )
    size = options.camera_size or Size(640, 360)  # the sensors' video modes are 16:9, and Argus stretches
    rate = Fraction(fps).limit_denominator(1001)
    pipeline = (
        f"nvarguscamerasrc sensor-id={number} ! video/x-raw(memory:NVMM),width={size.width},"
        f"height={size.height},framerate={rate.numerator}/{rate.denominator} "
        "! nvvidconv ! video/x-raw,format=BGRx"
    )
    return _gstreamer(spec, pipeline, "Check the ribbon cable, and that nvargus-daemon runs.")


class _Feed(ABC):
    mode = ""

    def __init__(self, program: _Program) -> None:
        self.name = without_passwords(program.spec)
        self._program = program
        self._delivered = False
        try:
            self._producer = Producer(program.command, program.environment)
        except OSError as error:
            raise SourceError(f"Cannot start the reader of {self.name}: {error.strerror}.") from None

    @abstractmethod
    def _receive(self, timeout_s: float) -> Frame | None:
        """Takes what the pipe holds, and returns a frame if that completes one."""

    def read(self, timeout_s: float) -> Frame | None:
        deadline_s = time.monotonic() + timeout_s
        try:
            while (left_s := deadline_s - time.monotonic()) > 0:
                if frame := self._receive(left_s):
                    self._delivered = True
                    return frame
        except EOFError:
            raise SourceError(self._explain()) from None
        return None

    def _explain(self) -> str:
        lines = [without_passwords(line, self._program.spec) for line in self._producer.lines]
        log.debug("The reader of %s printed:\n%s", self.name, "\n".join(lines))
        if self._delivered:
            return f"{self.name} has ended."
        complaint = next(filter(_COMPLAINT.match, lines), "")
        cause = re.sub(r"^(\[.*?\] |ERROR: |WARNING: )+", "", complaint).strip("*. ")[:200]
        return f"Cannot open {self.name}: {cause or 'no video came'}. {self._program.remedy}"

    def close(self) -> None:
        self._producer.close()


class _RgbFeed(_Feed):
    """Bare RGB frames, of the size that the child prints."""

    def __init__(self, program: _Program) -> None:
        super().__init__(program)
        self._size = Size(0, 0)
        self._rows = np.empty(0, np.uint8)
        self._filled = 0
        self._line = ""
        self._watch = Stopwatch()

    def _receive(self, timeout_s: float) -> Frame | None:
        count = self._producer.receive(self._rows.data[self._filled :], timeout_s)
        self._learn_size()
        if not self._filled:
            self._watch.lap_ms()
        self._filled += count
        if not count or self._filled < len(self._rows):
            return None
        width, height = self._size
        rows, trailer = np.split(self._rows, [len(self._rows) - 8 * self._program.timed])
        image = np.ascontiguousarray(rows.reshape(height, -1)[:, : width * 3]).reshape(height, width, 3)
        self._rows, self._filled = np.empty_like(self._rows), 0
        capture_ms = self._watch.lap_ms() + float(trailer.view(np.float64).sum())
        return Frame(self._size, image, captured_s=time.monotonic() - capture_ms / 1000, capture_ms=capture_ms)

    def _learn_size(self) -> None:
        if not self._producer.lines or self._line is self._producer.lines[-1]:
            return
        self._line = self._producer.lines[-1]
        for match in filter(None, map(_SIZE.search, self._producer.lines)):
            size = Size(int(match[1]), int(match[2]))
            if not len(self._rows):
                row_bytes = size.width * 3 + -size.width * 3 % self._program.row_bytes
                self._size, self._rows = size, np.empty(row_bytes * size.height + 8 * self._program.timed, np.uint8)
            elif size != self._size:  # nothing marks where in the pipe the new size begins
                raise SourceError(f"{self.name} has changed its size.")


class _JpegFeed(_Feed):
    """One JPEG after another."""

    def __init__(self, program: _Program) -> None:
        super().__init__(program)
        self._chunk = memoryview(bytearray(1 << 20))
        self._pending = b""

    def _receive(self, timeout_s: float) -> Frame | None:
        count = self._producer.receive(self._chunk, timeout_s)
        watch = Stopwatch()
        whole, end, self._pending = (self._pending[-_LARGEST_JPEG:] + self._chunk[:count]).rpartition(b"\xff\xd9")
        start = whole.rfind(b"\xff\xd8\xff")
        if start < 0:
            return None
        bgr = cv2.imdecode(np.frombuffer(whole[start:] + end, np.uint8), cv2.IMREAD_COLOR)
        if bgr is None:
            return None
        image = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
        return Frame(Size(image.shape[1], image.shape[0]), image, capture_ms=watch.lap_ms())
