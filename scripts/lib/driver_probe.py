"""The part of check-drivers that runs under emulation: it uses the product, and notes what the driver says of it."""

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
from posedemo.gl.api import gl, unchecked
from posedemo.gl.driver import Driver
from posedemo.gl.objects import Program
from posedemo.windows import open_window

DEBUG_OUTPUT, DEBUG_SYNCHRONOUS, DONT_CARE = 0x92E0, 0x8242, 0x1100


class Listener:
    """Drivers give statistics as debug messages, some at the link and some at the first use."""

    def __init__(self):
        self.programs = {}  # what is known of each, by the Program
        self.variant, self.repeating = None, False
        self._current, self._since_s, self._printed = None, 0.0, 0
        self._callback = c.CFUNCTYPE(None, *[c.c_uint] * 5, c.c_char_p, c.c_void_p)(self._hear)
        unchecked.glEnable(DEBUG_OUTPUT)
        unchecked.glEnable(DEBUG_SYNCHRONOUS)
        unchecked.glDebugMessageControl(DONT_CARE, DONT_CARE, DONT_CARE, 0, None, 1)
        unchecked.glDebugMessageCallback(self._callback, None)
        build, use = Program.__init__, Program.use

        def building(program, *files, defines=None, texts=None):
            known = {"said": [], "seconds": 0.0, "recompiles": False}
            self.programs[program] = {"files": files, "defines": defines, "variant": self.variant, **known}
            self._turn_to(program)
            build(program, *files, defines=defines, texts=texts)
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
            c.CDLL(None).fflush(None)
            before, self._printed = self._printed, os.lseek(2, 0, os.SEEK_CUR)
            self._current["printed"] = before, self._printed  # where the log has its disassembly
            self._current["said"].append(message.decode())
            self._current["recompiles"] |= self.repeating
            self._charge()


def run_kernels(variant, plans, steps):
    """Whole plans, then single steps. Yields each plan's GL calls for a dispatch."""
    device = Device(variant)
    for plan in plans:
        partition = Partition(plan, device, lambda _: None)
        for turn in partition.run(spread=False):
            turn.result()
        yield len(partition._calls) / len(partition._dispatches)
    result, *sources = (device.texture(SIZE) for _ in range(3))  # V3D compiles for the formats that are bound
    weights, packed = device.weights(steps), device.buffer(np.zeros(4), gl.GL_DYNAMIC_READ)
    sources[0].bind(3)
    for step in steps:
        submit(calls([device.dispatch(step, result, sources, weights.get(step), packed)]))


def main(job_file, report_file):
    draws, kernels = pickle.loads(Path(job_file).read_bytes())
    with closing(open_window("headless", WindowConfig(SIZE))):
        listener, call_counts = Listener(), []
        for variant, plans, steps in kernels:
            listener.variant = f"{variant.name} {'fp16' if variant.half else 'fp32'}"
            call_counts += run_kernels(variant, plans, steps)
        listener.variant = None
        if draws:
            draw_every_look(listener)
        report = {"renderer": Driver.current().renderer, "error": unchecked.glGetError(), "calls": call_counts}
        Path(report_file).write_text(json.dumps(report | {"programs": list(listener.programs.values())}))
        os._exit(0)  # closing would wait for Lima's fences, which never signal


if __name__ == "__main__":
    main(*sys.argv[1:])
