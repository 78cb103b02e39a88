"""What the web page saved where it could not write the config file, or there was none.

Each value is kept with what the file said at the time, and is dropped once the file says something else.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import stat
import tempfile
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from pathlib import Path

from posedemo.config.fields import Values, key_of

Written = MutableMapping[str, object]  # a config file's table, unchecked
Changes = Mapping[str, object]  # as a file gives them, by keys such as "view" and "theme.title"; None takes one out
log = logging.getLogger(__name__)


def look_up(table: object, key: str) -> object:
    for part in key.split("."):
        table = table.get(_as_written(table, part)) if isinstance(table, Mapping) else None
    return table


def put(table: Written, key: str, value: object) -> None:
    first, _, rest = key.partition(".")
    first = _as_written(table, first)
    if rest:
        if isinstance(inner := table.get(first), MutableMapping):
            put(inner, rest, value)
        elif value is not None:
            table[first] = {rest: value}
    elif value is None:
        table.pop(first, None)
    else:
        table[first] = value


def _as_written(table: Mapping[str, object], key: str) -> str:
    return next((written for written in table if key_of(written) == key), key)


def replace_file(path: Path, content: bytes) -> None:
    """Whole or not at all, through a power cut too. Its owner and mode stay. Raises OSError."""
    path = path.resolve()
    descriptor, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            with suppress(FileNotFoundError):
                before = path.stat()
                os.fchown(descriptor, before.st_uid, before.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(before.st_mode))
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class Saved:
    """One for each config file, and without a file one for each source."""

    def __init__(self, flags: Values) -> None:
        import platformdirs

        config = flags.get("config")
        owner = os.path.abspath(config) if isinstance(config, Path) else f"source {flags.get('source')}"
        folder = os.environ.get("STATE_DIRECTORY", "").split(":")[0] or platformdirs.user_state_dir("posedemo")
        self.path = Path(folder) / f"saved-{hashlib.sha256(os.fsencode(owner)).hexdigest()[:12]}.json"
        self._entries: dict[str, tuple[object, str]] = {}  # the value, and the file's
        try:
            stored = json.loads(self.path.read_bytes())["settings"]
            self._entries = {key: (entry["value"], entry["over"]) for key, entry in stored.items()}
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            log.warning("%s cannot be read, so what the web page saved there is left out.", self.path)

    @property
    def changes(self) -> Changes:
        return {key: value for key, (value, _) in self._entries.items()}

    def add(self, changes: Changes, table: Written) -> None:
        """Raises OSError."""
        self._write(self._entries | {key: (value, repr(look_up(table, key))) for key, value in changes.items()})

    def drop(self, keys: list[str]) -> None:
        self._entries, before = {key: each for key, each in self._entries.items() if key not in keys}, self._entries
        if self._entries != before:
            with suppress(OSError):  # they are dropped again at the next start
                self._write(self._entries)

    def yield_to(self, table: Written) -> None:
        if edited := [key for key, (_, over) in self._entries.items() if over != repr(look_up(table, key))]:
            log.warning(
                "The config file has changed, and now wins over the web page's Save for: %s.", ", ".join(edited)
            )
            self.drop(edited)

    def _write(self, entries: dict[str, tuple[object, str]]) -> None:
        settings = {key: {"value": value, "over": over} for key, (value, over) in entries.items()}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(self.path, json.dumps({"version": 1, "settings": settings}, indent=1).encode())
        self._entries = entries
