"""The names of keys, the same on every window system."""

from __future__ import annotations

from collections.abc import Iterable

MODIFIERS = ("ctrl", "alt", "super")
NAMED_KEYS = frozenset(
    ["space", "escape", "enter", "tab", "backspace", "delete", "left", "right", "up", "down", "home", "end"]
    + ["page_up", "page_down"]
    + [f"f{number}" for number in range(1, 13)]
)
_US_LETTERS = {
    first_code + column: letter
    for first_code, row in ((24, "qwertyuiop"), (38, "asdfghjkl"), (52, "zxcvbnm"))
    for column, letter in enumerate(row)
}
_END_OF_LATIN = "\u0250"


def key_name(typed: str, keycode: int, held: Iterable[str] = ()) -> str:
    """Such as "a", "?" or "ctrl+q", from a character or one of NAMED_KEYS, and the key's XKB code."""
    if typed >= _END_OF_LATIN:  # a Cyrillic or Greek layout has no "q": take the letter printed beside it
        typed = _US_LETTERS.get(keycode, typed)
    return "+".join([*held, typed.lower()])
