"""Google's delegate, plug-in delegates and WebGPU. POSEDEMO_TEST_GOOGLE_LIB adds the real library."""

import ctypes
import os
import shutil
from contextlib import closing

import numpy as np
import pytest

from posedemo import sample
from posedemo.config import InferenceConfig
from posedemo.delegates.base import Host
from posedemo.delegates.google import GoogleSession
from posedemo.frame import Frame
from posedemo.geometry import letterbox
from posedemo.gl.api import gl
from posedemo.gl.driver import limit
from posedemo.networks.base import Stage
from tests.data import model, published
from tests.graphs import run, small_posenet
from tests.program import parse, points, posedemo, poses_of, refusal

inference = pytest.mark.inference


@pytest.fixture(params=["V2", "V1", pytest.param("real", marks=pytest.mark.hardware)])
def google(request, fakes):
    return (
        fakes.get(request.param)
        or os.environ.get("POSEDEMO_TEST_GOOGLE_LIB")
        or pytest.skip("needs POSEDEMO_TEST_GOOGLE_LIB")
    )


@pytest.fixture
def tiny(tiny_model, tmp_path, monkeypatch):
    """Arguments for a short run, with nothing remembered."""
    monkeypatch.setenv("POSEDEMO_CACHE_DIR", str(tmp_path / "cache"))
    return ["sample", "--headless", "--frames", 2, "--model", tiny_model, "--log-file", tmp_path / "log"]


@inference
def test_it_runs_in_our_context_past_a_pending_error_and_leaves_our_state(google, context):
    def leave_an_error():
        ctypes.CDLL("libGLESv2.so.2").glEnable(0xDEAD)

    stage, frame = Stage(small_posenet(), -1, 1), Frame.of(sample.render(0))
    gl.glViewport(1, 2, 30, 40)
    with closing(Host.in_current_context()) as host:
        with closing(GoogleSession(stage, InferenceConfig(library=str(google)), host)) as session:
            session.prepare(frame, letterbox(frame.size, stage.size))
            values = session.input_values()
            leave_an_error()
            outputs = session.invoke()
            assert 0 in session.delegated
        gl.glGetIntegerv(gl.GL_VIEWPORT, viewport := (gl.GLint * 4)())
    assert (list(viewport), limit(gl.GL_DRAW_FRAMEBUFFER_BINDING)) == ([1, 2, 30, 40], 0)
    assert np.ptp(values) > 1
    np.testing.assert_allclose(outputs[0], run(stage.graph, [values])[0], atol=1e-3)


def test_it_finds_the_same_poses_as_the_cpu_and_the_picture_is_still_drawn(google, tmp_path):
    import cv2

    common = [
        "sample",
        "--frames",
        1,
        "--model",
        model("posenet"),
        "--precision",
        "fp32",
        "--hud",
        "off",
        "--screenshot",
    ]
    (ours,) = poses_of(*common, tmp_path / "gpu.png", "--delegate", "gpu", "--delegate-lib", google)
    (theirs,) = poses_of(*common, tmp_path / "cpu.png", "--delegate", "cpu")
    assert len(ours["poses"]) == 2
    np.testing.assert_allclose(*([points(pose) for pose in line["poses"]] for line in (ours, theirs)), atol=1.5)
    assert cv2.absdiff(*(cv2.imread(str(tmp_path / name)) for name in ("gpu.png", "cpu.png"))).mean() < 1


@inference
def test_the_loader_finds_it_and_options_reach_it_and_its_chatter_stays_in_the_log(tiny, fakes, tmp_path):
    options = ["--delegate-option", "max_delegated_partitions=3", "--delegate-option", "model_token=abc"]
    found = {"LD_LIBRARY_PATH": str(fakes["V2"].parent)}
    messages = posedemo(*tiny, "--delegate", "gpu", "--precision", "fp16", *options, env=found).stderr
    assert "Google GL V2, fp16, 1/8 ops" in messages
    assert "fake" not in messages
    assert "fake V2 loss=-1 priority1=2 flags=5 partitions=3 name=abc" in (tmp_path / "log").read_text()
    assert "built-in GLES" in posedemo(*tiny, "--delegate", "gles", env=found).stderr


