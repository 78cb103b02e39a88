"""The keys and value types of every --json."""

import hashlib
import json

from tests.release.user import POSENET, assert_has, published, run

NULL = type(None)
TEXT_OR_NULL = (str, NULL)
NO_TIME = {"POSEDEMO_TRIAL_SECONDS": 0.001}  # every child process counts as hung

BENCH = {
    **dict.fromkeys(("posedemo", "board", "processor", "system", "runtime", "numpy", "model", "model_sha256"), str),
    "cores": int,
    "driver": TEXT_OR_NULL,
    "verdict": str,
}
ROW = {"name": str, "delegate": str, "threads": int}
MEASURED = {
    **dict.fromkeys(("startup_s", "p50_ms", "p95_ms", "p99_ms", "cpu_percent", "peak_memory_mb"), float),
    **dict.fromkeys(("operators_delegated", "operators", "partitions", "frames"), int),
    "label": str,
    "renderer": TEXT_OR_NULL,
    "software": bool,
    "stages_ms": {"prepare": float, "inference": float, "decode": float},
    "worst_keypoint_px": (float, NULL),
    "agrees": bool,
}
LAYER = {"operator": str, "tensor": str, "shape": [int], "multiply_adds": int, "ms": float}

TENSOR = {"name": str, "shape": list, "dtype": str, "quantization": (dict, NULL)}
INSPECT = {
    "file": str,
    "bytes": int,
    "sha256": str,
    "subgraphs": int,
    "inputs": [TENSOR],
    "outputs": [TENSOR],
    "nodes": int,
    "operators": {"CONV_2D": int},
    "runtime": TEXT_OR_NULL,
    "loads": bool,
    "load_error": TEXT_OR_NULL,
    "unresolved_custom_operators": list,
    "delegates": {name: {"error": TEXT_OR_NULL, "declined": list} for name in ("cpu", "gles", "webgpu")},
}

DOCTOR = {  # each section, with the findings that every machine has
    "board": ["posedemo", "board", "processor", "memory", "system"],
    "packages": ["numpy"],
    "runtime": [],
    "delegate_libraries": ["libtensorflowlite_gpu_delegate.so", "libtensorflowlite_gpu_gl.so"],
    "graphics": ["EGL platforms", "Vulkan drivers", "renderer", "version", "limits"],
    "displays": ["wayland", "x11"],
    "cameras": [],
    "models": ["cache", "posenet"],
}


def test_bench(tmp_path):
    sha256 = hashlib.sha256(published(POSENET).read_bytes()).hexdigest()
    flags = "--frames 1 --seconds 5 --input-size 65x65 --threads 1 --layers --delegate gles"
    report = json.loads(
        run(tmp_path, "bench", "--json", *flags.split(), "--delegate-option", "variant=2x2-64-texture").stdout
    )
    assert_has(report, BENCH | {"model_sha256": sha256, "driver": str, "rows": [ROW | MEASURED], "layers": [LAYER]})
    rows = {row["name"]: row for row in report["rows"]}
    on_cpu = {"delegate": "cpu", "threads": 1, "frames": 1, "software": False}
    assert_has(rows, {"stock": on_cpu, "cpu x1": on_cpu, "gles": {"delegate": "gles", "renderer": str}})
    assert "2x2-64-texture" in rows["gles"]["label"]


def test_bench_when_nothing_runs(tmp_path):
    published(POSENET)
    report = json.loads(run(tmp_path, "bench", "--json", "--delegate", "cpu", status=1, env=NO_TIME).stdout)
    assert_has(report, BENCH | {"rows": [ROW | {"error": str}]})


def test_inspect(tmp_path):
    path = published(POSENET)
    report = json.loads(run(tmp_path, "inspect", path, "--json").stdout)
    assert_has(report, INSPECT)
    assert_has(report, {"file": str(path), "bytes": 1299352, "nodes": 33, "operators": {"CONV_2D": 18}, "runtime": str})
    assert_has(report, {"loads": False, "load_error": str, "unresolved_custom_operators": ["PosenetDecoderOp"]})
    quantization = {"scale": [0.0078125], "zero_point": [128]}
    assert_has(report["inputs"], [{"name": "sub_2", "dtype": "uint8", "quantization": quantization}])
    assert report["inputs"][0]["shape"] == [1, 353, 481, 3]
    decoder = {"index": 32, "operator": "PosenetDecoderOp", "tensor": "poses", "reason": str}
    assert_has(report["delegates"], {name: {"error": None, "declined": [decoder]} for name in ("cpu", "gles")})


def test_inspect_of_a_model_in_two_stages(tmp_path):
    published("pose_landmark_full.tflite")
    report = json.loads(run(tmp_path, "inspect", "blazepose", "--json", env=NO_TIME).stdout)
    assert_has(report, {"models": [INSPECT]})
    assert len(report["models"]) == 2


def test_doctor(tmp_path):
    report = json.loads(run(tmp_path, "doctor", "--json", env={"POSEDEMO_MODEL_DIR": tmp_path}).stdout)
    assert_has(report, {section: [{"name": str, "value": str, "remedy": TEXT_OR_NULL}] for section in DOCTOR})
    for section, names in DOCTOR.items():
        assert set(names) <= {finding["name"] for finding in report[section]}
