"""Files that others work on during and between runs, and the totals of visits."""

import csv
import fcntl
import io
import os
import random
import resource
import signal
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import pytest

from posedemo import sample
from posedemo.app.sinks import Sinks
from posedemo.errors import OutputError
from posedemo.frame import Frame
from posedemo.outputs import journal
from posedemo.stored.visits import Total, visit_totals
from posedemo.update import Event, Timing
from tests.configs import config_of, update_of

NOON = datetime(2026, 3, 14, 12)
HEADING = "date,time,duration_s,zones,gestures"
OLD = f"{HEADING}\n2026-03-02,09:00:00,4.5,,wave\n2026-03-14,15:30:00,10.0,hall,\n"
PERSON = replace(sample.truth(0)[0], id=1)
appended = pytest.mark.parametrize("key", ["visits", "table", "timing", "poses"])


@pytest.fixture(autouse=True)
def retry_at_once(monkeypatch):
    monkeypatch.setattr(journal, "_RETRY_S", 0)


@contextmanager
def show(key, path, live=True, stand_in=False):
    with closing(Sinks()) as sinks:
        sinks.open(config_of(f"--{key}", path, "--append"), SimpleNamespace(live=live, stand_in=stand_in))
        yield sinks


def visit(sinks, zone="", frame=None):
    """It adds one line to any of the files."""
    events = Event("enter", 1, 0), *[Event("zone-enter", 1, 0, zone)] * bool(zone), Event("leave", 1, 0)
    frame = frame or Frame(sample.SIZE, None, clock_s=NOON.timestamp())
    sinks.write(update_of([PERSON], frame, events=events, measures={1: {}}, timing=Timing(0, 0, "cpu", {})))


def count(key, path):
    """Of whole lines under one heading."""
    lines = path.read_text().splitlines()
    assert key == "poses" or lines.pop(0).startswith(("date,time,", "frame,time_s,"))
    assert len(set(lines)) <= 1
    return len(lines)


def rewrite(path):
    path.with_name("new").write_bytes(path.read_bytes())
    path.with_name("new").replace(path)


@appended
@pytest.mark.parametrize(
    ("meddle", "left"),
    [
        (rewrite, 1),
        (lambda path: path.rename(path.with_name("rotated")), 0),
        (lambda path: path.unlink(), 0),
        (lambda path: path.write_text(""), 0),
        (lambda path: path.write_text("\n"), 0),
        (lambda path: path.write_text(path.read_text().rstrip()), 1),
        (lambda path: path.write_text("my notes\n"), 0),
    ],
    ids=["sed", "logrotate", "rm", "truncate", "echo", "editor", "another"],
)
def test_a_file_that_is_changed_during_a_run_gets_the_later_lines(key, meddle, left, tmp_path):
    with show(key, path := tmp_path / "out") as sinks:
        visit(sinks)
        meddle(path)
        visit(sinks)
        visit(sinks)
        assert not sinks.stopped
    assert count(key, path) == left + 2


@appended
def test_two_instances_share_a_file(key, tmp_path):
    def work(sinks):
        for _ in range(40):
            visit(sinks)

    with show(key, path := tmp_path / "out", live=False) as one, show(key, path, live=False) as two:
        visit(two)
        other = threading.Thread(target=work, args=[one])
        other.start()
        work(two)
        other.join()
    assert count(key, path) == 81


def test_a_second_run_moves_the_first_ones_file_aside_and_both_go_on(tmp_path):
    with closing(Sinks()) as one, closing(Sinks()) as two:
        for sinks in (one, two):
            sinks.open(config_of("--poses", tmp_path / "p"), SimpleNamespace(live=True, stand_in=False))
        for sinks in (one, two, one, one, two):
            visit(sinks)
    assert [count("poses", path) for path in sorted(tmp_path.iterdir())] == [2, 3]


@contextmanager
def disk_full_after(size):
    before, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@appended
