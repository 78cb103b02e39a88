"""The layout of everything written that is not the HUD. No GL."""

from __future__ import annotations

import math
from collections.abc import Mapping

from posedemo.draw.figure import Figure
from posedemo.draw.hud import MARGIN
from posedemo.draw.palette import ACCENT, MUTED, PANEL, PEOPLE, RECORDING, TEXT
from posedemo.draw.text import Sheet

_MOST_LINES = 6
_BRIEF_HUD_WIDTH = 380


def _fitting(sheet: Sheet, text: str, size: float, width: float) -> float:
    return size * min(1.0, width / max(sheet.measure(text, size), 1.0))


def _bar(sheet: Sheet, y: float, width: float, progress: float) -> None:
    left = (sheet.width - width) / 2
    sheet.panel(left, y, width, 4, 2, TEXT, 0.16)
    sheet.panel(left, y, width * min(max(progress, 0.0), 1.0), 4, 2, ACCENT, 1)


def splash(sheet: Sheet, message: str, progress: float | None, time_s: float) -> None:
    size = _fitting(sheet, "posedemo", min(54, sheet.height / 6), sheet.width * 0.7)
    middle, y = sheet.width / 2, sheet.height * 0.46
    sheet.text("posedemo", middle, y, size, align=0.5)
    dot = round(size / 5)
    for index, shades in enumerate(PEOPLE[:5]):
        hop = max(math.sin(time_s * 4 - index * 0.7), 0) * dot
        sheet.panel(middle + (index * 2 - 4.5) * dot, y - size * 1.15 - hop, dot, dot, dot, shades.middle, 1)
    y += size * 0.5
    if progress is not None:
        _bar(sheet, y, size * 4.2, progress)
    font = min(15, max(size / 2.5, 10))
    for number, line in enumerate(sheet.wrap(message, font, sheet.width * 0.88)[:_MOST_LINES]):
        sheet.text(line, middle, y + font * (1.9 + 1.35 * number), font, MUTED, align=0.5)


def notice(sheet: Sheet, message: str, progress: float | None, floor: float) -> None:
    font = min(17, max(min(sheet.width, sheet.height) / 22, 10))
    lines = sheet.wrap(message, font, sheet.width - 2 * (MARGIN + font))[:_MOST_LINES]
    width = max([8 * font, *(sheet.measure(line, font) for line in lines)])
    height = font * (1.35 * len(lines) + 1) + (0 if progress is None else 10)
    top = floor - MARGIN - height - sheet.height * 0.02
    sheet.panel((sheet.width - width) / 2 - font, top, width + 2 * font, height, 10, opacity=0.88)
    for number, line in enumerate(lines):
        sheet.text(line, sheet.width / 2, top + font * (1.52 + 1.35 * number), font, align=0.5)
    if progress is not None:
        _bar(sheet, top + height - 7 - font / 2, width, progress)


def invitation(sheet: Sheet, opacity: float) -> None:
    short, middle, y = min(sheet.width, sheet.height), sheet.width / 2, sheet.height * 0.43
    for text, size, down, colour in (
        ("Step in", 0.17, 0.025, TEXT),
        ("Wave. Dance. See what happens.", 0.042, 0.125, ACCENT),
    ):
        sheet.text(text, middle, y + short * down, short * size, colour, 0.5, opacity)


def recording(sheet: Sheet, time_s: float) -> None:
    left, top = sheet.width / 2 - 27, MARGIN + 26
    sheet.panel(left, top, 54, 22, 11)
    sheet.panel(left + 7, top + 6, 10, 10, 5, RECORDING, 0.8 + 0.2 * math.cos(time_s * math.tau / 1.5))
    sheet.text("REC", left + 22, top + 15, 11)


def corner(sheet: Sheet, captions: list[str], brief: bool) -> None:
    """At the top right: a lasting remark, and the name of what the view shows."""
    right = sheet.width - MARGIN
    captions = [sheet.shorten(caption, 13, sheet.width - 2 * MARGIN - 22) for caption in captions if caption]
    widths = [sheet.measure(caption, 13) + 22 for caption in captions]
    top = MARGIN + (26 if sheet.width - max(widths, default=0) < _BRIEF_HUD_WIDTH and brief else 0)
    for caption, width in zip(captions, widths, strict=True):
        sheet.panel(right - width, top, width, 22, 11)
        sheet.text(caption, right - 11, top + 15.5, 13, align=1)
        top += 26


def badges(sheet: Sheet, figures: list[Figure], masked: bool) -> None:
    """Each tracked person's id, over their head."""
    for figure in figures:
        if not figure.id:
            continue
        if head := figure.head:
            top = head.centre + head.up * head.radius_px * (2.4 if masked else 1.3)
        else:
            top = min((joint.point for joint in figure.joints.values()), key=lambda point: point.imag)
        label = str(figure.id)
        width = max(sheet.measure(label, 12) + 10, 17)
        x, y = top.real / sheet.unit_px, max(top.imag / sheet.unit_px - 21, 2)
        x, y = (round(value * sheet.unit_px) / sheet.unit_px for value in (x, y))  # or the digits would rattle
        sheet.panel(x - width / 2, y, width, 17, 9, figure.shades.middle, 0.95)
        sheet.text(label, x, y + 12.7, 12, PANEL, align=0.5)


def help_card(sheet: Sheet, keys: Mapping[str, str]) -> None:
    row = min(24.0, (sheet.height - 2 * MARGIN) / (len(keys) + 2.6))
    font = row * 0.58
    key_width = max([row * 0.8, *(sheet.measure(key, font) + font for key in keys)])
    room = sheet.width - 2 * MARGIN - key_width - 2.2 * row
    actions = [sheet.shorten(action, font, room) for action in keys.values()]
    width = key_width + 2.2 * row + max([4 * row, *(sheet.measure(action, font) for action in actions)])
    height = row * (len(keys) + 2.6)
    left, top = (sheet.width - width) / 2, (sheet.height - height) / 2
    sheet.panel(left, top, width, height, 12, opacity=0.94)
    left += 0.8 * row
    sheet.text("Keys", left, top + 1.35 * row, font * 1.3, ACCENT)
    for number, (key, action) in enumerate(zip(keys, actions, strict=True)):
        y = top + row * (number + 2)
        sheet.panel(left, y, key_width, row * 0.82, 4, TEXT, 0.15)
        sheet.text(key, left + key_width / 2, y + row * 0.6, font, align=0.5)
        sheet.text(action, left + key_width + 0.6 * row, y + row * 0.6, font, MUTED)
