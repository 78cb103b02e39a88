"""The colours, as red, green and blue from 0 to 1."""

from __future__ import annotations

from typing import NamedTuple

Colour = tuple[float, float, float]


def _rgb(code: int) -> Colour:
    return (code >> 16) / 255, (code >> 8 & 255) / 255, (code & 255) / 255


class Shades(NamedTuple):
    """One person's hue. The left side is always the lighter one, so sides can be told apart without hue."""

    left: Colour
    middle: Colour
    right: Colour


PEOPLE = tuple(
    Shades(*map(_rgb, codes))
    for codes in (
        (0x5CFFD0, 0x22CCF2, 0x2F7BFF),
        (0xFFE14D, 0xFF9A2E, 0xFF4A38),
        (0xFFA3DC, 0xF055E8, 0x9450FF),
        (0xE6FF5C, 0x7CE83C, 0x10B95F),
        (0xFFCDB2, 0xFF6F91, 0xEB1A5E),
        (0xDDEBFF, 0x9FA8FF, 0x6A55F5),
    )
)
PHASE_COLOURS = tuple(map(_rgb, (0x4C8DFF, 0xB07CFF, 0x2DD4BF, 0xFFD84D, 0xFF7A8A, 0x9AA7BD)))

TEXT = _rgb(0xF5F7FC)
MUTED = _rgb(0xB4BED2)
PANEL = _rgb(0x090C18)
ACCENT = _rgb(0x4DE8D2)
WARNING = _rgb(0xFFC247)
RECORDING = _rgb(0xFF3B47)
