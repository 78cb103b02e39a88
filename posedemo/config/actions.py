"""`[on]`: what a gesture or a zone event sets off."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import click

from posedemo.config.analysis import GESTURES
from posedemo.config.fields import option
from posedemo.config.kinds import File, Kind, Number, Whole, nearest
from posedemo.config.zones import Zone, ZoneName, check_zone_named

ACTIONS = ("next-look", "next-view", "photo")


def _dashed(text: object) -> str:
    return "-".join(str(text).lower().replace("_", " ").split())


def _trigger(written: str) -> str:
    edge, colon, zone = written.partition(":")
    if colon and _dashed(edge) in ("enter", "leave") and (name := ZoneName().parse(zone)):
        return f"{_dashed(edge)}:{name}"
    if (gesture := _dashed(written)) in GESTURES:
        return gesture
    if gesture.startswith("photo-"):
        raise click.BadParameter(f"move {written} to the top, above every heading.")
    raise click.BadParameter(
        f'{written!r} is not "enter:ZONE", "leave:ZONE" or one of {", ".join(GESTURES)}.{nearest(gesture, GESTURES)}'
    )


class _On(Kind):
    name = "table"
    tables = True

    def read(self, value: object, folder: Path) -> dict[str, str]:
        if not isinstance(value, dict):
            raise click.BadParameter('it is a table, with lines such as wave = "next-look".')
        actions: dict[str, str] = {}
        for written, wanted in value.items():
            if (trigger := _trigger(written)) in actions:
                raise click.BadParameter(f"{trigger} is set twice.")
            action = actions[trigger] = _dashed(wanted)
            if action not in ACTIONS:
                raise click.BadParameter(f"{wanted!r} is not one of {', '.join(ACTIONS)}.{nearest(action, ACTIONS)}")
        return actions


@dataclass(frozen=True)
class ActionConfig:
    on: Mapping[str, str] = option(dict, "From a gesture or zone event to an action.", _On(), flag=False)
    photo_folder: Path | None = option(None, "Where the photo action saves.", File(), "DIR", flag=False)
    photo_limit: int = option(1000, "The most photos in that folder.", Whole(1, 100_000), "N", flag=False)
    photo_countdown_s: float = option(3.0, "Before a photo.", Number(0, 60), "S", key="photo-countdown", flag=False)

    @property
    def takes_photos(self) -> bool:
        return "photo" in self.on.values()

    def check(self, zones: Iterable[Zone]) -> None:
        """Raises click.UsageError."""
        if self.takes_photos and not self.photo_folder:
            raise click.UsageError('[on] takes a photo, so name its folder above it: photo-folder = "photos"')
        for trigger in self.on:
            if ":" in trigger:
                check_zone_named("[on]", trigger.partition(":")[2], zones)
