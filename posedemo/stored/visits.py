"""Reads a visits file, also as a spreadsheet has saved it, and adds it up."""

from __future__ import annotations

import os
import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from posedemo.errors import OutputError
from posedemo.stored.dialect import Dialect, Unreadable, dialect_of

COLUMNS = ("date", "time", "duration_s", "zones", "gestures", "source_time_s")
_DAYS = 30
_HEAD_BYTES = 1 << 18
_DIGIT = re.compile(r"\d")
_TIME = re.compile(r"(?i)\s*(\d{1,2})[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)?\s*(?:([ap])\.?\s?m\.?)?\s*")
_STAY = re.compile(r"\d{1,9}(?:[.,]\d+)?(?:[eE][+-]?0?\d)?")
_THOUSANDS = re.compile(r"\s|(?<=\d)[.,'](?=\d{3}[.,])")
# Of a date's three parts, whatever stands between them.
_YEAR_FIRST = "%Y %m %d"
_ORDERS = [
    f"{order} {year}" for order in ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d") for year in ("%Y", "%y")
]


class Stay(NamedTuple):
    day: date
    hour: int
    duration_s: float | None


@dataclass(frozen=True)
class Total:
    date: str  # the first, where it spans several
    hour: int | None
    visits: int
    median_stay_s: float | None


@dataclass(frozen=True)
class VisitTotals:
    today: Total
    month: Total
    hours: tuple[Total, ...]  # of today
    days: tuple[Total, ...]  # the oldest first, and today last

    def csv(self) -> str:
        rows = [
            (period, total.date, total.hour, total.visits, total.median_stay_s)
            for period, totals in (("hour", self.hours), ("day", self.days))
            for total in totals
        ]
        return Dialect().encode([("period", "date", "hour", "visits", "median_stay_s"), *rows]).decode()


def visit_totals(path: Path, today: date) -> VisitTotals:
    """Raises OutputError."""
    try:
        content = path.read_bytes() if os.path.isfile(path) else b""  # reading a pipe would rob its reader
        stays = stays_in(content, dialect_of(content[:_HEAD_BYTES], COLUMNS[:3])) if content.strip() else []
    except (OSError, Unreadable) as error:
        raise OutputError(f"Cannot read {path.name}: {getattr(error, 'strerror', error)}.") from error
    by_day: dict[date, list[Stay]] = defaultdict(list)
    for stay in stays:
        by_day[stay.day].append(stay)
    days = [today - timedelta(ago) for ago in reversed(range(_DAYS))]
    return VisitTotals(
        _total(today, None, by_day[today]),
        _total(days[0], None, (stay for day in days for stay in by_day[day])),
        tuple(_total(today, hour, (stay for stay in by_day[today] if stay.hour == hour)) for hour in range(24)),
        tuple(_total(day, None, by_day[day]) for day in days),
    )


def stays_in(content: bytes, dialect: Dialect) -> list[Stay]:
    """A row that lacks a date or a time is no visit, but a title, a note or a sum. Raises Unreadable."""
    places, found = [dialect.columns.index(name) for name in COLUMNS[:3]], []
    for row in dialect.rows(content):
        day, time, stay = (row[place] if place < len(row) else "" for place in places)
        if not (_DIGIT.search(day) and _DIGIT.search(time)):
            continue
        if not (clock := _TIME.fullmatch(time)) or int(clock[1]) > 23:
            if len(row) <= max(places):  # cut short by a power failure
                continue
            raise Unreadable(f"{time[:30]!r} is not a time like 14:05:00")
        if not (seconds := _STAY.fullmatch(_THOUSANDS.sub("", stay))) and _DIGIT.search(stay):
            raise Unreadable(f"{stay[:30]!r} is not a number of seconds")
        hour = int(clock[1]) % 12 + 12 * (clock[2].lower() == "p") if clock[2] else int(clock[1])
        found.append((day, hour, float(seconds[0].replace(",", ".")) if seconds else None))
    days = _days({day for day, _, _ in found})
    return [Stay(days[day], hour, duration_s) for day, hour, duration_s in found]


def _days(written: Collection[str]) -> dict[str, date]:
    """A spreadsheet spells all dates one way, and ours that came later begin with the year."""
    known = _read(written, _YEAR_FIRST)
    rest = sorted(day for day in written if day not in known)
    readings = [_read(rest, order) for order in _ORDERS]
    whole = [reading for reading in readings if len(reading) == len(rest)]
    if not whole:
        unread = next(day for day in rest if day not in max(readings, key=len))
        raise Unreadable(f"{unread[:30]!r} is not a date like 2026-03-14, nor spelt like the others")
    if unsure := next((day for day in rest for other in whole if other[day] != whole[0][day]), None):
        raise Unreadable(f"nothing tells the day from the month in {unsure[:30]!r}, as 2026-03-14 would")
    return known | whole[0]


def _read(written: Iterable[str], order: str) -> dict[str, date]:
    days = {}
    for day in written:
        parts = re.findall(r"\d+|[^\W\d]+", re.sub(r"[ T]0?0:00(:00)?\s*$", "", day))
        if not (order.startswith("%m") and "." in day):  # nobody who writes dots puts the month first
            with suppress(ValueError):
                days[day] = datetime.strptime(" ".join(parts), order).date()
    return days


def _total(day: date, hour: int | None, stays: Iterable[Stay]) -> Total:
    durations_s = [stay.duration_s for stay in stays]
    known_s = [duration_s for duration_s in durations_s if duration_s is not None]
    return Total(day.isoformat(), hour, len(durations_s), round(statistics.median(known_s), 1) if known_s else None)
