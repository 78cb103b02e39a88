"""These records say what inference is asked for, what it found in a frame, and what the outputs are given."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Literal, Protocol

from posedemo.config import Config, InferenceConfig
from posedemo.frame import Frame
from posedemo.geometry import Array, Transform
from posedemo.pose import Pose

__all__ = [
    "PHASES",
    "Crop",
    "Event",
    "FrameTiming",
    "GestureHold",
    "Heatmaps",
    "InferenceOptions",
    "InferenceResult",
    "Scope",
    "TrackSnapshot",
    "TrackState",
    "Update",
    "amended",
]

PHASES = ("capture", "prepare", "inference", "decode", "draw", "present")

if TYPE_CHECKING:
    from dataclasses import replace as amended
else:

    def amended(record, /, **fields):
        """Does what dataclasses.replace does, in a tenth of its time. Each frame copies a dozen wide records."""
        new = object.__new__(type(record))
        new.__dict__.update(record.__dict__, **fields)
        return new


class Scope(Protocol):
    """A scope is the part of the frame in which people count."""

    def includes(self, pose: Pose) -> bool: ...


@dataclass(frozen=True)
class InferenceOptions:
    """These are the live settings, as they were when a frame went to inference."""

    config: InferenceConfig
    keep_input: bool = False  # The input view is shown.
    scope: Scope | None = None  # It is None where everybody counts.
    wants_masks: bool = False  # Something uses each person's mask.
    keep_heatmaps: bool = False  # The heatmap view is shown.
    smooth: float = 0.0  # from 0, which changes no joint, to 1
    kiosk: bool = False  # Scenery and small figures are not reported.
    may_rest: bool = True  # The follower may skip someone who keeps still.
    masks_may_rest: bool = True  # A mask may serve for several frames, since the drawing bends it with the joints.
    frame_interval_ms: float = math.inf  # A live frame's crops are cut to fit this, so that fewer frames are skipped.

    def in_scope(self, pose: Pose) -> bool:
        """Says whether a person may count. The others are not worth a crop, and take none of the --max-poses."""
        return self.scope is None or self.scope.includes(pose)


class TrackState(Enum):
    """This is the state of a track. A tentative one is known only to the tracker."""

    TENTATIVE = auto()  # It may yet turn out to be a false positive.
    CONFIRMED = auto()
    LOST = auto()  # The person was not seen in this frame, and has not left: they were missed, or are hidden.
    STATIC = auto()  # The figure has never moved, so it is scenery: it is in no zone, and makes no visit.


@dataclass(frozen=True, eq=False)
class TrackSnapshot:
    """A snapshot holds what the tracker knew, at one frame, of one person who is present."""

    pose: Pose  # It is smoothed, and has their id. Someone who is not seen keeps their last one.
    state: TrackState = TrackState.CONFIRMED
    seen: bool = True  # in this frame
    seen_s: float = 0.0  # when they were last seen, on the frames' clock
    velocity: complex = 0j  # in pixels a second, as x + iy
    sway: complex = 0j  # how far the camera's own motion has moved them, in pixels


@dataclass(frozen=True, eq=False)
class Heatmaps:
    """Heatmaps say how likely a network finds each joint to be in each cell of a grid."""

    logits: Array  # [rows, columns, joints]; a sigmoid gives the score
    names: tuple[str, ...]
    to_frame: Transform  # from the grid, where the first cell's centre is (0.5, 0.5)


@dataclass(frozen=True, eq=False)
class Crop:
    """A crop holds what the follower last saw of one person, which may be of an earlier frame."""

    pose: Pose  # This is the person's pose in the crop's own frame, with their id.
    to_input: Transform  # from that frame to `image`
    image: Array | None = None  # This is the input tensor as RGB uint8, which only the input view asks for.
    heatmaps: Heatmaps | None = None  # Only the heatmap view asks for these.


@dataclass(frozen=True, eq=False)
class InferenceResult:
    """This holds the people whom inference found in one frame, and the time that it took."""

    frame: Frame
    poses: list[Pose]
    # The next three are the finder's, or those of a network that works alone.
    heatmaps: Heatmaps | None = None
    network_input: Array | None = None  # This is the input tensor as RGB uint8, which only the input view asks for.
    to_input: Transform | None = None  # from the frame to `network_input`
    prepare_ms: float = 0.0
    inference_ms: float = 0.0
    decode_ms: float = 0.0
    find_ms: float | None = None  # This is the time of the finder's run, if this frame used its detections.
    follow_ms: float | None = None  # This is the time of the follower's crops and of tracking.
    followed: int = 0  # The follower saw this many people in this frame.
    tracks: Mapping[int, TrackSnapshot] = field(default_factory=dict)  # by id; empty until the tracker has reported
    broken: bool = False  # This frame does not follow from the last.
    last_crops: Mapping[int, Crop] = field(default_factory=dict)  # by id; empty but in the heatmap and input views
    crops: int = 0  # The follower ran on this many crops in this frame.
    crops_ms: float = 0.0  # This is their inference alone, without preparing and decoding.
    bodies: int = 0  # The body network ran on this many people in this frame.
    bodies_ms: float = 0.0  # This is the body network's inference, without preparing and decoding.

    @property
    def total_ms(self) -> float:
        return self.prepare_ms + self.inference_ms + self.decode_ms


@dataclass(frozen=True)
class FrameTiming:
    """This holds the times of one inferred frame, from capture to the screen."""

    frame: int
    time_s: float
    delegate: str
    stages_ms: dict[str, float]  # by PHASES
    frame_age_ms: float = 0.0  # of the picture on screen, from capture until it was presented
    pose_age_ms: float = 0.0  # of the frame that the poses on screen came from
    latency_ms: float | None = None  # from capture to the screen, where the compositor reports it
    dropped: int = 0  # So many frames so far were never shown or, without a window, never inferred.
    temperature_c: float | None = None
    find_ms: float | None = None  # as in InferenceResult
    follow_ms: float | None = None
    followed: int = 0
    crops: int = 0
    crops_ms: float = 0.0
    bodies: int = 0
    bodies_ms: float = 0.0
    watts: float | None = None
    gpu_percent: float | None = None
    sensors: str = ""  # This names the sensors of the power and of the GPU's load.

    @property
    def network_ms(self) -> float | None:
        """Returns the network's time for the frame or, with a follower, for one crop. A resting follower has none.

        With a follower, a frame's time would say more about how much people move than about the delegate.
        """
        if self.follow_ms is None:
            return self.stages_ms["inference"]
        return self.crops_ms / self.crops if self.crops else None


@dataclass(frozen=True)
class Event:
    """An event says that one person has entered or left the picture or a zone, or has made a gesture."""

    kind: Literal["enter", "leave", "zone-enter", "zone-leave", "gesture"]
    id: int
    index: int
    name: str = ""  # of the zone or gesture


@dataclass(frozen=True)
class GestureHold:
    """This is a gesture that someone is holding."""

    name: str
    progress: float  # from 0 to 1; it fires at 1, and stays there until the person lets go


@dataclass(frozen=True, eq=False)
class Update:
    """An update is one inferred frame with the analysers' findings. Each analyser returns a copy with its own added."""

    result: InferenceResult
    config: Config
    number: int = 0
    # These shares of the frame's width and height are on screen, about its middle.
    visible_fraction: tuple[float, float] = (1.0, 1.0)
    # These are the people who are present and count, by id.
    # Those off the screen or outside --only-in are in no field.
    tracks: Mapping[int, TrackSnapshot] = field(default_factory=dict)
    indices: Mapping[int, int] = field(default_factory=dict)  # by id, of everybody in `tracks`
    zones: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # the ids in each zone, by its name
    measures: Mapping[int, Mapping[str, float]] = field(default_factory=dict)  # by id, of `people`
    holds: Mapping[int, GestureHold] = field(default_factory=dict)  # by id, of those who hold a gesture
    gestures: Mapping[int, frozenset[str]] = field(default_factory=dict)  # by id: fired, and not yet let go
    # By id and side, this is how far each raised hand has moved to the right since the last frame, in body sizes.
    hand_shifts: Mapping[int, Mapping[str, float]] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    timing: FrameTiming | None = None  # The loop adds this last.
    lost: bool = False  # Frames have stopped, and everybody leaves. `result` is only the last that came.

    @property
    def frame(self) -> Frame:
        return self.result.frame

    @property
    def people(self) -> list[Pose]:
        """Returns the poses of those who were seen in this frame, with their ids."""
        return [track.pose for track in self.tracks.values() if track.seen]

    @property
    def broken(self) -> bool:
        """Says whether everybody who was present before has left, even if their ids come again."""
        return self.lost or self.result.broken


def measures_as_shown(update: Update, who: int) -> Mapping[str, float]:
    """Returns the measures as they are sent to those who watch the screen. Files are never mirrored."""
    measures = update.measures[who]
    if not update.config.look.mirror or "centre_x" not in measures:
        return measures
    return {**measures, "centre_x": 1 - measures["centre_x"], "lean_deg": -measures["lean_deg"]}
