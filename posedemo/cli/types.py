"""The kinds of value that options take."""

from __future__ import annotations

import difflib
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click


def nearest(word: str, choices: Iterable[str], likeness: float = 0.5) -> str:
    """A sentence to add to an error, or nothing."""
    close = difflib.get_close_matches(word.lower(), list(choices), 1, likeness)
    return f" Did you mean {close[0]}?" if close else ""


class Choice(click.Choice[str]):
    def __init__(self, choices: Iterable[str]) -> None:
        super().__init__(choices, case_sensitive=False)

    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return f"{value!r} is not one of {', '.join(self.choices)}.{nearest(str(value), self.choices)}"


class Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):  # NaN passes every comparison
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


def size_up_to(most: int) -> Any:
    def size(text: str) -> tuple[int, int]:
        match = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*", text)
        if not match or not all(16 <= int(side) <= most for side in match.groups()):
            raise click.BadParameter(f"{text!r} is not a size like 640x480, with sides from 16 to {most}.")
        return int(match[1]), int(match[2])

    return size


def key_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise click.BadParameter(f"{text!r} is not KEY=VALUE.")
    return key.strip(), value.strip()


def path(text: str | Path) -> Path:
    if not text:
        raise click.BadParameter("the path is empty.")
    return Path(os.path.expanduser(text))


def fourcc(text: str) -> str:
    if not (text.isascii() and 3 <= len(text) <= 5):
        raise click.BadParameter(f"{text!r} is not a format's four letters, such as MJPG or YUYV.")
    return text.upper().replace("MJPEG", "MJPG")


def osc_target(text: str) -> str:
    from posedemo.outputs.osc.target import parse_target

    try:
        parse_target(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
    return text


def joint(text: str) -> str:
    from posedemo.networks.blazepose import NAMES

    name = re.sub(r"[ -]", "_", text.strip().lower())
    if name not in (*NAMES, "cycle"):
        raise click.BadParameter(f"{text!r} is not a keypoint's name, or cycle.{nearest(name, (*NAMES, 'cycle'))}")
    return name
