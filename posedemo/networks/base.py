"""This module defines the interfaces of pose networks, and the roles that one can fill.

A finder is a person detector. A follower is a top-down pose model, which reads a crop around one person. A body network
gives segmentation masks and joints in 3D.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import cv2
import numpy as np

from posedemo.config import InferenceConfig
from posedemo.errors import ModelError
from posedemo.frame import Frame
from posedemo.geometry import Array, Box, ClippedTransform, Size, Transform
from posedemo.graph import Graph, Tensor
from posedemo.networks.cell_map import Search
from posedemo.networks.keypoints import bounding_box
from posedemo.pose import Mask, Pose, Skeleton
from posedemo.update import Heatmaps

_LONGEST_WARP_PX = 32000  # OpenCV's warp keeps coordinates in 16 bits.


@dataclass(frozen=True, eq=False)
class Stage:
    """A stage is one graph of a network, together with the preprocessing that turns pixels into its input."""

    graph: Graph
    black: float  # Black and white are the real values that pixel levels 0 and 255 become.
    white: float
    replicate_border: bool = False  # If set, a crop that leaves the frame repeats the frame's edge.
    border_level: int = 0  # Otherwise it is padded with this level of grey, from 0 to 255.
    scaling_known: bool = True  # If false, black and white are a guess until an engine has tried them on the sample.
    unread_outputs: tuple[int, ...] = ()  # These tensors are computed too, although decoding does not read them.
    takes_crops: bool = False  # It runs on a crop of each person, so a GPU keeps room for a batch of them.
    search: Search | None = None  # If set, decoding searches one output, and reads only parts of each, as CellMaps.

    @cached_property
    def size(self) -> Size:
        return self.graph.input.size

    def for_frames(self, size: Size) -> Stage:
        """Returns the stage to use for frames of this size. Only a stage with a dynamic input returns another."""
        return self

    @cached_property
    def _lookup_table(self) -> Array:
        return self.graph.input.quantize(np.linspace(self.black, self.white, 256))

    @cached_property
    def _xor_mask(self) -> int | None:
        """Returns the bits to flip in a pixel to get its quantized value, or None if that needs the lookup table."""
        if self._lookup_table.itemsize != 1:
            return None
        first, *others = set((self._lookup_table.view(np.uint8) ^ np.arange(256)).tolist())
        return None if others else int(first)

    def fill(self, tensor: Array, frame: Frame, to_input: Transform, scratch: Array | None = None) -> None:
        """Warps the frame into the input tensor on the CPU, as shaders/compute/prepare.comp does on the GPU.

        `scratch` is a uint8 buffer in the tensor's shape.
        """
        image = frame.image
        assert image is not None
        box = to_input.box if isinstance(to_input, ClippedTransform) else None
        to_input = frame.from_image_pixels(to_input)
        if box:
            left, top = (side // frame.reduction for side in box[:2])
            right, bottom = (math.ceil(side / frame.reduction) for side in box[2:])
            image = image[top:bottom, left:right]
            to_input = Transform.translation(left, top).then(to_input)
        step = max(frame.size) // _LONGEST_WARP_PX + 1
        if step > 1:
            image = image[::step, ::step]
            to_input = Transform.scaling(step, step).then(to_input)
        border = cv2.BORDER_REPLICATE if self.replicate_border else cv2.BORDER_CONSTANT
        xor_mask = self._xor_mask
        target = scratch if xor_mask is None else tensor.view(np.uint8)
        pixels = cv2.warpAffine(
            image, to_input.as_opencv, self.size, target, borderMode=border, borderValue=(self.border_level,) * 3
        )
        if xor_mask:
            np.bitwise_xor(pixels, np.uint8(xor_mask), out=pixels)
        elif tensor.dtype == np.float32:  # This gives the same as the lookup table, in a third of the time.
            cv2.addWeighted(pixels, (self.white - self.black) / 255, pixels, 0, self.black, tensor, cv2.CV_32F)
        elif xor_mask is None:
            cv2.LUT(pixels, self._lookup_table, tensor)

    def to_image(self, values: Array) -> Array:
        """Converts an input tensor's real values back into an 8-bit image."""
        levels = (values[0] - self.black) * (255 / (self.white - self.black))
        picture: Array = np.rint(levels).clip(0, 255).astype(np.uint8)
        return picture


