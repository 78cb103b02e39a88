"""This module lays out the small labels outside the HUD: captions, badges, zone names and help. It uses no GL."""

from __future__ import annotations

import math
from collections.abc import Mapping

from posedemo.draw.figure import Figure
from posedemo.draw.palette import RECORDING, Colour, against
from posedemo.draw.text.atlas import QuadBatch
from posedemo.draw.text.hud import MARGIN

_BRIEF_HUD_WIDTH = 380


def recording(batch: QuadBatch, time_s: float) -> None:
    """Adds the REC indicator."""
    left, top = batch.width / 2 - 27, MARGIN + 26
    batch.panel(left, top, 54, 22, 11)
    batch.panel(left + 7, top + 6, 10, 10, 5, RECORDING, 0.8 + 0.2 * math.cos(time_s * math.tau / 1.5))
    batch.text("REC", left + 22, top + 15, 11)


def corner(batch: QuadBatch, captions: list[str], has_hud: bool) -> None:
    """Adds captions at the top right, such as a lasting remark and the name of what the view shows."""
    right = batch.width - MARGIN
    captions = [batch.shorten(caption, 13, batch.width - 2 * MARGIN - 22) for caption in captions if caption]
    widths = [batch.measure(caption, 13) + 22 for caption in captions]
    # The brief HUD also lies along the top, and it takes the place of any larger HUD that does not fit.
    top = MARGIN + (26 if batch.width - max(widths, default=0) < _BRIEF_HUD_WIDTH and has_hud else 0)
    for caption, width in zip(captions, widths, strict=True):
        batch.panel(right - width, top, width, 22, 11)
        batch.text(caption, right - 11, top + 15.5, 13, align=1)
        top += 26


def badges(batch: QuadBatch, figures: list[Figure], places: list[complex]) -> None:
    """Adds each tracked person's id, just above their place."""
    for figure, top in zip(figures, places, strict=True):
        if not figure.id:
            continue
        label = str(figure.id)
        width = max(batch.measure(label, 12) + 10, 17)
        x, y = top.real / batch.unit_px, max(top.imag / batch.unit_px - 21, 2)
        # The badge snaps to whole pixels, or its digits would jitter against it.
        x, y = (round(value * batch.unit_px) / batch.unit_px for value in (x, y))
        batch.panel(x - width / 2, y, width, 17, 9, figure.colours.middle, 0.95 * figure.opacity)
        batch.text(label, x, y + 12.7, 12, against(figure.colours.middle), align=0.5, opacity=figure.opacity)


def help_card(batch: QuadBatch, keys: Mapping[str, str]) -> None:
    """Adds the centred panel that lists the keys."""
    row = min(24.0, (batch.height - 2 * MARGIN) / (len(keys) + 2.6))
    font = row * 0.58
    key_width = max([row * 0.8, *(batch.measure(key, font) + font for key in keys)])
    room = batch.width - 2 * MARGIN - key_width - 2.2 * row
    actions = [batch.shorten(action, font, room) for action in keys.values()]
    width = key_width + 2.2 * row + max([4 * row, *(batch.measure(action, font) for action in actions)])
    height = row * (len(keys) + 2.6)
    left, top = (batch.width - width) / 2, (batch.height - height) / 2
    batch.panel(left, top, width, height, 12, opacity=0.94)
    left += 0.8 * row
    batch.text("Keys", left, top + 1.35 * row, font * 1.3, batch.palette.accent)
    for number, (key, action) in enumerate(zip(keys, actions, strict=True)):
        y = top + row * (number + 2)
        batch.panel(left, y, key_width, row * 0.82, 4, batch.palette.ink, 0.15)
        batch.text(key, left + key_width / 2, y + row * 0.6, font, align=0.5)
        batch.text(action, left + key_width + 0.6 * row, y + row * 0.6, font, batch.palette.muted)


def zone(batch: QuadBatch, name: str, count: int, x: float, y: float, colour: Colour) -> None:
    """Adds a zone's name and count of people, centred on the point but kept inside the canvas."""
    name = batch.shorten(name, 13, batch.width / 2)
    digits = max(batch.measure(str(count), 13) + 10, 18)
    width = batch.measure(name, 13) + digits + 18
    left = min(max(x - width / 2, MARGIN), batch.width - MARGIN - width)
    top = min(max(y - 11, MARGIN), batch.height - MARGIN - 22)
    batch.panel(left, top, width, 22, 11)
    batch.text(name, left + 10, top + 15.5, 13)
    batch.panel(left + width - digits - 2, top + 2, digits, 18, 9, colour, 1)
    batch.text(str(count), left + width - digits / 2 - 2, top + 15.5, 13, against(colour), align=0.5)
