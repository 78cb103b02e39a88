"""Gestures of real people, through the default networks. scripts/check-gestures plays every clip whole."""

import itertools
import json
import math
from collections import Counter

import numpy as np
import pytest

from posedemo.stored.poses import encode_update
from tests.clip_events import gestures_in, inferred, judged, pictures, updates_of
from tests.data import model, published
from tests.program import posedemo

WHOLE = ((0, math.inf),)


@pytest.mark.parametrize(
    ("clip", "rate", "spans_s", "right"),
    [
        ("three-squats", 8, WHOLE, {"squat": 3}),
        ("six-jumps", 10, ((0, 10.2),), {"jump": 6}),
        ("somersault-two", 30, ((0, 2.8),), {"jump": 4}),
        ("somersault-two", 8, ((0, 2.8),), {"jump": 4}),
        ("eight-jacks", 12, ((0, 4),), {}),
        ("slow-wave", 8, WHOLE, {"wave": 1, "both-hands-up": 1}),
        ("goodbye-wave", 8, WHOLE, {"wave": 2}),
        ("push-ups", 8, ((0, 5),), {}),
        ("sit-ups", 8, ((0, 6),), {}),
        ("handheld-crossing", 8, WHOLE, {}),
        ("stage-skirt", 8, ((5, 10),), {}),
    ],
)
def test_real_gestures_fire_once_and_no_others_do(clip, rate, spans_s, right):
    model("movenet")
    frames = pictures(published(f"clips/{clip}.mp4"), rate, spans_s)
    updates = list(updates_of(inferred(frames, model=model("posenet"))))
    assert np.mean([bool(update.people) for update in updates]) > 0.6
    assert judged(clip, gestures_in(updates)) == (right, [])

    energies = {}
    for update in updates:
        for who, measures in update.measures.items():
            if "energy" in measures:
                assert abs(measures["energy"] - energies.get((update.frame.segment, who), 0)) < 3 * 20 / 127
                energies[update.frame.segment, who] = measures["energy"]
    assert energies


@pytest.mark.parametrize(
    ("clip", "rates", "mirrorings", "end_s", "least"),
    [
        ("three-gymnasts", [10], [False], 36.2, {"arms-out": 9}),
        ("group-dance", [15, 8], [False, True], 2, {"right-hand-up": 7}),
        ("class-seated", [8], [False], math.inf, {"both-hands-up": 4, "arms-out": 1}),
    ],
)
def test_thin_or_overlapping_arms_make_most_of_their_gestures_and_no_false_one(clip, rates, mirrorings, end_s, least):
    """The follower barely sees some of these arms, so the rounding of another processor changes which ones count."""
    model("movenet")
    total = Counter()
    for rate, mirrored in itertools.product(rates, mirrorings):
        frames = pictures(published(f"clips/{clip}.mp4"), rate, ((0, end_s),), mirrored)
        caught, false = judged(clip, gestures_in(updates_of(inferred(frames, model=model("posenet")))), mirrored)
        assert false == []
        total += caught
    assert total >= Counter(least)


def test_a_jumper_does_not_outrun_the_tight_crops_of_tinypose_on_a_slow_board():
    frames = pictures(published("clips/six-jumps.mp4"), 8, ((0, 10.2),))
    updates = list(updates_of(inferred(frames, model=model("picodet"), follow=model("tinypose"))))
    assert {tuple(pose.id for pose in update.people) for update in updates} == {(1,)}
    assert judged("six-jumps", gestures_in(updates)) == ({"jump": 6}, [])


def test_a_replay_makes_the_waves_that_only_the_picture_showed(tmp_path):
    model("movenet")
    frames = pictures(published("clips/goodbye-wave.mp4"), 8, ((0, 2.5),))
    updates = list(updates_of(inferred(frames, model=model("posenet"))))
    recording = tmp_path / "wave.jsonl"
    recording.write_bytes(b"".join(encode_update(update) + b"\n" for update in updates))
    replayed = posedemo(recording, "--headless", "--poses", "-").stdout
    records = [json.loads(line) for line in replayed.splitlines()]
    events = [(event["name"], record["time"]) for record in records for event in record.get("events", [])]
    ((_, time_s),) = gestures_in(updates)
    assert events == [("wave", pytest.approx(time_s))]


@pytest.mark.parametrize(
    "name",
    ["utd_a3_s1_t4", "utd_a3_s7_t2", "weizmann_p0_wave1", "weizmann_p7_wave2", "utd_a4_s5_t3", "utd_a1_s2_t1"],
)
def test_small_and_wide_waves_fire_and_claps_and_swipes_do_not(name):
    model("movenet")
    rows = json.loads(published("labelled/actions.json").read_text())
    (row,) = (row for row in rows if row["file"] == f"actions/{name}.mp4")
    updates = list(updates_of(inferred(pictures(published(f"labelled/{row['file']}")), model=model("posenet"))))
    assert np.mean([bool(update.people) for update in updates]) > 0.8
    assert {gesture for gesture, _ in gestures_in(updates)} - set(row["may"]) == set(row["must"])
