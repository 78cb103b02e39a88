"""Framing, the theme, zones, rings and the photo, as pixels."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from posedemo.config import Config, Look
from posedemo.config.layers import LAYERS, LayerEntry
from posedemo.config.midi import MidiRule
from posedemo.config.outputs import OscAddressType
from posedemo.config.theme import Theme
from posedemo.config.zones import Zone
from posedemo.draw import layers
from posedemo.draw.view import fractions_to_picture, visible_fraction
from posedemo.frame import Frame
from posedemo.geometry import Size, Transform
from posedemo.update import GestureHold
from tests.draw.studio import SIZE, centre, changed, flat, history_of, person, update_of
from tests.draw.studio import opened as opened

pytestmark = pytest.mark.gl

BLACK, GREY = flat(), flat((90, 90, 90))
RED, GREEN = (255, 0, 0), (0, 177, 64)
FACE = np.s_[55:112, 285:355]


@pytest.fixture
def studio(opened):
    """The tests share one renderer, since any part of the look may change from one draw to the next."""
    opened.look = Look(hud="off")
    return opened


def coloured(picture, colour):
    return ~changed(picture, colour)


def updated(settings=(), **fields):
    return replace(update_of(BLACK, [person()]), config=Config().with_values(dict(settings)), **fields)


@pytest.mark.parametrize("fit", ["contain", "cover"])
def test_the_framing_functions_say_what_is_drawn(studio, fit):
    x, y = np.meshgrid(np.linspace(0, 255, 320), np.linspace(0, 255, 180))
    frame = Frame.from_image(np.dstack([x, y, np.full_like(x, 255)]).round().astype(np.uint8))
    for window, degrees, mirror in itertools.product((Size(108, 192), Size(300, 100)), (0, 90, 180, 270), (0, 1)):
        studio.change(fit=fit, rotate_deg=degrees, mirror=bool(mirror))
        picture = studio.shot(frame, size=window)
        filmed = picture[picture[..., 2] == 255]
        assert (len(filmed) == window.width * window.height) or fit == "contain"
        assert np.ptp(filmed[:, :2], axis=0) / 255 == pytest.approx(
            visible_fraction(frame.size, window, studio.look), abs=0.025
        )
        column, row = fractions_to_picture(frame.size, window, studio.look).apply((0.43, 0.56)).astype(int)
        assert picture[row, column, :2] / 255 == pytest.approx((0.43, 0.56), abs=0.015)


def test_a_skeleton_stays_on_its_person_under_cover(studio):
    studio.change(fit="cover")
    picture = studio.shot(GREY, [person()], Size(480, 960))
    assert picture[2 * 345, 240 + 2 * 34].min() > 200  # the left knee's white middle


def test_a_background_colour_is_exact_behind_the_stage_and_beside_the_video(studio):
    studio.change(background="#00b140")
    picture = studio.shot(GREY, size=Size(320, 640))
    assert (picture[:200] == GREEN).all() and (picture[200:440] == 90).all()
    studio.change(view="skeleton")
    assert (studio.shot(GREY, [person()])[:, :100] == GREEN).all()
    studio.change(background="#000000")
    assert not studio.shot(GREY).any()


def test_a_background_picture_covers_the_window_unstretched_and_unmirrored(studio, tmp_path):
    pixels = np.full((100, 400, 3), GREEN, np.uint8)
    pixels[40:60, 160:180] = RED
    Image.fromarray(pixels).save(tmp_path / "wall.png")
    studio.change(background=tmp_path / "wall.png", view="skeleton", mirror=True)
    picture = studio.shot(GREY, size=Size(200, 200))
    assert centre(red := coloured(picture, RED)) == pytest.approx((40, 100), abs=1)
    assert red.sum() == pytest.approx(38 * 38, rel=0.1) and coloured(picture, GREEN).mean() > 0.9


def test_a_picture_larger_than_the_gpu_holds_is_still_shown_whole(studio, tmp_path, monkeypatch):
    Image.new("RGB", (64, 48), RED).save(tmp_path / "wall.png")
    monkeypatch.setattr(studio.renderer._painter, "longest_px", 100)
    studio.change(background=tmp_path / "wall.png", view="skeleton")
    assert coloured(studio.shot(GREY), RED).all()


def test_the_logo_keeps_its_shape_colour_and_transparency(studio, tmp_path):
    pixels = np.zeros((100, 300, 4), np.uint8)
    pixels[:, :100], pixels[:, 100:] = (*RED, 255), (255, 255, 255, 0)
    Image.fromarray(pixels).save(tmp_path / "logo.png")
    studio.change(theme=Theme(logo=tmp_path / "logo.png"), mirror=True)
    picture = studio.shot(GREY, size=Size(640, 480))
    tall, wide = np.ptp(np.argwhere(coloured(picture, RED)), axis=0)
    assert wide == pytest.approx(tall, abs=2) and tall > 30 and picture[..., 1].max() == 90
    assert coloured(studio.shot(None), RED).sum() > 2 * wide * tall


@pytest.mark.parametrize(
    ("key", "frame", "render_state"),
    [
        ("title", BLACK, {"attract": 1.0}),
        ("subtitle", BLACK, {"attract": 1.0}),
        ("hint", BLACK, {}),
        ("countdown", BLACK, {"countdown_s": 2.0}),
        ("name", None, {}),
    ],
)
def test_the_themes_words_show_in_its_colours(studio, key, frame, render_state):
    pictures = []
    for words in ("", "美術館", "博物室"):
        studio.change(theme=Theme(**{key: words}, ink="#00ff00", accent="#00ff00"))
        pictures.append(studio.shot(frame, **render_state))
    for first, second in itertools.combinations(pictures, 2):
        assert (changed(first, second) & ~changed(second, (0, 255, 0), 60)).sum() > 30


def test_a_name_in_the_hud_keeps_its_letters(studio):
    studio.change(hud="full")
    names = ("Musee 美術館", "Musée 美術館", "Musée 博物室")
    pictures = [studio.shot(BLACK, facts={"source": name}) for name in names]
    assert all(changed(*pair).any() for pair in itertools.combinations(pictures, 2))


def test_people_take_the_themes_colours_in_turn_and_trails_follow_a_change(studio):
    def hue(picture):
        return picture.sum(axis=(0, 1)).argmax()

    studio.change(theme=Theme(colours=("#ff0000", "#0000ff")), effects=frozenset({"particles"}))
    assert [hue(studio.shot(BLACK, [person(id=id)], time_s=9.0 * id)) for id in (1, 2, 3)] == [0, 2, 0]
    studio.play(BLACK, lambda _: [person()], 1, 10)
    studio.change(theme=Theme(colours=("#00ff00",)))
    assert hue(studio.shot(BLACK, [person()], time_s=1.0)[170:, :200]) == 1


def test_badges_and_faces_can_be_left_bare(studio):
    blazed = person(mouth_left=(325, 99, 0.9), mouth_right=(315, 99, 0.9))
    studio.change(faces=True)
    assert studio.shot(BLACK, [blazed])[:50].any() and studio.shot(BLACK, [blazed])[FACE].any()
    studio.change(theme=Theme(badges=False), faces=False)
    picture = studio.shot(BLACK, [blazed])
    assert not picture[:125].any() and picture.any()
    studio.change(view="skeleton", background="#000000")
    picture = studio.shot(BLACK, [blazed])
    assert picture[FACE].any() and not picture[72:102, 308:332].any()  # a head, and no dots


def test_only_the_full_hud_draws_zones_with_their_counts(studio):
    zones = {"zone": (Zone("entrée", ((0.5, 0.25), (0.875, 0.25), (0.875, 0.75), (0.5, 0.75))),)}
    assert not studio.shot(BLACK, update=updated(zones)).any()
    studio.change(hud="full")
    one, two = (studio.shot(BLACK, update=updated(zones, zones={"entrée": ids})) for ids in ((1,), (1, 2)))
    assert one[240, 320].any() and one[240, 560].any() and one[360, 440].any() and not one[140:350, 330:550].any()
    assert centre(changed(one, two)) == pytest.approx((460, 120), abs=15)
    studio.change(mirror=True)
    assert studio.shot(BLACK, update=updated(zones))[300, 79:81].any()


def test_a_ring_fills_clockwise_over_whoever_holds_a_gesture(studio):
    def lit(progress, id=1, **settings):
        update = updated(settings, holds={id: GestureHold("wave", progress)})
        return studio.shot(BLACK, [person()], update=update)[:60, :, 1] > 200

    studio.change(theme=Theme(badges=False, rings=True), faces=False)
    counts = [lit(progress).sum() for progress in (0.25, 0.5, 0.75, 0.99)]
    assert np.diff(counts) == pytest.approx([counts[-1] / 4] * 3, rel=0.25) and lit(1.0).sum() > counts[-1] + 30
    assert centre(lit(0.99))[0] == pytest.approx(320, abs=1) and centre(lit(0.5))[0] > 328
    assert not lit(0.5, id=2).any()
    assert lit(0.5, on={"squat": "photo"}).any()

    studio.change(theme=Theme(badges=False, rings=None))
    assert not lit(0.5).any() and not lit(0.5, on={"squat": "photo"}).any()
    assert lit(0.5, on={"wave": "photo"}).any()
    assert lit(0.5, osc=(OscAddressType().parse("127.0.0.1:9"),)).any() and lit(0.5, midi="virtual").any()
    for gesture in ("wave", "squat"):
        midi_map = {"midi-map": (MidiRule(gesture=gesture, note=60),)}
        assert lit(0.5, midi="virtual", **midi_map).any() == (gesture == "wave")

    studio.change(theme=Theme(badges=False, rings=False))
    assert not lit(0.5, on={"wave": "photo"}).any()


def test_at_the_top_edge_a_ring_slides_to_one_side_of_a_swaying_head(studio):
    studio.change(theme=Theme(badges=False, rings=True), faces=False, skeleton=False)
    update = updated({}, holds={1: GestureHold("wave", 1.0)})
    places_px = []
    for step in range(-20, 40):
        pose = person().transformed(Transform.translation(step % 2 * 2 - 1, -step))
        places_px.append(centre(studio.shot(BLACK, [pose], update=update)[..., 1] > 200)[0])
    assert places_px[-1] > places_px[0] + 40
    assert abs(np.diff(places_px)).max() < 8


def test_the_countdown_counts_whole_seconds_and_the_flash_fades(studio):
    numbers = [studio.shot(BLACK, countdown_s=left_s)[..., 0] > 200 for left_s in (3.0, 2.1, 1.9)]
    assert numbers[0].any() and (numbers[0] == numbers[1]).all() and (numbers[1] != numbers[2]).any()
    assert [studio.shot(BLACK, flash=flash).min() for flash in (1, 0.5, 0)] == pytest.approx([217, 108, 0], abs=2)


def test_a_photo_has_the_people_and_nothing_that_was_meant_for_the_moment(studio):
    studio.change(theme=Theme(badges=False))
    plain = studio.shot(GREY, [person()])
    studio.change(theme=Theme(hint="Hands up"), hud="full")
    update = updated({"zone": (Zone("a", ((0, 0), (1, 1), (0, 1))),)}, holds={1: GestureHold("wave", 1.0)})
    busy = {"countdown_s": 0.0, "flash": 1.0, "attract": 0.5, "notice": "x", "history": history_of(), "update": update}
    assert (studio.shot(GREY, [person()], photo=True, **busy) == plain).all()


def test_an_effect_is_one_file_and_one_line(opened, tmp_path, monkeypatch):
    (tmp_path / "halo.py").write_text("""
from posedemo.draw.layers.base import Layer

class Halo(Layer):
    def draw(self, drawing):
        for figure in drawing.people:
            self.painter.ring(drawing.canvas, figure.head.centre, 60, 1, (1.0, 0.0, 0.0), (0.0, 0.0, 0.0))
""")
    monkeypatch.setattr(layers, "__path__", [*layers.__path__, str(tmp_path)])
    monkeypatch.setitem(LAYERS, "halo", LayerEntry("halo.Halo", "5", "a halo"))
    opened.start("halo")
    assert centre(coloured(opened.shot(BLACK, [person()], SIZE), RED)) == pytest.approx((320, 84), abs=2)
