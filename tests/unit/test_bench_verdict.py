"""What `bench` makes of measurements that this machine's hardware cannot produce."""

import json
from dataclasses import replace

import pytest

from posedemo.commands.bench.baseline import read_baselines, work
from posedemo.commands.bench.chart import Chart
from posedemo.commands.bench.printing import print_report
from posedemo.commands.bench.results import Baseline, EarlierRow, Machine, Measured, Moment, Report, Row
from posedemo.commands.bench.verdict import unmet, verdict
from posedemo.errors import PosedemoError

MACHINE = Machine("1", "2026-01-02T03:04:05+00:00", "Rock 5B", "Cortex-A76", 8, "Linux", None, "LiteRT 2", "2")
COMPARED = ("right", 40, 0, 40, 0, 0.2, 0.5, None)
USUAL = Measured("", "fp32", None, False, 1, 32, 32, 1, 40, 50, 55, 60, 51, {}, None, 380, 90, *COMPARED)


def row(name, ms, sustained=(), error=None, **facts):
    stages_ms = {"prepare": ms * 0.05, "inference": ms * 0.85, "decode": ms * 0.1}
    measured = None if error else replace(USUAL, p50_ms=ms, stages_ms=stages_ms, **facts)
    delegate = "cpu" if name == "stock" else name.split()[0]
    flags = "--threads 4" if delegate == "cpu" else f"--delegate {name}"
    return Row(name, delegate, 4, flags, None, measured, error, sustained)


def report(*rows, baseline=None):
    model = "posenet (PoseNet 481x353)"
    return Report(MACHINE, model, "ab", None, None, True, "clips/hall.mp4", "640x480", list(rows), [], baseline)


def following(name, ms, find_ms):
    finder, _, follower = name.split()[0].partition("+")
    return replace(row(name, ms, mean_ms=ms, find_ms=find_ms), delegate=finder, follow_delegate=follower or finder)


def heating(start_s, cold_ms, hot_ms):
    """A board that reaches its limit halfway, and halves its GPU's clock."""
    return [
        Moment(start_s + 3 * n, hot_ms if n > 50 else cold_ms, min(85, 50 + n * 0.7), {"gpu": 500 if n > 50 else 1000})
        for n in range(100)
    ]


@pytest.mark.parametrize(
    ("gpu", "words"),
    [
        (row("gles", 20), "The GPU is worth using: --delegate gles takes 20 ms a frame, 2.5 times as fast"),
        (row("external", 5), "The accelerator is worth using"),
        (row("gles", 48, cpu_percent=20), "is no faster, though it leaves the cores free"),
        (row("gles", 200), "takes 4.0 times as long."),
        (row("gles", 20, check="wrong"), "Use the CPU, at 50 ms a frame with --threads 4: gles gave other poses"),
        (row("gles", 20, check="unchecked"), "Use the CPU, at 50 ms a frame with --threads 4: gles could not be"),
        (row("gles", 20, software=True), "only a software renderer"),
        (row("gles", 0, error="crashed"), "gles failed"),
        (row("stock", 47), "Use the CPU, at 50 ms"),
        (row("stock", 20, check="wrong"), "Use the CPU, at 50 ms"),
    ],
)
def test_the_verdict(gpu, words):
    assert words in verdict(report(row("cpu x4", 50), gpu))


@pytest.mark.parametrize(
    ("cpu_find_ms", "gpu", "words"),
    [
        (40, following("gles+cpu", 10, 200), "no faster. Beside that, finding takes 200 ms with gles+cpu and 40 ms"),
        (40, following("gles+cpu", 5, 300), "Use the CPU, at 10 ms a frame with --threads 4: the best other delegate"),
        (400, following("gles+cpu", 10, 60), "takes 10 ms a frame, and the CPU, at 10 ms a frame, finds newcomers too"),
        (40, following("gles", 5, 20), "40 ms with cpu x4. Its followers share the GPU with the finder"),
    ],
)
def test_the_verdict_weighs_the_finder_too(cpu_find_ms, gpu, words):
    assert words in verdict(report(following("cpu x4", 10, cpu_find_ms), gpu))


