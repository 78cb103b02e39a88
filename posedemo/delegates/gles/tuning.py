"""Chooses the kernel variant by timing on the device, once for each driver and layer shape."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from posedemo.delegates.gles.device import Device, compute_driver
from posedemo.delegates.gles.partition import Partition
from posedemo.delegates.gles.plan import make_plan
from posedemo.delegates.gles.variants import VARIANTS, Variant
from posedemo.errors import DelegateError
from posedemo.gl.api import GlError
from posedemo.graph import CONVOLUTIONS, Graph, Operator
from posedemo.system.cache import recall, remember

BUDGET_S = 4.0  # no further variant is started after this
log = logging.getLogger(__name__)


def tuned(graph: Graph, taken: list[Operator], half: bool, progress: Callable[[float], None]) -> Variant:
    driver = compute_driver()
    variants = [replace(variant, half=half) for variant in VARIANTS.values()]
    if driver.software:  # where the budget cuts the list short, the likely winner should have run
        variants.reverse()

    def work(op: Operator) -> int:
        size, weights = graph.tensors[op.outputs[0]].size, graph.tensors[op.inputs[1]].data
        return 0 if weights is None else size.width * size.height * weights.size

    heaviest = max((op for op in taken if op.name in CONVOLUTIONS), key=work, default=None)
    if heaviest is None:
        return variants[0]
    shapes = [graph.tensors[index].shape for index in heaviest.inputs[:2]]
    key = ("variant", driver, variants, heaviest.name, shapes)
    if known := [variant for variant in variants if variant.name == recall(key)]:
        return known[0]

    layer = Graph(graph.tensors, [heaviest], heaviest.inputs[:1], heaviest.outputs)
    times_ms, start_s = {}, time.monotonic()
    for count, variant in enumerate(variants):
        progress(count / len(variants))
        try:
            with closing(Device(variant)) as device:
                partition = Partition(make_plan(layer, variant), device, lambda _: None)
                times_ms[variant] = min(sum(partition.time_steps_ms()) for _ in range(3))
            log.debug("Kernel variant %s: %.2f ms", variant.name, times_ms[variant])
        except (DelegateError, GlError) as error:  # a driver may refuse a large tile and run a small one
            log.debug("Kernel variant %s: %s", variant.name, error)
        if times_ms and time.monotonic() - start_s > BUDGET_S:
            break
    best = min(times_ms, key=lambda variant: times_ms[variant], default=variants[0])
    if times_ms:
        remember(key, best.name)
    return best
