"""A graph that takes its picture with the channels first, as exports from PyTorch do."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from posedemo.graph import Graph, Operator, Tensor


def channels_last(graph: Graph) -> Graph:
    """The same network, taking [1, height, width, 3]."""
    shape = graph.input.shape if len(graph.inputs) == 1 else ()
    if len(shape) != 4 or shape[1] != 3 or shape[3] == 3:
        return graph
    picture = replace(graph.input, name="picture", shape=(shape[0], *shape[2:], 3))
    order = Tensor("channels first", (4,), "int32", data=np.array([0, 3, 1, 2], np.int32))
    first = len(graph.tensors)
    turn = Operator("TRANSPOSE", (first, first + 1), graph.inputs, {}, "TransposeOptions")
    return Graph([*graph.tensors, picture, order], [turn, *graph.operators], (first,), graph.outputs)
