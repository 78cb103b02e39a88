"""The part of check-drivers that runs under emulation: it uses the product, and notes what the driver says of it."""

import ctypes as c
import json
import os
import pickle
import sys
import time
from pathlib import Path

from lib.driver_looks import SIZE, draw_every_look

from posedemo.config import WindowConfig
from posedemo.gl.api import gl
from posedemo.gl.driver import Driver
from posedemo.gl.objects import Program
from posedemo.windows import open_window

DEBUG_OUTPUT, DEBUG_SYNCHRONOUS, DONT_CARE = 0x92E0, 0x8242, 0x1100


class Listener:
    """Drivers give statistics as debug messages, some at the link and some at the first use."""

    def __init__(self):
        self.programs = {}  # what is known of each, by the Program
        self.repeating = False
        self._current, self._since_s = None, 0.0
        self._callback = c.CFUNCTYPE(None, *[c.c_uint] * 5, c.c_char_p, c.c_void_p)(self._hear)
        library = c.CDLL("libGLESv2.so.2")
        library.glEnable(DEBUG_OUTPUT)
        library.glEnable(DEBUG_SYNCHRONOUS)
        library.glDebugMessageControl(DONT_CARE, DONT_CARE, DONT_CARE, 0, None, 1)
        library.glDebugMessageCallback(self._callback, None)
        build, use = Program.__init__, Program.use

        def building(program, *files, defines=None):
            self.programs[program] = {"files": files, "defines": defines, "said": [], "seconds": 0.0}
            self._turn_to(program)
            build(program, *files, defines=defines)
            self._charge()

        def using(program, **uniforms):
            self._turn_to(program)
            use(program, **uniforms)

        Program.__init__, Program.use = building, using

    def _turn_to(self, program):
        self._current, self._since_s = self.programs[program], time.process_time()

    def _charge(self):
        since_s, self._since_s = self._since_s, time.process_time()
        self._current["seconds"] += self._since_s - since_s

    def _hear(self, _source, _kind, _id, _severity, _length, message, _user):
        if self._current and b" shader: " in message:
            self._current["said"].append(message.decode())
            self._current["recompiles"] = self._current.get("recompiles") or self.repeating
            self._charge()


def main(job_file, report_file):
    job = pickle.loads(Path(job_file).read_bytes())
    window = open_window("headless", WindowConfig(SIZE))
    listener, driver = Listener(), Driver.current()
    if job["draw"]:
        draw_every_look(listener)
    report = {"renderer": driver.renderer, "version": driver.version, "programs": list(listener.programs.values())}
    Path(report_file).write_text(json.dumps(report | {"error": int(gl.glGetError()), "window": window.name}))
    os._exit(0)  # closing would wait for those fences


if __name__ == "__main__":
    main(*sys.argv[1:])
