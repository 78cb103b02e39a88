"""Drawing calls GL without a check after each call, and makes some vertices ahead of time."""

from contextlib import closing

import numpy as np
import pytest

from posedemo.draw.canvas import Canvas, Mesh
from posedemo.draw.layers.hud import HudLayer
from posedemo.draw.lights import LightPainter, WristPath, spark_times, spark_vertices
from posedemo.gl.api import GlError, gl
from posedemo.gl.objects import read_pixels
from tests.draw.studio import SIZE, changed, flat, person
from tests.draw.studio import opened as opened

pytestmark = pytest.mark.gl


def test_a_failed_call_is_reported_with_its_picture(opened, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(GlError) as raised:
        patch.setattr(HudLayer, "draw", lambda *_: gl.glEnable(0))
        opened.shot(flat())
    assert raised.value.code == 0x500  # GL_INVALID_ENUM
    assert opened.shot(flat(), [person()]).any()


def test_a_mask_of_a_new_size_reuses_the_texture_and_shows_nothing_of_the_last(opened, monkeypatch):
    small = person()
    small.keypoints[:, 0] = 320 + (small.keypoints[:, 0] - 320) / 2
    opened.start(view="silhouette")
    first = opened.shot(flat(), [small])
    assert changed(first, opened.shot(flat(), [person(id=2)])).sum() > 3000
    monkeypatch.setattr(gl, "glTexImage2D", lambda *_: pytest.fail("A texture was allocated."))
    assert not changed(first, opened.shot(flat(), [small])).any()


def test_sparks_that_were_made_ahead_look_the_same(opened):
    def picture(made_s, ahead_s, shown_s):
        times_s = spark_times(made_s, ahead_s)
        ones = np.ones_like(times_s)
        path = np.column_stack([320 + 150 * np.cos(3 * times_s), 200 + 100 * np.sin(3 * times_s), ones, 400 * ones])
        canvas = Canvas(SIZE, 1, 0)
        opened.shot(flat())
        with LightPainter() as lights, closing(Mesh()) as mesh:
            mesh.upload(spark_vertices([WristPath(path, ((1, 1, 0), (0, 0, 1)), 0)], made_s, ahead_s))
            lights.sparks(canvas, mesh, shown_s - made_s)
        return read_pixels(SIZE).astype(int)

    now = picture(1000.4, 0.0, 1000.4)
    assert changed(now, 0).sum() > 3000
    assert changed(now, picture(1000.0, 0.5, 1000.4)).sum() < 20
