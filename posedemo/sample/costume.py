"""What each dancer looks like."""

from __future__ import annotations

from dataclasses import dataclass

from posedemo.sample.brush import Paint


@dataclass(frozen=True)
class Costume:
    skin: Paint
    hair: Paint
    shirt: Paint
    trim: Paint
    trousers: Paint
    ponytail: bool
    build: float  # scales the limbs' thickness
    waist_px: float  # half its width


COSTUMES = (
    Costume(
        skin=(218, 154, 118),
        hair=(92, 42, 28),
        shirt=(255, 190, 56),
        trim=(255, 244, 220),
        trousers=(20, 62, 84),
        ponytail=True,
        build=0.98,
        waist_px=21,
    ),
    Costume(
        skin=(178, 118, 82),
        hair=(40, 26, 26),
        shirt=(240, 238, 236),
        trim=(214, 62, 70),
        trousers=(40, 42, 84),
        ponytail=False,
        build=1.08,
        waist_px=27,
    ),
)
