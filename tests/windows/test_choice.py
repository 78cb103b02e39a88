import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from posedemo.errors import DisplayError
from posedemo.geometry import Size
from posedemo.windows import choose_system
from posedemo.windows.base import shrink_to_fit
from tests.data import ROOT

sizes = st.builds(Size, st.integers(1, 20000), st.integers(1, 20000))


def test_a_forced_choice_stands_with_no_display():
    assert choose_system("wayland") == ("wayland", "--wayland was given")


def test_no_display_names_the_cause_and_the_remedy():
    with pytest.raises(DisplayError, match=r"WAYLAND_DISPLAY is not set.* DISPLAY is not set.*--headless"):
        choose_system(None)


def test_a_socket_counts_only_while_something_listens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's whole path could be too long
    monkeypatch.setenv("XDG_RUNTIME_DIR", ".")
    monkeypatch.setenv("WAYLAND_DISPLAY", "wayland-7")
    with socket.socket(socket.AF_UNIX) as compositor:
        compositor.bind("wayland-7")
        compositor.listen()
        assert choose_system(None)[0] == "wayland"
    with pytest.raises(DisplayError, match="WAYLAND_DISPLAY=wayland-7"):
        choose_system(None)


def test_the_package_loads_no_graphics_library():
    code = "import sys, posedemo.windows; print({'posedemo.gl.api', 'glfw', 'pywayland'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"


@given(sizes, sizes)
def test_a_fitted_size_is_inside_its_bounds_and_shrinks_no_more_than_needed(size, bounds):
    fitted = shrink_to_fit(size, bounds)
    assert 1 <= fitted.width <= min(size.width, bounds.width)
    assert 1 <= fitted.height <= min(size.height, bounds.height)
    assert fitted == size or fitted.width == bounds.width or fitted.height == bounds.height
