"""One picture from a source."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from posedemo.geometry import Array, Size
from posedemo.pose import Pose


@dataclass(frozen=True, eq=False)
class Frame:
    size: Size
    image: Array | None  # upright RGB, uint8, C-contiguous, never written to again; a replay has none
    time_s: float = 0.0  # on the source's own clock: starts at 0, and keeps rising when a file loops
    captured_s: float = field(default_factory=time.monotonic)
    capture_ms: float = 0.0  # the work of reading and decoding it, without the wait for it
    file: str | None = None  # a picture's base name; pictures are never tracked from one to the next
    take: int = 0  # rises at each jump in the scene (a loop, a reconnection), where tracking starts anew
    poses: list[Pose] | None = None  # a replay brings its own

    @staticmethod
    def of(image: Array, time_s: float = 0.0) -> Frame:
        return Frame(Size(image.shape[1], image.shape[0]), image, time_s)
