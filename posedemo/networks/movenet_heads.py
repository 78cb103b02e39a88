"""This module replaces the decoding at the end of MoveNet SinglePose's graph, which finds only the main person.

The graph has four heads: people's centres, each joint's heatmap, the regression from a centre to its joints, and
offsets within a cell. The last two are read at a few cells only, so they are computed here, at just those.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from posedemo.errors import ModelError
from posedemo.geometry import Array, Size
from posedemo.graph import NO_ACTIVATION, RELU, RELU6, SAME, Graph, Operator
from posedemo.graph.rewrite import resized, with_outputs
from posedemo.networks.base import Stage, sigmoid
from posedemo.networks.cell_map import CellMap, Search, Summary

JOINT_SEARCH = Search(1, Summary.CELL_MAXIMA)  # Decoding looks for the joints' logits that pass a threshold.
_JOINTS = np.arange(17)
_DISTANCE_BIAS_CELLS = 1.8  # As in the graph, a score is divided by this plus its distance from the expected position.
_MIN_LOGIT = -4.0  # Heatmap cells below this logit are ignored.
_MIN_SCORE = float(sigmoid(np.array(_MIN_LOGIT)))
_MAX_CENTRES = 6
# Each joint is likely to lie within this fraction of the input from its expected position.
_JOINT_TOLERANCE = np.array([3] * 7 + [5, 5, 8, 8, 3, 3, 4, 4, 6, 6]) / 48
_PRIOR_FLOOR = 0.01  # This fraction of a score is left far from the expected position.
_RANGES = {NO_ACTIVATION: (-np.inf, np.inf), RELU: (0, np.inf), RELU6: (0, 6)}
_ARITHMETIC = {"ADD": operator.add, "SUB": operator.sub, "MUL": operator.mul, "DIV": operator.truediv}
_COARSEST_STRIDE_PX = 32
_SQUARE = np.ones((3, 3), np.uint8)
_WINDOW_OFFSETS = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)


@dataclass(frozen=True, eq=False)
class _Head:
    """A head is a 3x3 depthwise convolution, then a pointwise one with a ReLU, then a pointwise one without."""

    window: Array  # [9, channels]
    hidden_weights: Array
    bias: Array  # This combines the biases of the first two layers.
    ceiling: float
    output_weights: Array
    output_bias: Array


class MoveNetHeads:
    """This decodes MoveNet's heads, and picks the person who best matches an expected pose.

    `stage` gives the logits of the centres and of the joints, and the features that all four heads read.

    A position is the complex number x + iy, in cells. A network leaves the processor's caches cold, and each NumPy call
    then costs far more than its arithmetic. So there are few calls, and each serves all the people.
    """

    def __init__(self, stage: Stage, regression: _Head, offsets: _Head) -> None:
        self.stage = stage
        self._regression = regression
        self._offsets = offsets
        grid = stage.graph.tensors[stage.graph.outputs[0]].size
        self.grid = grid
        cells = np.mgrid[: grid.height, : grid.width].reshape(2, -1, 1)
        self._positions = (cells[1] + 1j * cells[0]).ravel().astype(np.complex64)
        self._from_middle = abs(self._positions - complex(*grid) / 2) + _DISTANCE_BIAS_CELLS
        around = cells + _WINDOW_OFFSETS
        self._neighbours = np.ravel_multi_index(tuple(around), grid[::-1], mode="clip")
        self._inside = np.float32(1) * (self._positions[self._neighbours] == around[1] + 1j * around[0])
        self._tolerance_cells = (_JOINT_TOLERANCE * grid.height * np.sqrt(2)).astype(np.float32)
        self._last = np.tile(np.subtract(grid, 1), 17)

    def narrowed(self) -> MoveNetHeads:
        """Returns heads whose input is one coarsest cell narrower, since a person seldom fills a square."""
        graph = self.stage.graph
        width, height = graph.input.size
        try:
            narrow = resized(graph, Size(width - _COARSEST_STRIDE_PX, height))
        except ModelError:
            return self
        return MoveNetHeads(replace(self.stage, graph=narrow), self._regression, self._offsets)

    def decode(self, outputs: list[Array], expected: Array, prior_weights: Array) -> tuple[Array, Array]:
        """Returns the joints' positions and scores, [person, joint], of whoever in each crop is most like `expected`.

        `prior_weights` says how much each expected position counts, from 0 to 1. If all are 0, the person in the middle
        is chosen.
        """
        count = len(expected)
        size = len(self._positions)
        centres, logits, features = map(CellMap.of, outputs)
        first_cells = np.arange(0, count * size, size)[:, None]
        guess = self._regress_joints(centres.whole()[..., 0], features, first_cells, expected, prior_weights)
        # Few cells pass the threshold. The regressed cells are added, so that each joint has a candidate.
        guessed = np.fmin(np.fmax(guess.view(np.float32) + 0.5, 0), self._last).astype(int)
        guessed = (first_cells + guessed[:, 1::2] * self.grid.width + guessed[:, ::2]) * 17 + _JOINTS
        candidates = np.concatenate([logits.above(_MIN_LOGIT), guessed.ravel()])
        cells, joints = np.divmod(candidates, 17)
        people, cells = np.divmod(cells, size)
        owners = people * 17 + joints
        positions = self._positions.take(cells)
        heat = sigmoid(logits.take(candidates))
        deviations = abs(positions - expected.take(owners)) * (prior_weights / self._tolerance_cells).take(owners)
        weighted_scores = (
            heat
            * (np.exp(-deviations * deviations) + _PRIOR_FLOOR)
            / (abs(positions - guess.take(owners)) + _DISTANCE_BIAS_CELLS)
        )
        # Weights are under 1, so this sorts by owner and then by weight. Each owner's last candidate is its best.
        best = (
            (owners + np.fmax(weighted_scores, 0)).argsort().take(np.bincount(owners).cumsum() - 1).reshape(count, 17)
        )
        offsets = self._evaluate_head(self._offsets, features, first_cells, cells.take(best)).diagonal(0, 1, 2)
        return positions.take(best) + offsets, heat.take(best)

    def _regress_joints(
        self, logits: Array, features: CellMap, first_cells: Array, expected: Array, prior_weights: Array
    ) -> Array:
        """Chooses a person's centre in each crop, and returns the rough joint positions regressed from it."""
        centres = sigmoid(logits)
        cells = (centres / self._from_middle).argmax(axis=1, keepdims=True)
        competitors = [_competing_peaks(grid) for grid in centres.reshape(-1, self.grid.height, self.grid.width)]
        max_peaks = max(map(len, competitors))
        if max_peaks:
            cells = cells.repeat(1 + max_peaks, axis=1)
            for row, peaks in zip(cells, competitors, strict=True):
                row[1 : 1 + len(peaks)] = peaks
        guesses: Array = self._positions.take(cells)[..., None] + self._evaluate_head(
            self._regression, features, first_cells, cells
        )
        if not max_peaks:
            return guesses[:, 0]
        similarity = (
            np.exp((abs(guesses - expected[:, None]) / (0.08 * self.grid.height)) ** 2 / -2) @ prior_weights[..., None]
        )
        chosen: Array = (similarity[..., 0] ** 2 * centres.take(first_cells + cells)).argmax(axis=1)
        return guesses[np.arange(len(chosen)), chosen]

    def _evaluate_head(self, head: _Head, features: CellMap, first_cells: Array, cells: Array) -> Array:
        """Evaluates a head at the given cells only, and returns vectors x + iy as [person, cell, joint]."""
        around = features.rows(self._neighbours.take(cells, axis=0) + first_cells[..., None]) * head.window
        hidden = (self._inside.take(cells, axis=0)[..., None, :] @ around)[..., 0, :] @ head.hidden_weights + head.bias
        values: Array = np.minimum(np.maximum(hidden, 0), head.ceiling) @ head.output_weights + head.output_bias
        return values.view(np.complex64)


