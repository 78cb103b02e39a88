"""inspect, doctor and models."""

import json
import subprocess

import pytest

from posedemo.graph.writer import write_graph
from tests.data import published
from tests.graphs import Builder
from tests.program import posedemo, refusal

NO_VULKAN = {"VK_ICD_FILENAMES": "/nowhere"}


def report_of(*arguments, env=None):
    return json.loads(posedemo(*arguments, "--json", env=NO_VULKAN | (env or {})).stdout)


def test_inspect_names_every_unresolved_operator_and_what_each_delegate_leaves(fakes, tmp_path):
    b, shape = Builder(), (1, 8, 8, 4)
    x = b.conv(b.conv(b.input(1, 8, 8, 3, name="[b]pixels"), 4), 4, (3, 3), depthwise=True)
    for name in ("First", "TANH", "Second", "First"):
        x = b.op(name, [x], shape, out={"name": f"after {name}"}, custom=None if name == "TANH" else b"")
    b.op("QUANTIZE", [x], shape, out={"dtype": "int8"})
    (path := tmp_path / "odd.tflite").write_bytes(write_graph(b.graph()))

    report = report_of("inspect", path, "--delegate-lib", fakes["V2"])
    assert (report["loads"], report["unresolved_custom_operators"]) == (False, ["First", "Second"])
    assert report["operators"]["First"] == 2
    assert report["outputs"][0]["quantization"] == {"scale": [pytest.approx(8 / 255)], "zero_point": [0]}
    left = {name: {node["index"]: node for node in each["declined"]} for name, each in report["delegates"].items()}
    assert left["gles"][3] == {
        "index": 3,
        "operator": "TANH",
        "tensor": "after TANH",
        "reason": "no kernel for this operator",
    }
    assert list(left["google"]) == [1, 2, 3, 4, 5, 6]
    assert left["google"][1]["reason"] == "The fake has no such kernel."
    assert 0 not in left["cpu"]
    assert "[b]pixels" in posedemo("inspect", path, env=NO_VULKAN).stdout


def test_inspect_knows_corals_decoder():
    text = posedemo(
        "inspect", published("models/posenet_mobilenet_v1_075_353_481_quant_decoder.tflite"), env=NO_VULKAN
    ).stdout
    assert "Unresolved custom operators: PosenetDecoderOp" in text
    assert text.splitlines()[0].endswith(" bytes")
    assert text.index("gles: takes 32 of 33 nodes") < text.index("why gles leaves it") < text.index("webgpu: ")


def test_inspect_refuses_a_damaged_file(tiny_model, tmp_path):
    (tmp_path / "cut.tflite").write_bytes(tiny_model.read_bytes()[:-500])
    assert "damaged" in refusal("inspect", tmp_path / "cut.tflite")


def test_doctor_describes_the_machine(fakes):
    report = report_of("doctor", env={"LD_LIBRARY_PATH": str(fakes["V1"].parent), "LIBGL_ALWAYS_SOFTWARE": "1"})
    findings = {finding["name"]: finding for section in report.values() for finding in section}
    assert "failed" not in findings
    assert findings["renderer"]["value"].endswith("software")
    assert "--delegate cpu" in findings["renderer"]["remedy"]
    assert findings["libtensorflowlite_gpu_gl.so"]["value"].startswith(f"{fakes['V1']} (v1")
    assert "--headless" in findings["wayland"]["remedy"]
    assert all(findings[name]["value"][0].isdigit() for name in ("av", "aiohttp", "prometheus-client", "mido"))


def test_doctor_works_where_nothing_else_does(tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('built for another Python')")
    driver = b"__attribute__((constructor)) void crash(void) { __builtin_trap(); }"
    subprocess.run(["gcc", "-shared", "-xc", "-", "-o", tmp_path / "libGLESv2.so.2"], input=driver, check=True)
    text = posedemo("doctor", env={"PYTHONPATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path)}).stdout
    assert "pip install --force-reinstall numpy" in text
    assert "crashed" in text
    assert all(section in text for section in ("Board", "Runtime", "Graphics", "Cameras", "Models"))


def test_models_lists_what_is_at_hand_and_fetch_gives_its_path(tiny_model, tmp_path):
    (path := tmp_path / "movenet_single_pose_lightning_ptq.tflite").symlink_to(tiny_model)
    listing = posedemo("models", "--model-dir", tmp_path).stdout.splitlines()
    assert [line.split()[0] for line in listing if str(tmp_path) in line] == ["movenet"]
    assert posedemo("models", "fetch", "movenet", "--model-dir", tmp_path).stdout == f"{path}\n"
