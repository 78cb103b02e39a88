"""`[theme]`: what a venue makes its own."""

from __future__ import annotations

from dataclasses import dataclass

from posedemo.config.fields import option
from posedemo.config.kinds import Kind


@dataclass(frozen=True)
class Theme:
    waiting: str = option("Waiting for the camera", "A kiosk's notice while the camera is away.", Kind())
    starting: str = option("", "A kiosk's notice while it starts. Default: what it is doing.", Kind())
    paused: str = option("Paused", "The notice in a pause.", Kind())
