"""Shows a test card in a window. Evaluates each line of standard input, and answers with a line of JSON."""

import ctypes
import gc
import json
import os
import select
import sys
import time

from posedemo.config import WindowConfig
from posedemo.errors import DisplayError
from posedemo.geometry import Size
from posedemo.gl.api import gl
from posedemo.gl.driver import Driver, gl_limit
from posedemo.windows import choose_system, open_window

AGE_S = 0.25  # of each picture when it is presented


def draw(size):
    """Red, with a green top left quarter, and a blue square of 8 pixels at the bottom right."""
    width, height = size
    gl.glViewport(0, 0, width, height)
    gl.glEnable(gl.GL_SCISSOR_TEST)
    for colour, box in (
        ((1, 0, 0), (0, 0, width, height)),
        ((0, 1, 0), (0, height - height // 2, width // 2, height // 2)),
        ((0, 0, 1), (width - 8, 0, 8, 8)),
    ):
        gl.glScissor(*box)
        gl.glClearColor(*colour, 0)  # no alpha, which an opaque window ignores
        gl.glClear(gl.GL_COLOR_BUFFER_BIT)


def pixels(size):
    draw(size)
    data = (ctypes.c_ubyte * (4 * size.width * size.height))()
    gl.glReadPixels(0, 0, *size, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, data)
    return bytes(data).hex()


def held():
    gc.collect()
    return {"descriptors": len(os.listdir("/proc/self/fd")), "objects": len(gc.get_objects())}


def main(forced, options):
    window = open_window(choose_system(forced)[0], WindowConfig(Size(*options.pop("size")), **options))
    state = {"window": window, "keys": [], "loops": 0, "shown": 0, "es": Driver.current().es, "limit": gl_limit}
    try:
        while True:
            state["keys"] += window.poll()
            state["loops"] += 1
            state["shown"] += window.ready()
            draw(window.size)  # also when hidden, as a recording does
            window.present(time.monotonic() - AGE_S)
            if select.select([sys.stdin], [], [], 0.01)[0]:
                if not (line := sys.stdin.readline()):
                    return
                print(json.dumps(eval(line, globals() | state)), flush=True)
    finally:
        window.close()
        print("closed", flush=True)


if __name__ == "__main__":
    try:
        main(*json.loads(sys.argv[1]))
    except DisplayError as error:
        sys.exit(f"DisplayError: {error}")
