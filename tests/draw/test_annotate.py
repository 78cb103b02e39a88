"""These tests compare `annotate` with what the window's renderer draws."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from posedemo import annotate
from tests.draw.studio import THRESHOLD, changed, flat, open_studio, person

FRAME = flat((150, 170, 120))
PEOPLE = [person(x=200, left_wrist=(330, 60, 0.5)), person(x=520, id=12, score=0.42, left_ankle=(600, 900, 0.9))]


@pytest.mark.gl
@pytest.mark.parametrize("faces", [False, True])
def test_it_draws_what_the_window_draws(faces):
    with open_studio() as studio:
        studio.start(faces=faces)
        shown = studio.shot(FRAME, PEOPLE)
    drawn = annotate(FRAME.image, PEOPLE, threshold=THRESHOLD, faces=faces).astype(int)
    assert changed(drawn, FRAME.image).sum() > 10_000
    assert changed(drawn, shown, by=4).sum() < 100


def test_it_gives_a_new_picture_of_the_kind_that_it_was_given():
    image = FRAME.image.copy()
    drawn = annotate(image, PEOPLE)
    assert (image == FRAME.image).all() and (drawn != image).any()
    assert (np.asarray(annotate(Image.fromarray(image), PEOPLE)) == drawn).all()
    assert isinstance(annotate(Image.fromarray(image), []), Image.Image)
    assert (annotate(image, [person(x=-1e9), person(score=np.nan)], threshold=1) == image).all()
    assert annotate(image[:1, :1], [person(left_wrist=(1e11, -1e11, 0.9))]).shape == (1, 1, 3)
    for arguments in ((image, PEOPLE[0]), (image, None), (PEOPLE, Image.fromarray(image))):
        with pytest.raises(ValueError, match="list of poses"):
            annotate(*arguments)


def test_it_needs_no_gl():
    program = "import sys, posedemo; posedemo.annotate; sys.exit('posedemo.gl.api' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