def _competing_peaks(centres: Array) -> Array:
    """Returns the cells of the highest peaks, or no cells unless there are several peaks."""
    peaks = (centres >= np.maximum(cv2.dilate(centres, _SQUARE), _MIN_SCORE)).ravel().nonzero()[0]
    return peaks[centres.take(peaks).argsort()[-_MAX_CENTRES:]] if len(peaks) > 1 else peaks[:0]


def split_heads(graph: Graph) -> MoveNetHeads | None:
    """Splits the heads off a graph.

    It returns None for an export of another structure, whose own decoding is then used.
    """
    producers = {op.outputs[0]: op for op in graph.operators if op.outputs}

    def channels(index: int) -> tuple[int, ...]:
        return graph.tensors[index].shape[3:]

    logits = {channels(op.inputs[0]): op.inputs[0] for op in graph.operators if op.name == "LOGISTIC"}
    gathered = {
        graph.tensors[op.outputs[0]].shape: op.inputs[0]
        for op in graph.operators
        if op.name == "GATHER_ND" and channels(op.inputs[0]) == (34,)
    }
    in_pairs = {(17, 2), (17, 17, 2)} <= {graph.tensors[index].shape for index in producers}
    if not (in_pairs and {(1,), (17,)} <= set(logits) and set(gathered) == {(1, 34), (17, 34)}):
        return None
    regression, offsets = (_read_head(graph, producers, gathered[shape]) for shape in ((1, 34), (17, 34)))
    if not regression or not offsets or regression[0] != offsets[0]:
        return None
    return MoveNetHeads(
        _without_scaling(with_outputs(graph, [logits[1,], logits[17,], regression[0]])), regression[1], offsets[1]
    )


