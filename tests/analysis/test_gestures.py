import cmath
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from posedemo.analysis.analysers import AnalyserChain
from posedemo.analysis.gestures.body import Arm, ArmPoint, UpperBody
from posedemo.analysis.gestures.parameters import WaveParameters
from posedemo.analysis.gestures.wave import WaveDetector
from posedemo.config import Config
from posedemo.config.analysis import GESTURES
from posedemo.frame import Frame
from posedemo.pose import KEYPOINTS
from tests.acting import Act, analysed, fired, standing
from tests.configs import update_of

each_gesture = pytest.mark.parametrize("gesture", GESTURES)
each_rate = pytest.mark.parametrize("rate", [8, 30])


def acted(rate, *acts, change=lambda pose, time_s: [pose]):
    frames, start_s = [], 0
    for act in acts:
        frames += [(start_s + time_s, change(act.truth(time_s), start_s + time_s)) for time_s in act.times_s(rate)]
        start_s = frames[-1][0] + 1 / rate
    return analysed(frames)


def without(pose, *parts):
    pose.keypoints[[name.endswith(parts) for name in KEYPOINTS], 2] = 0
    return pose


@each_gesture
@each_rate
def test_each_fires_once_and_alone_at_every_size(gesture, rate):
    for seed in range(5):
        assert fired(acted(rate, Act(gesture, seed, held_s=1.3 if seed else 6))) == [gesture]


@each_gesture
def test_it_fires_again_after_letting_go(gesture):
    rest = Act("none", 0, held_s=0)
    rest.place = (act := Act(gesture, 0)).place
    assert fired(acted(15, act, rest, act)) == [gesture] * 2


@each_gesture
def test_the_rate_hardly_moves_the_moment(gesture):
    slow, fast = ([u.frame.time_s for u in acted(rate, Act(gesture, 1)) if fired([u])] for rate in (8, 30))
    assert slow == pytest.approx(fast, abs=0.35 if gesture == "wave" else 0.25)


@each_rate
def test_the_ring_fills_stays_full_and_goes(rate):
    updates = acted(rate, Act("arms-out", 0), Act("none", 0, held_s=0))
    held = [update for update in updates if update.holds]
    progresses = [update.holds[1].progress for update in held]
    assert progresses == sorted(progresses) and progresses[0] < 0.25
    assert {update.holds[1].name for update in held} == {"arms-out"}
    assert fired([held[progresses.index(1)]]) == ["arms-out"]
    assert (held[-1].gestures, updates[-1].holds, updates[-1].gestures) == ({1: {"arms-out"}}, {}, {})


@each_rate
@pytest.mark.parametrize("gesture", GESTURES[:4])
def test_passing_through_a_posture_is_no_gesture(gesture, rate):
    assert fired(acted(rate, Act(gesture, 0, held_s=0.1))) == []


@each_rate
def test_being_missed_or_losing_the_arms_for_a_moment_fires_nothing_again(rate):
    def change(pose, time_s):
        return [] if 2 < time_s < 2.7 else [without(pose, "wrist", "elbow") if 3.5 < time_s < 5 else pose]

    assert fired(acted(rate, Act("both-hands-up", 0, held_s=6), change=change)) == ["both-hands-up"]


def test_an_arm_that_sinks_out_of_the_picture_lets_go():
    up = Act("left-hand-up", 0).truth
    frames = [(n / 8, [without(up(1.5), "wrist", "elbow") if 10 <= n < 30 else up(1.5)]) for n in range(40)]
    assert fired(analysed(frames)) == ["left-hand-up"] * 2


@pytest.mark.parametrize("gesture", GESTURES[:5])
def test_the_arms_work_from_the_waist_up(gesture):
    updates = acted(8, Act(gesture, 2), change=lambda pose, _: [without(pose, "hip", "knee", "ankle")])
    assert fired(updates) == [gesture]


@each_rate
def test_walking_away_and_back_is_no_jump_or_squat(rate):
    def pose(time_s):
        near = abs(time_s - 2) / 2
        person = standing(0, 0)
        return replace(
            person, keypoints=person.keypoints * (0.6 + 0.4 * near, 0.6 + 0.4 * near, 1) + (320, 330 + 130 * near, 0)
        )

    assert fired(analysed([(n / rate, [pose(n / rate)]) for n in range(4 * rate)])) == []


@pytest.mark.parametrize("score", [0.31, 0.42])
def test_a_doubtful_wrist_that_wanders_is_no_wave(score):
    def change(pose, _):
        pose.keypoints[9:11, 2] = score
        return [pose]

    assert "wave" not in fired(acted(15, Act("wave", 0), change=change))


