"""`--osc`: poses over UDP in PoseOSC's layouts, with ids and events beside them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from pythonosc.osc_message_builder import OscMessageBuilder

from posedemo.errors import OutputError
from posedemo.frame import Frame
from posedemo.outputs.osc.layouts import LAYOUTS, Message, Person, Report
from posedemo.outputs.osc.roster import Roster
from posedemo.outputs.osc.target import Target, parse_target
from posedemo.outputs.poses import finite
from posedemo.pose import KEYPOINTS, Pose
from posedemo.result import Result

__all__ = ["LAYOUTS", "OscSender", "parse_target"]

_FIRST_LOOKUP_S = 0.3
_TYPE_TAGS = {int: "i", float: "f", str: "s"}


class OscSender:
    def __init__(self, targets: Sequence[str], layout: str, normalized: bool, mirrored: Callable[[], bool]) -> None:
        try:
            places = dict.fromkeys(parse_target(text) for text in targets)
        except ValueError as error:
            raise OutputError(str(error)) from error
        self._layout, self._normalized, self._mirrored = LAYOUTS[layout], normalized, mirrored
        self._roster = Roster()
        self._frame: Frame | None = None  # the last one sent
        self._targets = [Target(host, port) for host, port in places]
        deadline_s = time.monotonic() + _FIRST_LOOKUP_S  # so that a quick lookup misses no frame
        for target in self._targets:
            target.looked_up.wait(deadline_s - time.monotonic())

    def write(self, number: int, result: Result) -> None:
        frame, last = result.frame, self._frame
        # A lone picture comes round again and again, and its people stay.
        if last and (frame.file != last.file or (frame.file is None and frame.take != last.take)):
            left = self._roster.clear()
        else:
            left = {}
        self._frame = frame
        self._send(frame, [self._person(pose, frame) for pose in result.poses], left)

    def vacate(self) -> None:
        """Everybody leaves now: for when frames have stopped, since receivers hold their last values."""
        if self._frame and (left := self._roster.clear()):
            self._send(self._frame, [], left)

    def close(self) -> None:
        self.vacate()
        while self._targets:
            self._targets.pop().close()

    def _person(self, pose: Pose, frame: Frame) -> Person:
        score, keypoints = finite(pose)
        keypoints = keypoints[: len(KEYPOINTS)]
        if self._mirrored():
            keypoints[:, 0] = frame.size.width - keypoints[:, 0]
        if self._normalized:
            keypoints[:, :2] = (keypoints[:, :2] / frame.size).clip(0, 1)
        return Person(pose.id % 2**31, score, keypoints.tolist())

    def _send(self, frame: Frame, people: list[Person], left: dict[int, int]) -> None:
        entered, expired = self._roster.update([person.id for person in people], frame.time_s)
        left = left | expired
        report = Report(frame.size, people, self._roster.indices, set(left.values()), 4 if self._normalized else 2)
        messages: list[Message] = [
            *(("/posedemo/leave", event) for event in left.items()),
            *(("/posedemo/enter", event) for event in entered.items()),
            ("/posedemo/count", [len(people)]),
            *self._layout(report),
        ]
        datagrams = [_encoded(*message) for message in messages]
        for target in self._targets:
            target.send(datagrams)


def _encoded(address: str, arguments: Sequence[int | float | str]) -> bytes:
    builder = OscMessageBuilder(address)
    for argument in arguments:
        builder.add_arg(argument, _TYPE_TAGS[type(argument)])
    return builder.build().dgram
