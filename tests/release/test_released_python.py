"""The Python API."""

import ctypes
import inspect
from contextlib import contextmanager

import flatbuffers
import numpy as np
import pytest
from PIL import Image

import posedemo
from tests.release.user import COUPLE, KEYPOINTS, POSENET, published

NAMES = {"Estimator", "GlesDelegate", "KEYPOINTS", "Pose", "PosedemoError", "__version__"}
VARIANTS = ("2x2-64-texture", "1x4-128-buffer", "4x2-32-buffer", "4x4-64-texture", "10x3-64-image")
REQUIRED = inspect.Parameter.empty
ESTIMATOR_KEYWORDS = {
    "delegate": "cpu",
    "delegate_lib": None,
    "delegate_options": None,
    "precision": "auto",
    "threads": None,
    "runtime": "auto",
    "model_dir": None,
    "offline": False,
    "input_size": None,
    "max_poses": 10,
    "threshold": 0.2,
    "smooth": 0.5,
}


def test_names():
    assert {name for name in posedemo.__all__ if hasattr(posedemo, name)} >= NAMES
    assert posedemo.KEYPOINTS == KEYPOINTS
    assert isinstance(posedemo.__version__, str)
    assert issubclass(posedemo.PosedemoError, Exception)


def assert_takes(function, positional, keywords):
    """With these defaults; and whatever else it takes is optional."""
    parameters = inspect.signature(function).parameters
    assert list(parameters)[: len(positional)] == list(positional)
    assert all(parameters[name].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD for name in positional)
    released = positional | keywords
    assert {name: parameters[name].default for name in released} == released
    inspect.signature(function).bind(**released)


def test_signatures():
    assert_takes(posedemo.Estimator, {"model": "posenet"}, ESTIMATOR_KEYWORDS)
    assert_takes(posedemo.Estimator.estimate, {"self": REQUIRED, "image": REQUIRED, "time_s": None}, {})
    assert_takes(posedemo.GlesDelegate, {}, {"precision": "fp32", "variant": None})


@pytest.fixture(scope="module")
def couple():
    published(POSENET)
    return np.asarray(Image.open(published(COUPLE)).convert("RGB"))


def leftmost(poses):
    return min((pose for pose in poses if pose.score > 0.5), key=lambda pose: pose["nose"])


def test_estimator(couple):
    with posedemo.Estimator(follow="none") as estimator:
        assert estimator.delegate == "cpu"
        poses = estimator.estimate(couple)
        assert type(poses) is list and len(poses) >= 2
        for pose in poses:
            assert isinstance(pose, posedemo.Pose)
            assert (pose.names, pose.keypoints.shape) == (KEYPOINTS, (17, 3))
            assert pose["left_eye"] == pytest.approx(pose.keypoints[1])
            assert pose.id >= 1 and 0.2 <= pose.score <= 1
        assert leftmost(poses)["nose"][:2] == pytest.approx((814, 343), abs=25)
        assert estimator.estimate(np.zeros((48, 64, 3), np.uint8)[..., ::-1]) == []

        moved = np.roll(couple, 6, axis=1)
        first, second = leftmost(estimator.estimate(couple, 0.0)), leftmost(estimator.estimate(moved, time_s=0.03))
        alone = leftmost(estimator.estimate(moved))
        assert first.id == second.id
        assert first["nose"][0] < second["nose"][0] < alone["nose"][0]  # smoothed only when it has a time

        for wrong in (couple.astype(np.float32), couple[..., 0], None):
            with pytest.raises(ValueError):
                estimator.estimate(wrong)
    estimator.close()
    with pytest.raises(posedemo.PosedemoError):
        estimator.estimate(couple)