def test_bobbing_in_a_squat_is_no_jump():
    quick = Act("squat", 0, held_s=0)
    frames = [(n / 30, [quick.truth(0.5 + n / 30 % 0.7)]) for n in range(90)]
    assert "jump" not in fired(analysed(frames))


def test_one_frame_that_draws_someone_too_tall_is_no_stance_to_squat_from():
    for slip in range(5, 10):
        poses = [standing(320) for _ in range(40)]
        poses[slip].keypoints[:, 1] = 450 + (poses[slip].keypoints[:, 1] - 450) * 1.8
        assert fired(analysed([(n / 20, [pose]) for n, pose in enumerate(poses)])) == []


@pytest.mark.parametrize(("aside_px", "expected"), [(0, ["jump"]), (400, [])])
def test_a_skeleton_that_slides_over_to_a_neighbour_and_back_is_no_jump(aside_px, expected):
    act = Act("jump", 0)
    poses = [act.truth(time_s) for time_s in act.times_s(8)]
    for pose in poses:
        if pose["left_ankle"][1] < act.truth(0)["left_ankle"][1] - 5:
            pose.keypoints[:, 0] += aside_px
    assert fired(analysed([(n / 8, [pose]) for n, pose in enumerate(poses)])) == expected


def test_someone_seated_from_the_start_does_not_squat():
    assert fired(analysed([(n / 10, [Act("squat", 0).truth(1.5)]) for n in range(30)])) == []


def test_two_people_gesture_apart():
    left, squat = Act("left-hand-up", 0), Act("squat", 1)
    updates = analysed([(t, [left.truth(t), replace(squat.truth(t), id=2)]) for t in left.times_s(8)])
    events = {(event.id, event.index, event.name) for update in updates for event in update.events if event.name}
    assert events == {(1, 0, "left-hand-up"), (2, 1, "squat")}


def held_for(hold_s, act, rate=30):
    config = Config().with_values({"gesture-hold": hold_s})
    updates = analysed([(time_s, [act.truth(time_s)]) for time_s in act.times_s(rate)], config)
    return [update.frame.time_s for update in updates if act.gesture in fired([update])]


@pytest.mark.parametrize("gesture", ["right-hand-up", "both-hands-up", "arms-out", "squat"])
def test_the_hold_can_be_set(gesture):
    (at_once,), (usual,), (late,) = (held_for(hold_s, Act(gesture, 1, held_s=3)) for hold_s in (0, 0.6, 2))
    assert at_once < 0.95  # the move ends at 0.85 s
    assert late - usual == pytest.approx(1.4, abs=0.05)
    assert held_for(2, Act(gesture, 1, held_s=1.3)) == []


def test_even_with_no_hold_one_stray_frame_fires_nothing():
    up = Act("left-hand-up", 0).truth
    frames = [(n / 8, [up(1.5 if n == 5 else 0)]) for n in range(10)]
    assert fired(analysed(frames, Config().with_values({"gesture-hold": 0}))) == []


@pytest.mark.parametrize("gesture", GESTURES[:4])
def test_unsure_frames_do_not_break_a_hold(gesture):
    def change(pose, time_s):
        return [without(pose, "wrist", "elbow") if round(time_s * 10) % 4 == 0 else pose]

    assert fired(acted(10, Act(gesture, 0), change=change)) == [gesture]


def test_hands_that_sink_to_the_ears_and_rise_again_are_one_hold():
    def change(pose, time_s):
        if 2 < time_s < 4:
            pose.keypoints[9:11, 1] = pose["nose"][1] + 12
        return [pose]

    assert fired(acted(15, Act("both-hands-up", 0, held_s=5), change=change)) == ["both-hands-up"]


def test_the_hand_that_comes_down_last_is_no_gesture():
    both, left = (Act(name, 0) for name in ("both-hands-up", "left-hand-up"))
    left.place = both.place
    assert fired(analysed([(n / 10, [(both if n < 15 else left).truth(1.5)]) for n in range(40)])) == ["both-hands-up"]


@each_rate
def test_a_slow_wave_is_one(rate):
    act = Act("wave", 0, held_s=7)
    act.wave_hz, act.wave_deg = 0.25, 40
    assert fired(acted(rate, act)).count("wave") == 1


@each_rate
@pytest.mark.parametrize("gesture", ["both-hands-up", "right-hand-up"])
def test_arms_that_swing_up_and_down_are_no_wave(gesture, rate):
    quick = Act(gesture, 0, held_s=0)
    assert fired(analysed([(n / rate, [quick.truth(0.5 + n / rate % 0.7)]) for n in range(6 * rate)])) == []


