"""A CSV file for spreadsheets, which may continue one that is there."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from posedemo.errors import OutputError
from posedemo.outputs.destination import Destination
from posedemo.system.names import printable

log = logging.getLogger(__name__)

_TELLING_COLUMNS = 3  # the first of each kind of file, by which we know it again
# Also after a semicolon, where a spreadsheet with a decimal comma starts a new cell.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")


def text(value: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    return _FORMULA.sub(r"\1'", printable(value))


def listed(names: Iterable[str]) -> str:
    return text("|".join(names))


def number(value: float | None, decimals: int = 3) -> str:
    return "" if value is None else f"{value:.{decimals}f}"


def clock(clock_s: float | None) -> str:
    """Local, since spreadsheets do not read a time zone."""
    return "" if clock_s is None else datetime.fromtimestamp(clock_s).isoformat(" ", "milliseconds")


class Sheet:
    """A file that is continued keeps its columns, also where someone has added, moved or removed some."""

    def __init__(self, path: Path | None, columns: Sequence[str], live: bool, append: bool) -> None:
        self.columns = columns  # may be replaced until the first row
        self._path, self._warned = str(path), False
        self.destination = Destination(self._path, live=live, append=append, whole=self._is_whole)
        first_line = self.destination.first_line.decode("utf-8-sig", "replace")
        self._heading = _cells(first_line) if self.destination.continues else None
        self._known = set(self._heading or ())
        telling = columns[:_TELLING_COLUMNS]
        cut_heading = not self.destination.continues and ",".join(telling).startswith(first_line)
        if not (cut_heading or set(telling) <= set(_cells(first_line))):
            self.close()
            raise OutputError(
                f"Cannot append to {path}: its first line lacks the columns {','.join(telling)}, with commas "
                "between them. If a spreadsheet saved it, save it again as CSV with commas. Or choose another path."
            )

    def write(self, rows: Iterable[Mapping[str, object]]) -> None:
        lines = io.StringIO()
        writer = csv.writer(lines, lineterminator="\n")
        if self._heading is None:
            self._heading, self._known = list(self.columns), set(self.columns)
            writer.writerow(self._heading)
        for row in rows:
            if not self._warned and not row.keys() <= self._known:
                self._warned, lacking = True, [name for name in row if name not in self._known]
                log.warning("%s has no column %s, so such values are left out.", self._path, ", ".join(lacking[:4]))
            writer.writerow(map(row.get, self._heading))
        self.destination.write(lines.getvalue().encode())

    def close(self) -> None:
        self.destination.close()

    def _is_whole(self, line: bytes) -> bool:
        """An editor may save the last row with no line break."""
        with open(self._path, "rb") as file:
            heading = file.readline(len(line) + 10_000)
        widths = [len(_cells(each.decode(errors="replace"))) for each in (heading, line)]
        return heading.endswith(b"\n") and widths[0] == widths[1] and line.count(b'"') % 2 == 0


def _cells(line: str) -> list[str]:
    try:
        return next(csv.reader([line]), [])
    except csv.Error:
        return []
