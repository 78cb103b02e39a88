"""Ids, visits and scenery on real people, with no flags. test_tracking.py has known poses."""

import itertools
from collections import Counter
from functools import cache

import numpy as np
import pytest

from posedemo.analysis.position import footing
from posedemo.frame import Frame
from posedemo.networks.keypoints import bounding_box, oks
from posedemo.update import TrackState
from tests import footage, mot
from tests.clip_events import inferred, pictures, updates_of
from tests.configs import config_of
from tests.data import model, published
from tests.footage import clip, filmed, holds_on_some_copy, pasted

EVERYWHERE = "--zone=all=0,0,1,0,1,1,0,1"


def analysed(frames, *flags, **settings):
    """Returns the updates that the command makes of pairs of picture and time."""
    config = config_of(*flags)
    settings = {"model": model("posenet"), "follow": model("movenet")} | settings
    settings |= {key: config[key] for key in ("kiosk", "max-poses")}
    return list(updates_of(inferred((Frame.from_image(*frame) for frame in frames), **settings), config))


def ids(updates):
    return [[pose.id for pose in update.people] for update in updates]


def count(updates, kind):
    return sum(event.kind == kind for update in updates for event in update.events)


def visitors(updates):
    return {who for update in updates for who, track in update.tracks.items() if track.state is TrackState.CONFIRMED}


@cache
def images(name, start=0, stop=None, step=1):
    return [image for image, _ in clip(name, slice(start, stop, step))]


def one_by_one(start, stop, step=1):
    return images("one-by-one-person-detection", start, stop, step)


@pytest.mark.parametrize("name", ["movenet", "blazepose"])
def test_a_one_person_model_that_follows_itself_sees_nobody_in_an_empty_room(name):
    before, visit, after = one_by_one(0, 55, 5), one_by_one(165, 195, 5), one_by_one(200, 225, 5)
    updates = analysed(filmed(before + visit + after, 2), model=model(name), follow="auto")
    assert ids(updates[:11]) == [[]] * 11
    assert ids(updates[12:16]) == [[1]] * 4
    assert ids(updates[18:]) == [[]] * 4


def test_the_dancer_in_a_long_skirt_has_one_id_and_one_skeleton():
    def check(frames):
        updates = analysed(frames)
        on_stage = [[pose.id for pose in u.people if 205 < bounding_box(pose).centre[0] < 300] for u in updates]
        (dancer, _), *_ = Counter(itertools.chain(*on_stage)).most_common()
        assert sum(dancer in seen for seen in ids(updates)) >= 0.8 * 300
        assert sum(bool(set(seen) - {dancer}) for seen in on_stage) <= 6  # A faint pose of an onlooker may stray there.

    holds_on_some_copy(check, clip("stage-skirt"))


def test_the_dancers_trunk_does_not_leap_about_while_the_follower_hardly_sees_her():
    updates = analysed(clip("stage-skirt"))
    (dancer, _), *_ = Counter(itertools.chain(*ids(updates))).most_common()
    trunks_px = [pose.keypoints[[5, 6, 11, 12], :2].mean(0) for u in updates for pose in u.people if pose.id == dancer]
    steps_px = np.linalg.norm(np.diff(trunks_px, axis=0), axis=1)
    assert len(steps_px) > 150
    assert np.mean(steps_px > 10) < 0.16


@pytest.mark.parametrize(
    ("name", "frames", "people"), [("three-gymnasts", slice(90, 120), 3), ("somersault-two", slice(100, 215), 2)]
)
def test_someone_who_hops_or_lands_has_one_skeleton_and_one_id(name, frames, people):
    updates = analysed(clip(name, frames))
    assert count(updates, "enter") == max(map(len, ids(updates))) == people
    assert all(oks(*pair) < 0.4 for update in updates for pair in itertools.combinations(update.people, 2))


def test_someone_hidden_for_three_seconds_comes_back_as_one_visit():
    emerging = images("class-emerging", 0, 28, 3)
    hidden = [emerging[0], emerging[1]] * 13
    updates = analysed(filmed(emerging + emerging[::-1] + hidden + images("class-emerging", 0, 43, 3), 25 / 3))
    assert [len(seen) for seen in ids(updates)[24:46]] == [5] * 22
    assert ids(updates)[11] == ids(updates)[-1] == [1, 2, 3, 4, 5, 6]
    assert (count(updates, "enter"), count(updates, "leave")) == (6, 0)


@pytest.mark.parametrize("through", ["another side", "the same door"])
def test_a_newcomer_dressed_alike_does_not_inherit_the_id_of_someone_who_has_just_left(through):
    arriving = one_by_one(508, 520) if through == "another side" else one_by_one(851, 864)[::-1]
    updates = analysed(filmed(one_by_one(432, 447) + arriving))
    assert ids(updates)[:12] == [[1]] * 12
    assert ids(updates)[-5:] == [[2]] * 5
    assert [1] not in ids(updates)[15:]


