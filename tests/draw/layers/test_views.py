import itertools
from dataclasses import replace

import numpy as np
import pytest

from posedemo.config.look import EFFECTS
from posedemo.draw.palette import PEOPLE, PHASE_COLOURS
from posedemo.draw.view import CYCLE_S
from posedemo.frame import Frame
from posedemo.geometry import Size
from posedemo.gl.objects import read_pixels
from posedemo.update import PHASES, FrameTiming
from tests.draw.studio import SIZE, SOFTWARE, centre, changed, flat, history_of, open_studio, person, update_of, waving

pytestmark = pytest.mark.gl

LEFT_THIGH, RIGHT_THIGH = (300, 351), (300, 289)  # row, column


@pytest.fixture(scope="module")
def studio():
    with open_studio() as studio:
        yield studio


def noise(seed):
    return Frame.from_image(np.random.default_rng(seed).integers(0, 256, (480, 640, 3), np.uint8))


def rgb(colour):
    return pytest.approx(np.array(colour) * 255, abs=3)


def test_video_is_shown_pixel_for_pixel_and_mirrored_on_request(studio):
    frame = noise(0)
    studio.start()
    assert np.abs(studio.shot(frame) - frame.image).max() <= 1
    studio.change(mirror=True)
    assert np.abs(studio.shot(frame) - frame.image[:, ::-1]).max() <= 1


def test_video_and_skeleton_share_the_letterbox(studio):
    studio.start()
    picture = studio.shot(flat((90, 90, 90)), [person()], Size(320, 640))
    assert not picture[:200].any() and not picture[440:].any()
    assert (picture[200:440, 0] == 90).all()
    assert picture[200 + 75, 240].min() > 200  # the left wrist's white middle


def test_colour_tells_side_and_person(studio):
    studio.start()
    for id in (1, 2, 9):
        picture, shades = studio.shot(flat(), [person(id=id)]), PEOPLE[(id - 1) % len(PEOPLE)]
        assert picture[LEFT_THIGH] == rgb(shades.left) and picture[RIGHT_THIGH] == rgb(shades.right)
    studio.change(mirror=True)
    assert studio.shot(flat(), [person()])[RIGHT_THIGH] == rgb(PEOPLE[0].left)


def test_only_tracked_people_get_a_badge_which_is_never_mirrored(studio):
    studio.start()
    assert not studio.shot(flat(), [person(id=0)])[:50].any()
    badge = studio.shot(flat(), [person(id=27)])[:50]
    studio.change(mirror=True)
    assert badge.any() and (studio.shot(flat(), [person(id=27)])[:50] == badge).all()


def test_bones_fade_with_score_and_hide_under_the_threshold(studio):
    studio.start()
    levels = [studio.shot(flat(), [person(score=score)])[LEFT_THIGH].sum() for score in (0.31, 0.55, 0.9)]
    assert 0 < levels[0] < levels[1] < levels[2]
    assert not studio.shot(flat(), [person(score=0.29)]).any()
    for knee in ((354, 345, 0.1), (np.nan, 345, 0.9)):
        picture = studio.shot(flat(), [person(left_knee=knee)])
        assert not picture[280:410, 330:].any() and picture[RIGHT_THIGH].any()


def test_bones_are_anti_aliased_and_sized_to_the_person(studio):
    studio.start()
    full = studio.shot(flat(), [person()])[280:320, 330:, 1]
    assert len(np.unique(full)) > 20
    small = person()
    small.keypoints[:, :2] /= 2
    half = studio.shot(flat(), [small])[140:160, 165:, 1]
    assert full.sum(axis=1).mean() / half.sum(axis=1).mean() == pytest.approx(2, abs=0.2)


