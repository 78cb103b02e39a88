"""docs/guide-show.md and examples/stage.toml, in a real window, with the guide's own commands."""

import re
import shlex
import socket
import subprocess
from contextlib import contextmanager

import cv2
import numpy as np

from tests.data import ROOT, model
from tests.program import running
from tests.servers import need, xvfb
from tests.web import Site


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_the_guide_leads_to_a_show_with_cues_and_a_film(tmp_path):
    need("oscsend")
    model("posenet"), model("movenet")
    osc = str(free_udp_port())
    text = (ROOT / "docs/guide-show.md").read_text().replace("9000", osc).replace("8080", "0")
    see, copy, rehearse, cue, perform = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples/stage.toml").write_text((ROOT / "examples/stage.toml").read_text().replace("9000", osc))

    @contextmanager
    def demo(command):
        """tests/e2e/test_first_run.py covers the script's own part."""
        script, *arguments = shlex.split(command)
        assert script == "scripts/demo"
        (tmp_path / "poses.jsonl").unlink(missing_ok=True)
        with running(tmp_path, *arguments, "--max-fps=5", "--precision=fp32", env=display.env) as program:
            program.more_frames()
            yield program
            display.key("q")
            assert program.status() == 0

    def shell(commands):
        subprocess.run(["bash", "-ec", commands], cwd=tmp_path, check=True)

    with xvfb(size=(320, 240)) as display:
        with demo(see) as program:
            program.until(lambda: len(program.frames[-1]["poses"]) == 2 and display.screenshot().max() > 150)
            display.key("b")
            program.until(lambda: not display.screenshot().any(), "the blackout")
        shell(copy)
        with demo(rehearse) as program:
            site = Site(program)
            assert site.json("/api/settings")["shader"] == ["echoes", "aura"]
            shell(cue)
            program.until(lambda: [site.json("/api/settings")[key] for key in ("scene", "master")] == ["mirror", 0])
        with demo(perform.replace("--config", "sample --config")) as program:  # never this machine's camera
            program.more_frames(5)
    picture = cv2.VideoCapture(str(tmp_path / "show.mp4")).read()[1]
    assert np.median(picture) < 40 < picture.max()  # light on black, and no camera's picture
