"""What scripts/demo does with no model, no internet and no display. pip is pointed at a folder."""

import os
import re
import subprocess
import sys
import zipfile

import cv2

from tests.data import ROOT, published


def demo(tmp_path, members):
    with zipfile.ZipFile(tmp_path / "mediapipe-0.10.21-py3-none-any.whl", "w") as wheel:
        about = "mediapipe-0.10.21.dist-info"
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        for name, content in members.items():
            wheel.writestr(f"mediapipe/modules/{name}", content)
    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    env = os.environ | pip | {"POSEDEMO_MODEL_DIR": "", "POSEDEMO_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, ROOT / "scripts/lib/first_run.py"]
    return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)


def test_it_takes_blazepose_from_the_wheel_and_saves_a_picture(tmp_path):
    names = ("pose_detection.tflite", "pose_landmark_full.tflite")
    done = demo(tmp_path, {name: published(name).read_bytes() for name in names})
    assert done.returncode == 0, done.stderr
    assert "Using BlazePose in its place" in done.stderr
    assert int(re.search(r"people found in (\d+)", done.stderr)[1]) >= 30
    assert cv2.imread(done.stderr.split()[-1]).shape == (480, 960, 3)


def test_files_with_the_wrong_hash_are_not_used(tmp_path):
    done = demo(tmp_path, {"pose_detection.tflite": b"other", "pose_landmark_full.tflite": b"other"})
    assert done.returncode == 1
    assert "failed its SHA-256 check" in done.stderr
    assert not list(tmp_path.glob("cache/**/*.tflite"))


def test_an_old_python_is_named_and_leaves_no_environment(tmp_path):
    old = tmp_path / "python3"
    old.write_text('#!/bin/sh\n[ "$1" = -V ] && echo Python 3.8.10\n')
    old.chmod(0o755)
    (tmp_path / ".venv/bin").mkdir(parents=True)  # as an earlier try left it
    (tmp_path / ".venv/pyvenv.cfg").touch()
    (tmp_path / ".venv/bin/python").symlink_to(old)
    script = ["bash", "-ec", '. "$1" && make_venv "$2" x', "demo", ROOT / "scripts/lib/setup.sh", tmp_path / ".venv"]
    done = subprocess.run(script, env=os.environ | {"PYTHON": str(old)}, capture_output=True, text=True)
    assert (done.returncode, (tmp_path / ".venv").exists()) == (1, False)
    assert "Python 3.8.10. JetPack 5" in done.stderr
