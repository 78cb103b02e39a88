"""What every source of frames offers."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from posedemo.frame import Frame
from posedemo.geometry import Size


@dataclass(frozen=True)
class SourceOptions:
    paced: bool = False  # files play at their own pace and loop; otherwise every frame once, at once
    wait: bool = False  # a camera or stream that is not there yet is waited for
    camera_size: Size | None = None
    camera_fps: float | None = None
    camera_format: str | None = None  # a FourCC, such as MJPG
    pace_replay: bool = False  # where not `paced`: a replay plays once at its own pace, and drops nothing


class Source(Protocol):
    name: str  # for the screen and the log, so without any password
    live: bool  # frames come by the clock, and the newest wins
    replay: bool  # frames bring their poses, and no model is needed
    length: int | None  # how many frames to expect, where a file says
    paths: list[Path]  # the files it reads, which no output may overwrite
    notice: str  # what the screen should say, such as that the camera is lost
    lost: bool  # a camera or stream is being waited for
    dropped: int  # frames that a newer one replaced before they were read
    finished: bool
    paused: bool  # set by the caller: a paced file holds its place

    def read(self, timeout_s: float) -> Frame | None:
        """The next frame, or None where there is none yet or none left. Raises SourceError."""

    def close(self) -> None:
        """Returns within a second, also while a read is stuck."""
