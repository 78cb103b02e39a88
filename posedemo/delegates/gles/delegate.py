"""This module implements the TfLiteDelegate, which claims operators and runs them when the interpreter calls."""

from __future__ import annotations

import ctypes
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from posedemo.delegates.gles import abi
from posedemo.delegates.gles.device import Device, compute_driver
from posedemo.delegates.gles.partition import Partition
from posedemo.delegates.gles.plan import make_plan
from posedemo.delegates.gles.support import declined, folded
from posedemo.delegates.gles.tuning import tuned
from posedemo.delegates.gles.variants import VARIANTS
from posedemo.errors import DelegateError
from posedemo.gl.driver import drain_errors
from posedemo.gl.egl import current_context
from posedemo.gl.timeline import GpuTiming
from posedemo.graph import Graph
from posedemo.networks.cell_map import Summary

_Value = TypeVar("_Value")
log = logging.getLogger(__name__)


class GlesDelegate:
    """This delegate runs one TFLite interpreter's graph in the OpenGL ES 3.1 context that is current now.

    Pass it in `experimental_delegates`, invoke with that context current, and close it when done.
    """

    def __init__(
        self, *, precision: str = "fp32", variant: str | None = None, cpu_operators: Collection[int] = ()
    ) -> None:
        if precision not in ("fp32", "fp16"):
            raise DelegateError(f"The precision is fp32 or fp16, not {precision!r}.")
        if variant is not None and variant not in VARIANTS:
            raise DelegateError(f"There is no kernel variant {variant!r}. There are: {', '.join(VARIANTS)}.")
        compute_driver()
        self.delegated: list[int] = []  # These are the indices of the operators that it runs.
        self.declined: dict[int, str] = {}  # These are the other operators, each with the reason.
        self.variant = variant
        self._cpu_operators = cpu_operators
        self._half = precision == "fp16"
        self._gl_context = current_context()
        self._interpreter_context: int | None = None
        self._graph = Graph([], [], (), ())
        self._nodes: tuple[int, ...] = ()
        self._device: Device | None = None
        self._partitions: list[Partition] = []
        self._error: BaseException | None = None
        self._native = abi.Delegate(prepare=abi.Prepare(self._guarded(self._claim, abi.ERROR)))
        # There is no `free` callback, since it could run after Python has released it.
        self._registration = abi.Registration(
            init=abi.Init(self._guarded(self._build, None)),
            prepare=abi.NodeCall(lambda _, node: abi.OK if node[0].user_data else abi.ERROR),
            invoke=abi.NodeCall(self._guarded(self._invoke, abi.ERROR)),
            builtin_code=abi.DELEGATE_CODE,
            custom_name=b"PosedemoGlesDelegate",
            version=1,
        )

    def close(self) -> None:
        """Frees its GL objects. The context must still be current."""
        for partition in self._partitions:
            partition.take_back()
        self._partitions = []
        if self._device:
            self._device.close()
            self._device = None

    def __enter__(self) -> GlesDelegate:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _get_native_delegate_pointer(self) -> int:
        """Returns the address of the C struct. TFLite's Interpreter calls this method on every delegate."""
        return ctypes.addressof(self._native)

    def _guarded(self, callback: Callable[..., int], failure: int | None) -> Callable[..., int | None]:
        """Wraps a callback so that an exception, which cannot cross C, goes through TFLite's own error report."""

        def guarded(address: int, *arguments: Any) -> int | None:
            context = abi.TfLiteContext.from_address(address)
            try:
                return callback(context, *arguments)
            except BaseException as error:
                self._error = error
                log.debug("The GLES delegate failed", exc_info=error)
                context.report_error(address, (str(error) or repr(error)).replace("%", "%%").encode())
                return failure

        return guarded

    def _enter_context(self) -> None:
        if current_context() != self._gl_context:
            raise DelegateError("The GL context that this delegate was made in is not current.")
        drain_errors()

    def _claim(self, context: Any, native: int) -> int:
        """Handles TFLite's Prepare callback, by claiming the supported operators and choosing the kernel variant."""
        self._enter_context()
        if self._interpreter_context not in (None, ctypes.addressof(context)):
            raise DelegateError("This delegate already serves another interpreter. Make one for each.")
        self._interpreter_context = ctypes.addressof(context)
        self.close()  # TFLite calls this again after an input is resized.
        graph, self._nodes = abi.read_graph(context)
        self._graph = folded(graph)
        reasons = declined(self._graph, self._cpu_operators)
        self.declined = {self._nodes[index]: reason for index, reason in reasons.items()}
        self.delegated = [node for node in self._nodes if node not in self.declined]
        if self.variant is None:
            claimed = [op for index, op in enumerate(graph.operators) if index not in reasons]
            self.variant = tuned(
                self._graph, claimed, self._half, lambda done: self._progress("Tuning kernels", done)
            ).name
        self._device = Device(replace(VARIANTS[self.variant], half=self._half))
        nodes = (ctypes.c_int * (len(self.delegated) + 1))(len(self.delegated), *self.delegated)
        status = int(context.replace_nodes(ctypes.byref(context), self._registration, nodes, native))
        self._graph = Graph([], [], (), ())  # That call has built every partition, so the weights are on the GPU.
        return status

    def _build(self, _context: Any, params: Any, _size: int) -> int:
        """Handles TFLite's Init callback, by compiling one partition."""
        assert self._device
        operators = [self._graph.operators[self._nodes.index(node)] for node in abi.numbers(params[0].nodes)]
        part = Graph(self._graph.tensors, operators, abi.numbers(params[0].inputs), abi.numbers(params[0].outputs))
        # A batch bypasses the interpreter, so it needs the whole graph in one partition.
        is_whole = len(operators) == len(self._graph.operators)
        plan = make_plan(part, self._device.variant, self._batch if is_whole else 1)
        summaries = {plan.outputs[index]: summary for index, summary in self._summaries.items() if is_whole}
        progress = partial(self._progress, "Compiling shaders")
        self._partitions.append(Partition(plan, self._device, progress, summaries))
        return len(self._partitions)  # This becomes the node's user_data, where 0 would mean failure.

    def _invoke(self, context: Any, node: Any) -> int:
        if not self._partitions:
            raise DelegateError("This delegate has been closed.")
        partition = self._partitions[node[0].user_data - 1]
        self._drive(self._run_for_interpreter(context, partition))
        return abi.OK

    def _drive(self, work: Iterator[Future[GpuTiming]]) -> None:
        """Advances `work` on the context's thread, and waits for each fence that it yields."""

        def advance() -> Future[GpuTiming] | None:
            self._enter_context()
            return next(work, None)

        while fence := self._in_context(advance):
            # This is the only wait for the GPU, and it is off the context's thread.
            self._note_queue_wait(fence.result().queued_ms)

    def _run_for_interpreter(self, context: Any, partition: Partition) -> Iterator[Future[GpuTiming]]:
        plan = partition.plan
        for index, tensor in plan.inputs.items():
            if not self._is_on_gpu(index):
                partition.write(tensor, tensor.dequantize(abi.tensor_memory(context, index, tensor.dtype)))
        yield from partition.run(self._yields_to_window)
        for index, tensor in plan.outputs.items():
            memory = abi.tensor_memory(context, index, tensor.dtype)
            values = np.empty(memory.shape, np.float32)
            partition.fetch(tensor, values)
            memory[:] = tensor.quantize(values)

    # The application's subclass overrides the rest.

    _yields_to_window = False
    _batch = 1  # It makes room for this many items.
    _summaries: Mapping[int, Summary] = {}  # The keys are the indices of output tensors.

    def _progress(self, what: str, done: float) -> None:
        pass

    def _is_on_gpu(self, tensor_index: int) -> bool:
        return False

    def _in_context(self, work: Callable[[], _Value]) -> _Value:
        return work()

    def _note_queue_wait(self, waited_ms: float) -> None:
        pass
