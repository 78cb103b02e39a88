"""Drawing on small GPUs, beside a delegate, and for a long time."""

import os
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from posedemo.config.look import EFFECTS, VIEWS
from posedemo.geometry import Size
from posedemo.gl import objects
from posedemo.gl.api import gl
from posedemo.gl.objects import Framebuffer, GlObject
from tests.data import ROOT
from tests.draw.studio import SIZE, changed, flat, gallery, history_of, open_studio, person, update_of, waving

pytestmark = pytest.mark.gl

IN_CHILD = """
import sys, numpy
from posedemo.gl.driver import Driver
from tests.draw.studio import gallery, open_studio
with open_studio() as studio:
    print(Driver.current().es)
    numpy.savez(sys.argv[1], **{name: pixels.astype("u1") for name, pixels in gallery(studio).items()})
"""


@pytest.fixture(scope="module")
def expected():
    with open_studio() as studio:
        return gallery(studio)


def test_es_2_shows_the_same(expected, tmp_path):
    environment = {**os.environ, "MESA_GLES_VERSION_OVERRIDE": "2.0"}
    command = [sys.executable, "-c", IN_CHILD, tmp_path / "pictures.npz"]
    child = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert child.stdout.strip() == "(2, 0)" and child.returncode == 0, child.stderr
    with np.load(tmp_path / "pictures.npz") as pictures:
        for name, picture in expected.items():
            assert not changed(pictures[name], picture).any(), name


def test_mediump_shows_nearly_the_same(expected, monkeypatch):
    original = objects.shader_text
    monkeypatch.setattr(
        objects, "shader_text", lambda *args: original(*args).replace("precision highp", "precision mediump")
    )
    with open_studio() as studio:
        for name, picture in gallery(studio).items():
            assert changed(picture, expected[name], 32).mean() < 0.002, name


def test_state_left_by_a_delegate_changes_nothing():
    with open_studio() as studio, closing(Framebuffer(Size(4, 4))) as foreign:
        studio.start(*EFFECTS, hud="full")
        frame, render_state = flat((40, 80, 120)), {"history": history_of()}
        before = studio.play(frame, lambda time_s: [waving(time_s)], **render_state)
        foreign.bind()
        for unit in (0, 1, 3):
            foreign.texture.bind(unit)
        for feature in (gl.GL_BLEND, gl.GL_SCISSOR_TEST, gl.GL_CULL_FACE, gl.GL_RASTERIZER_DISCARD):
            gl.glEnable(feature)
        gl.glScissor(0, 0, 1, 1)
        gl.glBlendFunc(gl.GL_ZERO, gl.GL_ZERO)
        gl.glBlendEquation(0x8007)  # GL_MIN
        gl.glColorMask(False, True, False, False)
        gl.glUseProgram(0)
        assert not changed(studio.shot(frame, [waving(2)], time_s=2.0, **render_state), before).any()


def test_the_window_stays_opaque():
    with open_studio() as studio:
        studio.start(*EFFECTS, hud="full")
        studio.play(flat(), lambda time_s: [waving(time_s)], attract=True, history=history_of())
        pixels = np.empty((SIZE.height, SIZE.width, 4), np.uint8)
        gl.glReadPixels(0, 0, *SIZE, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, pixels.ctypes.data)
        assert pixels[..., 3].min() >= 254


def test_gl_objects_stay_flat_and_are_all_closed():
    alive = GlObject.alive
    with open_studio() as studio:
        frame = flat()
        studio.start(*EFFECTS, hud="full")
        for view in VIEWS:  # Each view's program is built at its first use.
            studio.change(view=view)
            studio.shot(frame, [person()], update=update_of(frame, [person()]))
        running = GlObject.alive
        for step in range(12):
            studio.change(view=VIEWS[step % len(VIEWS)], rotate_deg=90 * (step % 3))
            poses, size = [person(id=step)], Size(200 + 53 * step, 700 - 41 * step)
            assert studio.shot(frame, poses, size, time_s=step / 9, update=update_of(frame, poses)).any()
            assert GlObject.alive == running
    assert GlObject.alive == alive


def test_text_survives_the_atlas_filling_up(monkeypatch):
    monkeypatch.setattr("posedemo.draw.text.atlas._FULL_ROWS", 130)
    with open_studio() as studio:
        studio.start(hud="full")
        render_state = {"history": history_of(), "facts": {"delegate": "cpu"}}
        before = studio.shot(flat(), **render_state)
        letters = np.random.default_rng(0).choice(list("MWQGDHKB"), (8, 40, 6))
        for words in letters:
            studio.shot(
                flat(), keys={str(row): " ".join(map("".join, words[row::8])) for row in range(8)}, **render_state
            )
        assert studio.renderer._painter.atlas.generation > 1
        assert (studio.shot(flat(), **render_state) == before).all()
