"""What each dancer looks like."""

from __future__ import annotations

from dataclasses import dataclass

from posedemo.sources.sample.brush import Colour


@dataclass(frozen=True)
class Costume:
    skin: Colour
    hair: Colour
    shirt: Colour
    trousers: Colour
    shoes: Colour
    ponytail: bool
    build: float  # scales the limbs' thickness
    waist_px: float  # half its width


COSTUMES = (
    Costume((236, 178, 142), (74, 34, 26), (255, 190, 56), (32, 128, 150), (250, 246, 240), True, 0.94, 21),
    Costume((178, 118, 82), (30, 20, 24), (240, 238, 236), (206, 70, 72), (250, 246, 240), False, 1.08, 27),
)