def test_v1_reads_the_frame_from_the_gpu(tiny, fakes, tmp_path):
    posedemo(*tiny, "--delegate", "gpu", "--delegate-lib", fakes["V1"].name, cwd=fakes["V1"].parent)
    assert "fake read the bound buffer" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("habit", "words"), [("crash", "crashed (Segmentation fault)"), ("hang", "hung"), ("decline", "took none")]
)
def test_a_bad_habit_becomes_a_message(tiny, fakes, habit, words):
    env = {"FAKE_HABIT": habit} | ({"POSEDEMO_TRIAL_SECONDS": "8"} if habit == "hang" else {})
    assert words in refusal(*tiny, "--delegate", "gpu", "--delegate-lib", fakes["V2"], env=env)


def test_a_wrong_answer_is_refused_with_its_size_and_a_right_one_is_remembered(fakes, tmp_path):
    library, log = shutil.copy(fakes["V2"], tmp_path), tmp_path / "log"
    arguments = ["sample", "--headless", "--frames", 1, "--model", model("posenet"), "--log-file", log]
    arguments += ["--delegate", "gpu", "--delegate-lib", library]
    message = refusal(*arguments, env={"FAKE_HABIT": "wrong"})
    assert "disagrees with the CPU" in message
    assert 15 < float(message.split("keypoints lie ")[1].split()[0]) < 40

    def comparisons():
        posedemo(*arguments)
        return log.read_text().count("against the CPU")

    assert (comparisons(), comparisons()) == (2, 2)
    os.utime(library, (0, 0))  # another build of the library
    assert comparisons() == 3


@inference
def test_a_plug_in_delegate_runs_with_its_options(tiny, fakes, tmp_path):
    plug_in = ["--delegate", "external", "--delegate-lib", fakes["PLUGIN"], "--precision", "fp32"]
    done = posedemo(*tiny, *plug_in, "--delegate-option", "device=usb:0", "--poses", "-")
    assert "libfake.so, 1/8 ops" in done.stderr
    assert len(parse(done.stdout)) == 2
    assert "device=usb:0" in (tmp_path / "log").read_text()
    assert "knows only the option device" in refusal(*tiny, *plug_in, "--delegate-option", "speed=11")


@pytest.mark.parametrize(
    ("delegate", "library", "more", "words"),
    [
        ("gpu", "/nowhere/lib.so", [], "no delegate library"),
        ("gpu", "libm.so.6", [], "no TFLite delegate"),
        ("gpu", __file__, [], "Cannot load"),
        ("gpu", "PLUGIN", [], "--delegate external"),
        ("external", "V2", [], "--delegate gpu"),
        ("gpu", "V2", ["--delegate-option", "speed=11"], "no option 'speed'"),
        ("gpu", "V1", ["--precision", "stored"], "--precision fp32"),
    ],
    ids=range(7),
)
def test_the_wrong_library_is_named(tiny, fakes, delegate, library, more, words):
    assert words in refusal(*tiny, "--delegate", delegate, "--delegate-lib", fakes.get(library, library), *more)


def test_an_edge_tpu_model_needs_its_delegate(fakes):
    path = published("models/posenet_mobilenet_v1_075_353_481_quant_decoder_edgetpu.tflite")
    assert "Edge TPU" in refusal("sample", "--headless", "--model", path)
    # With a delegate it gets as far as the runtime, which finds that this one does not know the operator.
    assert "edgetpu-custom-op" in refusal("sample", "--headless", "--model", path, "--delegate-lib", fakes["PLUGIN"])


def test_auto_takes_no_software_renderer_and_survives_a_crash(tiny, fakes):
    messages = posedemo(
        *tiny, "--delegate-lib", fakes["PLUGIN"], env={"FAKE_HABIT": "crash", "LIBGL_ALWAYS_SOFTWARE": "1"}
    ).stderr
    assert "Chose cpu" in messages
    assert "is a software renderer" in messages
    assert "external is refused: libfake.so crashed" in messages


def test_webgpu_runs_and_is_labelled_as_software(tiny):
    icd = os.environ.get("POSEDEMO_TEST_VULKAN_ICD") or pytest.skip("needs POSEDEMO_TEST_VULKAN_ICD: a recent lavapipe")
    messages = posedemo(*tiny, "--delegate", "webgpu", env={"VK_ICD_FILENAMES": icd}).stderr
    assert "LiteRT WebGPU, fp32, 8/8 ops" in messages
    assert "software" in messages


def test_webgpu_without_an_adapter_says_so(tiny):
    assert "Vulkan" in refusal(*tiny, "--delegate", "webgpu", env={"VK_ICD_FILENAMES": "/nowhere.json"})
