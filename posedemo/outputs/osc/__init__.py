"""`--osc`: poses over UDP in PoseOSC's layouts, with ids and events beside them."""

from __future__ import annotations

import time
from collections.abc import Sequence

from pythonosc.osc_message_builder import OscMessageBuilder

from posedemo.config import Config
from posedemo.outputs.osc.layouts import LAYOUTS, Message, Person, Report
from posedemo.outputs.osc.target import Target
from posedemo.outputs.poses import finite
from posedemo.pose import KEYPOINTS, Pose
from posedemo.update import Update

_IDS = 2**31  # OSC's integers have 32 bits
_FIRST_LOOKUP_S = 0.3
_TYPE_TAGS = {int: "i", float: "f", str: "s"}


class OscSender:
    def __init__(self, config: Config) -> None:
        self._layout, self._normalized = LAYOUTS[config.outputs.osc_layout], config.outputs.osc_normalized
        self._targets = [Target(host, port) for host, port in dict.fromkeys(config.outputs.osc)]
        deadline_s = time.monotonic() + _FIRST_LOOKUP_S  # so that a quick lookup misses no frame
        for target in self._targets:
            target.looked_up.wait(deadline_s - time.monotonic())

    def close(self) -> None:
        while self._targets:
            self._targets.pop().close()

    def _person(self, pose: Pose, update: Update) -> Person:
        score, keypoints = finite(pose)
        keypoints, size = keypoints[: len(KEYPOINTS)], update.frame.size
        if update.config.look.mirror:
            keypoints[:, 0] = size.width - keypoints[:, 0]
        if self._normalized:
            keypoints[:, :2] = (keypoints[:, :2] / size).clip(0, 1)
        return Person(pose.id % _IDS, score, keypoints.tolist())

    def write(self, update: Update) -> None:
        if update.lost and not update.events:
            return
        people = [self._person(pose, update) for pose in update.people]
        indices = {who % _IDS: index for who, index in update.indices.items()}
        left = {event.index for event in update.events if event.kind == "leave"}
        messages: list[Message] = [
            *((f"/posedemo/{event.kind}", [event.id % _IDS, event.index]) for event in update.events),
            ("/posedemo/count", [len(people)]),
            *self._layout(Report(update.frame.size, people, indices, left, 4 if self._normalized else 2)),
        ]
        datagrams = [_encoded(*message) for message in messages]
        for target in self._targets:
            target.send(datagrams)


def _encoded(address: str, arguments: Sequence[int | float | str]) -> bytes:
    builder = OscMessageBuilder(address)
    for argument in arguments:
        builder.add_arg(argument, _TYPE_TAGS[type(argument)])
    return builder.build().dgram
