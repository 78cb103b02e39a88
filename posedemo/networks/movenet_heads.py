"""MoveNet SinglePose without the decoding at the end of its graph, which can only answer for the most prominent person.

The graph has four heads: people's centres, each joint's heatmap, the way from a centre to its joints, and offsets
within a cell. The last two are read at a few cells only, so they are computed here, at just those.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from posedemo.geometry import Array
from posedemo.graph import CONVOLUTIONS, NO_ACTIVATION, RELU, RELU6, SAME, Graph, Operator
from posedemo.graph.rewrite import with_outputs
from posedemo.networks.base import Stage, sigmoid

_JOINTS = np.arange(17)
_NEAR_CELLS = 1.8  # a score is divided by this plus its distance from where it is expected, as in the graph
_COLD = -4.0  # as a logit
_MOST_CENTRES = 6
# How far each joint may well be from where it is expected, as a share of the input; and what is left of a score beyond.
_LEEWAY, _UNEXPECTED = np.array([3] * 7 + [5, 5, 8, 8, 3, 3, 4, 4, 6, 6]) / 48, 0.01
_RANGES = {NO_ACTIVATION: (-np.inf, np.inf), RELU: (0, np.inf), RELU6: (0, 6)}
_ARITHMETIC = {"ADD": operator.add, "SUB": operator.sub, "MUL": operator.mul, "DIV": operator.truediv}
_COARSEST_PX, _ANY_WIDTH = 32, (*CONVOLUTIONS, "ADD", "RESIZE_BILINEAR", "DEQUANTIZE")
_SQUARE = np.ones((3, 3), np.uint8)
_AROUND = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)


@dataclass(frozen=True, eq=False)
class _Layer:
    weights: Array  # [9, channels] for the depthwise one, then [in, out]
    bias: Array
    limits: tuple[float, float]


class Heads:
    """`stage` gives the logits of the centres and of the joints, and the features that all four heads read."""

    def __init__(self, stage: Stage, ways: list[_Layer], offsets: list[_Layer]) -> None:
        self.stage, self._ways, self._offsets = stage, ways, offsets
        self._grid = grid = stage.graph.tensors[stage.graph.outputs[0]].shape[1:3]
        self._last = np.tile(np.subtract(grid, 1), 17)
        # Cells are counted row by row, and a place is the complex number y + ix, in cells.
        cells = np.mgrid[: grid[0], : grid[1]].reshape(2, -1, 1)
        self._places = (cells[0] + 1j * cells[1]).ravel().astype(np.complex64)
        self._from_middle = abs(self._places - complex(*grid) / 2) + _NEAR_CELLS
        around = cells + _AROUND
        self._neighbours = np.ravel_multi_index(tuple(around), grid, mode="clip")
        self._inside = np.float32(1) * (self._places[self._neighbours] == around[0] + 1j * around[1])[..., None]

    def narrowed(self) -> Heads:
        """With an input that is one of its coarsest cells narrower. A person seldom needs a whole square."""
        graph, tensors = self.stage.graph, list(self.stage.graph.tensors)
        cells, rest = divmod(graph.input.size.width, _COARSEST_PX)
        computing = [op for op in graph.operators if op.name != "DEQUANTIZE" or tensors[op.inputs[0]].data is None]
        windows = [op for op in computing if op.name in CONVOLUTIONS and tensors[op.inputs[1]].size != (1, 1)]
        plain = all(op.name in _ANY_WIDTH for op in computing) and all(op.options["Padding"] == SAME for op in windows)
        if rest or not plain:
            return self
        for index in (*graph.inputs, *(op.outputs[0] for op in computing)):
            batch, height, width, channels = tensors[index].shape
            tensors[index] = replace(tensors[index], shape=(batch, height, width * (cells - 1) // cells, channels))
        for op in graph.operators:
            if op.name == "RESIZE_BILINEAR":
                size = np.array(tensors[op.outputs[0]].shape[1:3], np.int32)
                tensors[op.inputs[1]] = replace(tensors[op.inputs[1]], data=size)
        return Heads(replace(self.stage, graph=replace(graph, tensors=tensors)), self._ways, self._offsets)

    def decode(self, outputs: list[Array], expected: Array | None = None) -> Array:
        """Rows of y, x and score, in fractions of the input: of the person in the middle, or most like `expected`."""
        centres, logits, (rows, columns) = outputs[0], outputs[1].ravel(), self._grid
        features = outputs[2].reshape(rows * columns, -1)
        prior = None if expected is None else (expected[:, :2] @ (rows, columns * 1j), expected[:, 2])
        guess = self._guess(centres.reshape(self._grid), features, prior)
        # Few cells are warm at all. The guessed ones go in too, so that each joint has one.
        guessed = np.fmin(np.fmax(guess.view(np.float32) + 0.5, 0), self._last).astype(int)
        warm = np.concatenate([(logits > _COLD).nonzero()[0], (guessed[::2] * columns + guessed[1::2]) * 17 + _JOINTS])
        (cells, joints), heat = np.divmod(warm, 17), sigmoid(logits[warm])
        places = self._places[cells]
        weighed = heat / (abs(places - guess[joints]) + _NEAR_CELLS)
        if prior:
            apart = abs(places - prior[0][joints]) * (prior[1] / (_LEEWAY * rows))[joints]
            weighed *= np.exp(apart * apart / -2) + _UNEXPECTED
        best = np.where(joints == _JOINTS[:, None], weighed, -1).argmax(axis=1)
        points = places[best] + self._at(self._offsets, features, cells[best]).diagonal()
        return np.array([points.real / rows, points.imag / columns, heat[best]], float).T

    def _guess(self, logits: Array, features: Array, prior: tuple[Array, Array] | None) -> Array:
        """Roughly where the chosen person's joints are."""
        centres = sigmoid(logits)
        cells = (centres.ravel() / self._from_middle).argmax(keepdims=True)
        if prior:
            peaks = ((centres >= cv2.dilate(centres, _SQUARE)) & (logits > _COLD)).ravel().nonzero()[0]
            cells = np.concatenate([cells, peaks[centres.take(peaks).argsort()[-_MOST_CENTRES:]]])
        guesses = self._places[cells, None] + self._at(self._ways, features, cells)
        alike = np.exp((abs(guesses - prior[0]) / (0.08 * self._grid[0])) ** 2 / -2) @ prior[1] if prior else 1
        guess: Array = guesses[(alike**2 * centres.take(cells)).argmax()]
        return guess

    def _at(self, head: list[_Layer], features: Array, cells: Array) -> Array:
        """[cell, joint]"""
        values: Array = features[self._neighbours[cells]] * self._inside[cells]
        for layer in head:
            values = (values * layer.weights).sum(axis=1) if values.ndim == 3 else values @ layer.weights
            values = np.minimum(np.maximum(values + layer.bias, layer.limits[0]), layer.limits[1])
        return values.astype(np.float32, copy=False).view(np.complex64)


