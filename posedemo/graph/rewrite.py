"""This module rewrites graphs, for example to other outputs, another input size, or float32 in place of integers.

No function changes the graph that it is given.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from posedemo.errors import ModelError
from posedemo.geometry import Array, Size
from posedemo.graph import CONVOLUTIONS, RELU, RELU6, VALID, Graph, Operator, Tensor, window_span

# This limits the channels of a convolution that replaces a transpose, since its work grows with their square.
_MAX_STACKED_CHANNELS = 128
_SIZE_PRESERVING = ("QUANTIZE", "DEQUANTIZE", "CONCATENATION", "ADD", "MUL", "RELU", "RELU6", "LOGISTIC")
_NO_SHAPES = "This model does not state the shapes that resizing needs. Leave out --input-size."


def with_outputs(graph: Graph, outputs: Sequence[int]) -> Graph:
    """Returns the part of the graph that these outputs need."""
    if graph.npu and graph.file and set(outputs) <= set(graph.outputs):
        # An NPU's compiler may plan the memory by the tensors' numbers, in metadata. So the file stays as it is.
        compiled = replace(graph, outputs=tuple(outputs))
        object.__setattr__(compiled, "file", graph.file)
        return compiled
    needed = {*outputs, *graph.inputs}
    operators = []
    for op in reversed(graph.operators):
        if needed.intersection(op.outputs):
            needed.update(op.inputs, op.outputs)
            operators.append(op)
    kept = sorted(needed - {-1})
    numbers = {old: new for new, old in enumerate(kept)}
    whole = _renumbered(replace(graph, operators=operators[::-1], outputs=tuple(outputs)), numbers)
    return replace(whole, tensors=[graph.tensors[index] for index in kept])


def without_operators(graph: Graph, indices: Collection[int]) -> Graph:
    """Returns the graph without these operators. Their results become inputs, and what they read becomes outputs."""
    if not indices:
        return graph
    kept = [op for index, op in enumerate(graph.operators) if index not in indices]
    cut = [graph.operators[index] for index in indices]
    produced = {i for op in kept for i in op.outputs}
    read = {i for op in kept for i in op.inputs}
    inputs = [*graph.inputs, *(i for op in cut for i in op.outputs if i in read)]
    outputs = [i for i in (*graph.outputs, *(i for op in cut for i in op.inputs)) if i in produced]
    return Graph(graph.tensors, kept, tuple(inputs), tuple(dict.fromkeys(outputs)))


def resized(graph: Graph, size: Size) -> Graph:
    """Returns a fully convolutional graph with another input size. It raises ModelError for any other graph."""
    tensors = list(graph.tensors)
    changed = set()

    def set_size(index: int, width: int, height: int) -> None:
        shape = tensors[index].shape
        if len(shape) != 4:
            raise ModelError(_NO_SHAPES)
        tensors[index] = replace(tensors[index], shape=(shape[0], height, width, shape[3]))
        changed.add(index)

    set_size(graph.inputs[0], *size)
    for op in graph.operators:
        if not changed.intersection(op.inputs):
            continue
        needing_shapes = op.inputs[:2] if op.name in CONVOLUTIONS else op.inputs[:1]
        if any(len(tensors[index].shape) != 4 for index in needing_shapes):
            raise ModelError(_NO_SHAPES)
        width, height = tensors[op.inputs[0]].size
        if op.name in CONVOLUTIONS:
            kernel = tensors[op.inputs[1]].size
            options = op.options
            width, _ = window_span(
                width, kernel.width, options["StrideW"], options["DilationWFactor"], options["Padding"]
            )
            height, _ = window_span(
                height, kernel.height, options["StrideH"], options["DilationHFactor"], options["Padding"]
            )
        elif op.name == "PAD" and (amounts := tensors[op.inputs[-1]]).data is not None and amounts.shape == (4, 2):
            _, rows, columns, _ = amounts.constant().sum(axis=1).astype(int).tolist()
            width, height = width + columns, height + rows
        elif op.name == "RESIZE_BILINEAR" and _doubles_size(graph, op):
            width, height = 2 * width, 2 * height
            tensors[op.inputs[1]] = replace(tensors[op.inputs[1]], data=np.array([height, width], np.int32))
        elif op.name not in _SIZE_PRESERVING or not _operands_fit([tensors[index] for index in op.inputs]):
            raise ModelError(f"This model's input size is fixed by its {op.name}. Leave out --input-size.")
        set_size(op.outputs[0], width, height)
    return replace(graph, tensors=tensors)


def _doubles_size(graph: Graph, resize: Operator) -> bool:
    """Says whether a resize gives twice its input's width and height, as the decoder of a feature pyramid does."""
    doubled = [2 * side for side in graph.tensors[resize.inputs[0]].shape[1:3]]
    stated = graph.tensors[resize.inputs[-1]].data
    return stated is not None and stated.tolist() == doubled


