"""`--config`: a TOML file whose keys are the flags' names. Its values become the defaults, so flags win."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import click
import tomli

from posedemo.cli import types

_LARGEST_BYTES = 1 << 20
_MAYBE_PATHS = ("source", "model", "library")


def load_config(context: click.Context, _parameter: click.Parameter, path: Path | None) -> Path | None:
    if path is None:
        return None
    parameters = {
        name.removeprefix("--"): parameter
        for parameter in context.command.params
        for name in parameter.opts
        if parameter.expose_value and name != "--config"
    }
    defaults: dict[str, Any] = {}
    mistakes = []
    for key, value in _read(path).items():
        parameter = parameters.get(name := key.lower().replace("_", "-").removeprefix("--"))
        if isinstance(value, dict) and name != "delegate-option":
            mistakes.append(f"leave out the heading [{key}]: the keys stand at the top.")
        elif parameter is None:
            mistakes.append(f"there is no setting {key!r}.{types.nearest(name, parameters)}")
        elif parameter.name in defaults:
            mistakes.append(f"{name} is set twice.")
        else:
            try:
                typed = defaults[str(parameter.name)] = _as_typed(parameter, value, path.parent)
                parameter.type_cast_value(context, typed)
            except click.BadParameter as error:
                mistakes.append(f"wrong value for {key}: {error.message}")
    if mistakes:
        raise click.UsageError("\n".join(f"{path}: {mistake}" for mistake in mistakes[:10]))
    context.default_map = defaults
    return path


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_BYTES + 1)
        if len(content) > _LARGEST_BYTES:
            raise click.UsageError(f"{path} is over 1 MB, and cannot be a configuration.")
        return tomli.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise click.UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise click.UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomli.TOMLDecodeError as error:
        raise click.UsageError(
            f'{path} is not valid TOML: {error}. Write key = "text" in straight quotes, key = 3 or key = true.'
        ) from error


def _as_typed(parameter: click.Parameter, value: Any, folder: Path) -> Any:
    """The value as it would be typed on the command line, so that the same checks apply."""
    if isinstance(value, dict):
        value = [f"{key}={str(item).lower() if isinstance(item, bool) else item}" for key, item in value.items()]
    values = value if isinstance(value, list) and parameter.multiple else [value]
    if any(isinstance(item, list | dict) for item in values):
        raise click.BadParameter("it takes a single value.")
    if any(isinstance(item, bool) for item in values) and not getattr(parameter, "is_flag", False):
        raise click.BadParameter(f"it takes {parameter.metavar or 'a word'}, not true or false.")
    texts = [str(item) for item in values]
    if parameter.metavar in ("FILE", "DIR") and re.search(r"[\0-\x1f]", texts[0]):
        raise click.BadParameter("a backslash has turned into a control character. Write paths with /.")
    if parameter.multiple:
        return texts
    # A service has no useful current folder, so paths start from the file's own.
    beside = folder / os.path.expanduser(texts[0])
    is_path = parameter.metavar in ("FILE", "DIR") and texts[0] not in ("", "-")
    is_there = parameter.name in _MAYBE_PATHS and texts[0] not in ("", "sample") and os.path.exists(beside)
    return str(beside) if is_path or is_there else texts[0]
