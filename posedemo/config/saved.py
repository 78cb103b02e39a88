"""What the web page saved where it could not write the config file, or there was none.

Each value is kept with what the file said at the time, and is dropped once the file says something else.
"""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import MutableMapping
from contextlib import suppress
from pathlib import Path

import msgspec

from posedemo.config.fields import Edits, Values, key_of
from posedemo.stored.files import PRIVATE, replace_file

Written = MutableMapping[str, object]  # a config file's table, unchecked
log = logging.getLogger(__name__)


def locate(table: Written, key: str) -> tuple[Written, str]:
    """The innermost table there is for a key such as "theme.title", and the rest of the key as spelt there."""
    spelt = {key_of(written): written for written in table}
    head, dot, rest = key.partition(".")
    if dot and key_of(key) not in spelt and isinstance(inner := table.get(spelt.get(key_of(head), "")), MutableMapping):
        return locate(inner, rest)
    return table, spelt.get(key_of(key), key)


def _said(table: Written, key: str) -> str:
    home, name = locate(table, key)
    return repr(home.get(name))


def state_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("STATE_DIRECTORY", "").split(":")[0] or platformdirs.user_state_dir("posedemo"))


class _Kept(msgspec.Struct):
    value: object  # None takes the key out
    over: str


class _SavedFile(msgspec.Struct):
    version: int
    settings: dict[str, _Kept]


class Saved:
    """One for each config file, and without a file one for each source."""

    def __init__(self, flags: Values, table: Written) -> None:
        config = flags.get("config")
        owner = os.path.abspath(config) if isinstance(config, Path) else f"source {flags.get('source')}"
        self.path = state_folder() / f"saved-{hashlib.sha256(os.fsencode(owner)).hexdigest()[:12]}.json"
        self._table, found = table, {}
        try:
            found = msgspec.json.decode(self.path.read_bytes(), type=_SavedFile).settings
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, msgspec.DecodeError):
            log.warning("%s cannot be read, so what the web page saved there is left out.", self.path)
        self.edits: Edits = {key: kept.value for key, kept in found.items() if kept.over == _said(table, key)}
        if lost := [key for key in found if key not in self.edits]:
            log.warning("The config file has changed, and now wins over the web page's Save for: %s.", ", ".join(lost))
            with suppress(OSError):  # they are dropped again at the next start
                self.write(self.edits)

    def write(self, edits: Edits) -> None:
        """In place of all that it held. Raises OSError."""
        content = _SavedFile(1, {key: _Kept(value, _said(self._table, key)) for key, value in edits.items()})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(self.path, msgspec.json.format(msgspec.json.encode(content), indent=1), PRIVATE)