def _read_head(graph: Graph, producers: dict[int, Operator], tensor: int) -> tuple[int, _Head] | None:
    """Returns the input tensor and the weights of the head that ends in `tensor`, or None if it is no such head."""
    layers = []
    limits = []
    for name, side in (("CONV_2D", 1), ("CONV_2D", 1), ("DEPTHWISE_CONV_2D", 3)):
        op = producers.get(tensor)
        if not op or op.name != name or min(op.inputs) < 0:
            return None
        weights, bias = (_constant_value(graph, index) for index in op.inputs[1:])
        unit_steps = all(op.options[name] == 1 for name in ("StrideW", "StrideH", "DilationWFactor", "DilationHFactor"))
        window_fits = weights.shape[1:3] == (side, side) and (side == 1 or op.options["Padding"] == SAME)
        activation = _RANGES.get(op.options["FusedActivationFunction"])
        if not (unit_steps and window_fits and activation):
            return None
        low, high = graph.tensors[tensor].range  # The range stands in for an activation that a converter dropped.
        limits.append((max(low, activation[0]), min(high, activation[1])))
        layers.append((weights[:, 0, 0].T if side == 1 else weights.reshape(9, -1), bias))
        tensor = op.inputs[0]
    (output_weights, output_bias), (hidden_weights, bias), (window, first_bias) = layers
    if [low == 0 for low, _ in limits] != [False, True, False]:
        return None
    x_first = np.arange(34) ^ 1
    bias = first_bias @ hidden_weights + bias
    return tensor, _Head(
        window, hidden_weights.copy(), bias, limits[1][1], output_weights[:, x_first].copy(), output_bias[x_first]
    )


def _without_scaling(graph: Graph) -> Stage:
    """Drops the first operators, which only scale the pixels. Preparing the input does that at no cost."""
    tensor = graph.inputs[0]
    levels = np.array([0.0, 255.0])
    while len(readers := [op for op in graph.operators if tensor in op.inputs]) == 1:
        (op,) = readers
        is_arithmetic = op.name in _ARITHMETIC and op.inputs[0] == tensor
        # np.unique would import numpy.ma, which takes 0.7 MB.
        operand = set(np.ravel(_constant_value(graph, op.inputs[1])).tolist()) if is_arithmetic else set()
        if len(operand) == 1:
            levels = _ARITHMETIC[op.name](levels, *operand)
        elif op.name not in ("CAST", "QUANTIZE"):
            break
        tensor = op.outputs[0]
    rest = replace(graph, operators=[op for op in graph.operators if tensor not in op.outputs], inputs=(tensor,))
    return Stage(with_outputs(rest, graph.outputs), *levels.tolist())


def _constant_value(graph: Graph, index: int) -> Array:
    """Returns a constant's values, which a float16 export keeps behind a DEQUANTIZE.

    Any other tensor gives an empty array.
    """
    widened = {op.outputs[0]: op.inputs[0] for op in graph.operators if op.name == "DEQUANTIZE"}
    tensor = graph.tensors[widened.get(index, index)]
    return np.empty(0) if tensor.data is None else tensor.constant()