def test_a_row_shows_what_its_standing_rests_on(capsys):
    drifted = row("gles", 20, frames_failed=1, frames_with_people_failed=1, worst_keypoint_px=40.9)
    seldom = row("webgpu", 20, check="wrong", frames_failed=3, frames_with_people=5, frames_with_people_failed=3)
    print_report(report(drifted, seldom), first=True)
    text = " ".join(capsys.readouterr().out.split())
    assert "frames failed on average worst keypoint" in text
    assert "gles right 1 of 40 0.2 px 40.9 px webgpu WRONG 3 of 40 0.2 px 0.5 px 3 of 5 with people" in text


@pytest.mark.parametrize(
    ("source", "size", "warned"),
    [("/home/pi/hall.mp4", "640x480", False), ("hall.mp4", "1920x1080", True), ("sample", None, True)],
)
def test_a_baseline_of_other_frames_is_called_that(capsys, source, size, warned):
    earlier = Baseline("", [EarlierRow("gles", False, 34.4)], source, size)
    print_report(report(row("gles", 20), baseline=earlier), first=True)
    assert ("this run on clips/hall.mp4 at 640x480, so their times are not" in capsys.readouterr().out) == warned


def test_a_gpu_that_throttles_is_judged_hot_and_its_heat_and_clock_are_shown(capsys, tmp_path):
    hot = report(row("cpu x4", 50, heating(0, 50, 50)), row("gles", 30, heating(300, 30, 60)))
    assert verdict(hot).startswith("Use the CPU, at 50 ms a frame sustained with")
    assert verdict(hot).endswith("Under sustained load gles became 100% slower.")
    print_report(hot, first=True)
    assert "85 C  gpu 1000 to 500 MHz" in capsys.readouterr().out
    Chart(tmp_path / "chart.svg").draw([hot])
    words = ("frames a second", "hottest zone", "MHz", "30.0  (p99 60.0, sustained 60.0)")
    assert all(word in (tmp_path / "chart.svg").read_text() for word in words)


@pytest.mark.parametrize(
    ("spelling", "now", "fault"),
    [
        ("gles", row("gles", 21.9), None),
        ("gpu", row("gles", 22.2), "it takes 22.2 ms a frame, 11% over its baseline's 20.0."),
        ("gles", row("gles", 5, check="wrong"), "it gave other poses than the CPU."),
        ("gles", row("gles", 5, check="unchecked"), "it could not be checked, as there was nothing to compare."),
        ("gles", row("gles", 0, error="It hung."), "it failed. It hung."),
        ("external", row("gles", 5), "it is not there. It may need --delegate-lib."),
        ("cpu", row("cpu x8", 43), None),
        ("cpu", row("cpu x8", 45), "it takes 45.0 ms a frame, 12% over its baseline's 40.0."),
    ],
)
def test_require(spelling, now, fault):
    rows = [EarlierRow("stock", True, 10), EarlierRow("cpu x2", True, 40), EarlierRow("gles", False, 20)]
    earlier = Baseline("", rows, "hall.mp4", "640x480")
    assert next(unmet(report(row("cpu x4", 50), now, baseline=earlier), spelling), None) == fault


def test_a_baseline_of_the_first_release_is_matched_by_its_file_and_size(tmp_path):
    rows = [{"name": "gles", "delegate": "gles", "p50_ms": 9.0}, {"name": "webgpu", "delegate": "webgpu", "error": ""}]
    earlier = {"model": "a.tflite (PoseNet 481x353)", "model_sha256": "ab", "board": "Pi\x1b[2J", "rows": rows}
    (path := tmp_path / "earlier.json").write_text(json.dumps(earlier), "utf-8-sig")
    found = read_baselines(path)
    assert work("ab", "a.tflite (PoseNet 257x257)", None) not in found
    baseline = found[work("ab", "posenet (PoseNet 481x353)", None)]
    assert baseline == Baseline(
        r"a.tflite (PoseNet 481x353), Pi\x1b[2J", [EarlierRow("gles", False, 9.0)], "sample", None
    )


@pytest.mark.parametrize("text", ["", "[]", '{"model": "a', '{"models": [1]}', "[" * 10**5, "p50 p95"], ids=range(6))
def test_a_file_that_is_no_baseline_is_called_that(tmp_path, text):
    (path := tmp_path / "earlier.json").write_text(text)
    with pytest.raises(PosedemoError, match="is not the whole output" if text else "is empty"):
        read_baselines(path)