def test_a_walkers_legs_keep_their_sides_and_their_stride():
    updates = analysed(clip("side-walk"))
    for side in ("left", "right"):
        angles_deg = np.array([u.measures.get(1, {}).get(f"{side}_knee_deg", np.nan) for u in updates])
        assert np.isfinite(angles_deg).sum() > 120
        assert (abs(np.diff(angles_deg)) > 25).sum() <= 3
        assert np.nanmin(angles_deg) < 125 < 170 < np.nanmax(angles_deg)
    # From frame 40 to 140 she takes six steps, and each foot leads in turn.
    leads_px = [pose["right_ankle"][0] - pose["left_ankle"][0] for u in updates[40:140] for pose in u.people]
    assert len(list(itertools.groupby(lead > 0 for lead in leads_px if abs(lead) > 80))) == 7


def test_a_poster_is_nobody_also_when_the_lights_come_on_or_the_camera_is_knocked():
    gains = [0.03] * 4 + [0.2, 0.5, 0.8, 1.3, 1.2] + [1] * 8 + [0.4] * 4
    lit = [image * gain for image, gain in zip(images("poster"), gains, strict=False)]
    knocked = [np.roll(image, (3, 5), (0, 1)) for image in images("poster")[:5]]
    frames = filmed(lit + knocked, noise=2)
    updates = analysed(frames, EVERYWHERE)
    assert ids(updates)[-1] == [1, 2]
    assert (visitors(updates), count(updates, "zone-enter")) == (set(), 0)
    assert count(analysed(frames, "--kiosk"), "enter") == 0


def test_a_jacket_on_a_scooter_is_nobody():
    assert not any(ids(analysed(clip("scooter"))))


def test_a_visitor_takes_a_portraits_place_and_leaves_no_id_on_it():
    poster, person = images("poster"), footage.cut_out(330)
    passing = [pasted(poster[step], person, 28 * step - 170, 25) for step in range(30)]
    frames = filmed(poster[:25] + passing + poster[:14])
    for flags in (["--kiosk", "--max-poses=2"], ["--max-poses=2", EVERYWHERE]):
        updates = analysed(frames, *flags)
        (visitor,) = visitors(updates)
        assert all(visitor in seen for seen in ids(updates)[37:50])
        assert visitor not in updates[-1].indices
    assert count(updates, "zone-enter") == 1


def test_someone_there_at_the_start_counts_once_they_stir_and_stays_while_they_keep_still():
    moving = one_by_one(424, 439)
    frames = filmed([moving[0]] * 12 + moving + [moving[-1]] * 30, fps=5, noise=2)
    updates = analysed(frames, "--kiosk", EVERYWHERE)
    assert ids(updates)[:12] == [[]] * 12
    assert ids(updates)[22:] == [[1]] * 35
    assert updates[-1].zones == {"all": (1,)}
    assert footing(updates[-1].people[0], updates[-1].frame.size)[0] == 0


def test_picodet_with_tinypose_keeps_overlapping_shoppers_apart_and_greets_no_coats():
    pair = {"model": model("picodet"), "follow": model("tinypose")}

    def check(frames):
        updates = analysed(frames, **pair)
        assert count(updates, "enter") == 3
        assert sum(len(seen) == 3 for seen in ids(updates)[16:]) >= 15
        man = min(updates[0].people, key=lambda pose: pose["left_hip"][0]).id
        assert all(min(update.people, key=lambda pose: pose["left_hip"][0]).id == man for update in updates)
        assert all(oks(*two) < 0.4 for update in updates for two in itertools.combinations(update.people, 2))

    holds_on_some_copy(check, clip("store-aisle-detection-preview", slice(16, 67)))
    for room in ([footage.picture("empty-coats.jpg")] * 12, one_by_one(0, 55, 5)):
        assert not any(ids(analysed(filmed(room, 3, noise=3), **pair)))


@pytest.mark.parametrize(("name", "visits"), [("shop-door-cctv", 4), ("puppy", 0)])
def test_balloons_and_a_puppy_make_no_visit(name, visits):
    updates = analysed(clip(name))
    assert len(visitors(updates)) == count(updates, "enter") == visits


def test_someone_who_stands_and_waves_an_arm_is_no_scenery():
    assert visitors(analysed(clip("goodbye-wave", slice(10, 40)))) == {1}


def test_a_fast_runner_keeps_his_id_and_leaves_none_behind():
    wall, person = np.repeat(images("poster")[0][:, :1], 1400, axis=1), footage.cut_out(200)
    places_px = [30] * 3 + [30 + 20 * step + 3 * step**2 for step in range(22)]  # up to 0.7 of his height in a frame
    updates = analysed(filmed([pasted(wall, person, left, 80) for left in places_px]))
    for update, left in zip(updates, places_px, strict=True):
        if 100 < left < 1300:
            assert [(pose.id, abs(pose["left_hip"][0] - left - 52) < 60) for pose in update.people] == [(1, True)]
    assert updates[-1].people == []


@pytest.mark.parametrize("finder", ["posenet", "picodet"])
def test_people_who_cross_on_labelled_video_keep_their_ids(finder):
    video = published("labelled/tracks/TUD-Campus/video.mp4")
    results = inferred(pictures(video), model=model(finder))
    frames = [{pose.id: mot.pedestrian_box(pose.keypoints) for pose in result.poses} for result in results]
    scores = mot.scored(video.with_name("gt.txt"), frames)
    assert scores.idf1 >= 0.68
    assert scores.switches <= 4
