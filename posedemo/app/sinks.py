"""The outputs in use. One that fails is dropped with a warning, and the show goes on."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from posedemo.errors import OutputError
from posedemo.geometry import Array
from posedemo.outputs.osc import OscSender
from posedemo.outputs.record import Recorder
from posedemo.result import Result
from posedemo.timing import Timing

log = logging.getLogger(__name__)


class Sinks:
    def __init__(self) -> None:
        self.failed = False
        # Each list holds the outputs that take the same arguments.
        self.poses: list[Any] = []
        self.timings: list[Any] = []
        self.recorders: list[Recorder] = []
        self.screenshots: list[Any] = []

    def write_poses(self, number: int, result: Result) -> None:
        self._write(self.poses, number, result)

    def vacate(self) -> None:
        """OSC receivers would hold the last pose for as long as the camera is away."""
        for output in self.poses:
            if isinstance(output, OscSender):
                output.vacate()

    def write_timing(self, timing: Timing) -> None:
        self._write(self.timings, timing)

    def write_recording(self, picture: Array, time_s: float) -> None:
        self._write(self.recorders, picture, time_s)

    def write_screenshot(self, picture: Array) -> None:
        self._write(self.screenshots, picture)

    def start_recording(self, path: Path) -> None:
        self.recorders.append(Recorder(path, live=True))

    def stop_recording(self) -> None:
        self._close(self.recorders)

    def close(self) -> None:
        for outputs in (self.poses, self.timings, self.screenshots, self.recorders):
            self._close(outputs)

    def _write(self, outputs: list[Any], *arguments: Any) -> None:
        for output in list(outputs):
            try:
                output.write(*arguments)
            except OutputError as error:
                self._warn(error)
                outputs.remove(output)
                self._close([output])

    def _close(self, outputs: list[Any]) -> None:
        while outputs:
            try:
                outputs.pop().close()
            except OutputError as error:
                self._warn(error)

    def _warn(self, error: OutputError) -> None:
        self.failed = True
        log.warning("%s That output stops here.", error)
