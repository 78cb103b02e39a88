"""Masks from a network: how exact and how steady they are, and who gets one in a crowd."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from posedemo import sample
from posedemo.delegates.base import DelegateHost
from posedemo.draw.silhouettes import drawn_mask
from posedemo.frame import Frame
from posedemo.geometry import Box, Size, Transform
from posedemo.inference.engine import InferenceTimer
from posedemo.networks.base import Roi, Role
from posedemo.people.masks import MaskScheduler
from posedemo.people.outline import fitted_to_box, fitted_to_pose
from posedemo.pose import Mask
from posedemo.update import InferenceResult
from tests import footage
from tests.data import model, published
from tests.draw.studio import SIZE, person
from tests.networks.test_roles import closeups, opened
from tests.people.known_poses import KnownPoses


@pytest.fixture(scope="module")
def engine():
    with opened(model("blazepose"), Role.BODY) as engine:
        yield engine


class Masking:
    """Gives known poses their masks, three a frame as on a file."""

    def __init__(self, engine):
        self._engine, self._known = engine, KnownPoses()
        self._masks = MaskScheduler(self._known.tracker)

    def __call__(self, frame, poses):
        invoker = InferenceTimer(DelegateHost().gl_queue, False).invoker(self._engine, frame)
        self._known.update(frame, poses)

        def segment(places):
            bodies = self._engine.model.network.estimate_bodies(invoker, list(map(Roi, places)), with_masks=True)
            return [body.mask for body in bodies]

        self._masks.update(segment, budget=3, may_rest=False)
        return self._known.report()


def overlap(ours, theirs):
    return (ours & theirs).sum() / (ours | theirs).sum()


def filled(polygons, size):
    inside = np.zeros(size[::-1], np.uint8)
    for polygon in polygons if isinstance(polygons, list) else []:  # a crowd's outline is of another kind
        cv2.fillPoly(inside, [np.rint((np.reshape(polygon, (-1, 2)) - 0.5) * 16).astype(np.int32)], 1, shift=4)
    return inside > 0


def is_whole(label):
    seen = np.array(label["keypoints"][2::3]) > 0
    return label["bbox"][3] >= 120 and seen[[5, 6, 11, 12]].all() and seen[15:].any()


@pytest.mark.parametrize("follower", ["movenet", "tinypose"])
def test_masks_meet_the_outlines_of_whole_people(engine, follower):
    """Within each person's box grown by 15%, and leaving out other people's pixels."""
    labels = json.loads(published("coco/person_keypoints.json").read_text())
    outlines = json.loads(published("coco/person_outlines.json").read_text())
    files, overlaps = {image["id"]: image["file_name"] for image in labels["images"]}, []
    with opened(model(follower), Role.FOLLOWER) as following:
        for label in (each for each in labels["annotations"] if is_whole(each) and str(each["id"]) in outlines):
            image = cv2.imread(str(published(f"coco/images/{files[label['image_id']]}")))
            frame, (x, y, width, height) = Frame.from_image(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)), label["bbox"]
            (seen,) = closeups(following, [Box(x, y, x + width, y + height)], frame)
            (pose,) = Masking(engine)(frame, [seen.pose])
            truth, counted = filled(outlines[str(label["id"])], frame.size), np.zeros(frame.size[::-1], bool)
            rows, columns = (
                slice(max(0, int(at - 0.15 * n)), int(at + 1.15 * n)) for at, n in ((y, height), (x, width))
            )
            counted[rows, columns] = True
            for other in labels["annotations"]:
                if other["image_id"] == label["image_id"]:
                    counted &= truth | ~filled(outlines.get(str(other["id"])), frame.size)
            overlaps.append(overlap((pose.cover(frame.size) > 127) & counted, truth))
    assert len(overlaps) >= 12
    assert np.mean(overlaps) >= 0.78


def test_masks_alone_are_made_from_a_smaller_crop(engine):
    (stage,) = engine.model.network.stages
    assert stage.size == (224, 224)


def test_edges_keep_still_under_noise_and_a_move_leaves_no_trace(engine):
    image, joints = footage.clip("pose_1", slice(1))[0][0], footage.pose_1_joints()[0]
    truth, random = (
        replace(sample.ground_truth(0)[0], keypoints=np.column_stack([joints, np.ones(17)])),
        np.random.default_rng(0),
    )
    results = [
        InferenceResult(
            Frame.from_image(*shot), [replace(truth, keypoints=truth.keypoints + random.normal(0, (3, 3, 0), (17, 3)))]
        )
        for shot in footage.filmed([image] * 8 + [np.roll(image, 15, axis=1)], fps=30, noise=4)
    ]
    bodies, size = Masking(engine), results[0].frame.size
    steadied = np.array([bodies(result.frame, result.poses)[0].cover(size) > 127 for result in results])
    fresh = np.array([Masking(engine)(result.frame, result.poses)[0].cover(size) > 127 for result in results])
    flips = [(masks[1:-1] ^ masks[:-2]).sum() for masks in (steadied, fresh)]
    assert flips[0] < flips[1] / 3
    assert overlap(steadied[-1], fresh[-1]) > 0.9 > overlap(steadied[-2], fresh[-1])


def test_a_mask_moves_turns_and_grows_with_its_person(engine):
    frame = Frame.from_image(sample.render(0, dancers=1))
    (pose,) = Masking(engine)(frame, sample.ground_truth(0, 1))
    move = Transform.rotation(0.2).then(Transform.scaling(0.8, 0.8)).then(Transform.translation(90, -10))
    expected = cv2.warpAffine(pose.cover(frame.size), move.as_opencv, frame.size)
    assert overlap(pose.transformed(move).cover(frame.size) > 127, expected > 127) > 0.98


@pytest.mark.parametrize(("fps", "served"), [(30, 7), (2, 3)])
def test_a_crowd_takes_turns_and_those_who_would_wait_too_long_get_none(engine, fps, served):
    image, (truth,) = np.hstack([sample.render(0, dancers=1)] * 7), sample.ground_truth(0, 1)
    poses = [truth.transformed(Transform.translation(sample.SIZE.width * at, 0)) for at in range(7)]
    bodies, known = Masking(engine), set()
    for number in range(3):
        masks = {pose.mask for pose in bodies(Frame.from_image(image, number / fps), poses)} - {None}
        assert len(masks - known) == 3
        known |= masks
    assert len(masks) == served


def body(*poses):
    """Returns a network's sharp mask that covers all of these people, on a grid of half the frame's size."""
    half, alpha = Transform.scaling(0.5, 0.5), 0
    for pose in poses:
        drawn = drawn_mask(pose, 0.3)
        alpha = np.maximum(alpha, cv2.warpAffine(drawn.alpha, drawn.to_frame.then(half).as_opencv, (320, 240)))
    return Mask(np.where(alpha > 127, 255, 0).astype(np.uint8), half.inverse(), poses[0].keypoints)


def erased(mask, rows):
    alpha = mask.alpha.copy()
    alpha[rows] = 0
    return replace(mask, alpha=alpha)


def covers(mask, x, y):
    column, row = mask.to_frame.inverse().apply((x, y)).astype(int)
    return mask.alpha[row, column] > 127


FAULTS = {
    "headless": lambda mask: erased(mask, slice(0, 62)),
    "only a skirt": lambda mask: erased(mask, slice(0, 130)),
    "a guess": lambda mask: replace(mask, alpha=mask.alpha // 5 * 3),
    "empty": lambda mask: erased(mask, slice(None)),
}
WHOLE = Box(140, 55, 500, 460)


@pytest.mark.parametrize("fault", FAULTS)
def test_an_implausible_mask_gives_way_to_the_last_good_one_for_a_second(fault):
    known = KnownPoses()
    masks = MaskScheduler(known.tracker)
    for number in range(13):
        pose = person(x=250 + 10 * number)
        known.update(Frame(SIZE, None, number / 10), [pose])
        made = FAULTS[fault](body(pose)) if number else body(pose)
        masks.update(lambda due, made=made: [made] * len(due), budget=3)
        (shown,) = known.report()
        if number <= 10:
            assert overlap(shown.cover(SIZE) > 127, replace(pose, mask=body(pose)).cover(SIZE) > 127) > 0.9
    assert shown.mask is None


def test_where_the_joints_are_guesses_a_mask_has_to_be_a_body_that_fills_the_box():
    good, guessed = body(person()), person(score=0.1)
    assert fitted_to_box(good, guessed, WHOLE, [], SIZE)
    blob = replace(good, alpha=cv2.ellipse(np.zeros_like(good.alpha), (160, 130), (50, 100), 0, 0, 360, 255, -1))
    for bad in (blob, erased(good, slice(170, None)), *(fault(good) for fault in FAULTS.values())):
        assert fitted_to_box(bad, guessed, WHOLE, [], SIZE) is None


def test_raised_arms_do_not_pass_for_a_head():
    alpha = np.zeros((240, 320), np.uint8)
    cv2.rectangle(alpha, (140, 90), (180, 160), 255, -1)
    for x, reach in ((144, -25), (176, 25)):
        cv2.line(alpha, (x, 160), (x + reach // 2, 220), 255, 14)
        cv2.line(alpha, (x, 95), (x + reach, 25), 255, 8)
    headless = replace(body(person()), alpha=alpha)
    whole = replace(headless, alpha=cv2.circle(alpha.copy(), (160, 74), 17, 255, -1))
    box = Box(*headless.to_frame.apply([(115, 20), (205, 228)]).ravel())
    assert fitted_to_box(whole, person(score=0.1), box, [], SIZE)
    assert fitted_to_box(headless, person(score=0.1), box, [], SIZE) is None


def test_guessed_joints_neither_aim_the_network_nor_bend_the_carried_mask():
    known = KnownPoses()
    masks, good, aims = MaskScheduler(known.tracker), body(person()), []
    known.update(Frame(SIZE, None, 0), [person()])
    masks.update(lambda due: [good], budget=1)
    known.update(Frame(SIZE, None, 0.03), [person(score=0.2, left_shoulder=(300, 300, 0.2), nose=(340, 250, 0.2))])
    known.tracker.tracks[0].last.trusted = False  # as a follower's answer is
    masks.update(lambda due: aims.extend(due) or [FAULTS["empty"](good)], budget=1, may_rest=False)
    (shown,) = known.report()
    assert [type(aim) for aim in aims] == [Box]
    assert overlap(shown.cover(SIZE) > 127, replace(person(), mask=good).cover(SIZE) > 127) > 0.95


def test_a_mask_loses_a_neighbours_arm_and_hand_and_keeps_its_own():
    ours = person(x=200, left_elbow=(260, 200, 0.9), left_wrist=(265, 260, 0.9))
    theirs = person(x=450, right_elbow=(350, 130, 0.9), right_wrist=(290, 105, 0.9))
    both = body(ours, theirs)
    own = fitted_to_pose(both, ours, [theirs], SIZE)
    for point in ((350, 130), (290, 105), (272, 97)):
        assert covers(both, *point) and not covers(own, *point)
    assert overlap(own.alpha > 127, body(ours).alpha > 127) > 0.97


def test_an_arm_that_two_skeletons_share_goes_to_whoever_is_nearer():
    near = person(x=200, left_wrist=(360, 150, 0.9))
    shrunk = Transform.scaling(0.7, 0.7).then(Transform.translation(190, 52))
    far = person(right_elbow=(200, 140, 0.9), right_wrist=(140, 140, 0.9)).transformed(shrunk)
    both = body(near, far)
    near = person(x=200, left_wrist=(360, 150, 0))  # The tracker gave the joint to the other.
    assert covers(fitted_to_pose(both, near, [far], SIZE), 330, 150)
    assert not covers(fitted_to_pose(both, far, [near], SIZE), 330, 150)


def test_a_mask_ends_at_the_edge_of_the_frame():
    own = fitted_to_pose(body(person()), person(), [], Size(640, 300))
    assert covers(own, 352, 295) and not covers(own, 354, 340)


@pytest.mark.parametrize(("step_px", "made"), [(0, range(6, 9)), (4, range(19, 22))])
def test_masks_are_renewed_ten_times_a_second_for_a_walker_and_three_times_for_someone_still(step_px, made):
    known = KnownPoses()
    masks, count = MaskScheduler(known.tracker), 0
    for number in range(60):
        pose = person(x=200 + step_px * number)
        known.update(Frame(SIZE, None, number / 30), [pose])
        count += masks.update(lambda due, pose=pose: [body(pose) for _ in due], budget=3)
        assert known.report()[0].mask
    assert count in made
