"""The config files in examples/, on a real dancer who raises both hands and keeps them up."""

import socket
from contextlib import suppress

import cv2
import mido
import numpy as np
import pytest
import zxingcpp
from PIL import Image
from pythonosc.osc_packet import OscPacket

from tests.data import ROOT, model, published
from tests.program import posedemo

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    model("posenet"), model("movenet")
    reader, path = cv2.VideoCapture(str(published("clips/pose_1.mp4"))), tmp_path_factory.mktemp("clip") / "hands.avi"
    frames = [reader.read()[1] for _ in range(75)]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 8, frames[0].shape[1::-1])
    for frame in [*frames[20:50:4], *[frames[49]] * 34]:
        writer.write(frame)
    writer.release()
    return path


def has(picture, code):
    return (np.abs(picture.astype(int) - tuple(bytes.fromhex(code))).max(axis=2) < 25).any()


def test_the_kiosk_takes_one_portrait_photo_with_its_logo_and_has_every_letter(clip, tmp_path):
    flags = ["--headless", "--delegate=cpu", "--size=540x960", "--screenshot", tmp_path / "last.png"]
    text = (EXAMPLES / "kiosk.toml").read_text("utf-8")
    for old, new in (
        ('"0.0.0.0:8090"', '"0"'),
        ("photo-keep-days = 0", ""),
        ('"kiosk-logo', f'"{EXAMPLES}/kiosk-logo'),
    ):
        assert old in text  # on loopback, and the photo stays to be looked at
        text = text.replace(old, new)
    (tmp_path / "kiosk.toml").write_text(text, "utf-8")
    done = posedemo(clip, "--config", tmp_path / "kiosk.toml", *flags, env={"HOME": str(tmp_path)})
    assert "apt install" not in done.stderr
    (path,) = (tmp_path / "posedemo" / "photos").iterdir()
    photo, screen = (np.asarray(Image.open(file).convert("RGB")) for file in (path, tmp_path / "last.png"))
    assert photo.shape == (960, 540, 3) and photo[[0, -1]].max(axis=2).min() > 10  # no black bars
    assert has(photo[:110], "ff5c8a") and has(photo[350:700], "ffb02e")  # the logo, and the first person's colour
    assert has(screen[840:], "fff8ec") and not has(photo[840:], "fff8ec")  # words are for the screen alone
    assert [code.text[:17] for code in zxingcpp.read_barcodes(screen)] == ["http://127.0.0.1:"]


def test_the_stage_is_true_black_and_is_heard_over_osc_and_midi(clip, tmp_path):
    def addresses(receiver):
        with suppress(BlockingIOError):
            while True:
                yield from (timed.message.address for timed in OscPacket(receiver.recv(65536)).messages)

    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.setblocking(False)
        flags = ["--headless", "--delegate=cpu", "--frames=18", "--size=320x240", "--midi=a.mid", "--screenshot=a.png"]
        ports = ["--osc-in=0", f"--osc=127.0.0.1:{receiver.getsockname()[1]}"]
        posedemo(clip, "--config", EXAMPLES / "stage.toml", "--scene=finale", *flags, *ports, cwd=tmp_path)
        assert {"/poses/arr", "/posedemo/gesture", "/posedemo/zone/enter"} <= set(addresses(receiver))
    played = list(mido.MidiFile(tmp_path / "a.mid"))
    assert {note.note for note in played if note.type == "note_on"} == {74}
    assert {change.control for change in played if change.type == "control_change"} == {11, 74}
    brightest = np.asarray(Image.open(tmp_path / "a.png").convert("RGB")).max(axis=2)
    assert brightest.max() > 150 and 0.8 < (brightest == 0).mean() < 0.99