def test_hands_and_feet_are_drawn_where_the_model_has_them(studio):
    studio.start()
    more = person(left_index=(520, 150, 0.9), right_foot_index=(242, 430, 0.9), mouth_left=(325, 99, 0.9))
    added = changed(studio.shot(flat(), [more]), studio.shot(flat(), [person()]))
    assert added[150, 505] and added[430, 255]


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_everything_rotates_clockwise(studio, degrees):
    render_state = {"history": history_of(), "facts": {"renderer": SOFTWARE}, "notice": "Hello"}
    studio.start("mask", hud="full")
    upright = studio.shot(noise(0), [person()], **render_state)
    studio.start("mask", hud="full", rotate_deg=degrees)
    turned = studio.shot(noise(0), [person()], Size(480, 640) if degrees % 180 else SIZE, **render_state)
    assert changed(turned, np.rot90(upright, -degrees // 90)).sum() < 30


@pytest.mark.parametrize("before", [None, "camera", "heatmap", "input"])
@pytest.mark.parametrize("attract", [False, True])
def test_no_camera_pixel_reaches_the_skeleton_view(studio, before, attract):
    """Two runs that differ only in their video give the same pictures, from the first on."""

    def run(frame):
        studio.start(*EFFECTS, view=before or "skeleton")
        pictures = []
        for step in range(4):
            poses = [waving(step / 5)]
            picture = studio.shot(frame, poses, time_s=step / 5, update=update_of(frame, poses), attract=attract)
            pictures += [picture] * (studio.look.view == "skeleton")
            studio.change(view="skeleton" if step else studio.look.view)
        return np.array(pictures)

    first, second = run(noise(1)), run(flat((255, 255, 255)))
    assert (first == second).all() and first[0][LEFT_THIGH].max() > 200


def test_a_replay_looks_like_the_skeleton_view(studio):
    studio.start(view="skeleton")
    expected = studio.shot(noise(0), [person()])
    for view in ("camera", "heatmap", "input"):
        studio.change(view=view)
        assert (studio.shot(Frame(SIZE, None), [person()])[32:] == expected[32:]).all()


def test_heatmaps_glow_where_the_joint_is(studio):
    frame = flat()
    studio.start(view="heatmap")

    def hot(time_s=0.0):
        picture = studio.shot(frame, time_s=time_s, update=update_of(frame, []))
        return picture[..., 0] - picture[..., 2] > 40

    assert hot()[110, 90:130].any() and hot()[310, 490:530].any()
    studio.change(joint="left_eye")
    assert centre(hot()) == pytest.approx((510, 310), abs=1)
    studio.change(joint="cycle")
    assert centre(hot(0.5 * CYCLE_S)) == pytest.approx((110, 110), abs=1)
    assert centre(hot(1.5 * CYCLE_S)) == pytest.approx((510, 310), abs=1)
    studio.change(mirror=True)
    assert centre(hot()) == pytest.approx((530, 110), abs=1)
    studio.change(joint="left_heel")
    assert not hot().any()


def test_the_heatmap_view_names_its_joint_and_survives_a_model_with_none(studio):
    frame = flat()
    studio.start(view="heatmap", joint="cycle")
    result = update_of(frame, [])
    captions = [studio.shot(frame, time_s=step * 1.01 * CYCLE_S, update=result)[:32] for step in range(3)]
    captions.append(studio.shot(frame, update=replace(result, result=replace(result.result, heatmaps=None)))[:32])
    assert all(changed(*pair).any() for pair in itertools.combinations(captions, 2))


def test_the_input_view_shows_the_tensor_with_its_own_poses_in_their_tracked_colours(studio):
    studio.start(view="input")
    result = update_of(flat((10, 120, 30)), [person(id=2)])
    picture = studio.shot(flat((200, 0, 0)), [person(x=300, id=2)], Size(640, 640), update=result)
    assert (picture[80:560, 5] == (10, 120, 30)).all() and not picture[:80, 5].any()
    assert picture[LEFT_THIGH[0] + 80, LEFT_THIGH[1]] == rgb(PEOPLE[1].left)


@pytest.mark.parametrize("hud", ["brief", "bar", "full"])
def test_a_caption_keeps_clear_of_the_brief_hud_that_a_narrow_window_gets(studio, hud):
    def picture(hud, remark=""):
        studio.start(hud=hud)
        return studio.shot(flat((128, 128, 128)), size=Size(250, 540), history=history_of(), remark=remark)

    bare, with_hud = picture("off"), picture(hud)
    caption = changed(picture(hud, "A long remark in the corner"), with_hud)
    assert caption.any()
    assert not (caption & changed(with_hud, bare)).any()


def test_the_hud_leaves_most_of_a_small_window_free_and_is_not_mirrored(studio):
    frame = flat((128, 128, 128))
    studio.start()
    render_state = {"history": history_of(), "facts": {"delegate": "cpu", "renderer": SOFTWARE, "model": "m" * 50}}
    covered = {}
    for hud in ("off", "brief", "full"):
        studio.change(hud=hud)
        picture = studio.shot(frame, **render_state)
        covered[studio.look.hud] = changed(picture, frame.image).mean()
    assert 0 == covered["off"] < covered["brief"] < 0.03 < covered["full"] < 0.22
    studio.change(mirror=True)
    assert (studio.shot(frame, **render_state) == picture).all()


def test_the_graph_stacks_stages_and_scrolls(studio):
    studio.start(hud="full")
    history = history_of(inference_ms=0.0)

    def inference_in_graph():
        graph = studio.shot(flat(), history=history)[59:91]
        return ~changed(graph, np.array(PHASE_COLOURS[2]) * 0.9 * 255, 20)

    def add(count, inference_ms):
        stages_ms = {**dict.fromkeys(PHASES, 2.0), "inference": inference_ms}
        history.recent.extend(FrameTiming(0, 0.0, "cpu", stages_ms) for _ in range(count))

    assert not inference_in_graph().any()
    add(8, 5.0)
    x, y = centre(inference_in_graph())
    assert y == pytest.approx(32 * (1 - 6.5 / 15), abs=1)  # above two stages, on a scale of 15 ms
    add(150, 0.0)
    assert centre(inference_in_graph()) == pytest.approx((x - 69, y), abs=1)


def test_text_is_rasterised_at_its_true_size(studio):
    studio.start()

    def soft_share(size, scale):
        green = studio.shot(flat(), size=size, scale=scale, notice="Illuminating hills")[..., 1]
        return ((green > 50) & (green < 200)).sum() / (green >= 200).sum(), (green > 128).sum()

    (small_soft, small_ink), (large_soft, large_ink) = soft_share(SIZE, 1), soft_share(Size(1280, 960), 2)
    assert large_ink > 3 * small_ink and large_soft < 0.7 * small_soft  # enlarged text would be as soft


def test_the_splash_shows_its_notice_and_progress(studio):
    studio.start(hud="full")
    bare, none, half, whole = (
        studio.shot(None, notice=notice, progress=progress)
        for notice, progress in (("", 0.0), *(("Compiling shaders 3/12", share) for share in (0.0, 0.5, 1.0)))
    )
    assert changed(bare, none).sum() > 200
    assert changed(none, whole).sum() / changed(none, half).sum() == pytest.approx(2, abs=0.1)


def test_recording_dot_notice_and_help_each_show(studio):
    frame, renderer = flat(), studio.start()
    assert not studio.shot(frame).any()
    renderer.annotate(recording=True)
    picture = read_pixels(SIZE).astype(int)
    x, y = centre(picture[..., 0] - picture[..., 1] > 100)
    assert 280 < x < 320 and y < 60
    assert centre(studio.shot(frame, notice="Camera lost")[..., 0] > 128)[0] == pytest.approx(320, abs=6)
    assert changed(studio.shot(frame, keys={"q": "quit"}), studio.shot(frame, keys={"q": "exit"})).any()


@pytest.mark.parametrize("size", [Size(1, 1), Size(40, 700), Size(700, 30), Size(160, 120)], ids=str)
def test_any_text_in_any_window(studio, size):
    text = "caméra 漢字 🎥 \udcff \0\t\n" + "x" * 3000
    studio.start(*EFFECTS, hud="full")
    render_state = {"facts": {"source": text}, "notice": text, "keys": {"q": text}, "history": history_of()}
    for frame in (None, flat((200, 200, 200))):
        assert studio.play(frame, lambda _: [person()], 0.1, attract=True, **render_state).any()
        assert studio.shot(frame, [person()], size, time_s=0.2, attract=True, progress=0.5, **render_state).any()


@pytest.mark.parametrize("view", ["camera", "skeleton"])
def test_slow_inference_gets_an_inset_of_its_own_frame_but_not_in_the_privacy_view(studio, view):
    studio.start(hud="full", view=view)
    history, result = history_of(), update_of(flat((0, 200, 0)), [person()])

    def green():
        return (studio.shot(flat(), update=result, history=history) == (0, 200, 0)).all(axis=2).sum()

    assert green() == 0
    history.recent.extend([replace(history.recent[-1], pose_age_ms=900)] * 2)
    assert (20_000 < green() < 192 * 144 - 200) if view == "camera" else green() == 0


def test_what_is_for_the_operator_is_on_the_window_and_in_no_picture_that_is_kept(studio):
    studio.start()
    for overlay in ({"keys": {"q": "quit"}}, {"operator_notice": "Scene: storm"}):
        assert studio.shot(flat(), **overlay).any()
        assert not studio.kept.any()


def test_a_border_sets_a_black_input_off_from_the_background(studio):
    studio.start(view="input")
    black = flat((0, 0, 0))
    row = studio.shot(black, [], Size(800, 640), update=update_of(black, []))[320, :, 0]
    assert np.flatnonzero(row).tolist() == [78, 79, 720, 721]