def _operands_fit(operands: Sequence[Tensor]) -> bool:
    """Says whether the operands have one width and height, apart from those that are broadcast."""
    sizes = {operand.size for operand in operands if len(operand.shape) == 4}
    return len(sizes - {Size(1, 1)}) <= 1


def to_float(graph: Graph) -> Graph:
    """Returns the same network in float32. Its inputs and outputs are the real values that the integers stood for."""
    tensors = [_float_tensor(tensor) for tensor in graph.tensors]
    operators = []
    aliases = dict[int, int]()
    for op in graph.operators:
        if op.name in ("QUANTIZE", "DEQUANTIZE") and tensors[op.inputs[0]].dtype == "float32":
            aliases[op.outputs[0]] = aliases.get(op.inputs[0], op.inputs[0])
            if op.outputs[0] in graph.outputs:  # Outputs are recognised by name.
                tensors[aliases[op.outputs[0]]] = tensors[op.outputs[0]]
        else:
            operators.append(_with_implied_activation(op, graph.tensors[op.outputs[0]]) if op.outputs else op)
    floating = _renumbered(replace(graph, tensors=tensors, operators=operators), aliases)
    return with_outputs(floating, floating.outputs)


def with_plain_constants(graph: Graph) -> Graph:
    """Expands half-float, quantized and sparse constants, and removes the operators that would expand them."""
    tensors = list(graph.tensors)
    operators = []
    for op in graph.operators:
        if op.name in ("DEQUANTIZE", "DENSIFY") and (source := tensors[op.inputs[0]]).data is not None:
            values = source.constant() if op.name == "DEQUANTIZE" else source.dense()
            result = tensors[op.outputs[0]]
            tensors[op.outputs[0]] = replace(result, shape=source.shape, data=values.ravel(), sparsity=None)
        else:
            operators.append(op)
    return graph if len(operators) == len(graph.operators) else replace(graph, tensors=tensors, operators=operators)


def with_dead_end_outputs(graph: Graph) -> Graph:
    """Duplicates each output that an operator also reads, so that only the caller reads the graph's outputs."""
    tensors = list(graph.tensors)
    operators = list(graph.operators)
    copies = dict[int, int]()
    shared = {index for op in graph.operators for index in op.inputs}.intersection(graph.outputs)
    for op in graph.operators:
        if shared.intersection(op.outputs):
            produced = tuple(range(len(tensors), len(tensors) + len(op.outputs)))
            tensors += [graph.tensors[index] for index in op.outputs]
            operators.append(replace(op, outputs=produced))
            copies.update(zip(op.outputs, produced, strict=True))
    outputs = tuple(copies.get(index, index) for index in graph.outputs)
    return replace(graph, tensors=tensors, operators=operators, outputs=outputs) if copies else graph


