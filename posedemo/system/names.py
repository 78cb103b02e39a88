"""Names of sources as they may be shown: valid text, with no password."""

from __future__ import annotations

import os
import re

# People type passwords with @, / and # unescaped, so one runs to the last @ of its word.
_IN_ADDRESS = r"(://[^:/\s]*:)(\S*(?=@)|[^@!]*(?=@))"
_IN_SETTING = r"""(?i)((?:pass(?:word|wd|phrase)?|pwd?|pas|token|secret|key|auth)=)("[^"]*"|'[^']*'|[^&\s]+)"""


def printable(path: os.PathLike[str] | str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def without_passwords(text: str, spec: str = "") -> str:
    """Hides the passwords in `text`, and any piece of those in `spec` that a program has quoted in it."""
    for pattern in (_IN_ADDRESS, _IN_SETTING):
        text = re.sub(pattern, r"\1***", text)
        for _, password in re.findall(pattern, spec):
            for piece in re.findall(r"""[^@/#?:"'\s]{3,}""", password):
                text = text.replace(piece, "***")
    return printable(text)
