"""Turns one operator into dispatches: a shader, its parameters, and its weights in the shader's order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from posedemo.delegates.gles.support import ARITHMETIC, CLAMPS, POOLS, shape_of, slices, texels
from posedemo.delegates.gles.variants import Variant
from posedemo.geometry import Array
from posedemo.graph import CONVOLUTIONS, RELU, RELU6, RELU_N1_TO_1, Operator, Tensor, window_span

_MOST_GROUPS = 65535
_LANES = 8  # invocations that read side by side
_LARGEST = 3e38
_ACTIVATIONS = {RELU: (0.0, _LARGEST), RELU_N1_TO_1: (-1.0, 1.0), RELU6: (0.0, 6.0)}


@dataclass(frozen=True, eq=False)
class Step:
    """One dispatch."""

    operator: str
    shader: str
    result: Tensor
    sources: tuple[Tensor, ...] = ()
    defines: dict[str, int] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    weights: Array | None = None  # [texels, 4]
    tiles: int = 0  # invocations, where that is not one for each texel of the result
    multiply_adds: int = 0

    def groups(self, variant: Variant) -> tuple[int, int, int]:
        count = _ceil(self.tiles or texels(self.result), variant.group)
        rows = _ceil(count, _MOST_GROUPS)
        return _ceil(count, rows), rows, 1

    @property
    def uniforms(self) -> dict[str, Any]:
        shapes = zip(("result_shape", "a_shape", "b_shape"), (self.result, *self.sources), strict=False)
        return {
            "limits": (-_LARGEST, _LARGEST),
            **{name: shape_of(t) for name, t in shapes},
            **self.parameters,
        }


def lower(op: Operator, inputs: list[Any], result: Tensor, variant: Variant) -> Iterator[Step]:
    """`inputs` are the operator's tensors, with None for one left out."""
    source, o = inputs[0], op.options
    low, high = _ACTIVATIONS.get(
        {"RELU": RELU, "RELU6": RELU6}.get(op.name, o.get("FusedActivationFunction", 0)),
        (-_LARGEST, _LARGEST),
    )
    # The quantized range is where a converted model's ReLU6 hides.
    limits = {"limits": (max(low, result.range[0]), min(high, result.range[1]))}
    step = Step(op.name, "rearrange", result, (source,), {op.name: 1}, limits)

    if op.name in CONVOLUTIONS:
        yield _convolution(step, op, inputs, variant)
    elif op.name in ARITHMETIC:
        yield replace(step, shader="elementwise", sources=tuple(inputs))
    elif op.name in CLAMPS or (op.name == "CONCATENATION" and len(inputs) == 1):
        yield replace(step, shader="elementwise", defines={})
    elif op.name == "LOGISTIC":
        yield replace(step, shader="elementwise")
    elif op.name in POOLS:
        yield replace(step, shader="pool", parameters=limits | _window(o, source, o["FilterWidth"], o["FilterHeight"]))
    elif op.name == "RESIZE_BILINEAR":
        yield replace(step, shader="resize", parameters=limits | _sampling(o, source, result))
    elif op.name == "PAD":
        height, width, channels = [0, 0, *inputs[1].constant()[:, 0].astype(int).tolist()][-3:]
        yield replace(step, parameters=limits | {"offset": (width, height, channels)})
    elif op.name == "CONCATENATION":
        yield from _concatenation(step, inputs, o["Axis"] % len(result.shape))
    else:  # RESHAPE and DEPTH_TO_SPACE
        yield replace(step, parameters=limits | {"block": o.get("BlockSize", 1)})


