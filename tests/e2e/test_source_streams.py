"""Streams from ffmpeg and mediamtx, pipelines from GStreamer, and stand-ins for the CSI cameras' programs."""

import http.server
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial

import numpy as np
import psutil
import pytest
from PIL import Image

from posedemo.config import SourceConfig
from posedemo.errors import SourceError
from posedemo.geometry import Size
from posedemo.sources import live, open_source, piped
from posedemo.system.names import without_passwords
from tests.streams import MjpegStream, RtspServer, free_port, next_frame, program, until

ORANGE = (250, 120, 20)
GST_ORANGE = "videotestsrc pattern=solid-color foreground-color=0xfffa7814 is-live=true"


def opened(spec, **options):
    return closing(open_source(spec, SourceConfig(**options)))


def is_orange(frame):
    return frame.image.flags.c_contiguous and np.abs(frame.image - np.array(ORANGE)).max() < 12


def holdings():
    me = psutil.Process()
    return me.num_fds(), threading.active_count(), len(me.children())


@pytest.fixture
def orange(tmp_path):
    Image.new("RGB", (160, 120), ORANGE).save(tmp_path / "orange.jpg")
    return tmp_path / "orange.jpg"


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Makes a Python script the only program on PATH. It saves its arguments in `arguments`."""

    def install(name, code):
        record = f"import os, sys, time\nprint(*sys.argv[1:], file=open({str(tmp_path / 'arguments')!r}, 'w'))"
        (tmp_path / name).write_text(f"#!{sys.executable}\n{record}\n{code}")
        (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))

    return install


def test_a_stream_is_waited_for_lost_and_found_again(orange):
    before = holdings()
    stream = MjpegStream(orange, "160x120")
    with opened(stream.url, wait=True) as source:
        until(lambda: "refused" in source.notice)
        assert source.lost and source.live and source.read(0) is None
        with stream:
            first = next_frame(source)
            assert first.time_s == 0 and first.size == (160, 120) and is_orange(first)
            until(lambda: not source.lost and not source.notice)
        until(lambda: source.lost and "Lost" in source.notice)
        with stream:
            assert next_frame(source, lambda frame: frame.take > first.take).time_s > 0
    assert holdings() == before


def test_a_stalled_stream_says_so_and_resumes():
    with MjpegStream(size="160x120") as stream, opened(stream.url) as source:
        take = next_frame(source).take
        stream.stall()
        until(lambda: source.lost and source.notice)
        until(lambda: "Lost" in source.notice, "the connection to be given up")
        stream.resume()
        assert next_frame(source, lambda frame: frame.take > take).size == (160, 120)


def test_the_newest_frame_wins():
    with MjpegStream(size="160x120") as stream, opened(stream.url) as source:
        next_frame(source)
        until(lambda: source.dropped > 5)
        mark_s, dropped = time.monotonic(), source.dropped
        until(lambda: source.dropped > dropped + 2)
        assert source.read(0).captured_s > mark_s


def test_closing_ends_a_connection_that_is_stuck():
    before = holdings()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        with opened(f"http://127.0.0.1:{server.getsockname()[1]}/", wait=True) as source:
            connection, _ = server.accept()
        connection.close()
    until(lambda: holdings() == before)
    assert source.finished and source.read(0) is None


def test_a_file_on_a_web_server_plays_at_its_own_pace(tmp_path):
    make = "-v error -f lavfi -i testsrc2=64x48:10:2 -movflags faststart"
    subprocess.run([program("ffmpeg"), *make.split(), tmp_path / "a.mp4"], check=True)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            with opened(f"http://127.0.0.1:{server.server_port}/a.mp4") as source:
                assert next_frame(source, lambda frame: frame.time_s > 0.5).take == 0
            with pytest.raises(SourceError, match="404"):
                opened(f"http://127.0.0.1:{server.server_port}/b.mp4")
        finally:
            server.shutdown()


def test_rtsp(tmp_path, orange, caplog, capfd):
    caplog.set_level("DEBUG")
    with RtspServer(tmp_path).running() as server:
        with pytest.raises(SourceError, match="401") as refusal:
            opened(server.url.replace(server.PASSWORD, "not-the-sesame"))
        with opened(server.url, wait=True) as source:
            with server.camera(orange):
                first = next_frame(source)
                assert first.size == (320, 240) and is_orange(first)
            until(lambda: source.lost)
            shown = source.name + source.notice + str(refusal.value)
            with server.camera(orange):
                assert is_orange(next_frame(source, lambda frame: frame.take > first.take))
    assert "viewer:***@" in shown and "sesame" not in shown + caplog.text + "".join(capfd.readouterr())


def test_nobody_there_is_an_error_without_the_password():
    with pytest.raises(SourceError, match="Connection refused") as refusal:
        opened(f"http://me:hunter2@127.0.0.1:{free_port()}/cam?pwd=hunter3")
    assert "hunter" not in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("rtsp://me:p@s/s#1@cam:554/a", "rtsp://me:***@cam:554/a"),
        ("rtsp://me:two words@cam/a", "rtsp://me:***@cam/a"),
        ("http://cam:81/a?user=me&Password=abc&b=1", "http://cam:81/a?user=me&Password=***&b=1"),
        ('gst:rtspsrc user-pw="a b" ! decodebin', "gst:rtspsrc user-pw=*** ! decodebin"),
        ("http://cam:8080/video", "http://cam:8080/video"),
    ],
)
def test_passwords_are_hidden(typed, shown):
    assert without_passwords(typed) == shown


@pytest.mark.parametrize("ending", ["", " ! videoconvert ! appsink drop=1"])
def test_gstreamer_at_an_odd_size(ending):
    program("gst-launch-1.0")
    with opened(f"gst:{GST_ORANGE} ! video/x-raw, width=161, height=121{ending}") as source:
        for _ in range(3):
            frame = next_frame(source)
            assert frame.size == (161, 121) and is_orange(frame)


def test_a_pipeline_meets_no_shell_and_starts_again_at_its_end(orange, monkeypatch):
    program("gst-launch-1.0")
    monkeypatch.chdir(orange.parent)
    orange.rename("a $(touch b);.jpg")
    with opened('gst:filesrc location="a $(touch b);.jpg" ! jpegdec') as source:
        assert is_orange(next_frame(source, lambda frame: frame.take > 0))
    assert os.listdir() == ["a $(touch b);.jpg"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("gst:nosuchsrc", 'no element "nosuchsrc"'),
        ("gst:", "needs a pipeline"),
        ('gst:filesrc location="a', "quotation mark"),
        ("gst:audiotestsrc", "could not link"),
        ("csi:front", "as in csi:0"),
    ],
)
def test_wrong_pipelines(spec, cause):
    program("gst-launch-1.0")
    with pytest.raises(SourceError, match=cause):
        opened(spec)


@pytest.mark.parametrize(("spec", "cause"), [("gst:videotestsrc", "gstreamer1.0-tools"), ("csi:0", "rpicam-apps")])
def test_a_missing_program_is_not_waited_for(tmp_path, monkeypatch, spec, cause):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(piped, "_JETSON", tmp_path / "absent")
    with pytest.raises(SourceError, match=cause):
        opened(spec, wait=True)


def test_raspberry_pi(stand_in, orange):
    code = f"""