def split_heads(graph: Graph) -> Heads | None:
    """None for an export of another structure, whose own decoding then serves."""
    makers = {op.outputs[0]: op for op in graph.operators}

    def channels(index: int) -> tuple[int, ...]:
        return graph.tensors[index].shape[3:]

    logits = {channels(op.inputs[0]): op.inputs[0] for op in graph.operators if op.name == "LOGISTIC"}
    read = {
        graph.tensors[op.outputs[0]].shape: op.inputs[0]
        for op in graph.operators
        if op.name == "GATHER_ND" and channels(op.inputs[0]) == (34,)
    }
    in_pairs = {(17, 2), (17, 17, 2)} <= {graph.tensors[index].shape for index in makers}
    if not (in_pairs and {(1,), (17,)} <= set(logits) and set(read) == {(1, 34), (17, 34)}):
        return None
    ways, offsets = (_head(graph, makers, read[shape]) for shape in ((1, 34), (17, 34)))
    if not ways or not offsets or ways[0] != offsets[0]:
        return None
    return Heads(_without_scaling(with_outputs(graph, [logits[1,], logits[17,], ways[0]])), ways[1], offsets[1])


def _head(graph: Graph, makers: dict[int, Operator], tensor: int) -> tuple[int, list[_Layer]] | None:
    """The tensor that it reads, and its layers: a 3x3 depthwise convolution, then pointwise ones."""
    layers: list[_Layer] = []
    while (op := makers.get(tensor)) and op.name in CONVOLUTIONS and min(op.inputs) >= 0:
        weights, bias = (_value(graph, index) for index in op.inputs[1:])
        limits, pointwise = _RANGES.get(op.options["FusedActivationFunction"]), op.name == "CONV_2D"
        plain = all(op.options[name] == 1 for name in ("StrideW", "StrideH", "DilationWFactor", "DilationHFactor"))
        if not (plain and limits and weights.shape[1:3] == ((1, 1) if pointwise else (3, 3))):
            break
        low, high = graph.tensors[tensor].range  # which stands in for an activation that a converter dropped
        weights = weights[:, 0, 0].T.copy() if pointwise else weights.reshape(9, -1)
        layers.insert(0, _Layer(weights, bias, (max(low, limits[0]), min(high, limits[1]))))
        tensor = op.inputs[0]
        if not pointwise:
            return (tensor, layers) if op.options["Padding"] == SAME else None
    return None


def _without_scaling(graph: Graph) -> Stage:
    """The first operators only scale the pixels, which preparing the input does for nothing."""
    tensor, levels = graph.inputs[0], np.array([0.0, 255.0])
    while len(readers := [op for op in graph.operators if tensor in op.inputs]) == 1:
        (op,) = readers
        if op.name in _ARITHMETIC and op.inputs[0] == tensor and len(by := np.unique(_value(graph, op.inputs[1]))) == 1:
            levels = _ARITHMETIC[op.name](levels, by)
        elif op.name not in ("CAST", "QUANTIZE"):
            break
        tensor = op.outputs[0]
    rest = replace(graph, operators=[op for op in graph.operators if tensor not in op.outputs], inputs=(tensor,))
    return Stage(with_outputs(rest, graph.outputs), *levels.tolist())


def _value(graph: Graph, index: int) -> Array:
    """A constant's, which a float16 export keeps behind a DEQUANTIZE. Empty for any other tensor."""
    widened = {op.outputs[0]: op.inputs[0] for op in graph.operators if op.name == "DEQUANTIZE"}
    tensor = graph.tensors[widened.get(index, index)]
    return np.empty(0) if tensor.data is None else tensor.constant()
