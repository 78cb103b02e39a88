"""This module writes a graph as a .tflite file in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from mmap import mmap
from typing import Any

import flatbuffers
import numpy as np
import tflite

from posedemo.errors import ModelError
from posedemo.graph import Graph, Operator, Tensor, schema

_BYTES_PER_TENSOR = 500  # This usually covers its name and shape, and its share of the operators.


def write_graph(graph: Graph) -> bytes:
    return bytes(graph.file) if graph.file else _Writer(graph).model()


def tensors_in_file(graph: Graph, file: bytes | mmap) -> list[Tensor]:
    """Returns the graph's tensors with their constants as views of its written file, so that memory holds them once."""
    model = tflite.Model.GetRootAs(file)
    subgraph = model.Subgraphs(0)
    tensors = list(graph.tensors)
    for index, tensor in enumerate(tensors):
        if tensor.data is not None and tensor.data.size:
            stored = model.Buffers(subgraph.Tensors(index).Buffer()).DataAsNumpy()
            tensors[index] = replace(tensor, data=stored.view(tensor.data.dtype).reshape(tensor.data.shape))
    return tensors


class _Writer:
    """This builds the flatbuffer of one model."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        # A builder that has to grow doubles its buffer, and holds both for a moment.
        weight_bytes = sum(tensor.data.nbytes for tensor in graph.tensors if tensor.data is not None)
        self._builder = flatbuffers.Builder(weight_bytes + _BYTES_PER_TENSOR * len(graph.tensors))
        self._buffers = [self._table("Buffer")]  # The first buffer is empty by convention.

    def model(self) -> bytes:
        graph = self._graph
        codes = list(dict.fromkeys(_code_of(op) for op in graph.operators))
        subgraph = self._table(
            "SubGraph",
            Tensors=[self._tensor(tensor) for tensor in graph.tensors],
            Operators=[self._operator(op, codes.index(_code_of(op))) for op in graph.operators],
            Inputs=_ints(graph.inputs),
            Outputs=_ints(graph.outputs),
        )
        model = self._table(
            "Model",
            Version=3,
            OperatorCodes=[self._code(*code) for code in codes],
            Subgraphs=[subgraph],
            Metadata=[self._metadata(name, value) for name, value in graph.metadata.items()] or None,
            Buffers=self._buffers,
        )
        self._builder.Finish(model, b"TFL3")
        return bytes(self._builder.Output())

    def _table(self, kind: str, **fields: Any) -> int:
        """Writes a table of scalars, strings, arrays and lists of tables. A field that is None is left out."""
        ready = {name: self._value(value) for name, value in fields.items() if value is not None}
        module = schema.module(kind)
        getattr(module, f"{kind}Start")(self._builder)
        for name, value in ready.items():
            getattr(module, f"{kind}Add{name}")(self._builder, value)
        return int(getattr(module, f"{kind}End")(self._builder))

    def _value(self, value: Any) -> Any:
        if isinstance(value, str | bytes):
            return self._builder.CreateString(value)
        if isinstance(value, np.ndarray):
            self._builder.Prep(16, value.nbytes)  # Kernels read weights in place, with aligned loads.
            return self._builder.CreateNumpyVector(value)
        if isinstance(value, list):
            self._builder.StartVector(4, len(value), 4)
            for offset in reversed(value):
                self._builder.PrependUOffsetTRelative(offset)
            return self._builder.EndVector()
        return value

    def _metadata(self, name: str, value: bytes) -> int:
        self._buffers.append(self._table("Buffer", Data=np.frombuffer(value, np.uint8)))
        return self._table("Metadata", Name=name, Buffer=len(self._buffers) - 1)

    def _code(self, name: str, custom: bool, version: int) -> int:
        code = getattr(tflite.BuiltinOperator, "CUSTOM" if custom else name, None)
        if code is None:
            raise ModelError(f"The model has an operator, {name}, that is too new to rewrite.")
        return self._table(
            "OperatorCode",
            BuiltinCode=code,
            DeprecatedBuiltinCode=min(code, 127),
            CustomCode=name if custom else None,
            Version=version,
        )

    def _tensor(self, tensor: Tensor) -> int:
        dtype = getattr(tflite.TensorType, tensor.dtype.upper(), None)
        if dtype is None:
            raise ModelError(f"The model has a tensor of an unknown {tensor.dtype}: it is damaged, or too new.")
        quantization = None
        sparsity = None
        if q := tensor.quantization:
            quantization = self._table(
                "QuantizationParameters",
                Scale=q.scale.astype(np.float32),
                ZeroPoint=q.zero.astype(np.int64),
                QuantizedDimension=q.axis,
            )
        if s := tensor.sparsity:
            sparsity = self._table(
                "SparsityParameters",
                TraversalOrder=_ints(s.order),
                BlockMap=_ints(s.block_map),
                DimMetadata=[self._level(level) for level in s.levels],
            )
        if tensor.data is not None:
            self._buffers.append(self._table("Buffer", Data=tensor.data.ravel().view(np.uint8)))
        return self._table(
            "Tensor",
            Name=tensor.name,
            Shape=_ints(tensor.shape),
            Type=dtype,
            Buffer=0 if tensor.data is None else len(self._buffers) - 1,
            Quantization=quantization,
            Sparsity=sparsity,
        )

    def _level(self, level: Any) -> int:
        if isinstance(level, int):
            return self._table("DimensionMetadata", DenseSize=level)
        return self._table(
            "DimensionMetadata",
            Format=tflite.DimensionType.SPARSE_CSR,
            ArraySegmentsType=tflite.SparseIndexVector.Int32Vector,
            ArraySegments=self._table("Int32Vector", Values=_ints(level[0])),
            ArrayIndicesType=tflite.SparseIndexVector.Int32Vector,
            ArrayIndices=self._table("Int32Vector", Values=_ints(level[1])),
        )

    def _operator(self, op: Operator, code_index: int) -> int:
        return self._table(
            "Operator",
            OpcodeIndex=code_index,
            Inputs=_ints(op.inputs),
            Outputs=_ints(op.outputs),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, op.options_table or "NONE"),
            BuiltinOptions=self._table(op.options_table, **op.options) if op.options_table else None,
            CustomOptions=np.frombuffer(op.custom, np.uint8) if op.custom else None,
        )


def _code_of(op: Operator) -> tuple[str, bool, int]:
    return op.name, op.custom is not None, op.version


def _ints(values: Sequence[int]) -> Any:
    return np.array(values, np.int32)
