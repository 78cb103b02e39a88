"""One suite for every window system, on real servers. Each window lives in a child process."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from tests.data import ROOT
from tests.e2e.window_probe import SIZE, Child, find_card, x_cursor, x_idle_ms
from tests.servers import DEADLINE_S, SCREEN, sway, wait_for, weston, xvfb


class NoServer:
    system = "headless"

    @property
    def env(self):
        return dict(os.environ)


@contextmanager
def no_server():
    yield NoServer()


DESKTOPS = {
    "headless": no_server,
    "xvfb": xvfb,
    "openbox": partial(xvfb, window_manager=True),
    "weston": partial(weston, shell="desktop"),
    "weston-kiosk": weston,
    "weston-no-seat": partial(weston, seat=False),
    "sway": partial(sway, floating=True),
    "sway-tiled": sway,
}


def on(*names):
    return pytest.mark.parametrize("server", names, indirect=True)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def server(request, stack):
    return stack.enter_context(DESKTOPS[request.param]())


@pytest.fixture
def launch(stack):
    def launch(server, forced=True, env=None, **options):
        return stack.enter_context(Child(server, server.system if forced else None, env, **options))

    return launch


@on("headless", "xvfb", "openbox", "weston", "weston-no-seat", "sway")
def test_shows_the_picture_at_the_size_asked_for(server, launch):
    child = launch(server, forced=server.system == "headless")
    child.shows(SIZE)
    assert child.ask("window.name") == server.system
    assert child.ask("es >= (3, 1)")
    assert child.ask("limit(0x0D55), limit(0x0D56)") == [0, 0]  # GL_ALPHA_BITS and GL_DEPTH_BITS
    child.ask("window.resize(Size(161, 91))")
    child.shows((161, 91))
    if server.system != "headless":
        child.ask("window.resize(Size(4000, 3000))")
        child.until("window.size == (648, 486)")
    assert child.finish() == 0


@on("headless", "xvfb", "weston")
def test_es_2_is_enough(server, launch):
    child = launch(server, env={"MESA_GLES_VERSION_OVERRIDE": "2.0"})
    child.shows(SIZE)
    assert child.ask("es") == [2, 0]


@on("xvfb", "openbox", "weston", "sway")
def test_fullscreen_and_back(server, launch):
    child = launch(server, fullscreen=True)
    child.shows(SCREEN)
    assert child.ask("window.fullscreen")
    child.ask("window.resize(Size(300, 200))")  # waits for the end of fullscreen
    child.runs_on(more=5)
    child.shows(SCREEN)
    for fullscreen, size in ((False, (300, 200)), (True, SCREEN), (False, (300, 200))):
        child.ask(f"window.set_fullscreen({fullscreen})")
        child.shows(size)
        assert child.ask("window.fullscreen") == fullscreen
    assert child.finish() == 0


@on("weston-kiosk", "sway-tiled")
def test_the_compositor_may_dictate_the_size(server, launch):
    child = launch(server)
    child.shows(SCREEN)
    child.ask("window.resize(Size(300, 200))")
    child.runs_on("shown", 3)
    child.shows(SCREEN)


@on("xvfb", "openbox", "weston-kiosk", "sway")
def test_keys(server, launch):
    child = launch(server, fullscreen=True)
    child.shows(SCREEN)
    keys = ["h", "space", "escape", "ctrl+q", "f11", "1", "?", "left", "enter", "ctrl+space"]
    for key in [*keys, "shift+m"]:
        server.key(key)
    child.until("'m' in keys")
    assert child.ask("keys") == [*keys, "m"]


@pytest.mark.parametrize(("layout", "expected"), [("fr", "a"), ("ru", "q")])
@pytest.mark.parametrize("system", ["x11", "wayland"])
def test_keys_follow_the_layout(stack, launch, system, layout, expected):
    server = stack.enter_context(xvfb() if system == "x11" else weston(layout=layout))
    x = server if system == "x11" else server.x
    if system == "x11":
        x.layout(layout)
    child = launch(server, fullscreen=True)
    child.shows(SCREEN)
    x.key("24")  # the code of the key that is Q on a US keyboard
    assert child.until("keys") == [expected]


@on("sway")
def test_keyboards_come_and_go_and_leave_nothing(server, launch):
    child = launch(server)
    child.shows(SIZE)
    held = []
    for key in "ab":
        server.key(key)
        child.until(f"{key!r} in keys")
        server.unplug_keyboard()
        child.runs_on("shown", 20)
        held.append(child.ask("held()"))
    assert held[1]["descriptors"] == held[0]["descriptors"]
    assert held[1]["objects"] - held[0]["objects"] < 30
    assert child.finish() == 0


@on("xvfb", "openbox", "sway")
def test_resized_and_hidden_from_outside(server, launch):
    child = launch(server)
    child.shows(SIZE)
    server.resize(401, 301)
    child.shows((401, 301))
    server.hide()
    wait_for(lambda: not find_card(server.screenshot(), (401, 301)), "the window to go")

    def stands_still():
        shown = child.ask("shown")
        child.runs_on()
        return child.ask("shown") == shown

    wait_for(stands_still, "ready() to stay False")
    server.show()
    child.runs_on("shown", 3)
    child.shows((401, 301))
    server.hide()
    assert child.finish() == 0


@pytest.mark.parametrize("start", [xvfb, DESKTOPS["weston"], DESKTOPS["sway"]], ids=["xvfb", "weston", "sway"])
def test_hidpi(stack, launch, start):
    child = launch(stack.enter_context(start(scale=2)), size=(161, 91))
    child.shows((322, 182))
    assert child.ask("window.scale") == 2


@on("sway")
def test_scale_and_rotation_change_while_running(server, launch):
    child = launch(server, size=(161, 91))
    child.shows((161, 91))
    for scale in (2, 3, 1):
        server.scale(scale)
        server.command("move position center")
        child.shows((161 * scale, 91 * scale))
        assert child.ask("window.scale") == scale
    assert server.window()["border"] != "csd"  # the server decorates
    server.command("output HEADLESS-1 transform 90")
    child.runs_on(more=3)
    child.ask("window.resize(Size(2000, 1000))")
    child.until("window.size == (486, 243)")
    child.ask("window.set_fullscreen(True)")
    child.shows(SCREEN[::-1])
    assert child.finish() == 0


@on("weston")
def test_a_bare_window_is_dragged_and_resized(server, launch):
    child = launch(server, size=(200, 120))

    def drag(start, by):
        server.point(*start)
        for action in (
            ("mousedown", 1),
            ("mousemove_relative", "--", *by),
            ("mouseup", 1),
        ):
            server.x.run("xdotool", *action)
            child.runs_on("shown", 4)

    left, top = child.shows((200, 120))
    drag((left + 100, top + 60), (300 - left, 200 - top))
    wait_for(lambda: child.shows((200, 120)) == (300, 200), "the window to move")
    drag((497, 317), (50, 30))
    server.point(0, 0)
    assert child.shows((250, 150)) == (300, 200)


@pytest.mark.parametrize("kiosk", [False, True])
@on("weston-kiosk", "xvfb")
def test_only_a_kiosk_hides_the_cursor(server, launch, kiosk):
    child = launch(server, fullscreen=True, kiosk=kiosk)
    child.shows(SCREEN)
    server.point(700, 100)
    child.runs_on("shown", 5)

    def cursor_seen():
        if server.system == "x11":
            return x_cursor(server).any()
        return (server.screenshot()[80:140, 680:740] != (255, 0, 0)).any()

    wait_for(lambda: cursor_seen() != kiosk, "the cursor")


@pytest.mark.parametrize("kiosk", [False, True])
@on("openbox", "sway")
def test_only_a_kiosk_stays_awake_and_refuses_to_close(server, launch, kiosk):
    child = launch(server, kiosk=kiosk)
    child.shows(SIZE)
    if server.system == "wayland":
        assert server.window()["inhibit_idle"] == kiosk
    else:
        idle_ms = [0]

        def woken():
            idle_ms.append(x_idle_ms(server))
            return idle_ms[-1] < idle_ms[-2]

        wait_for(lambda: woken() or (not kiosk and idle_ms[-1] > 1500), "the idle timer")
        assert (idle_ms[-1] < idle_ms[-2]) == kiosk
    server.ask_to_close()
    if kiosk:
        child.runs_on()
        assert not child.ask("window.closed")
    else:
        child.until("window.closed")


@on("weston-kiosk", "weston-no-seat")
def test_latency_runs_from_capture_to_the_screen(server, launch):
    child = launch(server)
    assert 230 < child.until("window.latency_ms") < DEADLINE_S * 1000  # each picture is 250 ms old
    before = child.ask("held()")
    child.runs_on("shown", 30)
    assert child.ask("held()")["objects"] - before["objects"] < 30


@on("xvfb", "weston", "sway")
def test_losing_the_server_is_an_error_after_which_the_program_cleans_up(server, launch):
    child = launch(server)
    child.shows(SIZE)
    server.kill()
    child.process.wait(DEADLINE_S)
    assert child.finish() == 1
    assert "DisplayError: The connection to the" in child.errors()


@on("xvfb")
def test_a_window_destroyed_from_outside_is_an_error(server, launch):
    child = launch(server)
    child.shows(SIZE)
    server.run("xdotool", "windowclose", server.window())
    child.process.wait(DEADLINE_S)
    assert child.finish() == 1
    assert "DisplayError" in child.errors()


@on("xvfb")
def test_a_stale_compositor_ends_on_x11_unless_forced(server, launch, stack):
    stale = {"WAYLAND_DISPLAY": "wayland-gone", "XDG_RUNTIME_DIR": str(server.folder)}
    assert launch(server, forced=False, env=stale).ask("window.name") == "x11"
    forced = stack.enter_context(Child(server, "wayland", stale))
    assert forced.process.wait(DEADLINE_S) == 1
    assert "WAYLAND_DISPLAY=wayland-gone" in forced.errors()


@pytest.mark.parametrize("system", ["x11", "wayland"])
def test_a_forced_system_with_no_display_names_the_variable(stack, system, tmp_path):
    child = stack.enter_context(Child(NoServer(), system, {"XDG_RUNTIME_DIR": str(tmp_path)}))
    assert child.process.wait(DEADLINE_S) == 1
    assert child.errors().startswith("DisplayError")
    assert "DISPLAY" in child.errors()


OFFSCREEN = """
from posedemo.gl.driver import Driver
from posedemo.windows import headless, open_offscreen
headless.egl_platforms = lambda: ["wayland", "x11"]  # as on Vivante
for _ in range(2):
    window = open_offscreen()
    window.poll()
    window.present()
    print(window.name, window.ready(), Driver.current().es >= (3, 1))
    window.close()
"""


@on("xvfb", "weston-no-seat")
def test_offscreen_borrows_the_display_where_the_driver_needs_one(server):
    command = [sys.executable, "-c", OFFSCREEN]
    done = subprocess.run(command, env=server.env, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.stdout.splitlines() == [f"{server.system} False True"] * 2, done.stderr
    assert done.returncode == 0
