"""Changes a TOML file's text, and leaves every comment where it stood.

tomlkit drops the comments in whatever it replaces, and counts those above a heading to the table before. So it
edits the text without them, and each is then put back with its line.
"""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from typing import NamedTuple

import tomlkit

from posedemo.config.saved import Changes, put

_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^\\"])*"|'[^']*\''''
_LINE = re.compile(rf"""((?:{_STRING}|[^\n#])*)(#[^\n]*)?\n""", re.DOTALL)


class _Line(NamedTuple):
    above: str  # comments and blank lines
    code: str
    beside: str


def with_changes(text: str, changes: Changes) -> str:
    old, ending = _lines(text)
    document = tomlkit.parse("".join(f"{line.code}\n" for line in old))
    for key, value in changes.items():
        put(document, key, value)
    new = [line.code for line in _lines(tomlkit.dumps(document))[0]]

    unchanged = {line.code for line in old} & set(new)
    old_marks, new_marks = (
        [code if code in unchanged else code.partition("=")[0] for code in codes]
        for codes in ([line.code for line in old], new)
    )
    text = ""
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old_marks, new_marks, False).get_opcodes():
        if tag == "equal":
            for line, code in zip(old[start:end], new[new_start:new_end], strict=True):
                text += f"{line.above}{code}{line.beside}\n"
            continue
        for line in old[start:end]:
            text += line.above * bool(line.above.strip()) + f"{line.beside.strip()}\n" * bool(line.beside.strip())
        for code in new[new_start:new_end]:
            heading = code.startswith("[")
            if end == len(old) and (heading or not old):  # a setting that is commented out stays above the headings
                text, ending = text + ending, ""
            text += "\n" * (heading and bool(text) and not text.endswith("\n\n")) + f"{code}\n"
    return text + ending


def _lines(text: str) -> tuple[list[_Line], str]:
    """Those with code, where a string of several lines is one, and what follows the last."""
    lines, above = [], ""
    for code, comment in _LINE.findall(text if text.endswith("\n") or not text else f"{text}\n"):
        if bare := code.rstrip():
            lines.append(_Line(above, bare, code[len(bare) :] + comment))
        above = "" if bare else f"{above}{code}{comment}\n"
    return lines, above
