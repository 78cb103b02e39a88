"""A partition's dispatches, and which texture each tensor lives in. Needs no device."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from posedemo.delegates.gles.kernels import Step, lower
from posedemo.delegates.gles.support import is_folded, texels
from posedemo.delegates.gles.variants import Variant
from posedemo.graph import CONVOLUTIONS, VALID, Graph, Operator, Tensor


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    inputs: dict[int, Tensor]  # by the interpreter's index
    outputs: dict[int, Tensor]
    slots: dict[Tensor, int]
    slot_texels: list[int]


def make_plan(graph: Graph, variant: Variant) -> Plan:
    """Plans a folded graph, all of whose operators are supported."""
    steps = [
        step
        for op in _without_pads(graph)
        if not is_folded(graph, op)
        for step in lower(
            op,
            [graph.tensors[i] if i >= 0 else None for i in op.inputs],
            graph.tensors[op.outputs[0]],
            variant,
        )
    ]
    inputs = {i: graph.tensors[i] for i in graph.inputs if i >= 0 and graph.tensors[i].data is None}
    outputs = {i: graph.tensors[i] for i in graph.outputs}
    return Plan(steps, inputs, outputs, *_slots(steps, list(inputs.values()), set(outputs.values())))


def _without_pads(graph: Graph) -> list[Operator]:
    """Folds a PAD into the convolution behind it, which pads for free."""
    uses = Counter(index for op in graph.operators for index in op.inputs) + Counter(graph.outputs)
    pads = {op.outputs[0]: op for op in graph.operators if op.name == "PAD" and uses[op.outputs[0]] == 1}
    operators: list[Operator] = []
    for op in graph.operators:
        if op.name in CONVOLUTIONS and op.options["Padding"] == VALID and (pad := pads.get(op.inputs[0])):
            _, rows, columns, channels = graph.tensors[pad.inputs[1]].constant().astype(int).tolist()
            if not any(channels):
                operators.remove(pad)
                options = {**op.options, "PadBefore": (columns[0], rows[0])}
                op = replace(op, inputs=(pad.inputs[0], *op.inputs[1:]), options=options)
        operators.append(op)
    return operators


def _slots(steps: list[Step], inputs: list[Tensor], outputs: set[Tensor]) -> tuple[dict[Tensor, int], list[int]]:
    """Gives a tensor's texture to the next once its last reader has run. Constants keep theirs."""
    slots: dict[Tensor, int] = {}
    sizes: list[int] = []
    free: set[int] = set()

    def place(tensor: Tensor) -> None:
        need = texels(tensor)
        if not free:
            free.add(len(sizes))
            sizes.append(0)
        slot = slots[tensor] = min(free, key=lambda s: (sizes[s] < need, abs(sizes[s] - need)))
        free.remove(slot)
        sizes[slot] = max(sizes[slot], need)

    last_reader = {source: step for step in steps for source in step.sources}
    for tensor in (*inputs, *(tensor for tensor in last_reader if tensor.data is not None)):
        place(tensor)
    for step in steps:
        place(step.result)
        free.update(slots[t] for t in step.sources if last_reader[t] is step and t not in outputs and t.data is None)
    return slots, sizes
