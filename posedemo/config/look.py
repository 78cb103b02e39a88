"""What the picture looks like. All of it may change while running."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import click

from posedemo.config.fields import Table, option
from posedemo.config.kinds import Choice, File, Kind, nearest
from posedemo.config.layers import EFFECTS as EFFECTS
from posedemo.config.layers import EFFECTS_HELP
from posedemo.config.theme import ColourOrFile, Theme

VIEWS = ("camera", "skeleton", "heatmap", "input")
HUDS = ("off", "brief", "full")
KIOSK_LOOK = {"mirror": True, "hud": "off", "faces": False}


class _Joint(Kind):
    def parse(self, text: str) -> str | None:
        from posedemo.pose import ALL_KEYPOINTS

        name, names = re.sub(r"[ -]", "_", text.strip().lower()), (*ALL_KEYPOINTS, "cycle", "all")
        if name not in names:
            raise click.BadParameter(f"{text!r} is not a keypoint's name, or cycle.{nearest(name, names)}")
        return None if name == "all" else name


@dataclass(frozen=True)
class Look:
    view: str = option("camera", "skeleton shows no camera pixel.", Choice(VIEWS), live=True)
    joint: str | None = option(
        None, "The heatmap view's joint, such as left_wrist. Default: all.", _Joint(), "NAME|cycle", live=True
    )
    effects: frozenset[str] = option(
        frozenset(), f"Repeatable. {EFFECTS_HELP}.", Choice(EFFECTS), key="effect", many=frozenset, live=True
    )
    mask: Path | None = option(None, "Your own PNG as the face mask.", File(), "FILE", live=True)
    hud: str = option("full", "Default: full, and off in a kiosk.", Choice(HUDS), live=True)
    mirror: bool = option(False, "Show, and send over OSC, as in a mirror.", negatable=True, live=True)
    rotate_deg: int = option(
        0, "Turn everything on screen clockwise.", Choice((0, 90, 180, 270)), key="rotate", live=True
    )
    fit: str = option(
        "contain", "cover fills the window, and crops the frame.", Choice(("contain", "cover")), live=True
    )
    background: str | Path | None = option(
        None, "Behind the skeleton view, and beside the video.", ColourOrFile(), "COLOUR|FILE", live=True
    )
    faces: bool = option(
        True, "A ring and dots on each face. Default: on, and off in a kiosk.", negatable=True, live=True
    )
    theme: Theme = option(Theme, "Colours, font and wording.", Table(Theme), flag=False, live=True)
