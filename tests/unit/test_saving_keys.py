"""The keys `r` and `s`."""

import numpy as np
import pytest

from posedemo.app.commands import Act
from posedemo.errors import PosedemoError
from tests.unit.test_loop import rig


def press(run, act):
    answer = run.inbox.put(act)
    run.controls.obey(run.inbox)
    return answer.result(0)


def test_saved_is_said_only_of_a_recording_that_is_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    press(run := rig([]), Act.RECORD)
    assert press(run, Act.RECORD) == "Nothing was recorded"
    assert not list(tmp_path.iterdir())
    press(run, Act.RECORD)
    run.sinks.recorder.write(np.zeros((48, 64, 3), np.uint8), 0)
    assert press(run, Act.RECORD) == f"Saved {next(tmp_path.glob('*.mp4')).name}"


@pytest.mark.parametrize("act", [Act.SCREENSHOT, Act.RECORD])
def test_in_a_deleted_folder_they_say_so_and_the_show_goes_on(act, tmp_path, monkeypatch):
    (folder := tmp_path / "gone").mkdir()
    monkeypatch.chdir(folder)
    run = rig([0.1], "--seconds", 1)
    folder.rmdir()
    answer = run.inbox.put(act)
    run.run()
    with pytest.raises(PosedemoError, match="the current folder is gone"):
        answer.result(0)
    assert run.heard
