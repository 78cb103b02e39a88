"""A CSV file for spreadsheets, which may continue one that is there."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from posedemo.errors import OutputError
from posedemo.outputs.destination import Destination
from posedemo.system.names import printable

log = logging.getLogger(__name__)

_TELLING_COLUMNS = 3  # the first of each kind of file, by which we know it again
# Also after a semicolon, where a spreadsheet with a decimal comma starts a new cell.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")


def line(cells: Iterable[object]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="").writerow(cells)
    return buffer.getvalue()


def text(value: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    return _FORMULA.sub(r"\1'", printable(value)) if value else ""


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
        if path and path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
            log.warning("%s gets CSV, whatever its name. A spreadsheet opens it once that ends in .csv.", path)
        self._path, self._warned = str(path), False
        self.destination = Destination(self._path, live=live, append=append, whole=self._is_whole)
        first_line = self.destination.first_line.decode("utf-8-sig", "replace")
        self._heading = tuple(_cells(first_line)) if self.destination.continues else None
        telling = columns[:_TELLING_COLUMNS]
        cut_heading = not self.destination.continues and ",".join(telling).startswith(first_line)
        if not (cut_heading or set(telling) <= set(_cells(first_line))):
            self.close()
            raise OutputError(
                f"Cannot append to {path}: its first line lacks the columns {','.join(telling)}, with commas "
                "between them. If a spreadsheet saved it, save it again as CSV with commas. Or choose another path."
            )

    def write(self, columns: tuple[str, ...], lines: Iterable[str]) -> None:
        """`lines` are CSV in those columns. The first call's become the heading of a new file."""
        if self._heading is None:
            self._heading, lines = columns, [line(columns), *lines]
        elif columns != self._heading:
            lines = [self._rearranged(dict(zip(columns, _cells(each), strict=True)), self._heading) for each in lines]
        self.destination.write("".join([f"{each}\n" for each in lines]).encode())

    def _rearranged(self, row: dict[str, str], heading: Sequence[str]) -> str:
        if not self._warned and (lacking := [name for name in row if name not in heading]):
            self._warned = True
            log.warning("%s has no column %s, so such values are left out.", self._path, ", ".join(lacking[:4]))
        return line(row.get(name, "") for name in heading)

    def close(self) -> None:
        self.destination.close()

    def _is_whole(self, last: bytes) -> bool:
        """An editor may save the last row with no line break."""
        with open(self._path, "rb") as file:
            heading = file.readline(len(last) + 10_000)
        widths = [len(_cells(each.decode(errors="replace"))) for each in (heading, last)]
        return heading.endswith(b"\n") and widths[0] == widths[1] and last.count(b'"') % 2 == 0


def _cells(written: str) -> list[str]:
    try:
        return next(csv.reader([written]), [])
    except csv.Error:
        return []
