"""Real streams on loopback, which a test can stop, stall and start again at the same address."""

import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import cv2
import psutil
import pytest

from posedemo import sample


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, what="the condition", timeout_s=30):
    """Polls until `condition()` is true, and returns its value."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


def _listens(process, port):
    """Looks without connecting, since ffmpeg serves one connection."""
    try:
        sockets = psutil.Process(process.pid).net_connections("tcp4")
    except psutil.Error:
        return False
    return any(each.status == psutil.CONN_LISTEN and each.laddr.port == port for each in sockets)


def _ffmpeg(clip, size, fps, *output):
    """Plays `clip` round and round at `fps`, or else a test card."""
    source = ["-stream_loop", "-1", "-i", str(clip)] if clip else ["-f", "lavfi", "-i", f"testsrc2={size}:{fps}"]
    width, height = size.split("x")
    fit = f"scale={width}:{height}:force_original_aspect_ratio=decrease,pad={width}:{height}:-1:-1"
    # Unlike -re, this filter does not race to catch up after a long stall.
    filters = f"setpts=N/{fps}/TB,{fit},realtime=limit=0.5"
    quiet = ["-nostdin", "-loglevel", "quiet", "-an"]
    return [program("ffmpeg"), *source, *quiet, "-vf", filters, "-r", str(fps), "-threads", "1", *output]


def sample_clip(folder):
    """The dancers as an MJPEG file."""
    writer = cv2.VideoWriter(
        str(path := folder / "sample.avi"), cv2.VideoWriter.fourcc(*"MJPG"), sample.FPS, sample.SIZE
    )
    for number in range(sample.LENGTH):
        writer.write(cv2.cvtColor(sample.render(number / sample.FPS), cv2.COLOR_RGB2BGR))
    writer.release()
    return path


class MjpegStream:
    """ffmpeg serving MJPEG at `url` to one client at a time. `with` starts and stops it.

    ffmpeg exits when its client leaves, and is then started again: call `ready()` before a second client.
    """

    def __init__(self, clip=None, size="640x480", fps=30, encoded=False):
        """An `encoded` clip is MJPEG already, and costs next to nothing to serve."""
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/cam"
        output = "-pix_fmt yuvj420p -q:v 4 -flush_packets 1 -f mpjpeg -listen 1"
        self._command = _ffmpeg(clip, size, fps, *output.split(), self.url)
        if encoded:
            copy = "-nostdin -loglevel quiet -c copy -flush_packets 1 -f mpjpeg -listen 1"
            self._command = [program("ffmpeg"), "-re", "-stream_loop", "-1", "-i", clip, *copy.split(), self.url]
        self._thread = self._process = None
        self._stopping = threading.Event()

    def _serve(self):
        while not self._stopping.is_set():
            with subprocess.Popen(self._command) as self._process:
                while self._process.poll() is None and not self._stopping.wait(0.02):
                    pass
                self._process.kill()

    def start(self):
        """Returns once it listens, or has a client already."""
        self._stopping.clear()
        self._process = None
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        until(lambda: self._process and self._has_socket(), "ffmpeg to start")

    def _has_socket(self):
        try:
            return bool(psutil.Process(self._process.pid).net_connections("tcp4"))
        except psutil.Error:
            return False

    def ready(self):
        until(lambda: _listens(self._process, self.port), "ffmpeg to listen")

    def stop(self):
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def stall(self):
        """The connection stays open, and nothing comes."""
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


def next_frame(source, wanted=lambda frame: True):
    return until(lambda: (frame := source.read(0.1)) and wanted(frame) and frame, f"a frame of {source.name}")


_MEDIAMTX = """
logLevel: error
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
api: false
metrics: false
pprof: false
playback: false
authInternalUsers:
  - {{user: any, ips: [127.0.0.1], permissions: [{{action: publish}}]}}
  - {{user: viewer, pass: {password}, permissions: [{{action: read}}]}}
paths:
  cam:
"""


@contextmanager
def _running(command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class RtspServer:
    """mediamtx, with a password. `url` has H.264 video inside `with server.camera():`."""

    PASSWORD = "open-sesame"

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"rtsp://viewer:{self.PASSWORD}@127.0.0.1:{self.port}/cam"
        self._config = folder / "mediamtx.yml"
        self._config.write_text(_MEDIAMTX.format(port=self.port, password=self.PASSWORD))

    @contextmanager
    def running(self):
        environment = {"MTX_MOQ": "no"}  # a listener of later versions, whose key this one would refuse
        with _running([program("mediamtx"), self._config], cwd=self._config.parent, env=environment) as process:
            until(lambda: _listens(process, self.port), "mediamtx to listen")
            assert len(psutil.Process(process.pid).net_connections("inet")) == 1, "another listener is on"
            yield self

    def camera(self, clip=None, size="320x240", fps=15):
        output = f"-c:v libx264 -preset ultrafast -tune zerolatency -g {fps} -f rtsp -rtsp_transport tcp"
        return _running(_ffmpeg(clip, size, fps, *output.split(), f"rtsp://127.0.0.1:{self.port}/cam"))


def sending(clip, form, address):
    """As rpicam-vid does with --inline: it listens for TCP, and sends UDP whether or not anybody hears."""
    codec = "-pix_fmt yuvj420p" if form == "mjpeg" else "-pix_fmt yuv420p -preset ultrafast -tune zerolatency -g 15"
    output = f"-c:v {'mjpeg' if form == 'mjpeg' else 'libx264'} {codec} -flush_packets 1 -f {form}"
    return _running(_ffmpeg(clip, "320x240", 30, *output.split(), address + "?listen=1" * address.startswith("tcp")))


def self_signed(folder):
    """A certificate for loopback and its key, as a camera makes its own."""
    certificate, key = folder / "camera.pem", folder / "camera.key"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=camera"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    return certificate, key
