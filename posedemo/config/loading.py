"""From flags and `--config` to a Config: defaults, then presets, the file, what the web page saved, and flags."""

from __future__ import annotations

import copy
import logging
import re
from dataclasses import replace
from pathlib import Path

import click
import tomli

from posedemo.config import OPTIONS, Config
from posedemo.config.fields import Values, key_of, read_values
from posedemo.config.look import KIOSK_LOOK
from posedemo.config.saved import Changes, Saved, Written, put
from posedemo.config.secrets import hide_those_in
from posedemo.config.window import SYSTEMS

_LARGEST_BYTES = 1 << 20
_KIOSK = {"fullscreen": True, **KIOSK_LOOK}
_STORABLE = {key: spec for key, spec in OPTIONS.items() if key != "config"}
log = logging.getLogger(__name__)


def load(flags: Values) -> Config:
    """Raises click.UsageError."""
    path = flags.get("config")
    table = parse_file(path, read_file(path)) if isinstance(path, Path) else {}
    config = assemble(flags, checked(path, table))
    if path or config.web.address:
        saved = Saved(flags)
        saved.yield_to(table)
        if config.private:  # a view that was saved while web-camera allowed it
            saved.drop(["view"])
        if saved.changes:
            try:
                config = assemble(flags, checked(path, edited(table, saved.changes)))
                log.info("%-9s %s: in %s, from the web page", "saved", ", ".join(saved.changes), saved.path)
            except click.UsageError as error:
                log.warning("What the web page saved in %s no longer fits, and is left out. %s", saved.path, error)
    return config


def edited(table: Written, changes: Changes) -> Written:
    table = copy.deepcopy(table)
    for key, value in changes.items():
        put(table, key, value)
    return table


def assemble(flags: Values, stored: Values) -> Config:
    """Raises click.UsageError."""
    overruled = SYSTEMS if flags.keys() & SYSTEMS else ()
    given = {key: value for key, value in stored.items() if key not in overruled} | dict(flags)
    config = Config(flags=flags, stored=stored).changed((_KIOSK if given.get("kiosk") else {}) | given)
    config.check()
    source = replace(
        config.source,
        paced=config.source.paced if "loop" in given else not config.window.headless or bool(config.web.address),
        wait=config.window.kiosk,
        pace_replay=config.outputs.heard_live,
    )
    look = replace(config.look, effects=config.look.effects | {"mask"}) if config.look.mask else config.look
    return replace(config, source=source, look=look)


def reloaded(config: Config) -> tuple[Config, list[str]]:
    """With the file's live settings as a fresh start would have them, and the keys that need a restart."""
    fresh = load(config.flags)
    keys = [key for key in OPTIONS if key in config.stored.keys() | fresh.stored.keys() and key not in config.flags]
    live = {key: fresh[key] for key in keys if OPTIONS[key].live}
    if fresh.look.mask != config.look.mask:
        live["effect"] = fresh.look.effects
    waiting = [key for key in keys if key not in live and fresh[key] != config[key]]
    # A key that has left the file stays on record until a restart has seen to it.
    stored = {key: config.stored[key] for key in waiting if key in config.stored} | dict(fresh.stored)
    (config := config.changed(live)).check()
    return replace(config, stored=stored), waiting


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise click.UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > _LARGEST_BYTES:
        raise click.UsageError(f"{path} is over 1 MB, and cannot be a configuration.")
    return content


def parse_file(path: Path, content: bytes) -> Written:
    try:
        hide_those_in(table := tomli.loads(content.decode("utf-8-sig")))
        refuse_unwritable(table, str(path))
        return table
    except UnicodeDecodeError as error:
        raise click.UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise click.UsageError(f"{path} is nested too deeply, and cannot be a configuration.") from error
    except ValueError as error:  # tomli's own, and Python's for a number of thousands of digits
        if (
            isinstance(error, tomli.TOMLDecodeError)
            and not (odd := error.doc[error.pos :][:1].strip("\n\t")).isprintable()
        ):
            raise click.UsageError(
                f"{path}, line {error.lineno}, column {error.colno}: there is an invisible character, {odd!a}. "
                "Type the line again."
            ) from error
        raise click.UsageError(
            f'{path} is not valid TOML: {error}. Write key = "text" in straight quotes, key = 3 or key = true.'
        ) from error


def refuse_unwritable(table: object, name: str) -> None:
    """What TOML or JSON can hold, but no path, font or file can. Raises ValueError for a number of too many digits."""
    if re.search(r"(?<!\\)(\\\\)*\\(x00|ud[89a-f])", repr(table)):
        raise click.UsageError(f"{name} has a NUL, or half of a character, in a value. Take out that \\u code.")


def checked(path: object, table: Written) -> Values:
    """`path` is the file's, where there is one."""
    folder, prefix = (path.parent, f"{path}: ") if isinstance(path, Path) else (Path(), "")
    try:
        return read_values(_STORABLE, table, folder)
    except click.BadParameter as error:
        lines = (_misplaced(table, line) or line for line in error.message.splitlines())
        raise click.UsageError("\n".join(prefix + line for line in lines)) from error


def _misplaced(table: Written, mistake: str) -> str | None:
    """In TOML, a line added at the end of a file belongs to the last heading."""
    for heading, value in table.items():
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict) and mistake.startswith(f"wrong value for {heading}:"):
                for key in inner:
                    if key_of(key) in _STORABLE and re.search(rf"no (setting )?'{key}'|: '{key}' is not", mistake):
                        return f"{key} stands under the heading [{heading}]. Move it to the top, above every heading."
    return None
