"""What `auto` and the CPU choose, given measurements that this machine's hardware cannot produce."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from posedemo.commands.bench_report import verdict
from posedemo.config import InferenceConfig
from posedemo.delegates import cpu, runtime
from posedemo.delegates.base import Host
from posedemo.errors import DelegateError
from posedemo.inference import choice
from posedemo.inference.trust import Verdict
from posedemo.networks.loading import load_model
from posedemo.system import cache

MALI = SimpleNamespace(renderer="Mali-G52", software=False, es=(3, 1))


@pytest.mark.parametrize(
    ("gles", "chosen", "reason"),
    [
        (Verdict(20), "gles", "fastest of gles 20 ms, cpu 50 ms"),
        (Verdict(400), "cpu", "fastest of gles 400 ms, cpu 50 ms"),
        (Verdict(20, "it disagrees."), "cpu", "gles is refused: it disagrees"),
    ],
)
def test_auto_takes_the_fastest_that_agrees_and_says_why(monkeypatch, caplog, tiny_model, gles, chosen, reason):
    verdicts = {"cpu": Verdict(50), "gles": gles, "webgpu": Verdict(1, "no adapter")}
    monkeypatch.setattr(choice, "known_verdict", lambda _, settings, __: verdicts[settings.delegate])
    monkeypatch.setattr(choice, "trusted_engine", lambda _, settings, __: SimpleNamespace(name=settings.delegate))
    settings = InferenceConfig(model=str(tiny_model))
    with caplog.at_level("INFO"):
        assert choice.choose_engine(load_model(settings), settings, Host(driver=MALI)).name == chosen
    assert f"Chose {chosen}: {reason}" in caplog.text


@pytest.mark.inference
@pytest.mark.parametrize("state", ["sound", "damaged", "read-only"])
def test_the_cpus_form_is_measured_once_whatever_the_cache_is_like(monkeypatch, tmp_path, tiny_model, state):
    (tmp_path / "file").touch()
    monkeypatch.setenv("POSEDEMO_CACHE_DIR", str(tmp_path / "file" if state == "read-only" else tmp_path))
    settings, measured = InferenceConfig(model=str(tiny_model)), []
    stage, host = load_model(settings).network.stages[0], Host(progress=lambda what, _: measured.append(what))
    cpu.CpuSession(stage, settings, host)
    if state == "damaged":
        (entry,) = (cache.cache_dir() / "measured").iterdir()
        entry.write_bytes(b"\xff{")
    cpu.CpuSession(stage, settings, host)
    assert len(measured) == (2 if state == "damaged" else 1)
    for precision, quantized in (("stored", True), ("fp32", False)):
        assert cpu.CpuSession(stage, replace(settings, precision=precision), host).stage.graph.quantized == quantized


@pytest.fixture
def board_runtime(tmp_path, monkeypatch):
    """Installs a tflite_runtime with the given interpreter.py."""
    (package := tmp_path / "tflite_runtime").mkdir()
    (package / "__init__.py").write_text("__version__ = '2.5.board'")
    monkeypatch.syspath_prepend(tmp_path)
    yield (package / "interpreter.py").write_text
    for name in ("tflite_runtime", "tflite_runtime.interpreter"):
        sys.modules.pop(name, None)


def test_auto_prefers_the_boards_own_runtime(board_runtime):
    board_runtime("from ai_edge_litert.interpreter import *")
    assert runtime.load_runtime.__wrapped__("auto").label == "tflite-runtime 2.5.board"
    assert runtime.load_runtime.__wrapped__("litert").label.startswith("ai-edge-litert")


def test_a_runtime_built_for_numpy_1_is_named_as_that(board_runtime, monkeypatch):
    monkeypatch.setattr(runtime.np, "__version__", "2.1.0")
    board_runtime("def Interpreter(**_): raise AttributeError('_ARRAY_API not found')")
    with pytest.raises(DelegateError, match=r"built for NumPy 1.*numpy<2"):
        runtime.load_runtime.__wrapped__("auto")


@pytest.mark.parametrize(
    ("gpu", "words"),
    [
        ({"p50_ms": 20}, "The GPU is worth using: --delegate gles takes 20 ms a frame, 2.5 times as fast"),
        ({"p50_ms": 48}, "is no faster, though it leaves the cores free"),
        ({"p50_ms": 200, "cpu_percent": 300}, "takes 4.0 times as long."),
        ({"p50_ms": 20, "agrees": False}, "gave other poses"),
        ({"p50_ms": 20, "software": True}, "only a software renderer"),
        ({"error": "crashed"}, "gles failed"),
    ],
)
def test_benchs_verdict(gpu, words):
    row = {
        "name": "cpu x4",
        "delegate": "cpu",
        "threads": 4,
        "p50_ms": 50,
        "cpu_percent": 380,
        "software": False,
        "agrees": True,
    }
    assert words in verdict([row, row | {"name": "gles", "delegate": "gles", "cpu_percent": 20} | gpu])
