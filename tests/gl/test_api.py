"""These tests check the GL binding, against PyOpenGL's tables and against a real driver."""

import os
import re

import pytest

from posedemo.gl import egl
from posedemo.gl.api import GlError, check_errors, gl
from posedemo.gl.enums import Enums
from tests.data import ROOT

SOURCE = "".join(path.read_text() for path in (ROOT / "posedemo").rglob("*.py") if path.name != "enums.py")


def test_the_enums_are_those_in_use_and_have_the_values_of_the_headers(monkeypatch):
    monkeypatch.setitem(os.environ, "PYOPENGL_PLATFORM", "egl")
    from OpenGL import EGL, GLES3

    enums = {name: value for name, value in vars(Enums).items() if name.startswith("GL_")}
    assert enums == {name: getattr(GLES3, name) for name in enums}
    assert set(re.findall(r"\bgl\.(GL_\w+)", SOURCE)) <= set(enums) <= set(re.findall(r"\bGL_\w+", SOURCE))

    numbers = {f"EGL{name}": value for name, value in vars(egl).items() if isinstance(value, int)}
    numbers = {name: value for name, value in numbers.items() if hasattr(EGL, name)}
    assert len(numbers) > 15
    assert numbers == {name: getattr(EGL, name) for name in numbers}


def test_every_function_in_use_exists():
    names = set(re.findall(r"\bgl\.(gl[A-Z]\w+)", SOURCE))
    assert len(names) > 50
    assert [name for name in names if not hasattr(gl, name)] == []


@pytest.mark.gl
def test_a_rare_call_fails_at_once_and_a_frequent_one_at_the_next_check(context):
    with pytest.raises(GlError, match="0x500"):
        gl.glGenerateMipmap(0)
    gl.glEnable(0)
    with pytest.raises(GlError, match="0x500"):
        check_errors()