class Invoker(Protocol):
    """An invoker runs a stage, named by its index, on the current frame and returns the graph's outputs.

    The transform maps the frame's pixels to the stage's input.
    """

    keeps_heatmaps: bool  # This is set while heatmaps are displayed.

    def __call__(self, stage: int, to_input: Transform, /) -> list[Array]: ...

    def batch(self, stage: int, crops: Sequence[Transform], /) -> list[Any]:
        """Runs the stage on each crop, and stacks the outputs along the first axis. The next call overwrites them.

        They are arrays. A stage that has a `search` may get CellMaps instead, unless heatmaps are kept.
        """


class Role(Enum):
    """A role is a job that a network can do in the pipeline."""

    FINDER = "finder"
    FOLLOWER = "follower"
    BODY = "body"
    ALONE = "alone"  # The network gives poses with no other network's help.


class ScoreThresholds(NamedTuple):
    """These three thresholds calibrate a family's raw scores, so that all models of a role share one scale."""

    minimum: float  # Below this score, nobody is there.
    false_positive: float  # This is the highest score that coats and furniture get.
    confident: float  # From this score on, a detection needs no confirmation.

    def confidence(self, score: float, scale: ScoreThresholds) -> float:
        """Maps a raw score onto `scale`, by linear interpolation between the thresholds."""
        knots = (0, *self, 1)
        values = (0, *scale, 1)
        i = bisect.bisect(self, score)
        return values[i] + (values[i + 1] - values[i]) * (score - knots[i]) / (knots[i + 1] - knots[i])


FINDER_SCALE = ScoreThresholds(0.3, 0.74, 0.85)
FOLLOWER_SCALE = ScoreThresholds(0.3, 0.46, 0.6)


@dataclass(frozen=True)
class FrameEstimate:
    """A frame estimate holds the poses that one network finds in a whole frame."""

    poses: list[Pose]  # These are in the frame's pixels, with the best first.
    heatmaps: Heatmaps | None = None
    hint: Transform | None = None  # This is the crop to use in the next frame.


class Network(Protocol):
    """A network is a model of a known family, with the stages to run and the code that decodes their outputs."""

    family: str
    stages: Sequence[Stage]
    single_person: bool
    gives_hints: bool  # Each frame's crop depends on the last result, so frames have to be run in order.

    def estimate(self, run: Invoker, size: Size, hint: Transform | None, config: InferenceConfig) -> FrameEstimate:
        """Estimates the poses in a frame with no other network's help.

        A network that gives no joints still runs, so that it can be timed and checked.
        """


@dataclass(frozen=True, eq=False)
class Detection:
    """A detection is one person whom a finder reports, as a box and perhaps a pose."""

    box: Box
    score: float  # This is the network's raw score.
    confidence: float  # This is the score calibrated to FINDER_SCALE.
    pose: Pose | None = None  # Only a finder that gives joints sets this.

    @property
    def place(self) -> Pose | Box:
        return self.pose or self.box


@dataclass(frozen=True)
class Detections:
    """This holds a finder's detections in one frame, and its heatmaps if it has any."""

    detections: list[Detection]  # The best comes first.
    heatmaps: Heatmaps | None = None


@runtime_checkable
class Finder(Network, Protocol):
    """A finder is a network that detects people in a whole frame."""

    gives_joints: bool
    has_accurate_joints: bool = False  # Its joints are as accurate as a follower's would be.

    def detect(self, run: Invoker, size: Size, config: InferenceConfig) -> Detections:
        """Returns everybody in the frame, including low-scoring detections for the follower to confirm or reject."""


@dataclass(frozen=True)
class Roi:
    """A region of interest says where one person is expected, and where their neighbours are."""

    expected: Pose | Box
    others: Sequence[Pose | Box] = ()
    hint: Transform | None = None  # The follower proposed this crop when it last saw this person.
    is_stale: bool = False  # `expected` is from an earlier frame, so the person may have moved since.
    stays: bool = False  # The person sits or stands in one place.


@dataclass(frozen=True)
class PoseEstimate:
    """A pose estimate is a follower's result for one crop. It always has a pose, even if the crop shows nobody."""

    pose: Pose
    confidence: float  # This is calibrated to FOLLOWER_SCALE.
    to_input: Transform  # This is the crop, as it was given to the invoker.
    heatmaps: Heatmaps | None = None  # They are made only for an invoker that keeps heatmaps.
    hint: Transform | None = None  # This is the next crop, from a network that predicts one.


