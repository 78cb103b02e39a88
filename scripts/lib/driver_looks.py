"""Draws looks that together use every shader in shaders/draw and posedemo/effects, for check-drivers."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from posedemo.config import Config, Look
from posedemo.config.isf import OWN_SHADERS
from posedemo.config.look import EFFECTS, HUDS, TRANSPARENT, VIEWS
from posedemo.draw.renderer import Renderer
from posedemo.draw.state import RenderState
from posedemo.frame import Frame
from posedemo.geometry import Size, Transform, letterbox
from posedemo.gl.api import gl
from posedemo.gl.objects import FrameTextures
from posedemo.pose import KEYPOINTS, Pose
from posedemo.system.resources import SHADERS
from posedemo.timing import TimingHistory
from posedemo.update import PHASES, FrameTiming, Heatmaps, InferenceResult, TrackSnapshot, Update

SIZE = Size(640, 480)


def render_states():
    """Yields frames of two people who move for long enough to leave trails and particles."""
    random = np.random.default_rng(0)
    history = TimingHistory()
    frame = Frame.from_image(np.zeros((SIZE.height, SIZE.width, 3), np.uint8))
    joints = np.column_stack([random.uniform(80, 320, (len(KEYPOINTS), 2)), np.ones(len(KEYPOINTS))])
    heatmaps = Heatmaps(np.zeros((30, 40, len(KEYPOINTS)), np.float32), KEYPOINTS, Transform.scaling(16, 16))
    for number in range(8):
        poses = [Pose(joints + np.array([100 * id + 6 * number, 0, 0]), 1.0, id) for id in (0, 1)]
        history.add(FrameTiming(number, number / 10, "cpu", dict.fromkeys(PHASES, 3.0)))
        result = InferenceResult(frame, poses, heatmaps, frame.image, letterbox(SIZE, SIZE))
        yield RenderState(
            number / 10,
            frame,
            poses,
            Update(result, Config(), tracks={pose.id: TrackSnapshot(pose) for pose in poses}),
            history,
            {"delegate": "cpu"},
        )


def draw_every_look(listener):
    """Draws each look twice. A driver that compiles during the second draw would do so in every frame."""
    renderer = Renderer(FrameTextures())
    plain = Look(hud="off")
    everything = Look(effects=frozenset(EFFECTS))
    *earlier, render_state = render_states()
    for past in earlier:
        renderer.advance(replace(past, look=everything))
    looks = [everything, *(replace(plain, view=view) for view in VIEWS), *(replace(plain, hud=hud) for hud in HUDS)]
    shown = [replace(render_state, look=look) for look in looks]
    shown.append(replace(render_state, look=plain, poses=[], attract=1.0, notice="Notice", progress=0.5))
    shown.append(replace(render_state, look=plain, countdown_s=1.5, flash=0.5))
    shown += [replace(render_state, look=replace(plain, shaders=(path,))) for path in OWN_SHADERS.values()]
    clear = replace(plain, view="cutout", background=TRANSPARENT, shaders=(OWN_SHADERS["aura"],))
    shown.append(replace(render_state, look=clear, cue=1, fade=0.5, master=0.5))
    for render_state in shown:
        for repeating in (False, True):
            listener.repeating = repeating
            time_s = render_state.time_s + (0.03 if repeating else 0)
            renderer.draw(replace(render_state, time_s=time_s), SIZE, 1.0)
            renderer.annotate(recording=True)
            gl.glFlush()  # Lima's fake fences never signal, and Adreno's fake device reports a reset at a swap
    listener.repeating = False
    renderer.read(SIZE)  # This builds the program that straightens alpha.
    built = {Path(file).name for program in listener.programs.values() for file in program["files"]}
    unbuilt = {path.name for path in (SHADERS / "draw").glob("*.frag")} - built
    assert not unbuilt, f"No look draws with {unbuilt}"
