"""No output may overwrite an input, or another output."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from posedemo.config import Config
from posedemo.config.kinds import File, NameOrFile
from posedemo.config.outputs import STANDARD_OUTPUT
from posedemo.errors import OutputError


def _identity(path: str | Path) -> object:
    """The same for two names of one file, and None for devices such as /dev/null."""
    if str(path) in STANDARD_OUTPUT:
        return "-"
    if str(path) in ("/dev/stderr", "/dev/fd/2", "/proc/self/fd/2"):
        return None
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def refuse_overwriting(outputs: dict[str, Path | None], inputs: Iterable[str | Path | None]) -> None:
    taken = {_identity(path): "an input" for path in inputs if path and os.path.exists(path)}
    for flag, path in outputs.items():
        if path is not None and (identity := _identity(path)):
            if identity in taken:
                raise OutputError(f"{flag} {path} would overwrite {taken[identity]}. Choose another path.")
            taken[identity] = f"the output of {flag}"


def refuse_overwriting_in(config: Config, more_inputs: Iterable[Path] = ()) -> None:
    """Of every file that the config names."""
    outputs: dict[str, Path | None] = {}
    inputs: list[str | Path] = [*more_inputs]
    for key, spec, value in config.leaves():
        if isinstance(spec.kind, File | NameOrFile) and isinstance(value, str | Path):
            if isinstance(spec.kind, File) and spec.kind.written:
                outputs[f"--{key}"] = Path(value)
            else:
                inputs.append(value)
    refuse_overwriting(outputs, inputs)
