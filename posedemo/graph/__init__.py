"""This package holds a TFLite graph as plain data, whether it was read from a file or from a live interpreter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from mmap import mmap
from typing import Any, NamedTuple

import numpy as np

from posedemo.errors import ModelError
from posedemo.geometry import Array, Size

# These numbers are those of the file format.
SAME = 0
VALID = 1
NO_ACTIVATION = 0
RELU = 1
RELU_N1_TO_1 = 2
RELU6 = 3
CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_INTEGERS = {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"}
PLAIN_DTYPES = {"float16", "float32", "float64", "bool", *_INTEGERS}  # NumPy holds these types as they are stored.


class Npu(NamedTuple):
    """This names an NPU and its delegate library.

    Its compiler turns a network into custom operators that only that delegate can run.
    """

    name: str
    library: str


NPUS = {  # The keys are the names of the custom operators.
    "edgetpu-custom-op": Npu("the Edge TPU", "libedgetpu.so.1"),
    "ethos-u": Npu("Arm's Ethos-U", "libethosu_delegate.so"),
    "NeutronGraph": Npu("NXP's Neutron", "libneutron_delegate.so"),
    "vsi-npu": Npu("VeriSilicon's NPU", "libvx_delegate.so"),
}


@dataclass(frozen=True, eq=False)
class Quantization:
    """This is a tensor's affine quantization: a stored q means (q - zero) * scale. Several scales run along `axis`."""

    scale: Array
    zero: Array
    axis: int = 0


@dataclass(frozen=True, eq=False)
class Sparsity:
    """This describes how a sparse constant is stored, in TFLite's format."""

    order: tuple[int, ...]
    block_map: tuple[int, ...]
    levels: tuple[int | tuple[Array, Array], ...]  # Each level is a dense size, or CSR segments and indices.


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor has a shape and a type, and has data if it is a constant."""

    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    quantization: Quantization | None = None
    data: Array | None = None  # These are a constant's values as stored, in a flat array.
    sparsity: Sparsity | None = None

    @property
    def size(self) -> Size:
        return Size(self.shape[2], self.shape[1])

    @property
    def quantized(self) -> bool:
        return self.quantization is not None and self.dtype in _INTEGERS

    @property
    def range(self) -> tuple[float, float]:
        """Returns the lowest and the highest real value that the tensor can hold."""
        if not self.quantized:
            return -np.inf, np.inf
        limits = np.iinfo(self.dtype)
        low, high = self.dequantize(np.array([limits.min, limits.max])).tolist()
        return low, high

    def dequantize(self, stored: Array) -> Array:
        """Returns the real values that `stored` stands for, as a float32 copy."""
        values = stored.astype(np.float32)
        if self.quantization and self.quantized:
            along = [-1 if axis == self.quantization.axis else 1 for axis in range(values.ndim)]
            if values.ndim == 1 or self.quantization.scale.size == 1:  # Some biases name an axis that they lack.
                along = [-1] * min(values.ndim, 1)
            values -= self.quantization.zero.astype(np.float32).reshape(along)
            values *= self.quantization.scale.reshape(along)
        return values

    def quantize(self, real: Array) -> Array:
        if self.quantization and self.quantized:
            real = real / self.quantization.scale[0] + self.quantization.zero[0]
        if self.dtype in _INTEGERS:
            limits = np.iinfo(self.dtype)
            real = np.clip(np.rint(real), limits.min, limits.max)
        return real.astype(self.dtype, copy=False)

    def constant(self) -> Array:
        """Returns a constant's real values, as a dense array of its shape."""
        return self.dequantize(self.dense())

    def dense(self) -> Array:
        """Returns a constant's stored values, as a dense array of its shape."""
        assert self.data is not None
        if self.dtype not in PLAIN_DTYPES:
            raise ModelError(f"The model has a constant of a type, {self.dtype}, that posedemo cannot compute with.")
        return _densify(self.data, self.shape, self.sparsity)


@dataclass(frozen=True, eq=False)
class Operator:
    """An operator is one node of a graph, which names its inputs and outputs by their tensor indices."""

    name: str  # This is a built-in name such as CONV_2D, or a custom operator's own.
    inputs: tuple[int, ...]  # An optional input that is left out is -1.
    outputs: tuple[int, ...]
    options: dict[str, Any] = field(default_factory=dict)  # The keys are the schema's names, such as StrideW.
    options_table: str = ""  # This is the schema's name for the options, such as Conv2DOptions.
    custom: bytes | None = None  # These are a custom operator's options.
    version: int = 1


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph is one TFLite subgraph, with its operators in the order in which they run."""

    tensors: Sequence[Tensor]
    operators: Sequence[Operator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    # This is only written. A file's own metadata is not read.
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    # This is the file that it was read from. replace() leaves it out, so an edited graph is written anew.
    file: bytes | mmap | None = field(default=None, init=False, repr=False)

    @property
    def input(self) -> Tensor:
        return self.tensors[self.inputs[0]]

    @property
    def quantized(self) -> bool:
        return any(self.tensors[op.outputs[0]].quantized for op in self.operators if op.name in CONVOLUTIONS)

    @property
    def calls_subgraphs(self) -> bool:
        """Says whether it calls other subgraphs.

        Such a graph runs only as stored, since the writer writes one graph.
        """
        return any(name.endswith("SubgraphIndex") for op in self.operators for name in op.options)

    @property
    def npu(self) -> Npu | None:
        """Returns the NPU that the graph is compiled for, if any."""
        return next((NPUS[op.name] for op in self.operators if op.name in NPUS), None)

    @property
    def sorts_outputs(self) -> bool:
        """Says whether it sorts candidates by score, so that the slightest rounding can reorder its output's rows."""
        return any(op.name.startswith(("TOPK", "NON_MAX_SUPPRESSION")) for op in self.operators)


def window_span(size: int, kernel: int, stride: int, dilation: int, padding: int) -> tuple[int, int]:
    """Returns how many outputs a sliding window gives along one side, and the padding before the first."""
    reach = (kernel - 1) * dilation + 1
    count = (size + stride - (1 if padding == SAME else reach)) // stride
    return count, max(0, (count - 1) * stride + reach - size) // 2


def _densify(values: Array, shape: tuple[int, ...], sparsity: Sparsity | None) -> Array:
    if sparsity is None:
        return values.reshape(shape)
    # Walk the levels of the storage tree, keeping every node's coordinate on each level so far.
    coordinates = np.zeros((1, 0), np.int64)
    for level in sparsity.levels:
        if isinstance(level, int):
            counts = np.full(len(coordinates), level)
            indices = np.tile(np.arange(level), len(coordinates))
        else:
            counts = np.diff(level[0].astype(np.int64))
            indices = level[1]
        coordinates = np.column_stack([np.repeat(coordinates, counts, axis=0), indices])
    by_dimension = coordinates[:, np.argsort(sparsity.order)].T
    for block, dimension in enumerate(sparsity.block_map, len(shape)):
        block_size = sparsity.levels[sparsity.order.index(block)]
        assert isinstance(block_size, int)
        by_dimension[dimension] = by_dimension[dimension] * block_size + by_dimension[block]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(by_dimension[: len(shape)])] = values.ravel()
    return dense
