"""Save: into the config file, with its comments and secrets as they are, or else into the state folder."""

from __future__ import annotations

import codecs
import errno
import logging
import os
import stat
from pathlib import Path

from posedemo.config import Values
from posedemo.config.loading import assemble, checked, edited, parse_file, read_file
from posedemo.config.saved import Changes, Saved, replace_file
from posedemo.errors import OutputError
from posedemo.web.editing import with_changes

_NOT_OURS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)  # the last is a file mounted into a container
log = logging.getLogger(__name__)


def save(flags: Values, changes: Changes) -> str:
    """Returns what to tell the user. Raises click.UsageError where the next start would, or OutputError."""
    path = flags.get("config")
    content = read_file(path) if isinstance(path, Path) else b""
    table = parse_file(path, content) if isinstance(path, Path) else {}
    saved = Saved(flags)
    saved.yield_to(table)
    fresh = assemble(flags, checked(path, edited(table, {**saved.changes, **changes})))
    try:
        if isinstance(path, Path) and _rewrite(path, content, changes):
            saved.drop(list(changes))
            where, message = path, "Saved in the config file."
        else:
            saved.add(changes, table)
            reason = "The config file is read-only; an edit there still wins" if path else "There is no --config"
            where, message = saved.path, f"Saved in the state folder, for the next start. {reason}."
    except OSError as error:
        raise OutputError(f"Nothing was saved: {error.strerror}.") from error
    log.info("Saved %s in %s", ", ".join(changes), where)
    if overruled := [f"--{key}" for key in changes if key in flags]:
        message += f" But flags win: start it without {', '.join(overruled)}."
    if "view" in changes and fresh.private:
        message += " After a restart the web cannot leave the skeleton view, unless web-camera is set."
    return message


def _rewrite(path: Path, content: bytes, changes: Changes) -> bool:
    """False where the file is not ours to write."""
    if not (path.is_file() and path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        return False
    text = with_changes(content.decode("utf-8-sig").replace("\r\n", "\n"), changes)
    new = (text.replace("\n", "\r\n") if b"\r\n" in content else text).encode()
    if parse_file(path, new) != edited(parse_file(path, content), changes):
        raise OutputError("Nothing was saved: the config file's layout cannot be edited safely. Change it by hand.")
    try:
        replace_file(path, codecs.BOM_UTF8 * content.startswith(codecs.BOM_UTF8) + new)
    except OSError as error:
        if error.errno in _NOT_OURS:
            return False
        raise
    return True
