"""A video whose results are asked for is processed once and whole, and its film keeps the sound in step."""

import re
import subprocess
from dataclasses import replace

import av
import numpy as np
import pytest

from posedemo.app.loop import FrameLoop
from posedemo.config import SourceConfig
from posedemo.sources import open_source
from tests.configs import config_of
from tests.program import in_process, parse, posedemo
from tests.servers import need, weston

FRAMES = 40
# The picture is white, and a tone sounds, from 1 s to 1.2 s.
FLASH = "color=black:s=160x90:r=20:d=2,drawbox=c=white:t=fill:enable='between(t,0.99,1.19)'"
TONE = "aevalsrc='sin(2*PI*880*t)*between(t,{0},{0}+0.2)':s=44100:d={1}"


def filmed(path, *options, sound_delay_s=0.0, sound_s=2):
    need("ffmpeg")
    tone = TONE.format(1 - sound_delay_s, sound_s)
    inputs = ["-f", "lavfi", "-i", FLASH, "-itsoffset", str(sound_delay_s), "-f", "lavfi", "-i", tone]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *options, path], check=True)
    return path


def pictures(path):
    with av.open(path) as film:
        return {frame.time: frame.to_ndarray(format="gray") for frame in film.decode(video=0)}


def flashes_s(path):
    """Returns when each flash begins."""
    shown = pictures(path)
    is_white = np.array([picture.mean() > 128 for picture in shown.values()])
    return np.array(list(shown))[1:][is_white[1:] & ~is_white[:-1]]


def tones_s(path):
    """Returns when each tone begins, and when the sound ends."""
    with av.open(path) as film:
        frames = list(film.decode(audio=0))
    times_s = np.concatenate([frame.time + np.arange(frame.samples) / frame.sample_rate for frame in frames])
    loud_s = times_s[np.concatenate([np.abs(frame.to_ndarray()[0]) for frame in frames]) > 0.3]
    return loud_s[np.diff(loud_s, prepend=-1) > 0.1], times_s[-1]


@pytest.fixture
def nobody(tiny_model):
    return ["--model", tiny_model, "--threshold", 1, "--delegate", "cpu", "--follow", "none"]


@pytest.mark.parametrize(
    ("arguments", "loops", "hud"),
    [
        ("sample", True, "bar"),
        ("sample --poses p", False, "bar"),
        ("sample --table t", False, "bar"),
        ("sample --visits v", False, "bar"),
        ("sample --record r.mp4", False, "off"),
        (". --record r.mp4 --headless", False, "off"),
        ("sample --record r.mp4 --hud bar", False, "bar"),
        ("sample --record r.mp4 --loop", True, "bar"),
        ("sample --record r.mp4 --web 0", True, "bar"),
        ("sample --table t --kiosk", True, "off"),
        ("sample --record udp://127.0.0.1:9", True, "bar"),
        ("sample --timing t --screenshot s.png", True, "bar"),
        ("--record r.mp4", True, "bar"),  # The sample may stand in for a camera.
        ("/dev/video0 --record r.mp4 --headless", False, "bar"),
    ],
)
def test_what_is_asked_of_a_file_decides_whether_it_loops_and_has_the_bar(arguments, loops, hud, tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path))
    config = config_of(*arguments.split())
    assert (config["loop"], config["hud"]) == (loops, hud)


def test_a_window_gives_every_frame_once_to_the_poses_and_the_film(tmp_path, nobody):
    video = filmed(tmp_path / "in.mp4")
    options = ["--wayland", "--poses=p.jsonl", "--record=out.mp4"]
    with weston(shell="desktop") as display:
        done = posedemo(video, *nobody, *options, cwd=tmp_path, env=display.env)
    assert re.search(rf"{FRAMES} shown, [\d.]+ a second; 0 dropped", done.stderr)
    times_s = pytest.approx(np.arange(FRAMES) / 20, abs=0.001)
    assert [line["time"] for line in parse((tmp_path / "p.jsonl").read_text())] == times_s
    film = pictures(tmp_path / "out.mp4")
    assert list(film) == times_s
    assert film[0].shape[1] / film[0].shape[0] == pytest.approx(16 / 9, abs=0.01)
    assert all(picture.max() < 10 for time_s, picture in film.items() if time_s < 0.9)  # There is no timing bar.
    assert tones_s(tmp_path / "out.mp4")[0] == pytest.approx([1], abs=0.005)


def test_a_headless_film_has_the_size_of_a_4k_video(tmp_path, nobody):
    video = filmed(tmp_path / "in.mp4", "-s", "3840x2160", "-frames:v", "2", "-preset", "ultrafast")
    posedemo(video, *nobody, "--headless", "--record=out.mp4", cwd=tmp_path)
    assert [picture.shape for picture in pictures(tmp_path / "out.mp4").values()] == [(2160, 3840)] * 2


