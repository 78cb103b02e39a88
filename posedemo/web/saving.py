"""Save: into the config file, with its comments and secrets as they are, or else into the state folder."""

from __future__ import annotations

import codecs
import difflib
import errno
import logging
import os
import re
import stat
from collections import Counter
from pathlib import Path

import tomlkit

from posedemo.config import Values
from posedemo.config.loading import assemble, checked, edited, parse_file, read_file
from posedemo.config.saved import Changes, Saved, put, replace_file
from posedemo.errors import OutputError

_NOT_OURS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)  # the last is a file mounted into a container
_STRING_OR_COMMENT = re.compile(r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^\\"])*"|'[^']*'|#[^\n]*''', re.S)
log = logging.getLogger(__name__)


def save(flags: Values, changes: Changes) -> str:
    """Returns what to tell the user. Raises click.UsageError where the next start would, or OutputError."""
    path = flags.get("config")
    content = read_file(path) if isinstance(path, Path) else b""
    table = parse_file(path, content) if isinstance(path, Path) else {}
    saved = Saved(flags)
    saved.yield_to(table)
    assemble(flags, checked(path, edited(table, {**saved.changes, **changes})))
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


def with_changes(text: str, changes: Changes) -> str:
    document = tomlkit.parse(text if text.endswith("\n") or not text else f"{text}\n")
    for key, value in changes.items():
        put(document, key, value)
    return _with_comments_of(text, tomlkit.dumps(document))


def _with_comments_of(old: str, new: str) -> str:
    """tomlkit drops the comments in a list or table that is replaced. Each goes back to about where it stood."""
    before, after = _statements(old), _statements(new)
    lost = Counter(comment for _, comment in before) - Counter(comment for _, comment in after)
    lines = []
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        for _, comment in before[start:end] if tag != "equal" else ():
            if comment and lost[comment] > 0:
                lost[comment] -= 1
                lines.append(comment)
        lines += [code + comment for code, comment in after[new_start:new_end]]
    return "\n".join(lines)


def _statements(text: str) -> list[tuple[str, str]]:
    """Each line's code and its comment. A string of several lines stays in one."""
    marked = _STRING_OR_COMMENT.sub(lambda m: f"\0{m[0]}" if m[0][0] == "#" else m[0].replace("\n", "\1"), text)
    parts = (line.replace("\1", "\n").partition("\0") for line in marked.split("\n"))
    return [(code, comment) for code, _, comment in parts]
