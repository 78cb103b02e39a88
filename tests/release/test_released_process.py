"""Environment variables and exit statuses."""

import json
import select
import signal
import socket
import subprocess

import pytest

from tests.release.user import POSENET, VIDEO_V1, published, records, run, started

REPLAY = ["--headless", "--delegate", "cpu"]


def holding_posenet(folder):
    folder.mkdir(parents=True)
    (folder / POSENET).symlink_to(published(POSENET))
    return folder


def test_where_models_are_looked_for(tmp_path):
    places = ("flag", "variable", "cache/models", ".cache/posedemo/models")
    flag, variable, cache, default = (holding_posenet(tmp_path / name) for name in places)
    env = {
        "HOME": tmp_path,
        "XDG_CACHE_HOME": None,
        "POSEDEMO_MODEL_DIR": variable,
        "POSEDEMO_CACHE_DIR": cache.parent,
    }

    def found(*flags, unset=()):
        return run(tmp_path, "models", "fetch", "posenet", *flags, env=env | dict.fromkeys(unset)).stdout

    assert found("--model-dir", flag) == f"{flag / POSENET}\n"
    assert found() == f"{variable / POSENET}\n"
    assert found(unset=["POSEDEMO_MODEL_DIR"]) == f"{cache / POSENET}\n"
    assert found(unset=["POSEDEMO_MODEL_DIR", "POSEDEMO_CACHE_DIR"]) == f"{default / POSENET}\n"


def test_offline_asks_nobody(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        env = dict.fromkeys(("https_proxy", "HTTPS_PROXY"), f"http://127.0.0.1:{proxy.getsockname()[1]}")
        env |= {"no_proxy": None, "NO_PROXY": None, "POSEDEMO_MODEL_DIR": tmp_path, "POSEDEMO_CACHE_DIR": tmp_path}
        done = run(tmp_path, "models", "fetch", "posenet", status=1, env=env | {"POSEDEMO_OFFLINE": 1})
        assert not select.select([proxy], [], [], 0)[0]
    assert POSENET in done.stderr


@pytest.mark.parametrize(
    ("status", "arguments", "cause"),
    [
        (1, ["missing.mp4", *REPLAY], "missing.mp4"),
        (1, [VIDEO_V1, *REPLAY, "--poses", "/dev/full"], "/dev/full"),
        (2, ["--no-such-flag"], "--no-such-flag"),
        (2, ["sample", "--threshold", "1.5"], "--threshold"),
        (2, ["sample", "--headless", "--x11"], "--x11"),
        (2, ["sample", "--delegate", "external"], "--delegate-lib"),
        (2, ["--config", "unknown.toml"], "no-such-key"),
        (2, ["--config", "wrong.toml"], "sideways"),
        (2, ["inspect"], "MODEL"),
        (2, ["models", "fetch", "no-such-model"], "no-such-model"),
    ],
)
def test_failure_and_wrong_usage(status, arguments, cause, tmp_path):
    (tmp_path / "unknown.toml").write_text("no-such-key = 1\n")
    (tmp_path / "wrong.toml").write_text('view = "sideways"\n')
    done = run(tmp_path, *arguments, status=status)
    assert cause in done.stderr
    assert not done.stdout


@pytest.fixture
def long_recording(tmp_path):
    first = json.loads(VIDEO_V1.read_text().splitlines()[0])
    path = tmp_path / "long.jsonl"
    path.write_text("".join(json.dumps(first | {"frame": n, "time": n / 5}) + "\n" for n in range(2000)))
    return path


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130), ("closed pipe", 0)])
def test_the_end_of_a_run(ending, status, long_recording, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")  # any free abstract name
        systemd.settimeout(60)
        env = {"NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode()}
        arguments = [long_recording, *REPLAY, "--poses", "-", "--max-fps", 5]
        with started(tmp_path, *arguments, env=env, stdout=subprocess.PIPE) as process:
            while b"READY=1" not in systemd.recv(4096).splitlines():
                pass
            assert json.loads(process.stdout.readline())["frame"] == 0
            if ending == "closed pipe":
                process.stdout.close()
            else:
                process.send_signal(ending)
            assert process.wait(60) == status


def test_seconds_and_max_fps(long_recording, tmp_path):
    done = run(tmp_path, long_recording, *REPLAY, "--poses", "-", "--seconds", 0.5, "--max-fps", 10)
    numbers = [record["frame"] for record in records(done.stdout)]
    assert numbers[0] == 0 and len(numbers) <= 8