@runtime_checkable
class Follower(Network, Protocol):
    """A follower is a top-down pose model, which estimates one person's joints from a crop around them."""

    skeleton: Skeleton

    def as_follower(self) -> Follower:
        """Returns the variant of this network that is best suited to crops."""
        return self

    @property
    def body(self) -> BodyNetwork | None:
        """Returns the part of this network that gives segmentation masks and world joints, if it has one."""
        return None

    def estimate_rois(self, run: Invoker, size: Size, rois: Sequence[Roi]) -> list[PoseEstimate]:
        """Returns one estimate for each ROI. A frame's people come in one call, so that they are decoded together."""


@dataclass(frozen=True)
class BodyEstimate:
    """A body estimate is a body network's result for one crop."""

    mask: Mask | None = None
    pose: Pose | None = None  # Only --world gives this: the network's own keypoints, with their world joints.
    hint: Transform | None = None  # This is the next crop, which comes with `pose`.


@runtime_checkable
class BodyNetwork(Network, Protocol):
    """A body network gives a mask of each person and, if it was loaded for --world, their joints in 3D."""

    def estimate_bodies(self, run: Invoker, rois: Sequence[Roi], with_masks: bool) -> list[BodyEstimate]:
        """Returns one estimate for each person, who is expected at any follower's pose or else in a box."""


FAINT = 0.4  # A finder with joints passes on detections down to this fraction of --threshold.


class BottomUpModel:
    """A bottom-up model is a finder that gives everybody's joints in one pass, with a score for each person."""

    single_person = False
    gives_hints = False
    gives_joints = True
    has_accurate_joints = True
    thresholds = ScoreThresholds(0.23, 0.57, 0.65)

    def estimate(self, run: Invoker, size: Size, hint: Transform | None, config: InferenceConfig) -> FrameEstimate:
        raise NotImplementedError

    def detect(self, run: Invoker, size: Size, config: InferenceConfig) -> Detections:
        estimate = self.estimate(run, size, None, replace(config, threshold=config.threshold * FAINT))
        return Detections(
            [self._to_detection(pose, estimate.poses[:rank]) for rank, pose in enumerate(estimate.poses)],
            estimate.heatmaps,
        )

    def _to_detection(self, pose: Pose, better: Sequence[Pose]) -> Detection:
        return Detection(bounding_box(pose), pose.score, self.thresholds.confidence(pose.score, FINDER_SCALE), pose)


def found_in(estimates: Sequence[PoseEstimate], config: InferenceConfig) -> Detections:
    """Converts a follower's estimates into detections, for when it also acts as the finder."""
    ranked = sorted(estimates, key=lambda estimate: -estimate.confidence)
    poses = [
        replace(estimate.pose, score=estimate.confidence)
        for estimate in ranked
        if estimate.confidence >= config.threshold * FAINT
    ]
    return Detections(
        [Detection(bounding_box(pose), pose.score, pose.score, pose) for pose in poses],
        estimates[0].heatmaps if ranked else None,
    )


def has_image_input(graph: Graph) -> bool:
    """Says whether the graph's only input is one RGB image, with its channels last."""
    shape = graph.input.shape if len(graph.inputs) == 1 else ()
    return len(shape) == 4 and (shape[0], shape[3]) == (1, 3) and min(shape) > 0


def pixel_range(tensor: Tensor, otherwise: tuple[float, float]) -> tuple[float, float]:
    """Returns the real values of black and white. A quantized input's range is taken to be that of the pixels."""
    return tensor.range if tensor.quantized else otherwise


def sigmoid(logits: Array) -> Array:
    scores: Array = 0.5 + 0.5 * np.tanh(logits * 0.5)  # Unlike exp, tanh cannot overflow.
    return scores


def heatmaps_over(logits: Array, names: tuple[str, ...], size: Size, to_input: Transform) -> Heatmaps:
    """Returns heatmaps whose cells tile the whole input."""
    cells = Transform.scaling(size.width / logits.shape[1], size.height / logits.shape[0])
    return Heatmaps(logits, names, cells.then(to_input.inverse()))


def refuse_input_size(settings: InferenceConfig, family: str) -> None:
    """Raises ModelError if --input-size is given, for a family whose size is fixed."""
    if settings.input_size:
        raise ModelError(f"{family}'s input size is fixed. Leave out --input-size.")