def arm_moving(wrist_at, rate, seconds=4, both=False, change=lambda keypoints: None):
    """Returns the gestures of someone whose wrist is at `wrist_at(time_s)`: outward + i * up, in body sizes."""
    frames = []
    for number in range(seconds * rate):
        pose = standing(320)
        keypoints = pose.keypoints
        body_px = pose["left_hip"][1] - pose["left_shoulder"][1]
        wrist = wrist_at(number / rate) * body_px
        for side, outward in (("left", 1), ("right", -1))[: 2 if both else 1]:
            x, y, _ = pose[f"{side}_shoulder"]
            elbow = wrist / 2 if abs(wrist) > 0.8 * body_px else wrist - 0.4j * body_px
            keypoints[KEYPOINTS.index(f"{side}_elbow"), :2] = x + outward * elbow.real, y - elbow.imag
            keypoints[KEYPOINTS.index(f"{side}_wrist"), :2] = x + outward * wrist.real, y - wrist.imag
        change(keypoints)
        frames.append((number / rate, [pose]))
    return fired(analysed(frames))


def small_wave(time_s):
    return 0.25 + 0.13 * math.sin(math.tau * 1.5 * time_s)


@each_rate
def test_a_small_wave_at_shoulder_height_is_one(rate):
    assert arm_moving(small_wave, rate) == ["wave"]


@each_rate
@pytest.mark.parametrize("both", [False, True])
def test_a_wide_wave_from_level_to_overhead_is_one(rate, both):
    assert arm_moving(lambda time_s: cmath.rect(0.9, 0.8 - 0.8 * math.cos(5 * time_s)), rate, both=both) == ["wave"]


@each_rate
def test_clapping_is_no_wave(rate):
    assert arm_moving(lambda time_s: 0.25 * math.sin(math.tau * 1.5 * time_s) - 0.05, rate, both=True) == []


@each_rate
def test_punches_seen_from_the_side_are_no_wave(rate):
    def turn_to_the_side(keypoints):
        keypoints[KEYPOINTS.index("right_shoulder"), 0] = keypoints[KEYPOINTS.index("left_shoulder"), 0] - 10

    assert arm_moving(small_wave, rate, change=turn_to_the_side) == []


@each_gesture
def test_a_body_that_is_far_from_upright_makes_no_gesture(gesture):
    def tilt(pose, _):
        pose.keypoints[:, 0] += 2.5 * (450 - pose.keypoints[:, 1]) * (np.arange(17) < KEYPOINTS.index("left_hip"))
        return [pose]

    assert gesture not in fired(acted(15, Act(gesture, 0), change=tilt))


def test_a_runner_in_the_air_does_not_jump():
    def lift_a_foot(pose, _):
        pose.keypoints[KEYPOINTS.index("left_ankle"), 1] -= 40
        return [pose]

    assert fired(acted(15, Act("jump", 0), change=lift_a_foot)) == []


def hand_shown(rate, hand_px=0, wrist_px=0, camera_px=0, hz=2, outward_px=30):
    """Returns the gestures of someone whose hand is drawn, while it, its wrist's joint or the camera swings."""
    analysers = AnalyserChain()
    updates = []
    for number in range(3 * rate):
        swing = math.sin(math.tau * hz * number / rate + 0.5)
        pose = standing(320)
        pose.keypoints[:, 0] += camera_px * swing
        x, y, _ = pose["left_shoulder"]
        x += outward_px
        pose.keypoints[KEYPOINTS.index("left_elbow"), :2] = x + wrist_px * swing, y + 40
        pose.keypoints[KEYPOINTS.index("left_wrist"), :2] = x + wrist_px * swing, y - 10
        image = np.full((480, 640, 3), 60, np.uint8)
        cv2.ellipse(image, (round(x + hand_px * swing), round(y - 30)), (10, 14), 0, 0, 360, (220, 170, 150), -1)
        updates.append(analysers(update_of([pose], Frame.from_image(image, number / rate))))
    return fired(updates)


@each_rate
def test_a_wave_from_the_wrist_is_read_from_the_pixels(rate):
    assert hand_shown(rate, hand_px=7) == ["wave"]


@each_rate
def test_a_quick_wave_that_hardly_moves_the_wrist_is_one(rate):
    assert hand_shown(rate, hand_px=14, wrist_px=6, hz=2.5) == ["wave"]


