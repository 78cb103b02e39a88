"""A plan, set up on the GPU and run."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from posedemo.delegates.gles.device import Device, read_buffer
from posedemo.delegates.gles.kernels import Step
from posedemo.delegates.gles.plan import Plan
from posedemo.geometry import Array
from posedemo.gl.api import gl
from posedemo.gl.objects import Texture
from posedemo.graph import Tensor
from posedemo.system.clock import Stopwatch

_SLICE_S = 0.004  # work queued at once, when a long run has to share the GPU with the window
_FRAME_S = 1 / 30


class Partition:
    def __init__(self, plan: Plan, device: Device, progress: Callable[[float], None]) -> None:
        self.plan = plan
        self._device = device
        self._textures = [device.texture(texels) for texels in plan.slot_texels]
        self._weights = {step: device.weights(step.weights) for step in plan.steps if step.weights is not None}
        constants = [tensor for tensor in plan.slots if tensor.data is not None]
        edges = (*plan.inputs.values(), *plan.outputs.values(), *constants)
        self._staging = {tensor: np.zeros(tensor.shape, np.float32) for tensor in edges}
        self._buffers = {t: device.buffer(values, gl.GL_DYNAMIC_READ) for t, values in self._staging.items()}
        for tensor in constants:
            self.write(tensor, tensor.constant())
        # Drivers finish compiling at the first dispatch, so make it now, while progress is shown.
        for count, step in enumerate(plan.steps):
            progress(count / len(plan.steps))
            self._dispatch(step)
            device.driver.finish()
        self.read(plan.outputs.values())
        self._busy_s = float("inf")

    def texture(self, tensor: Tensor) -> Texture:
        return self._textures[self.plan.slots[tensor]]

    def write(self, tensor: Tensor, values: Array) -> None:
        buffer = self._buffers[tensor]
        buffer.bind()
        gl.glBufferSubData(buffer.target, 0, values.nbytes, np.ascontiguousarray(values))
        self._device.dispatch(Step("", "transfer", tensor, (), {"TO_TEXTURE": 1}), self.texture(tensor), (), buffer)

    def read(self, tensors: Iterable[Tensor]) -> list[Array]:
        """Their real values, in arrays that the next read reuses."""
        tensors = list(tensors)
        for tensor in tensors:
            self._device.dispatch(Step("", "transfer", tensor), None, [self.texture(tensor)], self._buffers[tensor])
        self._device.driver.finish()
        for tensor in tensors:
            read_buffer(self._buffers[tensor], self._staging[tensor])
        return [self._staging[tensor] for tensor in tensors]

    def run(self, spread: bool) -> Iterator[bool]:
        """A run to `spread` that takes longer than a frame yields every few milliseconds, with the GPU idle."""
        steps = self.plan.steps
        spread = spread and self._busy_s > _FRAME_S
        batch = max(1, int(len(steps) * _SLICE_S / self._busy_s)) if spread else len(steps)
        self._busy_s = 1e-9
        for first in range(0, len(steps), batch):
            start_s = time.perf_counter()
            for step in steps[first : first + batch]:
                self._dispatch(step)
            self._device.driver.finish()
            self._busy_s += time.perf_counter() - start_s
            if spread:
                yield True

    def time_steps_ms(self) -> list[float]:
        """By the clock around each dispatch: timer queries are optional, and llvmpipe's under-report."""
        times_ms, watch = [], Stopwatch()
        for step in self.plan.steps:
            self._dispatch(step)
            self._device.driver.finish()
            times_ms.append(watch.lap_ms())
        return times_ms

    def _dispatch(self, step: Step) -> None:
        sources = [self.texture(source) for source in step.sources]
        self._device.dispatch(step, self.texture(step.result), sources, self._weights.get(step))
