"""These tests run Google's delegate, plug-in delegates and WebGPU. POSEDEMO_TEST_GOOGLE_LIB adds the real library."""

import ctypes
import os
import shutil
from contextlib import closing, contextmanager

import numpy as np
import pytest

from posedemo import sample
from posedemo.config import InferenceConfig
from posedemo.delegates.base import DelegateHost
from posedemo.delegates.google import GoogleSession
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.geometry import letterbox
from posedemo.gl.api import gl
from posedemo.gl.driver import gl_limit
from posedemo.graph.rewrite import to_float
from posedemo.graph.writer import write_graph
from posedemo.networks.base import Stage
from tests.data import model, published
from tests.graphs import Builder, run, small_posenet
from tests.program import parse, points, posedemo, poses_of, refusal

pytestmark = pytest.mark.gl

FRAME = Frame.from_image(sample.render(0))


@pytest.fixture(params=["V2", "V1", pytest.param("real", marks=pytest.mark.hardware)])
def google(request, fakes):
    return (
        fakes.get(request.param)
        or os.environ.get("POSEDEMO_TEST_GOOGLE_LIB")
        or pytest.skip("needs POSEDEMO_TEST_GOOGLE_LIB")
    )


@pytest.fixture
def tiny(tiny_model, tmp_path, monkeypatch):
    """Returns the arguments for a short run, with an empty cache."""
    monkeypatch.setenv("POSEDEMO_CACHE_DIR", str(tmp_path / "cache"))
    return ["sample", "--headless", "--frames", 2, "--model", tiny_model, "--log-file", tmp_path / "log"]


def test_it_runs_in_our_context_past_a_pending_error_and_leaves_our_state(google, context):
    def leave_an_error():
        ctypes.CDLL("libGLESv2.so.2").glEnable(0xDEAD)

    stage = Stage(small_posenet(), -1, 1)
    gl.glViewport(1, 2, 30, 40)
    with closing(DelegateHost.in_current_context()) as host:
        with closing(GoogleSession(stage, InferenceConfig(library=str(google)), host)) as session:
            session.prepare(FRAME, letterbox(FRAME.size, stage.size))
            values = session.input_values()
            leave_an_error()
            outputs = session.invoke()
            assert 0 in session.delegated
        gl.glGetIntegerv(gl.GL_VIEWPORT, viewport := (ctypes.c_int * 4)())
    assert (list(viewport), gl_limit(gl.GL_DRAW_FRAMEBUFFER_BINDING)) == ([1, 2, 30, 40], 0)
    assert np.ptp(values) > 1
    np.testing.assert_allclose(outputs[0], run(stage.graph, [values])[0], atol=1e-3)


@contextmanager
def opened(library, graph, **settings):
    stage, settings = Stage(graph, -1, 1), InferenceConfig(library=str(library), **settings)
    with closing(DelegateHost.in_current_context()) as host, closing(GoogleSession(stage, settings, host)) as session:
        session.prepare(FRAME, letterbox(FRAME.size, stage.size))
        yield session


def test_packed_constants_and_an_output_that_is_read_too_come_out_right(google, context):
    """BlazePose has the first, and MoveNet the second."""
    b = Builder()
    x, weights = b.input(1, 6, 8, 3), b.random.uniform(-1, 1, (8, 1, 1, 3)).round(1)
    logits = b.conv(x, 8, weights=(b.sparse_half(weights, 1), b.raw(np.ones(8), "float32")))
    graph = b.graph(b.op("LOGISTIC", [logits], b.shape(logits)), logits)
    with opened(google, graph) as session:
        expected = run(graph, [session.input_values()])
        np.testing.assert_allclose(session.invoke(), expected, atol=1e-4)
        assert session.delegated == {0, 1, 2, 3}
    assert np.ptp(expected[1]) > 1


def test_its_reasons_are_known_and_asking_for_them_does_no_harm(google, context):
    b = Builder()
    x = b.conv(b.input(1, 6, 8, 3), 4)
    x = b.conv(b.op("FLOOR_MOD", [x, b.raw([9], "float32")], b.shape(x)), 4, depthwise=True)
    graph = b.graph(b.op("ARG_MAX", [x, b.raw(3)], (1, 6, 8), "ArgMaxOptions", {"dtype": "int32"}, OutputType=2), x)
    with opened(google, graph) as session:
        assert session.reasons.keys() & {"ARG_MAX", "DEPTHWISE_CONV_2D"}
        np.testing.assert_allclose(session.invoke()[1], run(graph, [session.input_values()])[1], atol=1e-4)


def test_a_channel_shuffle_needs_no_transpose(google, context):
    """TinyPose has 49 of them."""
    b = Builder()
    halves = b.reshape(b.conv(b.input(1, 6, 8, 3), 10), 1, 48, 2, 5)
    b.transpose(b.reshape(b.transpose(halves, 0, 1, 3, 2), 1, 6, 8, 10), 0, 3, 1, 2)
    with opened(google, b.graph()) as session:
        np.testing.assert_allclose(session.invoke(), run(b.graph(), [session.input_values()]), atol=1e-4)


