"""Runs posedemo's shaders under emulation for check-drivers, and records the driver's messages about them."""

import ctypes as c
import json
import os
import pickle
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from lib.driver_looks import SIZE, draw_every_look

from posedemo.config import WindowConfig
from posedemo.delegates.gles.device import Device, calls, submit
from posedemo.delegates.gles.partition import Partition
from posedemo.gl.api import gl
from posedemo.gl.driver import Driver
from posedemo.gl.objects import Program
from posedemo.windows import open_window

DEBUG_OUTPUT = 0x92E0
DEBUG_SYNCHRONOUS = 0x8242
DONT_CARE = 0x1100


class Listener:
    """Collects each GL program's compiler statistics and compile time.

    Drivers give statistics as debug messages, some when a program is linked and some when it is first used.
    """

    def __init__(self):
        self.programs = {}  # maps each Program to its record
        self.variant = None
        self.repeating = False
        self._current = None
        self._since_s = 0.0
        self._printed = 0
        self._callback = c.CFUNCTYPE(None, *[c.c_uint] * 5, c.c_char_p, c.c_void_p)(self._on_message)
        gl.glEnable(DEBUG_OUTPUT)
        gl.glEnable(DEBUG_SYNCHRONOUS)
        gl.glDebugMessageControl(DONT_CARE, DONT_CARE, DONT_CARE, 0, None, 1)
        gl.glDebugMessageCallback(self._callback, None)
        build = Program.__init__
        use = Program.use

        def building(program, *files, defines=None, texts=None):
            known = {"messages": [], "seconds": 0.0, "recompiles": False}
            self.programs[program] = {"files": files, "defines": defines, "variant": self.variant, **known}
            self._select(program)
            build(program, *files, defines=defines, texts=texts)
            self._add_elapsed_time()

        def using(program, **uniforms):
            self._select(program)
            use(program, **uniforms)

        Program.__init__ = building
        Program.use = using

    def _select(self, program):
        self._current = self.programs[program]
        self._since_s = time.process_time()

    def _add_elapsed_time(self):
        since_s = self._since_s
        self._since_s = time.process_time()
        self._current["seconds"] += self._since_s - since_s

    def _on_message(self, _source, _kind, _id, _severity, _length, message, _user):
        if self._current and b" shader: " in message:
            c.CDLL(None).fflush(None)
            before = self._printed
            self._printed = os.lseek(2, 0, os.SEEK_CUR)
            self._current["printed"] = before, self._printed  # where the log has its disassembly
            self._current["messages"].append(message.decode())
            self._current["recompiles"] |= self.repeating
            self._add_elapsed_time()


def run_kernels(variant, plans, steps):
    """Runs the whole plans and then the single steps. Yields each plan's mean number of GL calls for a dispatch."""
    device = Device(variant)
    for plan in plans:
        partition = Partition(plan, device, lambda _: None)
        for turn in partition.run(spread=False, batch=plan.capacity):
            turn.result()
        yield len(partition._calls[plan.capacity]) / len(partition._dispatches)
    result, *sources = (device.texture(SIZE) for _ in range(3))  # V3D compiles for the formats that are bound
    weights = device.weights(steps)
    packed = device.buffer(np.zeros(4), gl.GL_DYNAMIC_READ)
    sources[0].bind(3)
    for step in steps:
        submit(calls([device.dispatch(step, result, sources, weights.get(step), packed)]))


def main(job_file, report_file):
    draws, kernels = pickle.loads(Path(job_file).read_bytes())
    with closing(open_window("headless", WindowConfig(SIZE))):
        listener = Listener()
        call_counts = []
        for variant, plans, steps in kernels:
            listener.variant = f"{variant.name} {'fp16' if variant.half else 'fp32'}"
            call_counts += run_kernels(variant, plans, steps)
        listener.variant = None
        if draws:
            # The shaders' watchdog waits for the GPU, and Lima's fake device never finishes.
            Driver.finish = lambda _: gl.glFlush()
            draw_every_look(listener)
        report = {"renderer": Driver.current().renderer, "error": gl.glGetError(), "calls": call_counts}
        Path(report_file).write_text(json.dumps(report | {"programs": list(listener.programs.values())}))
        os._exit(0)  # closing would wait for Lima's fences, which never signal


if __name__ == "__main__":
    main(*sys.argv[1:])
