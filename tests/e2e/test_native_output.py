"""What libraries print, on either stream, reaches only the log; and the log keeps going."""

from posedemo.system.logs import _LogFile
from tests.data import ROOT
from tests.program import parse, posedemo

# As Google's GPU delegate does, through C's own buffered streams.
CHATTY = """
import ctypes, sys
def at_import(event, arguments):
    if event == "import" and arguments[0] == "posedemo.sources.replay":
        ctypes.CDLL(None).puts(b"INFO: on standard output")
        ctypes.CDLL(None).perror(b"INFO: on standard error")
sys.addaudithook(at_import)
"""


def test_native_lines_do_not_corrupt_the_poses(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CHATTY)
    arguments = [ROOT / "tests/release/video_v1.jsonl", "--headless", "--poses", "-", "--log-file", tmp_path / "log"]
    done = posedemo(*arguments, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    assert len(parse(done.stdout)) == 4
    assert "INFO: on" not in done.stderr
    for stream in ("output", "error"):
        assert f"NATIVE INFO: on standard {stream}" in (tmp_path / "log").read_text()


def test_the_log_can_be_the_users_standard_error():
    said = posedemo("missing.mp4", "--headless", "--log-file", "/dev/stderr", status=1).stderr
    assert "ERROR posedemo: " in said


def test_the_log_follows_its_name_and_outlives_a_failure(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    file = _LogFile(folder / "log")
    file.write(b"first\n")
    folder.rename(tmp_path / "old")
    assert [bool(file.write(b"lost\n")) for _ in range(2)] == [True, False]  # told once
    folder.mkdir()
    assert file.write(b"second\n") is None
    assert [(tmp_path / name / "log").read_text() for name in ("old", "logs")] == ["first\n", "second\n"]