def _ceil(count: int, unit: int) -> int:
    return -(-count // unit)


def _padded(values: Array, *units: int) -> Array:
    return np.pad(values, [(0, -side % unit) for side, unit in zip(values.shape, units, strict=True)])


def _window(options: dict[str, Any], source: Tensor, width: int, height: int) -> dict[str, Any]:
    stride = options["StrideW"], options["StrideH"]
    dilation = options.get("DilationWFactor", 1), options.get("DilationHFactor", 1)
    sides = zip(source.size, (width, height), stride, dilation, strict=True)
    padding = options.get("PadBefore") or tuple(window_span(*side, options["Padding"])[1] for side in sides)
    return {"kernel": (width, height), "stride": stride, "dilation": dilation, "padding": padding}


def _sampling(options: dict[str, Any], source: Tensor, result: Tensor) -> dict[str, Any]:
    before, after = np.array(source.size), np.array(result.size)
    corners = (after > 1) & bool(options["AlignCorners"])
    scale = (before - corners) / (after - corners)
    offset = (scale - 1) / 2 * bool(options["HalfPixelCenters"])
    return {"scale": tuple(scale.tolist()), "offset": tuple(offset.tolist())}


def _concatenation(step: Step, parts: list[Tensor], axis: int) -> Iterator[Step]:
    """Two at a time, so that any number of parts stays within four image units."""
    joined = parts[0]
    for count, part in enumerate(parts[1:], 2):
        shape = tuple(side + part.shape[axis] * (at == axis) for at, side in enumerate(joined.shape))
        result = step.result if count == len(parts) else Tensor(step.result.name, shape)
        offset = tuple(whole - own for whole, own in zip(shape_of(result), shape_of(part), strict=True))
        yield replace(step, result=result, sources=(joined, part), parameters=step.parameters | {"offset": offset})
        joined = result


def _convolution(step: Step, op: Operator, inputs: list[Any], variant: Variant) -> Step:
    source, weights = inputs[0], inputs[1].constant()
    width, height, channels = shape_of(step.result)
    bias = inputs[2].constant() if len(inputs) > 2 and inputs[2] else np.zeros(channels, np.float32)
    window = _window(op.options, source, weights.shape[2], weights.shape[1])
    step = replace(step, parameters=step.parameters | window, multiply_adds=width * height * weights.size)
    depth = source.shape[3]

    if op.name == "DEPTHWISE_CONV_2D" and channels == depth:
        tile = min(variant.tile_pixels, 4)
        rows = _padded(np.vstack([bias, weights.reshape(-1, channels)]), 1, 4)
        along_x = {f"{name.upper()}_X": window[name][0] for name in ("kernel", "stride", "dilation")}
        return replace(
            step,
            shader="depthwise",
            defines={"TILE_PIXELS": tile, **along_x},
            weights=rows.reshape(len(rows), -1, 4).transpose(1, 0, 2).reshape(-1, 4),
            tiles=_ceil(width, tile) * height * slices(channels),
        )
    if op.name == "DEPTHWISE_CONV_2D":  # a depth multiplier is rare: spell it out as a full convolution
        reads = np.arange(channels)[:, None] // (channels // depth) == np.arange(depth)
        weights = weights[0].transpose(2, 0, 1)[..., None] * reads[:, None, None, :]

    pointwise = (window["kernel"], window["stride"], source.size) == ((1, 1), (1, 1), step.result.size)
    unroll = variant.unroll if pointwise else 1
    tile_channels = 4 * variant.tile_slices
    matrices = _padded(weights.reshape(channels, -1, depth), tile_channels, 1, 4 * unroll)
    count = len(matrices) // tile_channels
    # [tile, slice, channel, tap and input slice, input channel] to [tile, tap and input slice, slice, input, channel]
    matrices = matrices.reshape(count, variant.tile_slices, 4, -1, 4).transpose(0, 3, 1, 4, 2)
    return replace(
        step,
        shader="convolution",
        defines={
            "POINTWISE": int(pointwise),
            "TILE_PIXELS": variant.tile_pixels,
            "TILE_SLICES": variant.tile_slices,
            "UNROLL": unroll,
            "LANES": _LANES,
        },
        weights=np.hstack([_padded(bias, tile_channels).reshape(count, -1), matrices.reshape(count, -1)]).reshape(
            -1, 4
        ),
        tiles=_ceil(width * height, variant.tile_pixels * _LANES) * _LANES * count,
    )
