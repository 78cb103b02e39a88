"""These tests check how each view and effect shows several people: doubtful ones, carried ones, and their crops."""

from dataclasses import replace

import numpy as np
import pytest

from posedemo.config import Config
from posedemo.config.privacy import Privacy
from posedemo.draw.palette import PEOPLE
from posedemo.draw.silhouettes import drawn_mask
from posedemo.draw.state import RenderState
from posedemo.geometry import Size, crop
from posedemo.pose import KEYPOINTS
from posedemo.update import Crop, Heatmaps, InferenceResult, Update
from tests.configs import tracks_of
from tests.draw.studio import centre, changed, flat, open_studio, person, waving

pytestmark = pytest.mark.gl

LEFT, RIGHT = person(x=170), person(x=470, id=2)


@pytest.fixture(scope="module")
def studio():
    with open_studio() as studio:
        yield studio


def crop_of(pose):
    """The crop is in a grey of 60 times the id, and its heatmap peaks on the left wrist."""
    to_input = crop((pose["nose"][0], 240), 0.2, Size(96, 96))
    column, row = to_input.apply(pose["left_wrist"][:2]).astype(int)
    logits = np.full((96, 96, 17), -9, np.float32)
    logits[row - 1 : row + 2, column - 1 : column + 2, 9] = 6
    image = np.full((96, 96, 3), 60 * pose.id, np.uint8)
    return Crop(pose, to_input, image, Heatmaps(logits, KEYPOINTS, to_input.inverse()))


def update_of(*poses):
    result = InferenceResult(flat(), list(poses), last_crops={pose.id: crop_of(pose) for pose in poses})
    return Update(result, Config(), tracks=tracks_of(poses))


def hot(picture):
    return picture[..., 0] - picture[..., 2] > 40


def scored(pose, share):
    return replace(pose, keypoints=pose.keypoints * (1, 1, share))


def test_everybodys_heatmaps_show_and_move_with_their_joints(studio):
    studio.start(view="heatmap", skeleton=False)
    update = update_of(LEFT, RIGHT)
    heat = hot(studio.shot(flat(), [LEFT, RIGHT], update=update))
    assert centre(heat[:, :400]) == pytest.approx((330, 150), abs=5) and heat[150, 625]
    carried = person(x=150, left_wrist=(300, 110, 0.9))
    heat = hot(studio.shot(flat(), [carried, scored(RIGHT, 0.3)], update=update))
    assert centre(heat) == pytest.approx((300, 110), abs=7)


def test_the_input_view_shows_each_persons_crop_with_their_skeleton(studio):
    studio.start(view="input")
    picture = studio.shot(flat(), [LEFT, RIGHT], update=update_of(LEFT, RIGHT))
    for half, who in ((picture[:, :320], 1), (picture[:, 320:], 2)):
        assert (half == 60 * who).all(axis=2).mean() > 0.5
        bones = ~changed(half, np.array(PEOPLE[who - 1].middle) * 255, 6)
        assert centre(bones)[0] == pytest.approx(160, abs=8)


def test_the_input_view_drops_the_crop_of_someone_who_is_no_longer_drawn(studio):
    studio.start(view="input")
    update = update_of(LEFT, RIGHT)
    update = replace(update, tracks={**update.tracks, RIGHT.id: replace(update.tracks[RIGHT.id], seen=False)})
    for poses, is_shown in (([LEFT, RIGHT], True), ([LEFT], False)):
        picture = studio.shot(flat(), poses, update=update)
        assert ((picture == 60 * RIGHT.id).all(axis=2).mean() > 0.1) == is_shown


@pytest.mark.parametrize("view", ["skeleton", "input", "heatmap"])
def test_a_private_run_hands_the_layers_no_crop(view):
    state = RenderState(frame=flat(), update=update_of(LEFT), privacy=Privacy("skeleton"))
    assert not replace(state, look=replace(state.look, view=view)).redacted().result.last_crops


@pytest.mark.parametrize(
    ("effects", "look"),
    [
        ((), {"view": "skeleton"}),
        ((), {"view": "camera"}),
        *(((), {"view": view, "skeleton": False}) for view in ("silhouette", "cutout")),
        *(((effect,), {"view": "skeleton", "skeleton": False}) for effect in ("glow", "trails", "particles", "mask")),
    ],
)
def test_a_doubtful_person_is_faint_in_every_view_and_effect(studio, monkeypatch, effects, look):
    def light():
        studio.start(*effects, **look)
        frame = flat((90, 200, 90))
        empty = studio.shot(frame)
        return abs(studio.play(frame, lambda time_s: [scored(waving(time_s), 0.35)], seconds=0.5) - empty).sum()

    faint = light()
    monkeypatch.setattr("posedemo.draw.prominence._OPACITIES", (1.0, 1.0))
    assert 0 < faint < 0.65 * light()


@pytest.mark.parametrize("mask", [None, drawn_mask(LEFT, 0.3)], ids=["drawn", "network"])
def test_a_silhouette_fades_as_the_flow_loses_its_joints(studio, mask):
    studio.start(view="silhouette", skeleton=False, background="#000000")
    pose = replace(LEFT, mask=mask)
    held, slipping, lost = (
        studio.shot(flat(), [scored(pose, n)], update=update_of(pose)).sum() for n in (1, 0.55, 0.3)
    )
    assert slipping == pytest.approx(held / 2, rel=0.1) and lost == 0 < held
