"""Recordings of poses, and the timing table."""

import csv

import pytest

from tests.release.user import COUPLE, HERE, KEYPOINTS, POSENET, assert_has, published, records, run

COLUMNS = """frame time_s delegate capture_ms prepare_ms inference_ms decode_ms draw_ms present_ms total_ms
    frame_age_ms pose_age_ms latency_ms dropped temperature_c"""
POSE = {"id": int, "score": float, "keypoints": {name: [float] for name in KEYPOINTS}}
RECORD = {"version": 1, "frame": int, "time": float, "width": int, "height": int, "poses": [POSE]}
ON_CPU = ["--headless", "--delegate", "cpu", "--poses", "-"]


def released_part(frame):
    poses = [{key: pose[key] for key in POSE} for pose in frame["poses"]]
    return {key: frame.get(key) for key in (*RECORD, "file")} | {"poses": poses}


@pytest.mark.parametrize("name", ["video_v1.jsonl", "picture_v1.jsonl"])
def test_a_stored_recording_replays_whole_with_no_model(name, tmp_path):
    replayed = records(run(tmp_path, HERE / name, *ON_CPU, env={"POSEDEMO_MODEL_DIR": None}).stdout)
    stored = records((HERE / name).read_text())
    assert list(map(released_part, replayed)) == list(map(released_part, stored))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    published(POSENET)
    folder = tmp_path_factory.mktemp("sample")
    done = run(folder, "sample", *ON_CPU, "--frames", 2, "--timing", "timing.csv")
    return records(done.stdout), (folder / "timing.csv").read_text().splitlines()


def test_a_new_recording(sample):
    frames, _ = sample
    assert_has(frames, [RECORD])
    assert [frame["frame"] for frame in frames] == [0, 1]
    assert [frame["time"] for frame in frames] == pytest.approx([0, 1 / 30], abs=1e-5)
    for frame in frames:
        assert "file" not in frame
        assert sorted(pose["id"] for pose in frame["poses"]) == [1, 2]
        for pose in frame["poses"]:
            assert 0.2 <= pose["score"] <= 1
            assert tuple(pose["keypoints"]) == KEYPOINTS
            for x, y, score in pose["keypoints"].values():
                assert (x, y) == (round(x, 2), round(y, 2))
                assert 0 <= score <= 1


def test_the_defaults(sample, tmp_path):
    defaults = ["--model", "posenet", "--max-poses", 10, "--threshold", 0.2, "--smooth", 0.5, "--precision", "auto"]
    assert records(run(tmp_path, "sample", *ON_CPU, "--frames", 2, *defaults).stdout) == sample[0]


def test_keypoints_are_unmirrored_pixels_and_left_is_the_persons(tmp_path):
    published(POSENET)
    (frame,) = records(run(tmp_path, published(COUPLE), *ON_CPU, "--mirror").stdout)
    assert_has(frame, RECORD | {"file": "test_couple.jpg", "width": 1920, "height": 1278})
    people = sorted(sorted(frame["poses"], key=lambda pose: -pose["score"])[:2], key=lambda p: p["keypoints"]["nose"])
    for pose, nose in zip(people, [(814, 343), (1030, 381)], strict=True):
        assert pose["keypoints"]["nose"][:2] == pytest.approx(nose, abs=25)
        assert pose["keypoints"]["left_shoulder"][0] > pose["keypoints"]["right_shoulder"][0]


def test_timing_columns(sample):
    frames, lines = sample
    columns = COLUMNS.split()
    assert lines[0].split(",")[: len(columns)] == columns
    for frame, row in zip(frames, csv.DictReader(lines), strict=True):
        assert (int(row["frame"]), float(row["time_s"]), row["delegate"]) == (frame["frame"], frame["time"], "cpu")
        assert float(row["total_ms"]) == pytest.approx(sum(float(row[name]) for name in columns[3:9]), abs=0.01)
        assert float(row["pose_age_ms"]) >= float(row["inference_ms"]) > 0
        assert (row["latency_ms"], row["dropped"]) == ("", "0")
