"""Real display servers for tests: Xvfb, weston and sway. Each is a context manager.

    with weston() as server:
        subprocess.Popen([...], env=server.env)
        wait_for(lambda: server.screenshot().any())

Keys are named as a window reports them: "h", "escape", "ctrl+q". hide() and resize() act on our window.
"""

import io
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

DEADLINE_S = 60
SCREEN = (960, 540)
_NOBODY = 65534
_KEYSYMS = {"escape": "Escape", "enter": "Return", "tab": "Tab", "?": "question"}
_KEYSYMS |= {name: name.title() for name in ("left", "right", "up", "down", *(f"f{n}" for n in range(1, 13)))}


def wait_for(condition, what="a condition", deadline_s=DEADLINE_S):
    """Returns the first true value of `condition()`."""
    end_s = time.monotonic() + deadline_s
    while not (value := condition()):
        assert time.monotonic() < end_s, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


def _keysyms(name):
    return [_KEYSYMS.get(part, part) for part in name.split("+")]


class Server:
    """`flag` selects the server on posedemo's command line, and `size` is its screen in pixels."""

    system = "wayland"

    def __init__(self, stack, size):
        self.size = size
        self.flag = f"--{self.system}"
        self._stack = stack
        self._variables = {}
        # Short, since a socket's path holds 108 bytes; and of mode 700, as XDG_RUNTIME_DIR must be.
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="display-")))

    @property
    def env(self):
        """The whole environment for a child process, with this server as its only display."""
        displays = ("DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET", "SWAYSOCK")
        return {name: value for name, value in os.environ.items() if name not in displays} | self._variables

    def run(self, *command):
        done = subprocess.run(list(map(str, command)), env=self.env, capture_output=True, timeout=DEADLINE_S)
        assert done.returncode == 0, f"{command}: {done.stdout!r} {done.stderr!r}"
        return done.stdout

    def start(self, *command, env=None, **options):
        """Starts a process that ends with the server."""
        with open(self.folder / "log", "a") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        self._stack.callback(_stop, process)
        return process

    def _start_wlroots(self, *command, **env):
        if os.geteuid() == 0:  # which sway and cage refuse
            os.chown(self.folder, _NOBODY, _NOBODY)
            command = ("setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups", *command)
        backend = {"WLR_BACKENDS": "headless", "WLR_RENDERER": "pixman", "WLR_LIBINPUT_NO_DEVICES": "1"}
        return self.start(*command, env=backend | {"HOME": str(self.folder), "PATH": os.defpath} | env)

    def _wait_for_start(self, condition):
        def started():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return condition()

        return wait_for(started, "the server to start")

    def _listens(self, name):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.folder / name)) == 0

    def _picture(self, *command):
        return np.asarray(Image.open(io.BytesIO(self.run(*command))).convert("RGB"))

    def kill(self):
        """Ends the server with no farewell to its clients."""
        self.process.kill()
        self.process.wait()


def _stop(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)  # its own group, with its children
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs the program {program}")


class Xvfb(Server):
    system = "x11"

    def __init__(self, stack, size=SCREEN, window_manager=False, scale=1):
        need("Xvfb", "xdotool", "import")
        super().__init__(stack, size)
        number = self.folder / "number"
        with open(number, "w") as file:
            self.process = self.start(
                *("Xvfb", "-displayfd", file.fileno(), "-screen", 0, "{}x{}x24".format(*size)),
                *("-nolisten", "tcp", "-noreset"),
                pass_fds=[file.fileno()],
            )
        self._wait_for_start(lambda: number.read_text().endswith("\n"))
        self._variables = {"DISPLAY": f":{int(number.read_text())}"}
        self._managed = window_manager
        if scale != 1:
            need("xprop")
            resource = ("RESOURCE_MANAGER", "8s", "-set", "RESOURCE_MANAGER", f"Xft.dpi: {96 * scale}")
            self.run("xprop", "-root", "-format", *resource)
        if window_manager:
            need("openbox")
            started = self.folder / "managed"
            self.start("openbox", "--startup", f"touch {started}", env={"HOME": str(self.folder)})
            self._wait_for_start(started.exists)

    def window(self):
        return int(self.run("xdotool", "search", "--sync", "--class", "posedemo").split()[0])

    def screenshot(self):
        return self._picture("import", "-silent", "-window", "root", "-depth", "8", "ppm:-")

    def key(self, name):
        self.run("xdotool", "key", "+".join(_keysyms(name)))

    def point(self, x, y):
        self.run("xdotool", "mousemove", x, y)

    def layout(self, name):
        self.key("shift")  # xdotool's keyboard starts with the default keymap, and imposes it on first use
        self.run("setxkbmap", name)

    def resize(self, width, height):
        self.run("xdotool", "windowsize", self.window(), width, height)

    def hide(self):
        self.run("xdotool", "windowminimize" if self._managed else "windowunmap", self.window())

    def show(self):
        self.run("xdotool", "windowactivate" if self._managed else "windowmap", self.window())

    def ask_to_close(self):
        assert self._managed, "only a window manager asks"
        self.key("alt+F4")


