"""Changes a TOML file's text in place, so that its comments and layout stay."""

from __future__ import annotations

from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.items import AoT, Array, Table

from posedemo.config.fields import Edits
from posedemo.config.loading import put
from posedemo.config.saved import locate

_GONE = "\0"  # after a heading that is to go. No TOML has one.


def with_edits(text: str, edits: Edits) -> str:
    for key, value in edits.items():
        document = tomlkit.parse(text if text.endswith("\n") or not text else f"{text}\n")
        home, name = locate(document, key)
        old = home.get(name)
        if isinstance(old, AoT) and isinstance(value, list):
            _set_tables(old, name, value)
        elif isinstance(old, Array) and isinstance(value, list):
            _set_items(old, value)
        elif old is not None or value is None or (home is document and "." in name) or not _follow(home, {name: value}):
            put(document, key, value)
        text = tomlkit.dumps(document).replace(f"[[{name}]]{_GONE}", "")
    return text


def _follow(table: Any, more: dict[str, Any], heading: str = "") -> bool:
    """Right under its last line. tomlkit would go below the comments there, which are about the next heading."""
    if not isinstance(table, Table | Container):
        return False
    body = table.value.body if isinstance(table, Table) else table.body
    lines = [item for key, item in body if key and not isinstance(item, Table | AoT)]
    text = tomlkit.dumps(more)
    if not lines or text.startswith("[") or (isinstance(table, Table) and table.is_super_table()):
        return False
    lines[-1].trivia.trail += heading + text
    return True


def _set_items(array: Array, values: list[Any]) -> None:
    """An item that stays keeps its comment."""
    for at in reversed(range(len(array))):
        if array[at] not in values:
            del array[at]
    for at, value in enumerate(values):
        if array[at : at + 1] != [value]:
            array.insert(at, value)
    del array[len(values) :]


def _set_tables(tables: AoT, name: str, values: list[dict[str, Any]]) -> None:
    """tomlkit counts the comments above a heading to the table before, so one that goes is only emptied."""
    names, kept = [value["name"] for value in values], list(tables)
    for table in tables:
        if len(kept) > len(values) and table.get("name") not in names:
            kept = [other for other in kept if other is not table]
            table.trivia.comment_ws, table.trivia.comment, table.trivia.trail = "", "", _GONE
            for key in list(table):
                del table[key]
    for table, value in zip(kept, values, strict=False):
        for key, item in value.items():
            if table.get(spelt := locate(table, key)[1]) != item:
                table[spelt] = item
    for value in values[len(kept) :]:
        _follow(kept[-1], value, f"\n[[{name}]]\n")
