"""--follow with the real networks, on real people. scripts/check-following has the whole clips."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from posedemo import Estimator, PosedemoError, sample
from posedemo.config import InferenceConfig
from posedemo.delegates.base import DelegateHost
from posedemo.frame import Frame
from posedemo.geometry import Transform
from posedemo.inference.engine_cache import EngineCache
from posedemo.inference.pipeline import Pipeline
from posedemo.inference.placement import requested_placement
from posedemo.inference.selection.agreement import compare
from posedemo.networks.base import Detection
from posedemo.networks.keypoints import bounding_box, extent_px
from posedemo.people.picture import poses_in_picture
from posedemo.system.gl_queue import GlThreadQueue
from posedemo.update import InferenceOptions
from tests import footage
from tests.data import model, published
from tests.footage import clip, filmed, ids_in, watched
from tests.people.known_poses import LeftOf
from tests.program import poses_of

pytestmark = pytest.mark.gl

FOLLOWERS = ["movenet", "blazepose"]
SETTINGS = InferenceConfig(delegate="cpu", precision="fp32", threads=1, follow="movenet")


@pytest.fixture(scope="module")
def estimator():
    with ExitStack() as stack:

        @cache
        def opened(follow="movenet", finder="posenet", **more):
            more |= {"follow": follow and model(follow), "precision": "fp32", "threads": 1, "smooth": 0}
            if (finder, follow) == ("posenet", "movenet"):  # as a user gets it with no flags
                del more["follow"]
            return stack.enter_context(Estimator(finder, **more))

        yield opened


@contextmanager
def lane_of(host=None, live=False, **changes):
    placement, host = (
        requested_placement(replace(SETTINGS, model_dir=InferenceConfig().model_dir, **changes)),
        host or DelegateHost(),
    )
    with closing(EngineCache(live=live)) as engines:
        engines.load(placement)
        pipeline = Pipeline(engines.open(placement, host), host, live)
        yield pipeline.lanes[0]
        pipeline.release()


def dancing(number):
    return Frame.from_image(sample.render(number / 30), number / 30)


def test_the_command_gives_the_same_close_poses_with_any_threads():
    options = [published("clips/pose_1.mp4"), "--follow", model("movenet"), "--smooth=0", "--precision=fp32"]
    first, second = (poses_of(*options, "--delegate=cpu", f"--threads={threads}") for threads in (1, 2))
    assert [line["poses"] for line in first] == [line["poses"] for line in second]
    points = np.array([[list(pose["keypoints"].values()) for pose in line["poses"]] for line in first])
    errors_px = np.linalg.norm(points[:, 0, :, :2] - footage.pose_1_joints(), axis=2)
    assert points.shape[1] == 1
    assert errors_px.mean() <= 5.5
    assert np.percentile(errors_px, 95) <= 15


def test_overlapping_shoppers_are_kept_under_their_own_ids(estimator):
    def check(frames):
        theirs, ours = watched(estimator(None), frames), watched(estimator(), frames)
        assert footage.share_kept(theirs, ours) >= 0.8
        assert len(ids_in(ours)) == 3

    footage.holds_on_some_copy(check, clip("store-aisle-detection-preview"))


@pytest.mark.parametrize("follow", [None, "movenet"])
def test_the_teacher_keeps_her_id_when_a_woman_emerges_behind_her(estimator, follow):
    people = watched(estimator(follow), clip("class-emerging", slice(34)))
    teacher = min(people[0], key=lambda pose: pose["left_hip"][0]).id
    places_px = [pose.keypoints[[5, 6, 11, 12], 0].mean() for poses in people for pose in poses if pose.id == teacher]
    assert len(places_px) >= 31
    assert max(places_px) < 200
    assert len(people[-1]) == 6
    assert len(ids_in(people)) <= (6 if follow else 7)  # PoseNet's first pose of the woman is half the teacher's.


@pytest.mark.parametrize("follow", [None, "movenet"])
def test_one_pose_stays_with_one_person(estimator, follow):
    people = watched(estimator(follow, max_poses=1), clip("class-seated", slice(0, 80, 3)))
    assert ids_in(people) == {1}
    assert np.ptp([pose["left_hip"][0] for (pose,) in people]) < 40


def test_outstretched_arms_are_not_a_neighbours(estimator):
    people = watched(estimator(), clip("class-seated", slice(0, 24, 2)))
    assert sum(len(poses) == 5 for poses in people) >= 8  # The follower often fails on the teacher, seen from behind.
    assert len(ids_in(people)) == 5
    for pose in people[-1]:
        trunk = pose.keypoints[[5, 6, 11, 12]]
        assert trunk[:, 2].min() > 0.2
        assert np.ptp(trunk[:, 0]) < 0.4 * extent_px(pose)


@pytest.mark.parametrize("follow", FOLLOWERS)
def test_the_yogi_is_kept(estimator, follow):
    people = watched(estimator(follow), clip("yoga", slice(50, 140, 3)))
    assert [len(poses) for poses in people] == [1] * 30
    assert len(ids_in(people)) == 1


def test_a_cartwheel_is_followed(estimator):
    images, truth = [image for image, _ in clip("pose_1", slice(30))], footage.pose_1_joints()[:30]
    turns = [cv2.getRotationMatrix2D((288, 288), 12 * number, 1) for number in range(30)]
    frames = filmed([cv2.warpAffine(image, turn, (576, 576)) for image, turn in zip(images, turns, strict=True)], 25)
    truth = np.array([joints @ turn[:, :2].T + turn[:, 2] for joints, turn in zip(truth, turns, strict=True)])
    assert footage.errors_px(watched(estimator(), frames), truth).mean() < 8


@pytest.mark.parametrize("follow", FOLLOWERS)
def test_coats_and_furniture_are_nobody_but_someone_at_a_desk_is(estimator, follow):
    coats = footage.picture("empty-coats.jpg")
    assert estimator(None).estimate(coats)
    assert estimator(follow).estimate(coats) == []
    for frames in (filmed([coats] * 12), filmed([coats] * 6, fps=1, noise=5)):
        assert not any(watched(estimator(follow), frames))
    for finder in ("posenet", "blazepose"):
        assert not any(watched(estimator(follow, finder), clip("one-by-one-person-detection", slice(0, 50, 2))))
    assert [len(poses) for poses in watched(estimator(follow), filmed([footage.at_a_desk()] * 8, 5, 3))][1:] == [1] * 7


@pytest.mark.parametrize("follow", FOLLOWERS)
def test_a_visitor_is_found_in_half_a_second_and_leaves_no_ghost_on_the_coats(estimator, follow):
    room = footage.picture("empty-coats.jpg")
    visited = room.copy()
    visited[:, 80:220] = cv2.resize(clip("pose_1", slice(1))[0][0][100:460, 194:382], (140, len(room)))
    counts = [len(poses) for poses in watched(estimator(follow), filmed([room] * 4 + [visited] * 9 + [room] * 15))]
    assert counts[:4] + counts[8:13] + counts[17:] == [0] * 4 + [1] * 5 + [0] * 11


def test_a_newcomer_beside_someone_is_found_in_half_a_second_and_else_the_finder_rests():
    person = clip("pose_1", slice(1))[0][0][60:480, 168:408]
    one, two = np.hstack([person, person * 0 + 128]), np.hstack([person, person])
    with lane_of() as lane:
        results = [lane.run(Frame.from_image(one if number < 31 else two, number / 30)) for number in range(46)]
    assert [number for number, result in enumerate(results[:30]) if result.find_ms] == [0]
    assert [len(result.poses) for result in (results[30], results[45])] == [1, 2]


def test_the_finder_rests_ever_longer_beside_a_shadow_that_it_has_searched_and_still_finds_a_newcomer():
    person = clip("pose_1", slice(1))[0][0][60:480, 168:408]
    wall = person * 0 + 128
    shadow = cv2.rectangle(wall.copy(), (40, 300), (200, 380), (20, 20, 20), -1)
    alone, shaded, two = (np.hstack([person, *rest]) for rest in ((wall, wall), (shadow, wall), (shadow, person)))
    frames = filmed([alone] * 5 + [shaded] * 75 + [two] * 6)
    with lane_of() as lane:
        results = [lane.run(Frame.from_image(*frame)) for frame in frames]
    searched_s = [result.frame.time_s for result in results[:80] if result.find_ms]
    assert len(searched_s) <= 8
    assert searched_s[-1] - searched_s[-2] > 1.5
    assert [len(result.poses) for result in (results[79], results[85])] == [1, 2]


def test_a_clock_that_stands_still_does_not_stop_the_finder(estimator):
    people = watched(estimator(), [(sample.render(0, dancers=1) * 0, 0.0), (sample.render(0), 0.0)])
    assert [len(poses) for poses in people] == [0, 2]


def test_a_crowd_takes_turns_at_the_follower_and_flow_carries_the_others():
    person = clip("pose_1", slice(1))[0][0][60:480, 200:376]
    small = cv2.copyMakeBorder(cv2.resize(person, None, fx=0.7, fy=0.7), 63, 63, 20, 20, cv2.BORDER_REPLICATE)
    crowd = np.hstack([small, person, person, person, small])
    with lane_of(follow=model("blazepose")) as lane:
        results = [lane.run(Frame.from_image(np.roll(crowd, 9 * number, 0), number / 30)) for number in range(3)]
    assert [len(result.poses) for result in results] == [5] * 3
    assert all(0 < result.followed <= 3 for result in results[1:])
    for first, last in zip(results[0].poses, results[-1].poses, strict=True):
        assert np.median(last.keypoints[:, 1] - first.keypoints[:, 1]) == pytest.approx(18, abs=5)


@pytest.mark.parametrize(("interval_ms", "crops"), [(math.inf, 5), (40, 3), (16, 2), (8, 5)])
def test_a_live_frame_gets_the_crops_that_fit_before_the_next_unless_none_would(interval_ms, crops):
    first, second = (Frame.from_image(*frame) for frame in clip("class-seated", slice(2)))
    with lane_of(live=True) as lane:
        options = InferenceOptions(lane.finder.settings, may_rest=False, frame_interval_ms=interval_ms)
        lane.run(first, options)
        lane._crop_ms = 7.5
        lane._found = replace(lane._found, inference_ms=1.0)
        result = lane.run(second, options)
    assert len(result.poses) >= 4
    assert result.crops == crops


def test_no_crop_is_spent_on_someone_who_does_not_count():
    with lane_of() as lane:
        options = InferenceOptions(lane.finder.settings, scope=LeftOf(320))
        result = [lane.run(dancing(number), options) for number in range(2)][-1]
    assert (len(result.poses), result.followed) == (2, 1)


@pytest.mark.parametrize(
    ("finder", "follow", "count"),
    [("blazepose", "blazepose", 2), ("blazepose", "movenet", 2), ("yolo", "movenet", 2), ("movenet", "movenet", 1)],
)
def test_any_family_can_find(estimator, finder, follow, count):
    finder = published("models/yolov8n_320_quant_pc_uf_pose_coco-st.tflite") if finder == "yolo" else model(finder)
    image = sample.render(0, dancers=count)
    for poses in (
        estimator(follow, finder).estimate(image),
        watched(estimator(follow, finder), filmed([image] * 2))[1],
    ):
        agreement = compare(sample.ground_truth(0, dancers=count), poses)
        assert (len(poses), agreement.missing) == (count, 0)
        assert agreement.mean_px < 10
        assert {len(pose.names) for pose in poses} == {33 if follow == "blazepose" else 17}


def test_a_stuck_finder_does_not_hold_up_live_frames():
    with lane_of(live=True) as lane:
        lane.run(dancing(0))
        go_on, invoke = threading.Event(), lane.finder.sessions[0].invoke
        lane.finder.sessions[0].invoke = lambda: go_on.wait(60) and invoke()
        results = [lane.run(replace(dancing(number), time_s=number / 5)) for number in range(1, 12)]
        go_on.set()
        lane.wait_for_finder()
        assert lane.run(replace(dancing(12), time_s=2.4)).find_ms
    assert all(result.followed and len(result.poses) == 2 and result.find_ms is None for result in results)


def test_a_walker_is_caught_up_with_where_the_finder_is_slow():
    person = clip("pose_1", slice(1))[0][0][60:480, 168:408]

    def at(time_s, x):
        image = np.full((420, 1200, 3), 128, np.uint8)
        image[:, :240] = image[:, x : x + 240] = person
        return Frame.from_image(image, time_s)

    with lane_of(live=True) as lane:
        lane.run(at(0, 0))
        go_on, invoke = threading.Event(), lane.finder.sessions[0].invoke
        lane.finder.sessions[0].invoke = lambda: go_on.wait(60) and invoke()
        assert len(lane.run(at(1, 600)).poses) == 1
        go_on.set()
        lane._search.wait()
        first, second = sorted([lane.run(at(2 + n / 30, 800)) for n in range(3)][-1].poses, key=lambda p: p["nose"][0])
    assert second["nose"][0] - first["nose"][0] == pytest.approx(800, abs=10)


@pytest.mark.parametrize("follows_on", ["cpu", "gpu"])
def test_the_gpu_finds_from_a_thread_and_follows_as_the_cpu_does(context, follows_on):
    frames = [replace(dancing(60 + number), time_s=number * 1.0) for number in range(2)]
    with lane_of() as lane:
        expected = [lane.run(frame) for frame in frames][-1].poses
    with closing(DelegateHost.in_current_context()) as host, ThreadPoolExecutor(1) as worker:
        host.gl_queue = GlThreadQueue(lambda: None)
        with lane_of(host, delegate="gpu", follow_delegate=follows_on) as lane:
            task = worker.submit(lambda: [lane.run(frame) for frame in frames])
            assert host.gl_queue.wait(task, 200)
            assert lane.name == {"cpu": "gles+cpu", "gpu": "gles"}[follows_on]
    result = task.result()[-1]
    assert result.followed == len(expected) == 2
    assert min(result.find_ms, result.follow_ms) > 0
    assert compare(expected, result.poses).mean_px < 2


def test_a_follower_has_to_be_a_one_person_model():
    with pytest.raises(PosedemoError, match=r"one-person model.*posenet"):
        Estimator(follow=model("posenet"))


@pytest.mark.parametrize("finder", ["posenet", "movenet", "blazepose", "models/yolo26n-pose_int8.tflite"])
def test_a_picture_loses_nobody_to_following(estimator, finder):
    finder = published(finder) if "/" in finder else model(finder)
    for name in ("image1.png", "image2.jpeg", "squat.bmp"):
        alone, followed = (estimator(each, finder).estimate(footage.picture(name)) for each in (None, "movenet"))
        assert footage.share_kept([alone[:1]], [followed]) == 1


@pytest.mark.parametrize(("shoulder_score", "people"), [(0.1, 0), (0.6, 1)])
def test_a_face_and_legs_with_no_shoulders_between_them_are_nobody_in_a_picture(shoulder_score, people):
    pose = sample.ground_truth(0)[0]
    pose.keypoints[5:7, 2] = shoulder_score
    detections = [Detection(bounding_box(pose), 0.9, 0.9, pose)]
    options = InferenceOptions(SETTINGS, scope=LeftOf(0))  # Out of scope, the finder's own pose is judged.
    assert len(poses_in_picture(detections, lambda rois: [], pose.names, False, options)) == people


@pytest.mark.parametrize("scores", [(0.9, 0.8, 0.7), (0.7, 0.8, 0.9)], ids=["mixture last", "mixture first"])
def test_a_pose_pieced_together_from_two_neighbours_in_a_picture_is_nobody(scores):
    first = sample.ground_truth(0)[0]
    second = first.transformed(Transform.translation(0.5 * extent_px(first), 0))
    mixture = replace(first, keypoints=first.keypoints.copy())
    mixture.keypoints[1::2] = second.keypoints[1::2]
    poses = [replace(pose, score=score) for pose, score in zip((first, second, mixture), scores, strict=True)]
    detections = [Detection(bounding_box(pose), 0.9, 0.9, pose) for pose in poses]
    options = InferenceOptions(SETTINGS, scope=LeftOf(0))
    found = poses_in_picture(detections, lambda rois: [], first.names, False, options)
    assert {pose.score for pose in found} == set(scores[:2])


def test_those_who_keep_still_get_fewer_crops_and_the_same_poses():
    frames = [Frame.from_image(image, time_s) for image, time_s in clip("class-emerging", slice(30, 46))]
    with lane_of() as lane:
        aimed, closeups = [], lane._network.estimate_rois
        lane._network.estimate_rois = lambda run, size, rois: aimed.extend(rois) or closeups(run, size, rois)
        last = [lane.run(frame) for frame in frames][-1]
        assert len(aimed) < 0.75 * 6 * len(frames)
        afresh = lane.run(replace(frames[-1], file="picture"))
    assert last.followed < len(last.poses) == 6
    assert footage.share_kept([afresh.poses], [last.poses]) == 1


@pytest.mark.parametrize("level", [0, 40])
def test_someone_who_stands_in_the_dark_is_found_while_the_light_fades_up(level):
    image = clip("pose_1", slice(1))[0][0]
    gains = [0.0] * 85 + [step / 80 for step in range(20)]
    frames = filmed([level + image * gain for gain in gains])
    with lane_of() as lane:
        results = [lane.run(Frame.from_image(*frame)) for frame in frames]
    assert len(results[-1].poses) == 1


def test_a_newcomer_who_hardly_differs_from_a_dim_room_is_found_in_half_a_second():
    image = clip("pose_1", slice(1))[0][0] * 0.1
    room = np.full_like(image, image.mean())
    with lane_of() as lane:
        results = [lane.run(Frame.from_image(*frame)) for frame in filmed([room] * 85 + [image] * 6)]
    assert [len(result.poses) for result in (results[84], results[90])] == [0, 1]
