"""This module sets up a plan on the GPU, and runs it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posedemo.delegates.gles.device import (
    Device,
    Dispatch,
    Weights,
    calls,
    map_buffer,
    read_buffer,
    submit,
    unmap_buffer,
)
from posedemo.delegates.gles.plan import Plan
from posedemo.delegates.gles.step import KernelStep
from posedemo.delegates.gles.support import shape_of
from posedemo.geometry import Array
from posedemo.gl.api import gl
from posedemo.gl.objects import Buffer, Texture
from posedemo.gl.timeline import GpuTiming, mark_gpu_work
from posedemo.graph import Tensor
from posedemo.networks.cell_map import CellMap, Summary
from posedemo.system.clock import Stopwatch

_PART_MS = 4.0  # This much work is queued at once, when a long run has to share the GPU with the window.
_FRAME_MS = 1000 / 30


class _SummaryBuffer(NamedTuple):
    summary: Summary
    buffer: Buffer
    length: int  # This counts one item's values.


class Partition:
    """A partition is a connected run of delegated operators, with its textures, weights and compiled dispatches.

    All that a batch of any size needs is made at the start, so a run compiles and allocates nothing.
    """

    def __init__(
        self, plan: Plan, device: Device, progress: Callable[[float], None], summaries: Mapping[Tensor, Summary] = {}
    ) -> None:
        # Once the GPU has the weights, the steps are kept without them.
        self.plan = replace(plan, steps=[replace(step, weights=None) for step in plan.steps])
        self._device = device
        self._textures = [device.texture(size) for size in plan.slot_sizes]
        constants = [tensor for tensor in plan.slots if tensor.data is not None]
        edges = (*plan.inputs.values(), *plan.outputs.values(), *constants)
        self._buffers = {tensor: self._batch_buffer(math.prod(tensor.shape)) for tensor in edges}
        for tensor in constants:
            self.write(tensor, np.tile(tensor.constant().ravel(), plan.capacity), plan.capacity)
        weights = device.weights(plan.steps)
        self._dispatches: list[Dispatch] = []
        for count, (step, with_weights) in enumerate(zip(self.plan.steps, plan.steps, strict=True)):
            progress(count / len(plan.steps))
            self._append(self._dispatch(step, self.texture(step.result), weights=weights.get(with_weights)))
        for tensor in plan.outputs.values():
            self._append(self._readback_dispatch(tensor))
        self._summaries: dict[Tensor, _SummaryBuffer] = {}
        for tensor, summary in summaries.items():
            self._add_summary(tensor, summary)
        self._calls = {batch: calls(self._dispatches, batch) for batch in range(1, plan.capacity + 1)}
        self._lent: dict[Buffer, CellMap] = {}
        self._item_ms = float("inf")  # The last run kept the GPU busy this long for each item.

    def texture(self, tensor: Tensor) -> Texture:
        return self._textures[self.plan.slots[tensor]]

    def write(self, tensor: Tensor, values: Array, batch: int = 1) -> None:
        buffer = self._buffers[tensor]
        step = KernelStep("", "transfer", tensor, (), {"TO_TEXTURE": 1})
        buffer.bind()
        contiguous = np.ascontiguousarray(values)
        gl.glBufferSubData(buffer.target, 0, values.nbytes, contiguous.ctypes.data)
        submit(calls([self._dispatch(step, self.texture(tensor), packed=buffer)], batch))

    def read_input(self, tensor: Tensor, into: Array) -> None:
        """Copies an input's real values into an array, whose first axis counts the items."""
        self._run_and_wait(self._readback_dispatch(tensor), len(into))
        self.fetch(tensor, into)

    def run(self, spread: bool, batch: int = 1) -> Iterator[Future[GpuTiming]]:
        """Runs the first `batch` items, and yields what to wait for before it goes on.

        It yields once. With `spread`, a run that lasts longer than a frame yields every few milliseconds.
        """
        self.take_back()
        count = len(self._dispatches)
        parts = [self._calls[batch]]
        expected_ms = self._item_ms * batch
        if spread and expected_ms > _FRAME_MS:
            length = max(1, int(count * _PART_MS / expected_ms))
            parts = [calls(self._dispatches[first : first + length], batch) for first in range(0, count, length)]
        self._item_ms = 0.0
        for gl_calls in parts:
            start_s = time.perf_counter()
            submit(gl_calls)
            fence = mark_gpu_work(start_s)
            yield fence
            self._item_ms += fence.result().own_ms / batch

    def fetch(self, tensor: Tensor, into: Array) -> None:
        """Copies an output of the last run into an array, for as many items as the array has room for."""
        read_buffer(self._buffers[tensor], into)

    def lend(self, tensor: Tensor, batch: int) -> CellMap:
        """Returns an output of the last run without copying it. It can be read until the next run or `take_back`."""
        summaries = {}
        if tensor in self._summaries:
            summary, summary_buffer, length = self._summaries[tensor]
            summaries[summary] = np.empty((batch, length), np.float32)
            read_buffer(summary_buffer, summaries[summary])
        buffer = self._buffers[tensor]
        self._lent[buffer] = CellMap(map_buffer(buffer, (batch, *tensor.shape[1:])), summaries)
        # Some drivers refuse any dispatch while a mapped buffer is bound.
        submit([("glBindBufferBase", gl.GL_SHADER_STORAGE_BUFFER, 1, 0)])
        return self._lent[buffer]

    def take_back(self) -> None:
        """Ends the loan of every output that `lend` has returned."""
        while self._lent:
            buffer, cell_map = self._lent.popitem()
            cell_map.release()
            unmap_buffer(buffer)

    def time_steps_ms(self) -> list[float]:
        """Times each dispatch by the CPU's clock, since timer queries are optional and llvmpipe's report too little."""
        times_ms = []
        watch = Stopwatch()
        for dispatch in self._dispatches[: len(self.plan.steps)]:
            self._run_and_wait(dispatch)
            times_ms.append(watch.lap_ms())
        return times_ms

    def _batch_buffer(self, item_values: int) -> Buffer:
        return self._device.buffer(np.zeros((self.plan.capacity, item_values), np.float32), gl.GL_DYNAMIC_READ)

    def _dispatch(
        self, step: KernelStep, result: Texture | None, weights: Weights | None = None, packed: Buffer | None = None
    ) -> Dispatch:
        sources = [self.texture(source) for source in step.sources]
        return self._device.dispatch(step, result, sources, weights, packed, self.plan.capacity)

    def _append(self, dispatch: Dispatch) -> None:
        """Adds a dispatch to the run. Drivers finish compiling at the first use, so it also runs once now."""
        self._dispatches.append(dispatch)
        self._run_and_wait(dispatch)

    def _readback_dispatch(self, tensor: Tensor) -> Dispatch:
        return self._dispatch(KernelStep("", "transfer", tensor, (tensor,)), None, packed=self._buffers[tensor])

    def _add_summary(self, tensor: Tensor, summary: Summary) -> None:
        width, height, channels = shape_of(tensor)
        length = width * height if summary is Summary.CELL_MAXIMA else channels
        buffer = self._batch_buffer(length)
        self._summaries[tensor] = _SummaryBuffer(summary, buffer, length)
        step = KernelStep("", "summary", tensor, (tensor,), {summary.name: 1}, tiles=length)
        self._append(self._dispatch(step, None, packed=buffer))

    def _run_and_wait(self, dispatch: Dispatch, batch: int = 1) -> None:
        submit(calls([dispatch], batch))
        self._device.driver.finish()
