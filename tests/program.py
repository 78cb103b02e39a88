"""Running `posedemo` as a user does."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np

from tests.servers import wait_for

COMMAND = [sys.executable, "-m", "posedemo"]


def posedemo(*arguments, status=0, env=None, **options):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=200, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def refusal(*arguments, status=1, **options):
    """The message of a run that has to fail, which is short and not the one for a bug."""
    done = posedemo(*arguments, status=status, **options)
    message = done.stderr[done.stderr.index("posedemo: ") :]
    assert len(message.splitlines()) <= 4
    assert "Unexpected" not in message
    assert done.stdout == ""
    return message


def parse(text):
    assert text.endswith("\n")
    return [json.loads(line) for line in text.splitlines()]


def poses_of(*arguments, **options):
    return parse(posedemo(*arguments, "--headless", "--poses", "-", **options).stdout)


def points(pose):
    return np.array(list(pose["keypoints"].values()))[:17, :2]


class Running:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder
        self._read = self._lines = 0

    @property
    def messages(self):
        return (self.folder / "stderr").read_text()

    @property
    def frames(self):
        path = self.folder / "poses.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    @property
    def frame_count(self):
        """Reads only what is new, since a soak's file grows large."""
        if (path := self.folder / "poses.jsonl").exists():
            with path.open("rb") as file:
                file.seek(self._read)
                self._lines += file.read().count(b"\n")
                self._read = file.tell()
        return self._lines

    def until(self, condition, what="a condition"):
        def checked():
            assert self.process.poll() is None, self.messages
            return condition()

        return wait_for(checked, what, 120)

    def more_frames(self, count=3):
        wanted = self.frame_count + count
        self.until(lambda: self.frame_count >= wanted, "more frames")

    def status(self):
        return self.process.wait(30)


@contextmanager
def running(folder, *arguments, env=None):
    """In the background, in `folder`, with its poses and messages in files there."""
    command = [*COMMAND, *map(str, arguments), "--poses", "poses.jsonl"]
    with open(folder / "stderr", "w") as stderr:
        process = subprocess.Popen(command, cwd=folder, stderr=stderr, env=os.environ | (env or {}))
    try:
        yield Running(process, folder)
    finally:
        process.kill()
        process.wait()
