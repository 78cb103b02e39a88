"""The camera's own motion, with a known shake of a textured scene."""

import cmath
import math
from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from posedemo.config import Config
from posedemo.frame import Frame
from posedemo.sources.replay import replay_clip
from posedemo.stored.poses import encode_update
from tests.acting import Act, fired, standing
from tests.configs import Analysis

RANDOM = np.random.default_rng(0)
SCENE = cv2.resize(RANDOM.integers(0, 256, (30, 40, 3), np.uint8), (800, 600), interpolation=cv2.INTER_CUBIC)


def shake(time_s):
    return complex(round(20 * math.sin(3 * time_s)), round(40 * math.sin(7 * time_s)))


def view(shift):
    left, top = 80 - int(shift.real), 60 - int(shift.imag)
    return SCENE[top : top + 480, left : left + 640].copy()


def filmed(rate, pose_at, camera=shake, picture=lambda image, time_s: image):
    analysis, config, updates = Analysis(), Config().with_values({"smooth": 0}), []
    for time_s in np.arange(0, 2, 1 / rate).tolist():
        pose, shift = pose_at(time_s), camera(time_s)
        pose = replace(pose, keypoints=pose.keypoints + np.array([shift.real, shift.imag, 0]))
        updates.append(analysis(Frame.from_image(picture(view(shift), time_s), time_s), [pose], config))
    return updates


@pytest.mark.parametrize("rate", [8, 30])
def test_a_shaking_camera_makes_no_jump_and_no_speed(rate):
    updates = filmed(rate, lambda _: standing(320, 420))
    assert max(abs(update.tracks[1].sway - shake(update.frame.time_s)) for update in updates) < 6
    assert fired(updates) == []
    assert max(update.measures[1]["energy"] for update in updates[1:]) < 0.2
    assert max(update.measures[1]["left_wrist_speed"] for update in updates[1:]) < 0.5


def test_before_a_blank_wall_a_body_that_rises_in_one_piece_does_not_jump():
    def blank(image, _):
        return image * 0

    assert fired(filmed(30, lambda _: standing(320, 420), picture=blank)) == []
    assert fired(filmed(30, Act("jump", 2).truth, lambda _: 0j, blank)) == ["jump"]


def test_the_faint_marks_of_a_plain_wall_serve_too():
    updates = filmed(30, lambda _: standing(320, 420), picture=lambda image, _: image // 16 + 200)
    assert max(abs(update.tracks[1].sway - shake(update.frame.time_s)) for update in updates) < 6


@pytest.mark.parametrize("noise", [4, 24])
def test_the_noise_on_a_blank_wall_hardly_moves_a_fixed_camera(noise):
    random = np.random.default_rng(noise)

    def picture(image, _):
        return random.integers(100, 100 + noise, image.shape, np.uint8)

    updates = filmed(30, lambda _: standing(320, 420), lambda _: 0j, picture)
    assert max(abs(update.tracks[1].sway) for update in updates) < 6


def test_a_real_jump_is_still_one():
    assert fired(filmed(30, Act("jump", 2).truth, lambda time_s: shake(time_s / 3))) == ["jump"]


def test_noise_a_change_of_light_and_a_passing_thing_do_not_move_a_fixed_camera():
    random = np.random.default_rng(0)

    def picture(image, time_s):
        image[:200, :200] = view(shake(time_s))[:200, :200]
        return cv2.add(image // (1 + (time_s > 1)), random.integers(0, 12, image.shape, np.uint8))

    assert max(abs(update.tracks[1].sway) for update in filmed(15, lambda _: standing(420), lambda _: 0j, picture)) < 2


def test_a_recording_keeps_it(tmp_path):
    live = filmed(15, lambda _: standing(320, 420))
    (path := tmp_path / "poses.jsonl").write_bytes(b"".join(encode_update(update) + b"\n" for update in live))
    analysis = Analysis()
    replayed = [analysis(frame, frame.poses) for frame in replay_clip(path).frames()]
    assert replayed[-1].tracks[1].sway == pytest.approx(live[-1].tracks[1].sway, abs=0.01)
    assert fired(replayed) == []


@pytest.mark.parametrize(("height", "width"), [(1, 1), (2, 700), (700, 3), (16, 16)])
def test_any_size_of_frame_will_do(height, width):
    analysis, people = Analysis(), [standing(width / 2)]
    for number in range(3):
        frame = Frame.from_image(RANDOM.integers(0, 256, (height, width, 3), np.uint8), number / 10)
        assert cmath.isfinite(analysis(frame, people).tracks[1].sway)


@pytest.mark.parametrize(("camera", "flows"), [(lambda _: 0j, 0), (shake, 9)])
def test_an_empty_room_costs_optical_flow_only_while_its_picture_changes(monkeypatch, camera, flows):
    flow = Mock(wraps=cv2.calcOpticalFlowPyrLK)
    monkeypatch.setattr(cv2, "calcOpticalFlowPyrLK", flow)
    analysis, random = Analysis(), np.random.default_rng(1)
    for time_s in np.arange(0, 1, 0.1).tolist():
        noisy = cv2.add(view(camera(time_s)), random.integers(0, 6, (480, 640, 3), np.uint8))
        analysis(Frame.from_image(noisy, time_s), [], Config())
    assert flow.call_count == flows
