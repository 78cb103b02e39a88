"""Published models, pictures and clips, which the repository does not hold."""

import os
from pathlib import Path

import pytest

from posedemo.config import InferenceConfig
from posedemo.networks.catalogue import at_hand, catalogue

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


def model(name):
    """The name of a model in the catalogue, once its files are known to be at hand."""
    entry = catalogue()[name]
    if not at_hand(entry, InferenceConfig(model_dir=MODEL_DIR)):
        pytest.skip(f"needs the published model {name} ({entry.file})")
    return name