class Weston(Server):
    """On an Xvfb of its own, `x`, or with `seat=False` headless, with no input device at all."""

    def __init__(self, stack, size=SCREEN, shell="kiosk", scale=1, seat=True, layout=None):
        need("weston")
        super().__init__(stack, size)
        self.x = Xvfb(stack, (size[0], size[1] + 1)) if seat else None  # a spare row for point()
        if layout:
            self.x.layout(layout)  # weston takes its keymap from there
        self._variables = {"XDG_RUNTIME_DIR": str(self.folder)}
        config = self.folder / "weston.ini"
        config.write_text(
            "[shell]\npanel-position=none\nbackground-color=0xff000000\nlocking=false\n"
            "animation=none\nstartup-animation=none\nclose-animation=none\n[input-method]\npath=\n"
        )
        self.process = self.start(
            *("weston", f"--backend={'x11' if seat else 'headless'}-backend.so", "--debug"),
            "--use-pixman" if seat else "--use-gl",  # pixman's screenshots take XRGB's spare byte for alpha
            f"--shell={shell if seat else 'desktop'}-shell.so",  # headless, the kiosk shell hangs
            *(f"--width={size[0] // scale}", f"--height={size[1] // scale}", f"--scale={scale}"),
            *("--socket=wayland-test", "--idle-time=0", f"--config={config}"),
            env={"DISPLAY": self.x.env["DISPLAY"]} if seat else None,
        )
        self._wait_for_start(lambda: self._listens("wayland-test"))
        self._variables["WAYLAND_DISPLAY"] = "wayland-test"

    def screenshot(self):
        if self.x:
            return self.x.screenshot()[:-1]
        with tempfile.TemporaryDirectory() as folder:
            env = self.env | {"XDG_PICTURES_DIR": folder}
            subprocess.run(["weston-screenshooter"], env=env, cwd=folder, check=True, timeout=DEADLINE_S)
            with Image.open(next(Path(folder).glob("*.png"))) as picture:
                return np.asarray(picture.convert("RGB"))

    def key(self, name):
        self.x.key(name)

    def point(self, x, y):
        self.x.point(0, self.size[1])  # weston may lose a pointer that was inside at its start, until it leaves
        self.x.point(x, y)


class Sway(Server):
    """Headless. A window fills the screen unless `floating`."""

    def __init__(self, stack, size=SCREEN, floating=False, scale=1, screens=1):
        need("sway", "swaymsg", "grim", "wtype")
        super().__init__(stack, size)
        config = self.folder / "config"
        config.write_text(
            "xwayland disable\nswaybg_command -\ndefault_border none\ndefault_floating_border none\n"
            f"output HEADLESS-1 resolution {size[0]}x{size[1]} scale {scale}\n"
            + ('for_window [app_id="posedemo"] floating enable\n' if floating else "")
        )
        config.chmod(0o644)
        self._variables = {"XDG_RUNTIME_DIR": str(self.folder), "SWAYSOCK": str(self.folder / "ipc")}
        self.process = self._start_wlroots("sway", "--unsupported-gpu", "-c", config, WLR_HEADLESS_OUTPUTS=str(screens))
        self._wait_for_start(lambda: self._listens("ipc") and self._listens("wayland-1"))
        self._variables["WAYLAND_DISPLAY"] = "wayland-1"
        self.command("nop")  # answered only once the configuration is in force

    def command(self, text):
        self.run("swaymsg", text)

    def window(self):
        """What sway knows of posedemo's window, or None."""
        nodes = [json.loads(self.run("swaymsg", "-t", "get_tree"))]
        for node in nodes:
            if node.get("app_id") == "posedemo":
                return node
            nodes += node["nodes"] + node["floating_nodes"]
        return None

    def screenshot(self):
        return self._picture("grim", "-t", "ppm", "-")

    def key(self, name):
        """Plugs in a keyboard with a keymap of its own, types, and unplugs it."""
        if not hasattr(self, "_keyboard"):  # one that stays, or a slow client would miss the others
            self._keyboard = self.start("wtype", "-s", 3_600_000)
            wait_for(lambda: json.loads(self.run("swaymsg", "-t", "get_inputs")), "a keyboard")
            time.sleep(1)  # nothing outside a client shows when it has taken up the keyboard
        *held, key = _keysyms(name)
        self.run("wtype", *(word for modifier in held for word in ("-M", modifier)), "-k", key)

    def unplug_keyboard(self):
        _stop(self._keyboard)
        del self._keyboard
        wait_for(lambda: not json.loads(self.run("swaymsg", "-t", "get_inputs")), "no keyboard")

    def resize(self, width, height):
        self.command(f'[app_id="posedemo"] floating enable, resize set {width} {height}')

    def scale(self, factor):
        self.command(f"output HEADLESS-1 scale {factor}")

    def hide(self):
        self.command("workspace 2")

    def show(self):
        self.command("workspace 1")

    def ask_to_close(self):
        self.command('[app_id="posedemo"] kill')


class Compositor(Server):
    """Any command that serves wayland-0: cage, or a headless weston."""

    def __init__(self, stack, command, wlroots):
        super().__init__(stack, SCREEN)
        self.x, self._wlroots = None, wlroots
        self._variables = {"XDG_RUNTIME_DIR": str(self.folder)}
        if wlroots:
            need("grim")
            self.process = self._start_wlroots(*command)
        else:
            self.process = self.start(*command)
        self._wait_for_start(lambda: self._listens("wayland-0"))
        self._variables["WAYLAND_DISPLAY"] = "wayland-0"

    def screenshot(self):
        return self._picture("grim", "-t", "ppm", "-") if self._wlroots else Weston.screenshot(self)


def _managed(kind):
    @contextmanager
    def start(**options):
        with ExitStack() as stack:
            yield kind(stack, **options)

    return start


xvfb, weston, sway, compositor = map(_managed, (Xvfb, Weston, Sway, Compositor))
SERVERS = {"xvfb": xvfb, "weston": weston, "sway": sway}
