import json
import os
import threading
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from posedemo.errors import OutputError
from posedemo.outputs.destination import Destination
from tests.servers import wait_for

RECORDS = [b"%04d" % number + b"x" * 4995 + b"\n" for number in range(600)]  # 3 MB


def piped(**options):
    reading, writing = os.pipe()
    destination = Destination(f"/dev/fd/{writing}", **options)
    os.close(writing)
    return open(reading, "rb"), destination


def read_meanwhile(reader):
    lines = []
    thread = threading.Thread(target=lambda: lines.extend(reader), daemon=True)
    thread.start()
    return lines, thread


def test_a_live_run_leaves_out_whole_records_for_a_stalled_reader_and_goes_on_after(caplog):
    reader, destination = piped(live=True)
    with reader:
        for record in RECORDS:
            destination.write(record)
        lines, thread = read_meanwhile(reader)
        wait_for(lambda: len(lines) > 100, "the reader")
        destination.write(b"later\n")
        wait_for(lambda: lines[-1] == b"later\n", "the last record")
        destination.close()
        thread.join(30)
    assert lines[:200] == RECORDS[:200]
    assert set(lines[:-1]) < set(RECORDS)
    assert f"lacks {len(RECORDS) + 1 - len(lines)} records" in caplog.text
    assert caplog.text.count("does not keep up") == 1


def test_a_reader_that_never_reads_does_not_keep_a_live_run_from_ending(caplog):
    reader, destination = piped(live=True)
    with reader, closing(destination):
        for record in RECORDS[:50]:
            destination.write(record)
    assert "had no time for" in caplog.text


def test_a_file_processed_once_loses_nothing():
    reader, destination = piped()
    with reader:
        lines, thread = read_meanwhile(reader)
        with closing(destination):
            for record in RECORDS:
                destination.write(record)
        thread.join(30)
    assert lines == RECORDS


@pytest.mark.parametrize("live", [False, True])
def test_a_reader_that_leaves_stops_that_output_alone(live):
    reader, destination = piped(live=live)
    reader.close()
    with pytest.raises(OutputError, match="has closed it"):
        wait_for(lambda: destination.write(b"line\n"), "the error")
    destination.close()


@given(st.integers(0, 30), st.integers(0, 5))
def test_appending_after_a_power_failure_keeps_every_whole_line(tmp_path_factory, cut, zeroes):
    path, old = tmp_path_factory.getbasetemp() / "cut.csv", b"a,b\n100,200\n300,400\n500,600\n"[:cut]
    path.write_bytes(old + bytes(zeroes))
    Destination(path, append=True).close()
    assert path.read_bytes() == old + bytes(zeroes)
    kept = old.split(b"\n")[:-1]
    with closing(Destination(path, append=True)) as destination:
        assert (destination.continues, destination.last_line) == (bool(kept), kept[-1] if kept else b"")
        assert destination.first_line == old[:3]
        destination.write(b"7,8\n")
        destination.write(b"9,0\n")
    assert path.read_bytes().split(b"\n") == [*kept, b"7,8", b"9,0", b""]


def test_a_last_line_that_only_lacks_its_end_is_kept(tmp_path):
    (path := tmp_path / "edited.jsonl").write_bytes(b"[1]\r\n[2]")
    with closing(Destination(path, append=True, whole=lambda line: line.endswith(b"]"))) as destination:
        assert (destination.first_line, destination.last_line) == (b"[1]", b"[2]")
        destination.write(b"[3]\n")
    assert [json.loads(line) for line in path.read_text().splitlines()] == [[1], [2], [3]]


@pytest.mark.parametrize("live", [False, True])
def test_a_sync_covers_what_was_written_and_a_live_run_does_not_wait_for_it(live, tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_size, threading.current_thread())))
    with closing(Destination(tmp_path / "visits.csv", live=live)) as destination:
        destination.write(b"line\n")
        destination.sync()
        ((size, thread),) = wait_for(lambda: synced, "the disk")
    assert (size, thread is threading.current_thread()) == (5, not live)
