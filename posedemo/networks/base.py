"""What every family of models offers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import cv2
import numpy as np

from posedemo.config import InferenceConfig
from posedemo.errors import ModelError
from posedemo.frame import Frame
from posedemo.geometry import Array, Size, Transform, taken_box
from posedemo.graph import Graph, Tensor
from posedemo.pose import Pose
from posedemo.update import Heatmaps

_LONGEST_WARP_PX = 32000  # OpenCV's warp counts in 16 bits


@dataclass(frozen=True, eq=False)
class Stage:
    """One graph, and how pixels become its input."""

    graph: Graph
    black: float  # the real values that pixels 0 and 255 become
    white: float
    smear: bool = False  # beyond the frame, its edge goes on in place of black

    @property
    def size(self) -> Size:
        return self.graph.input.size

    @cached_property
    def _levels(self) -> Array:
        return self.graph.input.stored(np.linspace(self.black, self.white, 256))

    def fill(self, tensor: Array, frame: Frame, to_input: Transform) -> None:
        """The CPU's twin of shaders/compute/prepare.comp."""
        image = frame.image
        assert image is not None
        left, top, right, bottom = taken_box(to_input, frame.size)
        image, to_input = image[top:bottom, left:right], Transform.shift(left, top).then(to_input)
        if (step := max(frame.size) // _LONGEST_WARP_PX + 1) > 1:
            image, to_input = image[::step, ::step], Transform.zoom(step, step).then(to_input)
        by_index = Transform.shift(0.5, 0.5).then(to_input).then(Transform.shift(-0.5, -0.5))
        border = cv2.BORDER_REPLICATE if self.smear else cv2.BORDER_CONSTANT
        pixels = cv2.warpAffine(image, by_index.matrix[:2], self.size, borderMode=border)
        if tensor.dtype == np.float32:  # the same as the table, in a third of the time
            cv2.addWeighted(pixels, (self.white - self.black) / 255, pixels, 0, self.black, tensor, cv2.CV_32F)
        else:
            cv2.LUT(pixels, self._levels, tensor)

    def as_picture(self, values: Array) -> Array:
        levels = (values[0] - self.black) * (255 / (self.white - self.black))
        picture: Array = np.rint(levels).clip(0, 255).astype(np.uint8)
        return picture


# Runs a stage, by its number, on the frame as the transform maps it, and returns the graph's outputs.
Run = Callable[[int, Transform], list[Array]]


@dataclass(frozen=True)
class Estimate:
    poses: list[Pose]  # in the frame's pixels, best first
    heatmaps: Heatmaps | None = None
    hint: Transform | None = None  # where to look in the next frame


class Network(Protocol):
    family: str
    stages: Sequence[Stage]
    one_person: bool
    follows: bool  # gives hints, so frames have to come one after the other

    def estimate(self, run: Run, size: Size, hint: Transform | None, config: InferenceConfig) -> Estimate: ...


@dataclass(frozen=True)
class Aim:
    """Whom a closeup is to show."""

    expected: Pose
    others: Sequence[Pose] = ()
    hint: Transform | None = None  # from this person's last closeup


@dataclass(frozen=True)
class Closeup:
    """What a crop around one person shows. There is always a pose, also where there is nobody."""

    pose: Pose
    evidence: float  # from 0 to 1, that it is a person; on one scale for every family
    heatmaps: Heatmaps | None = None
    hint: Transform | None = None  # the next crop, where the network knows better than the pose does


@runtime_checkable
class Follower(Network, Protocol):
    """A one-person network, in both of the roles that --follow can give it."""

    names: tuple[str, ...]

    def as_follower(self) -> Follower:
        """In the form that serves best for closeups."""

    def find(self, run: Run, size: Size, config: InferenceConfig) -> Estimate:
        """As many people as it can make out in the whole frame."""

    def closeup(self, run: Run, size: Size, aim: Aim) -> Closeup: ...


def takes_pictures(graph: Graph) -> bool:
    shape = graph.input.shape if len(graph.inputs) == 1 else ()
    return len(shape) == 4 and (shape[0], shape[3]) == (1, 3) and min(shape) > 0


def pixel_range(tensor: Tensor, otherwise: tuple[float, float]) -> tuple[float, float]:
    """A quantized input spans just the pixels' range."""
    return tensor.range if tensor.quantized else otherwise


def sigmoid(logits: Array) -> Array:
    scores: Array = 0.5 + 0.5 * np.tanh(logits * 0.5)  # unlike exp, tanh cannot overflow
    return scores


def heatmaps_over(logits: Array, names: tuple[str, ...], size: Size, to_input: Transform) -> Heatmaps:
    """Heatmaps whose cells tile the whole input."""
    cells = Transform.zoom(size.width / logits.shape[1], size.height / logits.shape[0])
    return Heatmaps(logits, names, cells.then(to_input.inverse()))


def refuse_input_size(settings: InferenceConfig, family: str) -> None:
    if settings.input_size:
        raise ModelError(f"{family}'s input size is fixed. Leave out --input-size.")
