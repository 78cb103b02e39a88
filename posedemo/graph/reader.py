"""This module reads .tflite files, and refuses damaged ones before a runtime can crash on them."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from mmap import mmap
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from posedemo.errors import ModelError
from posedemo.graph import PLAIN_DTYPES, Graph, Operator, Quantization, Sparsity, Tensor, schema
from posedemo.graph.checks import check

MAX_MODEL_BYTES = 10**9


def read_file(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise ModelError(f"{path} is not a file. Name a .tflite model.")
        size = path.stat().st_size
        if size > MAX_MODEL_BYTES:
            raise ModelError(f"{path} is {size / 1e9:.1f} GB, and the limit for a model is 1 GB.")
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot read the model {path}: {error.strerror}.") from error


def graphs_in(content: bytes | mmap, name: str) -> list[list[Graph]]:
    """Returns the subgraphs of each model in a file. A .tflite file holds one model, and a .task bundle several."""
    # A .tflite with metadata ends in a zip archive too.
    is_bundle = b"PK\x03\x04" in content[:8] or name.lower().endswith(".task")
    if content[4:8] == b"TFL3" or not is_bundle:
        return [read_graphs(content, name)]
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as bundle:
            members = [member for member in bundle.infolist() if member.filename.endswith(".tflite")]
            if not members or sum(member.file_size for member in members) > MAX_MODEL_BYTES:
                raise ModelError(
                    f"{name} is an archive with {'over 1 GB of models' if members else 'no .tflite file'}."
                )
            return [read_graphs(bundle.read(member), f"{member.filename} in {name}") for member in members]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ModelError(f"{name} is damaged or cut short. Copy or download it again.") from error


def read_graphs(content: bytes | mmap, name: str) -> list[Graph]:
    """Returns every subgraph of a model. The first is the one that runs."""
    if not content:
        raise ModelError(f"{name} is empty. Copy or download it again.")
    if content[4:8] != b"TFL3":
        if name.lower().endswith((".onnx", ".pdmodel", ".xml")):
            raise ModelError(f"{name} is not a TFLite model. Make one of it: posedemo models convert FILE OUT.tflite")
        begins = content[:24].decode("ascii", "replace")
        raise ModelError(f"{name} is not a TFLite model: it begins with {begins!a}.")
    try:
        model = tflite.Model.GetRootAs(content)
        codes = [_code(code) for code in _vector_items(model, "OperatorCodes")]
        buffers = [_buffer(buffer, content) for buffer in _vector_items(model, "Buffers")]
        graphs = [_graph(subgraph, codes, buffers) for subgraph in _vector_items(model, "Subgraphs")]
        object.__setattr__(graphs[0], "file", content)
    except (struct.error, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ModelError(f"{name} is damaged or cut short. Copy or download it again.") from error
    return graphs


def _vector_items(table: Any, field: str) -> list[Any]:
    length = getattr(table, f"{field}Length")()
    if length > 1_000_000:
        raise ValueError("a length that no model has")
    return [getattr(table, field)(index) for index in range(length)]


def _array(table: Any, field: str) -> Any:
    return np.empty(0, np.uint8) if getattr(table, f"{field}IsNone")() else getattr(table, f"{field}AsNumpy")()


def _numbers(table: Any, field: str) -> tuple[int, ...]:
    return tuple(_array(table, field).tolist())


def _union(kind: str, table: Any) -> Any:
    member = getattr(tflite, kind)()
    member.Init(table.Bytes, table.Pos)
    return member


def _text(raw: bytes | None) -> str:
    return "".join(c if c.isprintable() else "?" for c in (raw or b"").decode(errors="replace"))


def _code(code: Any) -> tuple[str, bool, int]:
    """Returns an operator code's name, whether it is custom, and its version."""
    name = schema.operator_name(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()))
    return _text(code.CustomCode()) if name == "CUSTOM" else name, name == "CUSTOM", code.Version()


def _buffer(buffer: Any, content: bytes | mmap) -> Any:
    if buffer.Offset() > 1:  # Large models keep their weights behind the flatbuffer.
        return np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset())
    return _array(buffer, "Data")


def _graph(subgraph: Any, codes: list[tuple[str, bool, int]], buffers: list[Any]) -> Graph:
    tensors = [_tensor(tensor, buffers[tensor.Buffer()]) for tensor in _vector_items(subgraph, "Tensors")]
    operators = [_operator(op, *codes[op.OpcodeIndex()]) for op in _vector_items(subgraph, "Operators")]
    graph = Graph(tensors, operators, _numbers(subgraph, "Inputs"), _numbers(subgraph, "Outputs"))
    check(graph)
    return graph


def _tensor(tensor: Any, raw: Any) -> Tensor:
    dtype = schema.DTYPES.get(tensor.Type(), f"type {tensor.Type()}")
    shape = _numbers(tensor, "Shape")
    quantization = None
    sparsity = None
    data = None
    table = tensor.Quantization()
    if table and table.ScaleLength():
        zero = _array(table, "ZeroPoint") if table.ZeroPointLength() else np.zeros(1, np.int64)
        quantization = Quantization(_array(table, "Scale"), zero, table.QuantizedDimension())
    if table := tensor.Sparsity():
        levels = tuple(_level(level) for level in _vector_items(table, "DimMetadata"))
        sparsity = Sparsity(_numbers(table, "TraversalOrder"), _numbers(table, "BlockMap"), levels)
    if raw.size:
        data = raw.view(dtype) if dtype in PLAIN_DTYPES else raw
    return Tensor(_text(tensor.Name()), shape, dtype, quantization, data, sparsity)


def _level(level: Any) -> Any:
    if level.Format() == tflite.DimensionType.DENSE:
        return level.DenseSize()
    return tuple(
        _union(schema.INDEX_VECTORS[getattr(level, f"{field}Type")()], getattr(level, field)()).ValuesAsNumpy()
        for field in ("ArraySegments", "ArrayIndices")
    )


def _operator(op: Any, name: str, custom: bool, version: int) -> Operator:
    kind = ""
    options = {}
    if op.BuiltinOptions() and op.BuiltinOptionsType() and op.BuiltinOptionsType() in schema.OPTION_TABLES:
        kind = schema.OPTION_TABLES[op.BuiltinOptionsType()]
        table = _union(kind, op.BuiltinOptions())
        for field in schema.fields(kind):
            options[field] = _array(table, field) if hasattr(table, f"{field}AsNumpy") else getattr(table, field)()
    custom_options = _array(op, "CustomOptions").tobytes() if custom else None
    return Operator(name, _numbers(op, "Inputs"), _numbers(op, "Outputs"), options, kind, custom_options, version)