jpeg = open({str(orange)!r}, "rb").read()
while True:
    for piece in (jpeg[:100], jpeg[100:-1], jpeg[-1:] + jpeg):
        os.write(2, b"chatter\\n" * 9000), os.write(1, piece), time.sleep(0.01)
"""
    stand_in("rpicam-vid", code)
    with opened("csi:1", camera_size=Size(160, 120), camera_fps=25) as source:
        assert is_orange(next_frame(source)) and is_orange(next_frame(source))
    assert "--camera 1 --width 160 --height 120 --framerate 25 " in (orange.parent / "arguments").read_text()


def test_raspberry_pi_with_no_camera(stand_in):
    stand_in("rpicam-vid", "sys.exit('[0:00:01] INFO libcamera\\nERROR: *** no cameras available ***')")
    with pytest.raises(SourceError, match=r"csi:0: no cameras available\. Check the ribbon"):
        opened("csi:0")


def test_jetson(stand_in, tmp_path, monkeypatch):
    """The real GStreamer runs the pipeline, with its own elements in place of NVIDIA's."""
    code = f"""
print("GST_ARGUS: Available Sensor modes", flush=True)
line = " ".join(sys.argv[1:]).replace("nvarguscamerasrc sensor-id=1", {GST_ORANGE!r})
line = line.replace("(memory:NVMM)", "").replace("nvvidconv", "videoconvert")
os.execv({program("gst-launch-1.0")!r}, ["gst-launch-1.0", *line.split()])
"""
    stand_in("gst-launch-1.0", code)
    monkeypatch.setattr(piped, "_JETSON", tmp_path)
    with opened("csi:1") as source:
        frame = next_frame(source)
    assert frame.size == (640, 360) and is_orange(frame)


DEAF = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\ntime.sleep(100)"


def test_a_program_that_gives_nothing_and_ignores_signals_is_ended(stand_in, monkeypatch):
    stand_in("rpicam-vid", DEAF)
    monkeypatch.setattr(live, "FIRST_FRAME_S", 0.5)
    before = holdings()
    with pytest.raises(SourceError, match="gave no picture"):
        opened("csi:0")
    assert holdings() == before


def test_no_child_survives_our_being_killed(stand_in, tmp_path):
    stand_in("rpicam-vid", DEAF)
    code = "from posedemo.sources import base, open_source; open_source('csi:0', base.SourceConfig())"
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        until((tmp_path / "arguments").exists)
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()

    def gone():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(gone, "the child to end")
