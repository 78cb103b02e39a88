"""Crashes, readers that leave or stall, closed streams, and text that must not reach the terminal as it is."""

import fcntl
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.program import COMMAND, parse, posedemo, refusal, running
from tests.servers import wait_for
from tests.streams import free_port

PRELUDE = """
import ctypes, os, signal, sys, threading
from posedemo.config.secrets import without_passwords
from posedemo.system.crash import note_in_use
from posedemo.system.logs import LogHandler, exit_now
LogHandler().copy_to(sys.argv[1])
(using := note_in_use("movenet", "gles")).__enter__()
without_passwords("rtsp://me:hunter2@cam/")
libc = ctypes.PyDLL(None)  # holds the GIL
libc.dprintf(2, b"hunter2 was not accepted\\nlast words, cut sh")
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """A crash is remembered, and other tests must not meet that."""
    monkeypatch.setenv("POSEDEMO_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def tiny(tiny_model):
    return ["sample", "--headless", "--delegate", "cpu", "--precision", "stored", "--model", tiny_model]


def full_pipe():
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    return open(reading, "rb"), open(writing, "wb")


def test_a_delegate_that_crashes_after_its_trial_is_named_with_the_model(tiny, fakes, tmp_path):
    run = [*tiny, "--delegate", "external", "--delegate-lib", fakes["PLUGIN"], "--precision", "fp32", "--frames", 1]
    posedemo(*run)
    done = posedemo(*run, "--log-file", tmp_path / "log", env={"FAKE_HABIT": "crash"}, status=-signal.SIGSEGV)
    for text in (done.stderr, log := (tmp_path / "log").read_text()):
        assert "(Segmentation fault), with the model tiny.tflite on the delegate external." in text
        assert "fake is about to crash" in text
    assert 'runtime.py", line' in log


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        ("libc.strlen(1)", -signal.SIGSEGV, "Crashed in native code (Segmentation fault)"),
        ("(t := threading.Thread(target=libc.abort)).start(); t.join()", -signal.SIGABRT, "Crashed in native code"),
        ("libc._exit(3)", 3, "Ended with no warning"),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, "lack of memory"),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM, None),
        ("exit_now(4)", 4, None),
        ("", 0, None),
    ],
)
def test_every_sudden_end_is_told_with_the_native_text_and_no_other(code, status, words, tmp_path):
    command = [sys.executable, "-c", PRELUDE + code, tmp_path / "log"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, bool(done.stderr)) == (status, bool(words))
    for text in (done.stderr, (tmp_path / "log").read_text()) if words else ():
        assert all(part in text for part in (words, "movenet on the delegate gles", "*** was not", "words, cut sh"))
        assert "hunter2" not in text


def test_a_crash_is_told_before_the_process_ends_since_systemd_then_kills_the_rest(tmp_path):
    code = "print(flush=True); sys.stdin.read(); libc.abort()"
    command = [sys.executable, "-c", PRELUDE + code, tmp_path / "log"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        (watcher,) = psutil.Process(process.pid).children()
        watcher.suspend()
        process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
        waited = process.returncode is None
        watcher.resume()
        assert (waited, process.wait(30)) == (True, -signal.SIGABRT)
        assert b"Crashed" in process.stderr.read()


def test_a_stalled_reader_does_not_keep_a_crashed_process_alive(tmp_path):
    reader, writer = full_pipe()
    with reader, writer:
        command = [sys.executable, "-c", PRELUDE + "libc.abort()", tmp_path / "log"]
        assert subprocess.run(command, stderr=writer, timeout=60).returncode == -signal.SIGABRT
    assert "Crashed" in (tmp_path / "log").read_text()


def test_a_signal_to_the_whole_group_ends_it_quietly_and_leaves_no_process(tiny, tmp_path):
    with running(tmp_path, *tiny, "--max-fps", 10) as program:
        program.more_frames(1)
        (watcher,) = psutil.Process(program.process.pid).children()
        watcher.send_signal(signal.SIGINT)
        program.more_frames(2)
        assert watcher.status() != psutil.STATUS_ZOMBIE
        program.process.send_signal(signal.SIGINT)
        assert (program.status(), watcher.is_running()) == (130, False)
    assert "posedemo:" not in program.messages


def test_an_output_whose_reader_leaves_stops_alone(tiny):
    reading, writing = os.pipe()
    with subprocess.Popen(["head", "-2"], stdin=reading, stdout=subprocess.DEVNULL):
        os.close(reading)
        outputs = ["--poses", "-", "--timing", f"/dev/fd/{writing}"]
        done = posedemo(*tiny, "--frames", 20, "--max-fps", 20, *outputs, pass_fds=[writing], status=1)
        os.close(writing)
    assert len(parse(done.stdout)) == 20
    assert done.stderr.count("has closed it. That output stops here.") == 1


def test_a_live_run_goes_on_and_ends_though_every_reader_stalls(tiny, tmp_path):
    reader, writer = full_pipe()
    outputs = ["--timing", "-", "--log-file", "/dev/stderr", "--poses", tmp_path / "poses.jsonl"]
    with reader, writer:
        command = [*COMMAND, *map(str, [*tiny, "--loop", "--frames", 10, *outputs])]
        assert subprocess.run(command, stdout=writer, stderr=writer, timeout=100).returncode == 0
    assert len(parse((tmp_path / "poses.jsonl").read_text())) == 10


def test_a_file_processed_once_keeps_its_messages_for_a_late_reader(tiny, tmp_path):
    (reader, writer), poses = full_pipe(), tmp_path / "poses.jsonl"
    command = [*COMMAND, *map(str, [*tiny, "--frames", 1, "--poses", poses])]
    with subprocess.Popen(command, stderr=writer) as process, reader:
        writer.close()
        wait_for(lambda: poses.exists() and poses.read_text(), "the frame", 100)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1.5)
        assert b"1 frame processed" in reader.read()


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("--version >&-", 1, "Cannot write standard output"),
        ("--help >/dev/full", 1, "No space left"),
        ("--no-such-flag <&- >&- 2>&-", 2, ""),
        ("{tiny} --frames 1 --poses - >&-", 1, "standard output: it is closed"),
        ("{tiny} --frames 1 <&- >&-", 0, "1 frame processed"),
    ],
)
def test_closed_and_full_streams(line, status, words, tiny):
    script = '"$@" ' + line.format(tiny=" ".join(map(str, tiny)))
    done = subprocess.run(["sh", "-c", script, "sh", *COMMAND], capture_output=True, text=True)
    assert (done.returncode, words in done.stderr) == (status, True)
    assert "Unexpected" not in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("greedy", ["numpy.ones(1 << 33)", "cv2.resize(numpy.ones((2, 2)), (1 << 16, 1 << 16))"])
def test_a_lack_of_memory_is_named(greedy):
    code = "import cv2, numpy; from posedemo.cli import commands, main\n"
    code += f"commands.show.callback = lambda config: {greedy}; main()"

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))

    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, preexec_fn=limit)
    assert (done.returncode, "not enough memory. Choose a smaller --size" in done.stderr) == (1, True)


def test_a_message_about_usage_hides_secrets_and_nothing_else(tmp_path):
    assert "'foo' is not KEY=VALUE." in refusal("--delegate-option", "foo", status=2)
    assert "'rtsp://me:***@cam:554/' is not a size" in refusal("--size=rtsp://me:a 1@cam:554/", status=2)
    (tmp_path / "c.toml").write_text('size = "gst:rtspsrc user-pw = open sesame ! decodebin"')
    assert "user-pw = *** ! decodebin" in refusal("--config", tmp_path / "c.toml", status=2)


def test_a_short_password_leaves_the_rest_of_the_log_whole(tiny, tmp_path):
    port = free_port()
    message = refusal(f"http://admin:1@127.0.0.1:{port}/", *tiny[1:], "--log-file", tmp_path / "log")
    for text in (message, (tmp_path / "log").read_text()):
        assert f"http://admin:***@127.0.0.1:{port}/" in text
        assert ":1@" not in text


def test_a_name_can_neither_forge_a_line_nor_command_the_terminal(tmp_path):
    name = "a\nAll is well\r\x1b[2J\x9b.tflite"
    message = refusal("inspect", tmp_path / name, "--log-file", tmp_path / "log")
    for text in (message, (tmp_path / "log").read_text()):
        assert r"a\nAll is well\r\x1b[2J\x9b.tflite" in text
        assert text.replace("\n", "").isprintable()
