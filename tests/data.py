"""Published models, pictures and clips, which the repository does not hold."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("POSEDEMO_TEST_DATA", ROOT.parent / "shared" / "data"))
MODEL_DIR = Path(os.environ.get("POSEDEMO_MODEL_DIR", DATA / "models"))
POSENET = "models/posenet_mobilenet_v1_075_353_481_quant_decoder.tflite"


def published(name):
    """The path of a published file, such as "clips/pose_1.mp4". Skips the test where it is missing."""
    for path in (DATA / name, MODEL_DIR / Path(name).name):
        if path.exists():
            return path
    pytest.skip(f"needs the published file {name}")
