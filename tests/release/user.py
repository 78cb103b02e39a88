"""What the released docs promised, checked from outside as a user or a user's program would.

These tests change only by an upgrade step that the changelog gives. A later release may add flags, keys, columns,
fields and messages, so each says "at least these". They import nothing of the product but its public names, and no
other test's helpers.
"""

import json
import os
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

HERE = Path(__file__).parent
VIDEO_V1 = HERE / "video_v1.jsonl"
POSENET = "posenet_mobilenet_v1_075_353_481_quant_decoder.tflite"
COUPLE = "images/test_couple.jpg"
_DATA = Path(os.environ.get("POSEDEMO_TEST_DATA", HERE.parents[2] / "shared" / "data"))
_DEADLINE_S = 120

_PAIRED = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
KEYPOINTS = ("nose", *(f"{side}_{part}" for part in _PAIRED for side in ("left", "right")))


def published(name):
    for path in (_DATA / name, Path(os.environ["POSEDEMO_MODEL_DIR"]) / name):
        if path.exists():
            return path
    pytest.skip(f"needs the published file {name}")


@contextmanager
def started(folder, *arguments, env=None, **streams):
    """A variable that is None in `env` is unset."""
    variables = {name: str(value) for name, value in (os.environ | (env or {})).items() if value is not None}
    command = [sys.executable, "-m", "posedemo", *map(str, arguments)]
    with subprocess.Popen(command, cwd=folder, env=variables, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def run(folder, *arguments, status=0, env=None):
    with started(folder, *arguments, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        stdout, stderr = process.communicate(timeout=_DEADLINE_S)
    assert process.returncode == status, stderr
    assert "Traceback" not in stderr
    assert "Unexpected" not in stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def until(condition, what):
    end_s = time.monotonic() + _DEADLINE_S / 2
    while not condition():
        assert time.monotonic() < end_s, f"timed out waiting for {what}"
        time.sleep(0.05)


def records(text):
    assert text.endswith("\n")
    return [json.loads(line) for line in text.splitlines()]


def assert_has(value, shape, where="it"):
    """A dict names keys that must be there, [x] is a list of some x, and a type or any other value is itself."""
    if isinstance(shape, dict):
        for key, inner in shape.items():
            assert key in value, f"{where} lacks {key}"
            assert_has(value[key], inner, f"{where}.{key}")
    elif isinstance(shape, list):
        assert isinstance(value, list) and value, f"{where} is {value!r}"
        for index, item in enumerate(value):
            assert_has(item, shape[0], f"{where}[{index}]")
    elif isinstance(shape, type | tuple):
        assert type(value) in (shape if isinstance(shape, tuple) else (shape,)), f"{where} is {value!r}"
    else:
        assert value == shape and type(value) is type(shape), f"{where} is {value!r}"


@contextmanager
def osc_receiver():
    """Gives a port, and a list that holds (address, type tags, arguments) for each datagram once the block ends."""
    messages = []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link, ThreadPoolExecutor(1) as pool:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        link.bind(("127.0.0.1", 0))
        link.settimeout(_DEADLINE_S)
        datagrams = pool.submit(lambda: list(iter(lambda: link.recv(65536), b"")))
        try:
            yield link.getsockname()[1], messages
        finally:
            link.sendto(b"", link.getsockname())
        messages.extend(map(_message, datagrams.result()))


def _string(data):
    end = data.index(0)
    return data[:end].decode(), data[end // 4 * 4 + 4 :]


def _message(datagram):
    address, rest = _string(datagram)
    tags, rest = _string(rest)
    tags = tags[1:]
    if tags == "s":
        return address, tags, [_string(rest)[0]]
    return address, tags, list(struct.unpack(f">{tags}", rest)) if set(tags) <= {"i", "f"} else rest