def test_a_transpose_that_it_cannot_run_is_named_and_the_built_in_delegate_takes_over(fakes, tmp_path):
    b = Builder()
    cells = b.conv(b.input(1, 160, 96, 3), 56, (8, 8), (8, 8))
    b.concatenate([b.transpose(b.reshape(cells, 1, 240, 56), 0, 2, 1), b.constant(np.zeros((1, 56, 75)))], 2)
    (path := tmp_path / "yolo.tflite").write_bytes(write_graph(b.graph()))
    arguments = ["sample", "--headless", "--frames", 1, "--model", path, "--delegate", "gpu"]
    message = refusal(*arguments, "--delegate-lib", fakes["V2"], env={})
    assert "Google's delegate has no OpenGL shader for the operator TRANSPOSE," in message
    assert "cannot load" not in message
    assert "built-in GLES" in posedemo(*arguments, env={"LD_LIBRARY_PATH": str(fakes["V2"].parent)}).stderr


def test_the_cause_of_a_failure_is_not_lost_behind_the_list_of_what_it_declined(fakes, context, monkeypatch):
    monkeypatch.setenv("FAKE_HABIT", "fail")
    cause = "^Google's delegate failed: TfLiteGpuDelegate Prepare: Batch size mismatch"
    with pytest.raises(DelegateError, match=cause), opened(fakes["V2"], small_posenet()):
        pass


@pytest.mark.parametrize(
    ("kind", "precision", "options", "label"),
    [
        ("V2", "fp32", {}, "fp32"),
        ("V2", "fp32", {"is_precision_loss_allowed": "1"}, "fp16"),
        ("V2", "fp32", {"inference_priority1": "2"}, "fp16"),
        ("V2", "fp16", {"is_precision_loss_allowed": "0"}, "fp32"),
        ("V1", "fp32", {"precision_loss_allowed": "1"}, "fp16"),
    ],
)
def test_the_label_has_the_precision_that_the_options_leave(kind, precision, options, label, fakes, context):
    with opened(fakes[kind], small_posenet(), precision=precision, options=options) as session:
        assert (session.label, session.half) == (f"Google GL {kind}, {label}", label == "fp16")


def test_v2_computes_a_stored_model_in_float(fakes, context):
    b = Builder("uint8")
    logits = b.conv(b.input(1, 6, 8, 3, span=(-1, 1)), 8, span=(-100, 100))  # too coarse for 8 bits
    graph = b.graph(b.op("LOGISTIC", [logits], b.shape(logits), out={"span": (0, 255 / 256)}))
    with opened(fakes["V2"], graph, precision="stored") as session:
        values, outputs = session.input_values(), session.invoke()
    np.testing.assert_allclose(outputs, run(to_float(graph), [values]), atol=0.003)
    assert np.abs(outputs[0] - run(graph, [graph.input.quantize(values)])[0]).max() > 0.03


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


def test_the_loader_finds_it_and_options_reach_it_and_its_chatter_stays_in_the_log(tiny, fakes, tmp_path):
    # A token is hidden by its value, so the stars show that this value arrived.
    options = ["--delegate-option", "max_delegated_partitions=3", "--delegate-option", "model_token=abc"]
    found = {"LD_LIBRARY_PATH": str(fakes["V2"].parent)}
    messages = posedemo(*tiny, "--delegate", "gpu", "--precision", "fp16", *options, env=found).stderr
    assert "Google GL V2, fp16, 1/8 ops" in messages
    assert "fake" not in messages
    assert "fake V2 loss=-1 priority1=2 flags=5 partitions=3 name=***" in (tmp_path / "log").read_text()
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
    arguments += ["--follow", "none"]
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


def test_webgpu_takes_sparse_and_half_float_constants(tmp_path):
    """BlazePose has both."""
    icd = os.environ.get("POSEDEMO_TEST_VULKAN_ICD") or pytest.skip("needs POSEDEMO_TEST_VULKAN_ICD: a recent lavapipe")
    b = Builder()
    weights = b.sparse_half(b.random.uniform(-1, 1, (56, 1, 1, 3)).round(1), 1), b.raw(np.zeros(56), "float32")
    b.reshape(b.conv(b.input(1, 32, 32, 3), 56, stride=(7, 8), weights=weights), 1, 20, 56)
    b.concatenate([len(b.tensors) - 1, b.constant(np.zeros((1, 1, 56)))], 1)  # YOLO's 21 candidates
    (path := tmp_path / "packed.tflite").write_bytes(write_graph(b.graph()))
    arguments = ["sample", "--headless", "--frames", 1, "--model", path, "--delegate", "webgpu"]
    assert "LiteRT WebGPU, fp32, 5/5 ops" in posedemo(*arguments, env={"VK_ICD_FILENAMES": icd}).stderr


def test_webgpu_without_an_adapter_says_so(tiny):
    assert "Vulkan" in refusal(*tiny, "--delegate", "webgpu", env={"VK_ICD_FILENAMES": "/nowhere.json"})


def test_only_a_library_without_a_full_path_is_asked_for_one(tiny, tmp_path):
    (tmp_path / "libvx_delegate.so").touch()
    for library, advice in (
        ("libvx_delgate.so", "Give its full path."),
        (tmp_path / "libvx_delgate.so", f"Did you mean {tmp_path}/libvx_delegate.so?"),
        (tmp_path / "other.so", "Check its name"),
        (tmp_path / "gone" / "other.so", "There is no folder"),
    ):
        assert advice in refusal(*tiny, "--delegate-lib", library)
