"""Measurements worth keeping between runs. A damaged or read-only cache only means measuring again."""

from __future__ import annotations

import hashlib
import json
import logging
import os
from pathlib import Path
from typing import Any

import platformdirs

log = logging.getLogger(__name__)
_this_run: dict[Path, Any] = {}


def cache_dir() -> Path:
    return Path(os.environ.get("POSEDEMO_CACHE_DIR") or platformdirs.user_cache_dir("posedemo"))


def _path(key: tuple[Any, ...]) -> Path:
    return cache_dir() / "measured" / f"{key[0]}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.json"


def recall(key: tuple[Any, ...]) -> Any:
    """What was remembered under this key, or None. The key's first item names its kind."""
    path = _path(key)
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return _this_run.get(path)


def remember(key: tuple[Any, ...], value: Any) -> None:
    path = _path(key)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(value))
    except OSError as error:
        _this_run[path] = value
        log.debug("Cannot write to the cache: %s", error)
