"""What inference made of a frame. It travels with that frame."""

from __future__ import annotations

from dataclasses import dataclass

from posedemo.frame import Frame
from posedemo.geometry import Array, Transform
from posedemo.pose import Pose


@dataclass(frozen=True, eq=False)
class Heatmaps:
    logits: Array  # [rows, columns, joints]; a sigmoid gives the score
    names: tuple[str, ...]
    to_frame: Transform  # from the grid, where the first cell's centre is (0.5, 0.5)


@dataclass(frozen=True, eq=False)
class Result:
    frame: Frame
    poses: list[Pose]
    heatmaps: Heatmaps | None = None
    network_input: Array | None = None  # the input tensor as RGB uint8; fetched only for the input view
    to_input: Transform | None = None  # from the frame to `network_input`
    prepare_ms: float = 0.0
    inference_ms: float = 0.0
    decode_ms: float = 0.0