@each_rate
@pytest.mark.parametrize(
    "motion",
    [{}, {"camera_px": 7}, {"wrist_px": 10}, {"hand_px": 7, "hz": 0.7}, {"hand_px": 7, "outward_px": -25}],
    ids=["still", "shaken camera", "jittering joints", "slow sway", "rubbing the face"],
)
def test_a_hand_that_is_only_held_up_is_no_wave(rate, motion):
    assert hand_shown(rate, **motion) == []


def swap_sides(keypoints):
    keypoints[1:] = keypoints[1:].reshape(-1, 2, 3)[:, ::-1].reshape(-1, 3)


@each_rate
@pytest.mark.parametrize("gesture", ["wave", "left-hand-up"])
def test_a_front_that_is_now_and_then_taken_for_a_back_breaks_no_gesture(gesture, rate):
    def change(pose, time_s):
        if time_s % 0.625 >= 0.375:
            swap_sides(pose.keypoints)
        return [pose]

    assert fired(acted(rate, Act(gesture, 0), change=change)) == [gesture]


def test_someone_who_has_turned_round_raises_the_hand_that_the_network_names():
    def change(pose, time_s):
        if time_s > 1:
            swap_sides(pose.keypoints)
        return [pose]

    raised = Act("left-hand-up", 0)
    rest = Act("none", 0, held_s=0)
    rest.place = raised.place
    assert fired(acted(15, rest, raised, change=change)) == ["right-hand-up"]


def test_glimpses_of_a_second_raised_arm_do_not_make_a_hold():
    both = Act("both-hands-up", 0)
    frames = [(n / 15, [both.truth(1.5)]) for n in range(20)]
    for number, (_, (pose,)) in enumerate(frames):
        if number not in (1, 2, 11):
            without(pose, "right_wrist", "right_elbow")
    assert "both-hands-up" not in fired(analysed(frames))


@pytest.mark.parametrize(("score", "right"), [(0.34, []), (0.6, ["both-hands-up"])])
def test_an_arm_that_hung_has_to_be_seen_well_once_it_is_raised(score, right):
    def change(pose, time_s):
        if pose["left_wrist"][1] < pose["left_shoulder"][1]:
            pose.keypoints[KEYPOINTS.index("left_wrist"), 2] = score
        return [pose]

    assert fired(acted(15, Act("both-hands-up", 0), change=change)) == right


def test_a_skeleton_that_bobs_while_its_feet_come_nearer_is_no_jump():
    frames = []
    for number in range(60):
        pose = standing(320, 350)
        body_px = pose["left_hip"][1] - pose["left_shoulder"][1]
        bob = 0.45 * max(1 - abs(number - 30) / 7, 0)
        pose.keypoints[: KEYPOINTS.index("left_ankle"), 1] -= bob * body_px
        pose.keypoints[KEYPOINTS.index("left_ankle") :, 1] += 0.03 * max(number - 28, 0) * body_px
        frames.append((number / 30, [pose]))
    assert fired(analysed(frames)) == []


def test_sinking_from_a_bar_with_the_feet_drawn_up_is_no_squat():
    frames = []
    for number in range(40):
        pose = standing(320, 350)
        sunk_px = 0.8 * (pose["left_hip"][1] - pose["left_shoulder"][1]) * min(max(number / 8 - 2, 0), 1)
        pose.keypoints[: KEYPOINTS.index("left_ankle"), 1] += sunk_px
        frames.append((number / 15, [pose]))
    assert fired(analysed(frames)) == []


def test_a_squat_that_hides_the_knees_at_its_deepest_is_one():
    def change(pose, time_s):
        return [without(pose, "knee") if 0.9 < time_s < 2 else pose]

    assert fired(acted(15, Act("squat", 0), change=change)) == ["squat"]


@pytest.mark.parametrize(("elbow_swing", "waves"), [(0.0, True), (0.2, False)])
def test_a_hand_that_shakes_in_place_waves_only_while_its_elbow_rests(elbow_swing, waves):
    detector = WaveDetector(WaveParameters())
    hanging = Arm(ArmPoint(0.1, -0.55, 0.8), ArmPoint(0.1, -1, 0.8), across=0.45)
    for time_s in np.arange(0, 2, 1 / 30):
        beat = math.sin(math.tau * 2 * time_s)
        elbow = ArmPoint(0.3, -0.45 + elbow_swing * beat, 0.8)
        raised = Arm(elbow, ArmPoint(0.15, -0.1, 0.8), across=-0.5, hand_shift=0.03 * beat, head_gap=0.6)
        detector.signal(UpperBody(time_s, hanging, raised, shoulder_width=0.7, upright=1))
    assert detector.right.waved == waves