@pytest.mark.parametrize(
    ("name", "options", "sound"),
    [
        ("late sound.mkv", "-c:a flac -ar 8000", {"sound_delay_s": 0.5, "sound_s": 1}),
        ("early sound.mkv", "-c:a pcm_s16le -copyts", {"sound_delay_s": -0.5, "sound_s": 4}),
        ("gap.mkv", "-c:a pcm_s16le -af aselect=not(between(t\\,0.2\\,0.7))", {}),
        ("surround.ts", "-c:v libx264 -c:a ac3 -ac 6", {}),
    ],
)
def test_the_sound_stays_in_step_and_ends_with_the_picture(tmp_path, nobody, name, options, sound):
    video = filmed(tmp_path / name, *options.split(), **sound)
    in_process(video, *nobody, "--headless", "--record", film := tmp_path / "out.mp4")
    tones, end_s = tones_s(film)
    assert list(flashes_s(film)) == pytest.approx([1], abs=0.005)
    assert list(tones) == pytest.approx([1], abs=0.02)
    assert end_s == pytest.approx(2, abs=0.05)


def test_the_sound_of_joined_recordings_goes_on_with_their_frames(tmp_path, nobody):
    video = filmed(tmp_path / "in.ts", "-c:v", "libx264")
    video.write_bytes(video.read_bytes() * 2)
    in_process(video, *nobody, "--headless", "--record", film := tmp_path / "out.mp4")
    assert len(flashes_s(film)) == 2
    assert tones_s(film)[0] == pytest.approx(flashes_s(film), abs=0.04)


def test_a_film_of_part_of_a_video_has_that_parts_sound_and_the_bar_on_request(tmp_path, nobody):
    options = ["--headless", "--frames=10", "--hud=bar", "--record", film := tmp_path / "out.mp4"]
    in_process(filmed(tmp_path / "in.mp4"), *nobody, *options)
    assert tones_s(film)[1] == pytest.approx(0.5, abs=0.05)
    assert list(pictures(film).values())[-1].max() > 100


@pytest.mark.parametrize(
    "settings",
    ['view = "skeleton"', 'view = "skeleton"\nweb-camera = true', 'scene = "a"\n[scenes.a]\nview = "skeleton"'],
)
def test_a_film_in_a_privacy_view_has_no_sound(tmp_path, nobody, settings):
    (config := tmp_path / "show.toml").write_text(settings)
    options = ["--headless", "--frames=2", "--config", config, "--record", film := tmp_path / "out.mp4"]
    done = in_process(filmed(tmp_path / "in.mp4"), *nobody, *options)
    with av.open(film) as opened:
        assert [stream.type for stream in opened.streams] == ["video"]
    assert done.stderr.count("leaves out the video's sound") == 1


def before_frames(monkeypatch, actions):
    """Calls each action with the run's inbox, just before the frame of its number is handled."""
    handle = FrameLoop._handle_result

    def handle_after_action(loop, result):
        if action := actions.get(loop._inferred_count):
            action(loop._inbox)
        handle(loop, result)

    monkeypatch.setattr(FrameLoop, "_handle_result", handle_after_action)


def test_a_privacy_view_that_begins_later_ends_the_sound_for_good(tmp_path, nobody, monkeypatch):
    def showing(view):
        def change(inbox):
            inbox.state = replace(inbox.state, config=inbox.state.config.with_values({"view": view}))

        return change

    video = filmed(tmp_path / "in.ts", "-c:v", "libx264")
    video.write_bytes(video.read_bytes() * 2)
    before_frames(monkeypatch, {FRAMES: showing("skeleton"), FRAMES + 5: showing("camera")})
    done = in_process(video, *nobody, "--headless", "--record", film := tmp_path / "out.mp4")
    assert len(flashes_s(film)) == 2
    assert list(tones_s(film)[0]) == pytest.approx([1], abs=0.04)
    assert done.stderr.count("no sound from here on") == 1


def test_a_run_that_is_stopped_early_says_so(tmp_path, nobody, monkeypatch):
    arguments = [filmed(tmp_path / "in.mp4"), *nobody, "--headless", "--table", tmp_path / "out.csv"]
    assert "stopped" not in in_process(*arguments).stderr
    before_frames(monkeypatch, {3: lambda inbox: inbox.quit()})
    assert "stopped before the end of in.mp4" in in_process(*arguments).stderr


def test_a_pause_skips_no_frame_of_a_file_that_is_processed():
    source = open_source("sample", SourceConfig())
    assert source.read(0).time_s == 0
    source.paused = True
    assert (source.read(0), source.finished) == (None, False)
    source.paused = False
    assert 0 < source.read(0).time_s < 0.05
    source.close()
