"""The tracker on known poses. test_identity.py has real people and the real networks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from posedemo import sample
from posedemo.config.analysis import DEFAULT_SMOOTH
from posedemo.frame import Frame
from posedemo.geometry import Size, Transform
from posedemo.people.association import assign, associate
from posedemo.people.observation import Observation
from posedemo.people.parameters import Parameters
from posedemo.people.track import Track
from posedemo.pose import KEYPOINTS, Pose
from posedemo.update import TrackState
from tests.people.known_poses import KnownPoses, LeftOf

PERSON = replace(sample.ground_truth(0)[0], id=0)


def at(time_s, **changes):
    return replace(Frame(sample.SIZE, None, time_s), **changes)


def person(x=0.0, scale=1.0):
    return PERSON.transformed(Transform.scaling(scale, scale).then(Transform.translation(x, 0)))


def ids(poses):
    return [pose.id for pose in poses]


@pytest.fixture
def tracker():
    return KnownPoses(DEFAULT_SMOOTH)


@given(st.lists(st.tuples(st.floats(0, 0.7), st.lists(st.integers(-900, 900), max_size=4)), max_size=30))
def test_smooth_0_changes_no_coordinate_and_no_id_comes_back(frames):
    tracker, time_s, missed_s, seen_s, crowded = KnownPoses(0), 0.0, {}, {}, False
    for step_s, places in frames:
        time_s += step_s
        poses = [person(x) for x in places]
        crowded |= len(places) > 1
        tracked = tracker.update(at(time_s), poses)
        assert bool(tracked) <= bool(poses)
        assert ids(tracked) == sorted(set(ids(tracked)))
        for pose in tracked:
            assert any(np.array_equal(pose.keypoints[:, :2], raw.keypoints[:, :2]) for raw in poses)
            assert missed_s.pop(pose.id, 0) <= (5.001 if crowded else 1.001)
            seen_s[pose.id] = time_s
        missed_s = {who: time_s - last_s for who, last_s in seen_s.items()}


@pytest.mark.parametrize(("missing", "expected"), [(30, 1), (31, 2)])
def test_an_id_outlasts_a_gap_of_a_second(tracker, missing, expected):
    tracker.update(at(7), [person()])
    for number in range(1, missing + 1):
        assert tracker.update(at(7 + number / 30), []) == []
    assert ids(tracker.update(at(7 + (missing + 1) / 30), [person(40)])) == [expected]


def test_slow_inference_is_no_gap_but_a_long_pause_is(tracker):
    assert [ids(tracker.update(at(time_s), [person()])) for time_s in (0, 1.5, 3, 60)] == [[1], [1], [1], [2]]


def test_someone_far_away_is_someone_else(tracker):
    tracker.update(at(0), [person()])
    assert ids(tracker.update(at(0.03), [person(300)])) == [2]


def test_walkers_keep_their_ids_when_one_hides_the_other(tracker):
    for number in range(61):
        x = 5 * number - 150
        tracked = tracker.update(at(number / 30), [person(x), person(-x)] if abs(x) > 40 else [person(x / 3)])
    assert ids(tracked) == [1, 2]
    assert tracked[0]["nose"][0] > tracked[1]["nose"][0] + 250


def test_shirts_tell_apart_two_who_swap_unseen(tracker):
    tracker.update(Frame.from_image(sample.render(2.4), 0), sample.ground_truth(2.4))
    first, second = tracker.update(Frame.from_image(sample.render(4.0), 0.9), sample.ground_truth(4.0)[::-1])
    assert sample.ground_truth(2.4)[0]["nose"][0] < 320
    assert first["nose"][0] > 320 > second["nose"][0]


def test_a_pose_made_of_a_known_persons_joints_is_nobody(tracker):
    tracker.update(at(0), [person()])
    phantom = Pose(np.vstack([person(50).keypoints[:7], PERSON.keypoints[7:]]), 0.3)
    assert ids(tracker.update(at(0.03), [phantom, person()])) == [1]


@pytest.mark.parametrize(("confidence", "x", "kept"), [(0.4, 90, False), (0.7, 90, True), (0.4, 400, True)])
def test_a_newcomer_is_refused_only_a_poor_pose_on_someone_older(confidence, x, kept):
    older = Track(0, Observation(person(), 0.9, finder_confidence=1.0), 0.0, Parameters())
    small = person(x, scale=0.5)
    newcomer = Track(1, Observation(small, 0.9, finder_confidence=1.0), 0.5, Parameters())
    observations = [Observation(person(), 0.9, track_keys=(0,)), Observation(small, confidence, track_keys=(1,))]
    matches = associate([older, newcomer], observations, Parameters())
    assert matches[older] is observations[0]
    assert (newcomer in matches) == kept


@pytest.mark.parametrize("change", [{"segment": 1}, {"size": Size(800, 600)}, {"time_s": 0.5}])
def test_a_jump_in_the_scene_starts_anew(tracker, change):
    tracker.update(at(1), [person()])
    (pose,) = tracker.update(replace(at(1.03), **change), [person(3)])
    assert np.array_equal(pose.keypoints, person(3).keypoints)
    assert list(tracker.tracks) == [pose.id] == [2]


def test_another_models_keypoints_start_anew(tracker):
    tracker.update(at(0), [person()])
    longer = Pose(np.vstack([PERSON.keypoints, [1, 2, 1]]), 1, names=(*KEYPOINTS, "left_heel"))
    assert ids(tracker.update(at(0.03), [longer])) == list(tracker.tracks) == [2]


def test_pictures_and_replays_are_left_alone(tracker):
    for number in range(3):
        poses = [replace(person(300 + number), id=9), replace(person(number), id=4)]
        for frame, expected in ((at(number, file="a.jpg"), [1, 2]), (at(number, poses=poses), [9, 4])):
            result = tracker.update(frame, poses)
            assert ids(result) == expected
            assert np.array_equal([pose.keypoints for pose in result], [pose.keypoints for pose in poses])


def dance(smooth, scale=1.0):
    tracker, zoom = KnownPoses(smooth), Transform.scaling(scale, scale)
    for number in range(40):
        (pose,) = tracker.update(at(number / 30), [sample.ground_truth(number / 30, dancers=1)[0].transformed(zoom)])
    return pose.keypoints[:, :2] / scale


def test_smoothing_rises_with_the_control_and_ignores_scale():
    lags_px = [abs(dance(smooth) - dance(0)).mean() for smooth in (0.01, 0.25, 0.5, 1)]
    assert 0 < lags_px[0] < lags_px[1] < lags_px[2] < lags_px[3] < 15
    assert dance(0.5, 6) == pytest.approx(dance(0.5, 0.2), abs=0.01)


def test_a_pose_that_is_not_a_number_harms_nobody(tracker):
    tracker.update(at(0), [person()])
    assert tracker.update(at(0.03), [person(np.nan)]) == []
    assert tracker.update(at(0.06), [person()])[0].keypoints == pytest.approx(PERSON.keypoints)


def test_a_kiosk_ignores_false_positives_and_small_figures():
    tracker = KnownPoses(DEFAULT_SMOOTH, kiosk=True)
    for number in range(20):
        ghost = [person(300)] if number % 2 == 0 else []
        visitor = [person()] if number >= 10 else []
        tracked = tracker.update(at(number / 25), [*ghost, person(500, 0.25), *visitor])
        assert ids(tracked) == ([1] if number >= 13 else [])
    assert tracked[0].keypoints == pytest.approx(PERSON.keypoints)


def test_one_miss_costs_no_id_however_slow_the_inference(tracker):
    seen = [[person()], [], [person()], [], [], [person()]]
    assert [ids(tracker.update(at(1.5 * number), poses)) for number, poses in enumerate(seen)] == [
        [1],
        [],
        [1],
        [],
        [],
        [2],
    ]


def test_a_place_is_kept_through_a_miss_and_goes_only_to_someone_who_counts():
    tracker = KnownPoses(max_poses=1, scope=LeftOf(1000))
    first, second, outside = person(), person(400), person(1200)
    frames = {
        0: [outside, first, second],
        0.1: [second, first],
        0.2: [second],
        0.3: [second, first],
        1: [second],
        1.5: [second],
    }
    assert [ids(tracker.update(at(time_s), poses)) for time_s, poses in frames.items()] == [
        [1, 2],
        [2],
        [],
        [2],
        [],
        [3],
    ]


def test_someone_is_awaited_behind_another_for_five_seconds_also_in_a_replay():
    front, behind = person(), person(45, 0.9)
    for recorded in (False, True):
        tracker = KnownPoses(0)
        for time_s in np.arange(0, 7, 0.5):
            poses = [replace(front, id=1), replace(behind, id=2)][: 1 + (time_s == 0)]
            tracker.update(at(time_s, poses=poses if recorded else None), poses)
            lost = {who for who, track in tracker.tracks.items() if track.state is TrackState.LOST}
            assert lost == ({2} if 0 < time_s <= 5 else set())


def test_two_skeletons_on_one_trunk_are_one_person(tracker):
    other_limbs = person(4).keypoints
    other_limbs[[7, 8, 9, 10, 13, 14, 15, 16], 0] += 70
    for number in range(12):
        assert ids(tracker.update(at(number / 30), [person(), Pose(other_limbs, 0.9)])) == [1]


@given(st.integers(0, 2**32))
def test_legs_that_lie_together_never_run_away_from_what_was_seen(seed):
    random, tracker = np.random.default_rng(seed), KnownPoses(DEFAULT_SMOOTH)
    side_on = PERSON.keypoints * (0, 1, 0.5) + (300, 0, 0)
    for number in range(30):
        keypoints = side_on.copy()
        keypoints[13:, 0] += np.repeat(random.normal(0, 25, 2), 2) + random.normal(0, 8, 4)
        (pose,) = tracker.update(at(number / 30), [Pose(keypoints, 0.6)])
        assert abs(pose.keypoints - keypoints).max() < np.ptp(side_on[:, 1])


def test_the_cheapest_pair_gives_way_so_that_everybody_is_matched():
    costs = np.array([[0.2, 0.5], [0.6, np.inf]])
    assert assign(costs, unmatched_cost=1) == [(0, 1), (1, 0)]
    assert assign(np.full((2, 3), np.inf), unmatched_cost=1) == assign(np.zeros((0, 3)), unmatched_cost=1) == []


@pytest.mark.parametrize("rate", [10, 30])
def test_people_who_walk_abreast_stay_two_when_they_speed_up(tracker, rate):
    for number in range(2 * rate):
        x = 60 * (number / rate) ** 2 - 150
        first, second = tracker.update(at(number / rate), [person(x + 70), person(x)][:: 1 if number % 2 else -1])
        assert (first.id, second.id) == (1, 2)
        assert second["nose"][0] - first["nose"][0] == pytest.approx(70, abs=5)


def test_no_joint_serves_two_people(tracker):
    owner, borrower = person(), person(150)
    borrower.keypoints[[8, 10]] = owner.keypoints[[7, 9]] * (1, 1, 0.6)
    first, second = sorted(tracker.update(at(0), [borrower, owner]), key=lambda pose: pose["nose"][0])
    assert np.array_equal(first.keypoints, owner.keypoints)
    assert np.flatnonzero(second.keypoints[:, 2] == 0).tolist() == [8, 10]


@pytest.mark.parametrize(("owners_score", "lost"), [(0.2, [8, 10]), (1.0, [8])])
def test_a_forearm_from_a_neighbours_shoulder_is_borrowed_unless_their_arm_is_seen(tracker, owners_score, lost):
    owner, neighbour = person(), person(150)
    owner.keypoints[[7, 9], 2] = owners_score
    neighbour.keypoints[8, :2] = owner.keypoints[5, :2] - (0, 5)
    neighbour.keypoints[10, :2] = owner.keypoints[5, :2] - (-30, 70)
    tracker.update(at(0), [neighbour, owner])
    _, second = sorted(tracker.update(at(0.1), [neighbour, owner]), key=lambda pose: pose["nose"][0])
    assert np.flatnonzero(second.keypoints[:, 2] == 0).tolist() == lost


def test_a_raised_arm_goes_back_to_the_neighbour_whose_shoulder_it_points_from(tracker):
    owner, borrower = person(), person(150)
    shoulder = owner.keypoints[5, :2]
    reach = np.array([0.5, -0.85]) * (owner["left_hip"][1] - shoulder[1])
    owner.keypoints[[7, 9], 2] = 0.2
    borrower.keypoints[[8, 10], :2] = shoulder + 0.4 * reach, shoulder + reach
    tracker.update(at(0), [borrower, owner])
    first, second = sorted(tracker.update(at(0.1), [borrower, owner]), key=lambda pose: pose["nose"][0])
    assert first["left_wrist"] == pytest.approx(borrower["right_wrist"])
    assert np.flatnonzero(second.keypoints[:, 2] == 0).tolist() == [8, 10]


def test_a_guessed_wrist_does_not_cost_its_owner_a_clear_elbow(tracker):
    owner, borrower = person(), person(150)
    owner.keypoints[[7, 9], 2] = 0.6, 0.05
    borrower.keypoints[8] = (*owner.keypoints[7, :2], 0.45)
    borrower.keypoints[10, 2] = 0.6
    first, second = sorted(tracker.update(at(0), [borrower, owner]), key=lambda pose: pose["nose"][0])
    assert (first["left_elbow"][2], second["right_elbow"][2]) == (pytest.approx(0.6), 0)


def test_a_crowd_outside_the_scope_keeps_no_visitor_out():
    tracker = KnownPoses(max_poses=1, scope=LeftOf(1000))
    crowd = [person(1200 + 250 * number) for number in range(12)]
    tracker.update(at(0), crowd)
    assert any(pose["nose"][0] < 1000 for pose in tracker.update(at(0.03), [*crowd, person()]))
