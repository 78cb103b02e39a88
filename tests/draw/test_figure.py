"""These tests check where a person's badge goes."""

from dataclasses import replace

import pytest

from posedemo.draw.figure import figures
from posedemo.draw.palette import PEOPLE
from posedemo.geometry import Transform
from tests.draw.studio import person


def badge_place(faint_joints=(), score=0.05):
    pose = person()
    keypoints = pose.keypoints.copy()
    keypoints[list(faint_joints), 2] = score
    (figure,) = figures([replace(pose, keypoints=keypoints)], 0.2, Transform.translation(0, 0), PEOPLE)
    return figure.top(masked=False)


@pytest.mark.parametrize("faint_joints", [(1, 3), range(5), range(13)], ids=["profile", "no face", "legs alone"])
def test_the_badge_stays_above_a_head_that_is_too_faint_to_draw(faint_joints):
    height_px = person().keypoints[:, 1].max() - person().keypoints[:, 1].min()
    assert badge_place().imag < person().keypoints[:, 1].min()
    assert abs(badge_place(faint_joints) - badge_place()) < 0.04 * height_px


def test_with_no_guess_of_the_face_the_badge_is_above_the_highest_joint():
    x, y, _ = min(person().keypoints[5:].tolist(), key=lambda joint: joint[1])
    place = badge_place(range(5), score=0)
    assert place.real == x
    assert place.imag < y