def test_after_a_full_disk_it_goes_on_and_no_visit_is_lost(key, tmp_path, caplog):
    with show(key, path := tmp_path / "out") as sinks:
        visit(sinks)
        with disk_full_after(path.stat().st_size + 9):
            visit(sinks)
            visit(sinks)
        assert str(path) in sinks.stopped[key] and count(key, path) == 1
        visit(sinks)
        assert not sinks.stopped and not sinks.failed
    assert count(key, path) == (4 if key == "visits" else 2)
    assert caplog.text.count("Still trying") == 1


def test_a_lock_that_is_never_let_go_stops_no_show(tmp_path, caplog):
    (path := tmp_path / "v.csv").write_text(OLD)
    with path.open() as holder, show("visits", path) as sinks:
        fcntl.flock(holder, fcntl.LOCK_EX)
        visit(sinks)
        assert "locked" in sinks.stopped["visits"]
    assert "It lacks 1 visits" in caplog.text and path.read_text() == OLD


@pytest.mark.parametrize("live", [False, True])
def test_a_visit_is_synced_and_a_live_run_does_not_wait_for_that(live, tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_size, threading.current_thread())))
    with show("visits", path := tmp_path / "v.csv", live) as sinks:
        visit(sinks)
    assert [(size, thread is threading.current_thread()) for size, thread in synced] == [
        (path.stat().st_size, not live)
    ]


@appended
def test_a_stand_in_joins_no_file(key, tmp_path):
    with show(key, path := tmp_path / "out") as sinks:
        visit(sinks)
    with show(key, path, stand_in=True) as sinks:
        visit(sinks)
        assert "stands in" in sinks.stopped[key] and not sinks.failed
    assert count(key, path) == 1 and list(tmp_path.iterdir()) == [path]


def test_a_visit_from_a_file_says_where_it_began_and_overlaps_no_other(tmp_path):
    with show("visits", path := tmp_path / "v.csv", live=False) as sinks:
        for time_s, pass_s in ((2, 0), (62.5, 0), (103, 100)):
            visit(sinks, frame=Frame(sample.SIZE, None, time_s, pass_s=pass_s))
    rows = list(csv.DictReader(io.StringIO(path.read_text())))
    assert [row["source_time_s"] for row in rows] == ["2.0", "62.5", "3.0"]
    first, _, last = (datetime.fromisoformat(f"{row['date']} {row['time']}") for row in rows)
    assert last - first == timedelta(seconds=101)


def test_scenery_is_no_visit_until_it_stirs(tmp_path):
    with show("visits", path := tmp_path / "v.csv") as sinks:
        for time_s, scenery in ((0, {1, 2}), (5, {2}), (7, {2})):
            frame = Frame(sample.SIZE, None, time_s)
            sinks.write(update_of([PERSON, replace(PERSON, id=2)], frame, scenery=frozenset(scenery)))
        sinks.write(update_of(events=(Event("leave", 1, 0), Event("leave", 2, 1))))
    assert [line.split(",")[2:] for line in path.read_text().splitlines()[1:]] == [["2.0", "", "", "5.0"]]


