import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from posedemo.config.theme import Theme
from posedemo.draw.palette import palette_of
from posedemo.draw.state import RenderState
from posedemo.draw.text import hud
from posedemo.draw.text.atlas import GlyphAtlas, QuadBatch
from posedemo.geometry import Size
from posedemo.update import PHASES, FrameTiming
from tests.data import ROOT


class ReadableSheet(QuadBatch):
    def __init__(self, width=640, height=480, unit_px=1.0):
        super().__init__(GlyphAtlas(), Size(width, height), unit_px, palette_of(Theme()))
        self.written = []

    def text(self, text, *args, **options):
        self.written.append(text)
        return super().text(text, *args, **options)


def scene_with(facts, software=frozenset(), **timing):
    render_state = RenderState(facts=facts, software=software)
    stages_ms = {stage: 1.5 + index for index, stage in enumerate(PHASES)}
    render_state.history.add(FrameTiming(0, 0.0, "cpu", stages_ms, **timing))
    render_state.history.inference_ms["gles"] = 88.8
    return render_state


def test_the_full_hud_has_every_figure():
    sheet = ReadableSheet()
    timing = {"frame_age_ms": 21, "pose_age_ms": 55, "latency_ms": 38, "dropped": 12, "temperature_c": 61}
    hud.lay_out(sheet, scene_with({"model": "posenet"}, **timing), "full")
    text = "|".join(sheet.written)
    stages = [f"{stage}|{1.5 + index}" for index, stage in enumerate(PHASES)]
    health = ["frame age|21.0", "pose age|55.0", "latency|38.0", "dropped|12", "temperature|61.0"]
    for expected in (*stages, *health, "cpu|3.5", "gles|88.8", "model|posenet", "fps shown", "inferred"):
        assert expected in text


def test_the_power_and_the_gpus_load_are_shown_with_their_sensors():
    sheet = ReadableSheet()
    render_state = scene_with({}, watts=7.5, gpu_percent=0.0, sensors="ina3221 VDD_IN, v3d fdinfo")
    render_state.history.inferred.per_s = lambda now_s: 30.0
    hud.lay_out(sheet, render_state, "full")
    text = "|".join(sheet.written)
    assert "power|7.5|W|per frame|0.25|J|GPU load|0|%" in text
    assert "sensors|ina3221 VDD_IN, v3d fdinfo" in text


def resting_follower(crops):
    """Returns a run at 30 frames a second, in which every third frame gets that many crops of 4 ms."""
    render_state = scene_with({}, find_ms=52.0, follow_ms=0.0)
    history = render_state.history
    history.inference_ms.clear()
    history.inferred.per_s = lambda now_s: 30.0
    resting = replace(history.recent[0], find_ms=None)
    for timing in [resting, resting, replace(resting, crops=crops, crops_ms=4.0 * crops, followed=crops)] * 20:
        history.add(timing)
    return render_state


@pytest.mark.parametrize(
    ("mode", "crops", "expected"),
    [
        ("full", 2, "find|52.0|ms|searches"),
        ("full", 2, "/s|one crop|4.0|ms|crops|20.0|/s|followed|0.7"),
        ("full", 2, "cpu|4.0|ms"),
        ("full", 0, "one crop|-|ms|crops|0.0|/s|followed|0.0"),
        ("bar", 2, "30.0|tracked/s|4.0|ms a crop|20|crops/s|52.0|ms a search"),
        ("brief", 2, "30.0|tracked/s|4.0|ms a crop, cpu"),
        ("brief", 0, "52.0|ms a search, cpu"),
    ],
)
def test_frames_in_which_the_follower_rests_do_not_flatter_it(mode, crops, expected):
    sheet = ReadableSheet(width=800)
    hud.lay_out(sheet, resting_follower(crops), mode)
    assert expected in "|".join(sheet.written) and "inferred" not in sheet.written


@pytest.mark.parametrize("width", [400, 619, 640])
@pytest.mark.parametrize(("crops", "expected"), [(2, "4.0|ms a crop|20|crops/s"), (0, "52.0|ms a search")])
def test_a_narrow_bar_gives_the_time_of_the_network_that_is_at_work(width, crops, expected):
    sheet = ReadableSheet(width=width)
    facts = {"delegate": "cpu", "renderer": "llvmpipe"}
    hud.lay_out(sheet, replace(resting_follower(crops), facts=facts, software={"renderer"}), "bar")
    assert f"tracked/s|{expected}|delegate|cpu|renderer|llvmpipe, software" in "|".join(sheet.written)


def test_the_full_panel_gives_the_finders_own_rate():
    sheet, render_state = ReadableSheet(width=800), resting_follower(2)
    resting = render_state.history.recent[-1]
    for timing in [replace(resting, find_ms=52.0), *[resting] * 19] * 15:
        render_state.history.add(timing)
    hud.lay_out(sheet, render_state, "full")
    assert "find|52.0|ms|searches|1.5|/s" in "|".join(sheet.written)


def test_another_delegates_crops_are_not_counted():
    sheet, render_state = ReadableSheet(), resting_follower(2)
    render_state.history.add(replace(render_state.history.recent[-1], delegate="gles", crops_ms=2.0))
    hud.lay_out(sheet, render_state, "brief")
    assert "1.0|ms a crop, gles" in "|".join(sheet.written)


def test_the_body_network_has_a_time_of_its_own():
    sheet = ReadableSheet()
    render_state = resting_follower(2)
    render_state.history.add(replace(render_state.history.recent[-1], bodies=2, bodies_ms=18.0))
    hud.lay_out(sheet, render_state, "full")
    assert "one body|9.0|ms" in "|".join(sheet.written)


def test_what_is_unknown_is_left_out():
    sheet = ReadableSheet()
    hud.lay_out(sheet, scene_with({}), "full")
    assert "pose age" in sheet.written and not {"latency", "temperature", "find", "power", "GPU load", "sensors"} & set(
        sheet.written
    )


@pytest.mark.parametrize("mode", ["brief", "full"])
@given(st.integers(120, 1400), st.integers(90, 900), st.integers(0, 300), st.integers(0, 300))
def test_the_hud_fits_and_never_loses_the_word_software(mode, width, height, before, after):
    sheet = ReadableSheet(width, height)
    hud.lay_out(sheet, scene_with({"renderer": "W" * before + ", software", "source": "W" * after}, {"renderer"}), mode)
    assert any("software" in text for text in sheet.written)
    assert all(row[0] >= 0 and row[1] >= 0 and row[2] <= width and row[3] <= height for row in sheet.rows)


def test_a_name_with_the_word_software_does_not_make_a_gpu_software():
    sheet = ReadableSheet()
    hud.lay_out(sheet, scene_with({"renderer": "Mali-G52", "source": "software-demo.mp4"}), "brief")
    assert "fps" in sheet.written and "software" not in sheet.written


@given(st.floats(0.85, 4), st.text("0123456789", min_size=4, max_size=4))
def test_digits_do_not_jitter(unit_px, digits):
    sheet = ReadableSheet(unit_px=unit_px)
    assert sheet.text(f"{digits} ms", 0, 20, 11) == sheet.text("1111 ms", 0, 20, 11)


def test_the_scene_imports_no_gl():
    code = "import sys, posedemo.draw.state; sys.exit(bool({'posedemo.gl.api', 'cv2'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