def without_transposes(graph: Graph) -> Graph:
    """Replaces transposes with convolutions by an identity matrix.

    It applies to a transpose that swaps two neighbouring runs of axes, the first of them short.
    """
    tensors = list(graph.tensors)
    operators = list[Operator]()

    def add(shape: tuple[int, ...], data: Array | None = None) -> int:
        tensors.append(
            Tensor(f"transposing {len(tensors)}", shape, "float32" if data is None else data.dtype.name, data=data)
        )
        return len(tensors) - 1

    def reshape(source: int, result: int) -> None:
        shape = tensors[result].shape
        operators.append(Operator("RESHAPE", (source, add((len(shape),), np.array(shape, np.int32))), (result,)))

    for op in graph.operators:
        runs = _swapped_runs(*(tensors[index] for index in op.inputs)) if op.name == "TRANSPOSE" else None
        if not runs:
            operators.append(op)
            continue
        outer, first, second, inner = runs
        count = first * inner
        rows = add((1, outer * first, second, inner))
        stacked = add((1, outer, second, count))
        weights = add((count, first, 1, inner), np.eye(count, dtype=np.float32).ravel())
        options = {"Padding": VALID, "StrideH": first, "StrideW": 1, "DilationHFactor": 1, "DilationWFactor": 1}
        reshape(op.inputs[0], rows)
        inputs = rows, weights, add((count,), np.zeros(count, np.float32))
        operators.append(Operator("CONV_2D", inputs, (stacked,), options, "Conv2DOptions"))
        reshape(stacked, op.outputs[0])
    return graph if len(operators) == len(graph.operators) else replace(graph, tensors=tensors, operators=operators)


def _swapped_runs(source: Tensor, order: Tensor) -> list[int] | None:
    """Returns how many values lie in the axes before the two swapped runs, in each run, and after them."""
    if source.dtype != "float32" or order.data is None:
        return None
    axes = list(range(len(source.shape)))
    wanted = order.data.tolist()
    for start, middle, end in combinations(range(len(axes) + 1), 3):
        if wanted == axes[:start] + axes[middle:end] + axes[start:middle] + axes[end:]:
            runs = [math.prod(source.shape[slice(*ends)]) for ends in pairwise((0, start, middle, end, None))]
            return runs if runs[1] * runs[3] <= _MAX_STACKED_CHANNELS else None
    return None


def _float_tensor(tensor: Tensor) -> Tensor:
    if not tensor.quantized:
        return tensor
    return Tensor(tensor.name, tensor.shape, data=None if tensor.data is None else tensor.constant().ravel())


def _with_implied_activation(op: Operator, output: Tensor) -> Operator:
    """Restores a ReLU that a converter dropped because the output's quantized range enforced it."""
    low, high = output.range
    if op.options.get("FusedActivationFunction") != 0 or op.name == "CONCATENATION" or abs(low) > 1e-6:
        return op
    activation = RELU6 if np.isclose(high, 6, atol=0.03) else RELU
    return replace(op, options={**op.options, "FusedActivationFunction": activation})


def _renumbered(graph: Graph, numbers: dict[int, int]) -> Graph:
    def each(indices: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(numbers.get(index, index) for index in indices)

    operators = [replace(op, inputs=each(op.inputs), outputs=each(op.outputs)) for op in graph.operators]
    return Graph(graph.tensors, operators, each(graph.inputs), each(graph.outputs))


def channels_last(graph: Graph) -> Graph:
    """Returns the network with an input of [1, height, width, 3]. Exports from PyTorch have the channels first."""
    shape = graph.input.shape if len(graph.inputs) == 1 else ()
    if len(shape) != 4 or shape[1] != 3 or shape[3] == 3:
        return graph
    picture = replace(graph.input, name="picture", shape=(shape[0], *shape[2:], 3))
    order = Tensor("channels first", (4,), "int32", data=np.array([0, 3, 1, 2], np.int32))
    first = len(graph.tensors)
    transpose = Operator("TRANSPOSE", (first, first + 1), graph.inputs, {}, "TransposeOptions")
    return Graph([*graph.tensors, picture, order], [transpose, *graph.operators], (first,), graph.outputs)