def respelt(chance):
    """OLD as a spreadsheet may save it, and the row that has to follow."""
    delimiter, newline = chance.choice(",;\t"), chance.choice(["\n", "\r\n", "\r"])
    decimal = chance.choice(".,")
    day = chance.choice(
        ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%-m/%-d/%y", "%d-%b-%y", "%B %-d, %Y"]
    )
    time, case = chance.choice(["%H:%M:%S", "%-H:%M", "%-I:%M:%S %p"]), chance.choice([str, str.upper, str.title])
    rows = [[case(name) for name in HEADING.split(",")]]
    for began, stay, rest in ((datetime(2026, 3, 2, 9), "4.5", ["é", "wave"]), (NOON.replace(hour=15), "10", [])):
        rows.append([began.strftime(day), began.strftime(time), stay.replace(".", decimal), *rest])
    rows = [
        *chance.choice([[], [["Visits in March"], []]]),
        *rows,
        *chance.choice([[], [[""] * 5], [["Sum", "", "14"]]]),
    ]
    texts = [io.StringIO(), io.StringIO()]
    for text, some in zip(texts, (rows, [["2026-03-14", "12:00:00", f"0{decimal}0", "", ""]]), strict=True):
        csv.writer(text, delimiter=delimiter, lineterminator=newline).writerows(some)
    old, new = (text.getvalue() for text in texts)
    mark, encoding = chance.choice(
        [("", "utf-8"), ("\ufeff", "utf-8"), ("", "cp1252"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
    )
    return (mark + chance.choice([old, old.rstrip("\r\n")])).encode(encoding), (mark + old + new).encode(encoding)


def test_a_file_that_a_spreadsheet_saved_goes_on_in_its_own_spelling_and_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", bool)
    config, path = config_of("--visits", tmp_path / "v.csv"), tmp_path / "v.csv"
    for seed in range(150):
        before, after = respelt(random.Random(seed))
        path.write_bytes(before)
        with closing(Sinks()) as sinks:
            sinks.open(config, SimpleNamespace(live=False, stand_in=False))
            visit(sinks)
        assert path.read_bytes() == after
        totals = visit_totals(path, NOON.date())
        assert (totals.today, totals.days[-13]) == (Total("2026-03-14", None, 2, 5), Total("2026-03-02", None, 1, 4.5))
        assert [total.hour for total in totals.hours if total.visits] == [12, 15]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (f"{HEADING}\n03/04/2026,09:00:00,4,,\n".encode(), "the day from the month in '03/04/2026'"),
        (f"{HEADING}\n46095,09:00:00,4,,\n".encode(), "'46095' is not a date"),
        (f"{HEADING}\n2026-03-02,0.375,4,,\n".encode(), "'0.375' is not a time"),
        (f"{HEADING}\n2026-03-02,09:00:00,04.Mai,,\n".encode(), "not a number of seconds"),
        (f"{HEADING}\n2026-03-02,09:00:00,4,é,\n".encode("cp1252"), "not saved as UTF-8"),
        (b"2026-03-02,09:00:00,4,,\n", "no heading"),
    ],
)
def test_what_would_take_a_guess_is_kept_aside_with_the_reason(content, why, tmp_path, caplog):
    (path := tmp_path / "v.csv").write_bytes(content)
    with show("visits", path) as sinks:
        visit(sinks, zone="scène")
        assert not sinks.stopped
    assert why in caplog.text and next(tmp_path.glob("v-*.csv")).read_bytes() == content
    assert count("visits", path) == 1


@pytest.mark.parametrize("stay", ["1234.5", '"1,234.5"', '"1.234,5"', '"1\xa0234,5"', "1.2345E+03"])
def test_a_duration_in_any_format_and_a_visit_without_one_count(stay, tmp_path):
    rows = f"2026-03-14,09:00:00,{stay},,\n2026-03-14,09:00:01,n/a,,\n2026-03-14,1"
    (path := tmp_path / "v.csv").write_text(f"{HEADING}\n{rows}", "utf-8")
    assert visit_totals(path, NOON.date()).today == Total("2026-03-14", None, 2, 1234.5)


def test_the_totals(tmp_path):
    rows = [("2026-02-12", 9, 1), ("2026-02-13", 9, 100), *(("2026-03-14", 23, stay) for stay in (1, 2, 60))]
    (path := tmp_path / "v.csv").write_text(HEADING + "".join(f"\n{d},{h}:59:59,{s},," for d, h, s in rows))
    totals = visit_totals(path, NOON.date())
    assert (totals.month, totals.hours[23]) == (Total("2026-02-13", None, 4, 31), Total("2026-03-14", 23, 3, 2))
    lines = totals.csv().splitlines()
    assert lines[:2] == ["period,date,hour,visits,median_stay_s", "hour,2026-03-14,0,0,"]
    assert (len(lines), lines[-1]) == (1 + 24 + 30, "day,2026-03-14,,3,2.0")
    assert visit_totals(tmp_path / "none.csv", date.max).month.visits == 0
    path.write_text("my notes")
    with pytest.raises(OutputError, match="no heading"):
        visit_totals(path, NOON.date())
