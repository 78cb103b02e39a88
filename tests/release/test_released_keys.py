"""The keys whose effect shows from outside, in a window on Xvfb."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageGrab

from tests.release.user import POSENET, VIDEO_V1, published, started, until

RED, BLUE = (200, 30, 30), (30, 30, 200)
WIDTH, HEIGHT = 480, 270


@pytest.fixture(scope="module")
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs the programs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{WIDTH}x{HEIGHT}x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield f":{int(server.stdout.readline())}"
        finally:
            server.terminate()


def press(display, key):
    subprocess.run(["xdotool", "key", key], env=os.environ | {"DISPLAY": display}, check=True)


def screen(display):
    return np.asarray(ImageGrab.grab(xdisplay=display))


def test_keys(display, tmp_path):
    published(POSENET)
    Image.fromarray(np.repeat([[RED, BLUE]] * HEIGHT, WIDTH // 2, axis=1).astype(np.uint8)).save(tmp_path / "a.png")

    def sides():
        return [tuple(pixel) for pixel in screen(display)[HEIGHT // 2, [WIDTH * 3 // 8, WIDTH * 5 // 8]].tolist()]

    def corner():
        return tuple(screen(display)[15, 15].tolist())

    def changed():
        return not {RED, BLUE} & set(sides())

    def plain():
        return sides() == [BLUE, RED]

    steps = [
        ("i", lambda: corner() == RED),  # the HUD was full
        ("m", plain),
        *(("h", changed), ("Escape", plain), ("F1", changed), ("h", plain)),
        *(("e", changed), ("1", plain), ("2", changed), ("2", plain), ("3", changed), ("3", plain)),
        ("v", lambda: np.max(sides()) < 70),
        ("s", lambda: list(tmp_path.glob("posedemo-*-*.png"))),
        ("r", lambda: list(tmp_path.glob("posedemo-*-*.mp4"))),
    ]
    flags = "--x11 --fullscreen --delegate cpu --follow none --threads 1 --input-size 33x33 --threshold 1 --max-fps 8"
    with started(tmp_path, "a.png", *flags.split(), "--hud=full", env={"DISPLAY": display}) as process:
        until(lambda: sides()[1] == BLUE and corner() != RED, "the picture under its HUD")
        for number, (key, effect) in enumerate(steps):
            press(display, key)
            until(effect, f"the effect of {key}, step {number}")
        press(display, "q")
        assert process.wait(60) == 0


def test_only_ctrl_q_quits_a_kiosk(display, tmp_path):
    poses = tmp_path / "poses.jsonl"
    poses.touch()

    def more_frames():
        wanted = poses.read_text().count("\n") + 3
        until(lambda: process.poll() is not None or poses.read_text().count("\n") >= wanted, "more frames")

    flags = ["--kiosk", "--delegate", "cpu", "--max-fps", 8, "--poses", poses]
    with started(tmp_path, VIDEO_V1, *flags, env={"DISPLAY": display}) as process:
        more_frames()
        for key in ("q", "Escape", "space"):
            press(display, key)
        more_frames()
        assert process.poll() is None
        press(display, "ctrl+q")
        assert process.wait(60) == 0
