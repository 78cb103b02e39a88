"""These tests check the joints in 3D: how right they are, who gets a turn, and what the network is run for."""

from dataclasses import replace

import numpy as np
import pytest

from posedemo import Estimator, sample
from posedemo.config import InferenceConfig
from posedemo.frame import Frame
from posedemo.inference.placement import requested_placement
from posedemo.networks.base import BodyEstimate, Role
from posedemo.networks.blazepose import BlazePoseBody
from posedemo.networks.loading import load_model
from posedemo.people.world import WorldScheduler
from tests import footage
from tests.data import model
from tests.draw.studio import SIZE, person
from tests.people.known_poses import KnownPoses

# MediaPipe 0.10.21 gives these for frame 20 of push-ups.mp4, in cm: the nose, and then the shoulders to the ankles.
# The man lies level, so his crop is turned by a quarter.
PUSH_UP_CM = np.transpose(
    [
        (64, 47, 45, 47, 41, 50, 43, 0, 1, -25, -25, -60, -61),
        (4, -10, -7, 11, 18, 34, 42, 0, 0, 27, 25, 25, 33),
        (-3, 16, -20, 19, -24, 11, -21, 12, -12, 17, -9, 26, -2),
    ]
)


def estimator(follow="movenet", **options):
    model("blazepose")
    return Estimator(model("posenet"), follow=follow and model(follow), precision="fp32", threads=1, **options)


def test_the_joints_lie_within_6_cm_of_mediapipes():
    with estimator(world=True) as watching:
        (pose,) = footage.watched(watching, footage.clip("push-ups", slice(10, 21)))[-1]
    assert np.linalg.norm(100 * pose.world[[0, *range(5, 17)]] - PUSH_UP_CM, axis=1).mean() < 6


@pytest.mark.parametrize("follow", [None, "blazepose"])
def test_everybody_has_their_own_with_any_follower(follow):
    with estimator(follow, world=True) as watching:
        poses = watching.estimate(sample.render(0))
    assert len(poses) == 2
    for pose in poses:
        assert pose.world.shape == (len(pose.names), 3)
        assert pose.world[11:13].mean(axis=0) == pytest.approx([0, 0, 0], abs=1e-6)
        for axis in (0, 1):
            assert np.corrcoef(pose.world[:17, axis], pose.keypoints[:17, axis])[0, 1] > 0.9


def test_masks_share_the_networks_run_and_change_no_joint(monkeypatch):
    runs = []
    real = BlazePoseBody.estimate_bodies

    def counted(network, run, rois, with_masks):
        runs.extend([with_masks] * len(rois))
        return real(network, run, rois, with_masks)

    monkeypatch.setattr(BlazePoseBody, "estimate_bodies", counted)
    frames = [(sample.render(time_s), time_s) for time_s in (0, 0.04, 0.08)]
    joints = []
    for masks in (False, True):
        runs.clear()
        with estimator(world=True, masks=masks) as watching:
            poses = [pose for poses in footage.watched(watching, frames) for pose in poses]
        assert poses and runs == [masks] * len(poses)
        joints.append(np.array([pose.world for pose in poses]))
    assert poses[-1].cover(sample.SIZE).any()
    with pytest.raises(ValueError, match="image's width and height"):
        poses[-1].cover((0, 0))
    assert joints[0] == pytest.approx(joints[1], abs=1e-4)


def test_nothing_is_computed_for_them_unless_they_are_asked_for():
    settings = InferenceConfig(model=model("blazepose"))
    assert Role.BODY not in requested_placement(settings).by_role
    (stage,) = load_model(settings).for_role(Role.BODY).network.stages
    assert len(stage.graph.outputs) == 1
    assert Role.BODY not in requested_placement(replace(settings, world=True)).optional


class Crowd:
    """Drives the scheduler with known poses, and with a network whose depth of the nose is `depth_m`."""

    def __init__(self, count, smooth=0.0):
        self.known = KnownPoses()
        self.world = WorldScheduler(self.known.tracker)
        self._poses = [person(x=200 + 400 * number) for number in range(count)]
        self._smooth = smooth

    def nose_depths(self, time_s, depth_m, budget=None, ready=(), answer=lambda place: place):
        world = np.zeros((17, 3))
        world[0, 2] = depth_m
        self.known.update(Frame(SIZE._replace(width=2000), None, time_s), self._poses)
        places = [self.known.tracker.tracks[index].pose for index in ready]

        def estimate(due):
            return [BodyEstimate(pose=replace(answer(place), world=world)) for place in due]

        return [joints[0, 2] for joints in self.world.update(estimate, places, budget, self._smooth).values()]


def test_a_live_crowd_takes_turns_but_a_newcomer_does_not_wait():
    crowd = Crowd(3)
    assert crowd.nose_depths(0.0, 1, budget=1) == [1, 1, 1]
    assert crowd.nose_depths(0.03, 2, budget=1) == [2, 1, 1]
    assert crowd.nose_depths(0.06, 3, budget=2) == [2, 3, 3]
    assert crowd.nose_depths(0.09, 4, budget=1, ready=[2]) == [2, 3, 4]
    assert crowd.nose_depths(0.3, 5, budget=1, ready=[2]) == [5, 3, 5]  # Masks do not starve the others.


def test_a_neighbours_joints_do_not_replace_good_ones():
    crowd = Crowd(1)
    assert crowd.nose_depths(0.0, 1) == [1]
    assert crowd.nose_depths(0.1, 2, answer=lambda place: person(x=600)) == [1]
    assert crowd.nose_depths(0.2, np.nan) == [1]
    assert crowd.nose_depths(0.3, 3) == [3]


def test_they_are_smoothed_and_keep_up_with_a_move():
    crowd = Crowd(1, smooth=0.5)
    noise_m = np.random.default_rng(0).normal(0, 0.01, 60)
    depths_m = [crowd.nose_depths(number / 30, each)[0] for number, each in enumerate(noise_m)]
    assert np.std(np.diff(depths_m[10:])) < np.std(np.diff(noise_m)) / 3
    moved_m = [crowd.nose_depths(2 + number / 30, 0.4)[0] for number in range(4)]
    assert moved_m[-1] == pytest.approx(0.4, abs=0.03)