def test_estimators_arguments(couple, monkeypatch):
    path = published(POSENET)
    monkeypatch.delenv("POSEDEMO_MODEL_DIR")
    quick = {"precision": "stored", "threads": 1, "runtime": "auto", "input_size": (321, 241), "offline": True}
    with posedemo.Estimator(follow="none", model_dir=str(path.parent), max_poses=1, smooth=0, **quick) as estimator:
        estimator.estimate(couple, 0.0)
        moved = np.roll(couple, 6, axis=1)
        (tracked,), (alone,) = estimator.estimate(moved, 0.03), estimator.estimate(moved)
        assert tracked["nose"] == pytest.approx(alone["nose"])
    with posedemo.Estimator(path, threshold=1, delegate_lib=None, delegate_options={}, **quick) as estimator:
        assert estimator.estimate(couple) == []
    with pytest.raises(posedemo.PosedemoError, match=r"missing\.tflite"):
        posedemo.Estimator("missing.tflite")


@pytest.mark.parametrize(
    "wrong",
    [
        *({name: "other"} for name in ("delegate", "precision", "runtime")),
        *({name: 1.5} for name in ("threshold", "smooth")),
        *({name: 0} for name in ("max_poses", "threads")),
    ],
    ids=str,
)
def test_a_wrong_argument_is_a_value_error(wrong):
    with pytest.raises(ValueError):
        posedemo.Estimator(**wrong)


@contextmanager
def own_context():
    """OpenGL ES 3 on Mesa's surfaceless platform, made with no help from posedemo."""
    egl, handle = ctypes.CDLL("libEGL.so.1"), ctypes.c_void_p
    egl.eglGetPlatformDisplay.restype = egl.eglCreateContext.restype = handle
    surfaceless, major_version, end = 0x31DD, 0x3098, 0x3038
    display = handle(egl.eglGetPlatformDisplay(surfaceless, None, None))
    assert egl.eglInitialize(display, None, None)
    context = handle(egl.eglCreateContext(display, None, None, (ctypes.c_int * 3)(major_version, 3, end)))
    assert context and egl.eglMakeCurrent(display, None, None, context)
    try:
        yield
    finally:
        egl.eglMakeCurrent(display, None, None, None)
        egl.eglDestroyContext(display, context)


def test_kernel_variants():
    with own_context():
        for name in VARIANTS:
            with posedemo.GlesDelegate(precision="fp16", variant=name) as delegate:
                assert delegate.variant == name
        for wrong in ({"variant": "other"}, {"precision": "stored"}):
            with pytest.raises(posedemo.PosedemoError):
                posedemo.GlesDelegate(**wrong)


def relu6_then_cos():
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    codes = (schema.BuiltinOperator.RELU6, schema.BuiltinOperator.COS)
    graph = schema.SubGraphT(
        tensors=[schema.TensorT(shape=[1, 4, 4, 4], name=name) for name in "xyz"],
        operators=[schema.OperatorT(opcodeIndex=n, inputs=[n], outputs=[n + 1]) for n in (0, 1)],
        inputs=[0],
        outputs=[2],
    )
    codes = [schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code) for code in codes]
    model = schema.ModelT(version=3, operatorCodes=codes, subgraphs=[graph], buffers=[schema.BufferT()])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def test_gles_delegate_follows_the_users_interpreter_through_a_resize():
    runtime = pytest.importorskip("ai_edge_litert.interpreter")
    values = np.linspace(-2, 8, 192, dtype=np.float32).reshape(1, 6, 8, 4)
    with own_context(), posedemo.GlesDelegate() as delegate:
        interpreter = runtime.Interpreter(model_content=relu6_then_cos(), experimental_delegates=[delegate])
        interpreter.resize_tensor_input(0, values.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, values)
        interpreter.invoke()
        assert interpreter.get_tensor(2) == pytest.approx(np.cos(values.clip(0, 6)), abs=1e-4)
        assert (delegate.delegated, list(delegate.declined)) == ([0], [1])
        assert isinstance(delegate.declined[1], str) and isinstance(delegate.variant, str)
        delegate.close()
