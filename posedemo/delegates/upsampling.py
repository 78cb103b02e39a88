"""Nearest-neighbour upsampling in operators that XNNPACK takes. Each one that it leaves cuts the graph in two."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from posedemo.geometry import Array
from posedemo.graph import Graph, Operator, Tensor


def with_repeats(graph: Graph) -> Graph:
    """Multiplying by a row of ones repeats a value: first along the columns, then along the rows."""
    tensors, operators = list(graph.tensors), list[Operator]()

    def added(shape: tuple[int, ...], data: Array | None = None) -> int:
        tensors.append(Tensor("upsampling", shape, "float32" if data is None else data.dtype.name, data=data))
        return len(tensors) - 1

    def reshaped(source: int, result: int) -> int:
        shape = np.array(tensors[result].shape, np.int32)
        operators.append(Operator("RESHAPE", (source, added(shape.shape, shape)), (result,)))
        return result

    def repeated(source: int, runs: int, times: int, length: int) -> int:
        spread, result = reshaped(source, added((1, runs, 1, length))), added((1, runs, times, length))
        ones = added((1, 1, times, 1), np.ones(times, np.float32))
        operators.append(Operator("MUL", (spread, ones), (result,), {}, "MulOptions"))
        return result

    for op in graph.operators:
        if times := _whole_factor(graph, op):
            _, rows, columns, channels = tensors[op.inputs[0]].shape
            wide = repeated(op.inputs[0], rows * columns, times, channels)
            reshaped(repeated(wide, rows, times, columns * times * channels), op.outputs[0])
        else:
            operators.append(op)
    return graph if len(tensors) == len(graph.tensors) else replace(graph, tensors=tensors, operators=operators)


def _whole_factor(graph: Graph, op: Operator) -> int:
    if op.name != "RESIZE_NEAREST_NEIGHBOR" or op.options.get("AlignCorners") or graph.calls_subgraphs:
        return 0
    source, size, result = (graph.tensors[index] for index in (*op.inputs, *op.outputs))
    if source.dtype != "float32" or size.data is None or len(source.shape) != 4 or min(source.shape) < 1:
        return 0
    _, rows, columns, channels = source.shape
    times = int(size.data[0]) // rows
    return times if result.shape == (1, rows * times, columns * times, channels) else 0
