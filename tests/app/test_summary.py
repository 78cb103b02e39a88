"""These tests check the summary that a run prints as it ends."""

import logging
import re

from posedemo.app.metrics import print_summary
from posedemo.timing import TimingHistory
from posedemo.update import PHASES, FrameTiming
from tests.data import model
from tests.program import posedemo


def test_each_delegate_has_its_own_times(caplog):
    history = TimingHistory()
    for delegate, crop_ms in [("cpu", 2), ("gles", 30), ("cpu", 4)]:
        stages_ms = dict.fromkeys(PHASES, 1.0)
        history.add(FrameTiming(0, 0.0, delegate, stages_ms, follow_ms=1.0, crops=2, crops_ms=2 * crop_ms))
    with caplog.at_level(logging.INFO):
        print_summary(history)
    assert "With cpu, the follower read 4 crops, in 3.0 ms each." in caplog.text
    assert "With gles, the follower read 2 crops, in 30.0 ms each." in caplog.text
    assert "finder" not in caplog.text and "body" not in caplog.text


def test_a_single_crop_is_not_called_crops(caplog):
    history = TimingHistory()
    history.add(FrameTiming(0, 0.0, "cpu", dict.fromkeys(PHASES, 1.0), follow_ms=1.0, crops=1, crops_ms=2.0))
    with caplog.at_level(logging.INFO):
        print_summary(history)
    assert "the follower read 1 crop, in 2.0 ms" in caplog.text


def test_all_three_networks_are_timed():
    model("blazepose")  # This skips the test where the body network is missing.
    networks = ["--model", model("posenet"), "--follow", model("movenet")]
    done = posedemo("sample", *networks, "--world", "--headless", "--delegate=cpu", "--frames=5")
    times = re.findall(r"With cpu, the (finder|follower|body network) .*, in ([\d.]+) ms each", done.stderr)
    assert [name for name, time_ms in times if float(time_ms) > 0] == ["finder", "follower", "body network"]
