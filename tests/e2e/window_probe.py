"""Drives window_child.py, and looks at its window from outside."""

import ctypes
import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tests.data import ROOT
from tests.servers import DEADLINE_S, wait_for

CHILD = Path(__file__).with_name("window_child.py")
SIZE = (640, 360)  # covers the middle of the screen, where the pointer is


class Child:
    def __init__(self, server, forced, env=None, **options):
        self.server = server
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, CHILD, json.dumps([forced, {"size": SIZE} | options])],
            env=server.env | {"PYTHONPATH": str(ROOT)} | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self._errors, self.process:
            self.process.kill()

    def errors(self):
        self._errors.seek(0)
        return self._errors.read()

    def ask(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer not in ("", "closed\n"), (self.process.wait(DEADLINE_S), self.errors())
        return json.loads(answer)

    def until(self, expression):
        return wait_for(lambda: self.ask(expression), expression)

    def runs_on(self, counter="loops", more=20):
        self.until(f"{counter} >= {self.ask(counter) + more}")

    def picture(self):
        if self.server.system != "headless":
            return self.server.screenshot()
        width, height = self.ask("window.size")
        data = np.frombuffer(bytes.fromhex(self.ask("pixels(window.size)")), np.uint8)
        return data.reshape(height, width, 4)[::-1, :, :3]

    def shows(self, size):
        """Waits until the screen has the whole test card, pixel for pixel. Returns its top left corner."""
        self.until(f"window.size == {tuple(size)}")
        return wait_for(lambda: find_card(self.picture(), size), f"the test card at {size}")

    def finish(self):
        """Closes the window, and returns the exit status."""
        output = self.process.communicate(timeout=DEADLINE_S)[0]
        assert output == "closed\n", self.errors()
        assert "Traceback" not in self.errors()
        return self.process.returncode


def find_card(picture, size):
    width, height = size
    card = np.full((height, width, 3), (255, 0, 0), np.uint8)
    card[: height // 2, : width // 2] = (0, 255, 0)
    card[-8:, -8:] = (0, 0, 255)
    rows, columns = np.nonzero((picture == (0, 255, 0)).all(axis=2))
    if not len(rows):
        return None
    left, top = int(columns.min()), int(rows.min())
    found = picture[top : top + height, left : left + width]
    if found.shape != card.shape:
        return None
    wrong = (found != card).any(axis=2)
    return (left, top) if wrong.sum() < 1500 and not wrong[-8:, -8:].any() else None  # room for a cursor


@contextmanager
def x_connection(server):
    xlib = ctypes.CDLL("libX11.so.6")
    xlib.XOpenDisplay.restype = ctypes.c_void_p
    display = ctypes.c_void_p(xlib.XOpenDisplay(server.env["DISPLAY"].encode()))
    assert display
    yield xlib, display
    xlib.XCloseDisplay(display)


def x_idle_ms(server):
    info = (ctypes.c_ulong * 5)()  # an XScreenSaverInfo
    with x_connection(server) as (xlib, display):
        root = ctypes.c_ulong(xlib.XDefaultRootWindow(display))
        assert ctypes.CDLL("libXss.so.1").XScreenSaverQueryInfo(display, root, info)
    return info[3]


def x_cursor(server):
    """The pixels of the cursor, which an X screenshot leaves out."""

    class Cursor(ctypes.Structure):
        _fields_ = (
            ("box", ctypes.c_ushort * 6),
            ("serial", ctypes.c_ulong),
            ("pixels", ctypes.POINTER(ctypes.c_ulong)),
        )

    get = ctypes.CDLL("libXfixes.so.3").XFixesGetCursorImage
    get.restype = ctypes.POINTER(Cursor)
    with x_connection(server) as (_, display):
        cursor = get(display)[0]
        return np.array(cursor.pixels[: cursor.box[2] * cursor.box[3]], np.uint64)
