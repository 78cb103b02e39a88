"""Stored config files, and the same settings as flags."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.release.user import COUPLE, HERE, POSENET, VIDEO_V1, osc_receiver, published, records, run

AS_FLAGS = """pictures --delegate cpu --delegate-lib libunused.so --delegate-option variant=2x2-64-texture
    --runtime auto --precision stored --threads 1 --model posenet --model-dir models --offline --input-size 321x241
    --max-poses 1 --threshold 0.1 --camera-size 1280x720 --camera-fps 25 --camera-format MJPG --headless
    --size 320x200 --no-fullscreen --no-kiosk --mirror --rotate 180 --view skeleton --joint cycle
    --effect glow --effect trails --mask mask.png --hud off --frames 2 --seconds 100 --max-fps 50 --smooth 0
    --log-file run.log --poses poses.jsonl --timing timing.csv --screenshot last.png --record show.mp4
    --osc 127.0.0.1:9527 --osc-layout=json --osc-normalized"""


@pytest.mark.parametrize("form", ["every_key.toml", "lenient.toml", "flags"])
def test_every_setting_is_taken(form, tmp_path):
    home = tmp_path / "home"
    for folder in ("models", "pictures"):
        (home / folder).mkdir(parents=True)
    (home / "models" / POSENET).symlink_to(published(POSENET))
    for name in "abc":
        shutil.copy(published(COUPLE), home / "pictures" / f"{name}.jpg")
    Image.new("RGBA", (32, 32), "green").save(home / "mask.png")

    env = {"HOME": home, "POSEDEMO_MODEL_DIR": None, "MESA_SHADER_CACHE_DIR": tmp_path.parent}
    with osc_receiver() as (port, messages):
        if form == "flags":
            done = run(home, *AS_FLAGS.replace("9527", str(port)).split(), env=env)
        else:
            text = (HERE / form).read_text("utf-8").replace("9527", str(port))
            as_saved = {"encoding": "utf-8-sig", "newline": "\r\n"} if form == "lenient.toml" else {"encoding": "utf-8"}
            (home / form).write_text(text, **as_saved)
            done = run(tmp_path, "--config", home / form, env=env)

    frames = records((home / "poses.jsonl").read_text())
    assert [(frame["file"], len(frame["poses"])) for frame in frames] == [("a.jpg", 1), ("b.jpg", 1)]
    assert [row.split(",")[2] for row in (home / "timing.csv").read_text().splitlines()] == ["delegate", "cpu", "cpu"]
    for fact in ("321x241", "8-bit", "1 thread"):
        assert fact in done.stderr
        assert fact in (home / "run.log").read_text()
    assert (home / "show.mp4").read_bytes()[4:8] == b"ftyp"

    picture = np.asarray(Image.open(home / "last.png").convert("RGB")).max(axis=2)
    assert picture.shape == (200, 320)
    assert np.median(picture) < 70 < 150 < picture.max()  # a skeleton on an empty stage

    x, y, _ = frames[0]["poses"][0]["keypoints"]["nose"]
    sent = next(json.loads(values[0]) for address, _, values in messages if address == "/poses/json")
    mirrored = {"x": 1 - x / frames[0]["width"], "y": y / frames[0]["height"]}
    assert sent[0]["keypoints"][0]["position"] == pytest.approx(mirrored, abs=1e-3)


@pytest.mark.parametrize(
    ("setting", "flags", "mirrored"),
    [
        ("kiosk = true", [], True),
        ("kiosk = true", ["--no-kiosk"], False),
        ("kiosk = true\nmirror = true", ["--no-mirror"], False),
    ],
)
def test_a_kiosk_is_mirrored_and_flags_win(setting, flags, mirrored, tmp_path):
    stored = f'{setting}\nsource = "missing.mp4"\nwayland = true\nframes = 3\nposes = "-"\ndelegate = "cpu"\n'
    (tmp_path / "show.toml").write_text(stored)
    with osc_receiver() as (port, messages):
        arguments = [VIDEO_V1, "--headless", "--frames", 1, "--osc", f"127.0.0.1:{port}", *flags]
        (frame,) = records(run(tmp_path, *arguments, "--config", "show.toml").stdout)
    assert frame["poses"][0]["keypoints"]["nose"][0] == 187.9
    nose_x = next(values[4] for address, _, values in messages if address == "/poses/arr")
    assert nose_x == pytest.approx(640 - 187.9 if mirrored else 187.9)
