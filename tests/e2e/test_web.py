"""--web as programs use it. All on loopback."""

import asyncio
import http.client
import json
import signal
import socket
import subprocess
from contextlib import ExitStack, closing
from datetime import date

import aiohttp
import numpy as np
import psutil
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from tests.program import refusal, running
from tests.servers import xvfb
from tests.web import Viewer, serving

TOKEN = "tok-4f1c9a77"
SKETCH = "http://localhost:8000"
ROUTES = ("/", "/page/main.js", "/stream.mjpg", "/snapshot.jpg", "/metrics", "/nothing")
ROUTES += tuple(f"/api/{name}" for name in ("settings", "form", "status", "poses", "save"))
LIGHT = ("--delegate=cpu", "--precision=fp32", "--threads=1", "--size=320x240")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """With a token, and a file in every setting that takes one."""
    folder = tmp_path_factory.mktemp("site")
    for name in ("secret-mask", "secret-wall", "secret-logo"):
        Image.new("RGBA", (32, 32), "red").save(folder / f"{name}.png")
    (folder / "visits.csv").write_text(
        "date,time,duration_s,zones,gestures\n2020-01-01,09:00:00,1,,\n" + f"{date.today()},00:00:00,1,,\n" * 500
    )
    (folder / "show.toml").write_text(
        f'web-token = "{TOKEN}"\nweb-origin = "{SKETCH}/"\nweb-host = "Hall.example"\nlog-file = "log"\n'
        'visits = "visits.csv"\nmask = "secret-mask.png"\nbackground = "secret-wall.png"\n'
        '[theme]\nlogo = "secret-logo.png"\n'
    )
    with serving(folder, "sample", "--headless", *LIGHT, "--max-fps=2", "--config=show.toml", token=TOKEN) as site:
        yield site


@pytest.fixture
def noise(tmp_path, tiny_model):
    """Arguments for a cheap run, whose camera pixels are easy to tell."""
    blocks = np.random.default_rng(0).integers(0, 2, (30, 40), np.uint8) * 255
    Image.fromarray(blocks.repeat(8, 0).repeat(8, 1)).save(tmp_path / "noise.png")
    return "noise.png", f"--model={tiny_model}", "--threshold=1", "--hud=off", "--max-fps=10", *LIGHT


def shows_camera(picture):
    return (np.abs(np.diff(picture[60:180, 60:260].astype(int), axis=1)).max(axis=2) > 12).mean() > 0.01


def listening(program):
    links = psutil.Process(program.process.pid).net_connections("inet")
    return [link.laddr.ip for link in links if link.status == "LISTEN"]


def first_record(site, **options):
    async def read():
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{site.url}/api/poses", **options) as link:
            return await link.receive_json()

    return asyncio.run(read())


def test_only_the_flag_opens_a_port_and_only_on_loopback(site, tmp_path, noise):
    assert listening(site.program) == ["127.0.0.1"]
    with running(tmp_path, *noise, "--headless", "--loop") as program:
        program.more_frames(1)
        assert listening(program) == []
    assert "needs a token" in refusal("sample", "--web", "0.0.0.0:0", status=2)
    assert "already in use" in refusal("sample", "--web", site.port)


def test_every_route_but_healthz_needs_the_token(site):
    nobody = {"Authorization": None}
    assert {site.ask(route, method, nobody).status_code for route in ROUTES for method in ("GET", "POST")} == {401}
    assert site.ask("/api/settings", "PATCH", nobody, json={"mirror": True}).status_code == 401
    assert site.ask(f"/api/status?token={TOKEN}", headers=nobody).status_code == 401
    assert site.ask("/healthz", headers=nobody).status_code == 200


def test_wrong_tokens_lock_out_their_address_alone(site):
    def status(headers):
        with closing(http.client.HTTPConnection("127.0.0.1", site.port, source_address=("127.0.0.2", 0))) as link:
            link.request("GET", "/api/status", headers=headers)
            return link.getresponse().status

    guesses = [{"Authorization": "Bearer wrông"}, {"Cookie": f"posedemo{site.port}=99999999999-00"}] * 5
    assert [status(headers) for headers in [*guesses, guesses[0], site.headers]] == [401] * 10 + [429] * 2
    assert site.ask("/api/status").ok


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/api/status", {"Host": "other.example"}, 403),
        ("GET", "/healthz", {"Host": "localhost.other.example"}, 403),
        ("GET", "/api/status", {"Host": "hall.example:8080"}, 200),
        ("GET", "/api/status", {"Host": "[::1]:9000", "Origin": "http://[::1]:9000"}, 200),
        ("GET", "/api/status", {"Origin": "http://127.0.0.1:1"}, 403),
        ("POST", "/api/save", {"Origin": "null"}, 403),
        ("GET", "/snapshot.jpg", {"Sec-Fetch-Site": "same-site"}, 403),
        ("GET", "/api/status", {"Origin": SKETCH}, 200),
        ("GET", "/api/settings", {"Origin": SKETCH}, 403),
        ("POST", "/api/save", {"Origin": SKETCH}, 403),
    ],
)
def test_host_and_origin_are_checked(site, method, path, headers, status):
    assert site.ask(path, method, headers).status_code == status


def test_the_websocket_gives_the_poses_records_to_those_who_belong(site):
    record = first_record(site, origin=SKETCH, protocols=["bearer", TOKEN])
    assert record["poses"]
    site.program.until(lambda: record in site.program.frames, "the same record in --poses")
    for options, status in (({"origin": "http://other.example", "headers": site.headers}, 403), ({}, 401)):
        with pytest.raises(aiohttp.WSServerHandshakeError) as raised:
            first_record(site, **options)
        assert raised.value.status == status


@pytest.mark.parametrize(
    "values",
    [
        {"mask": "secret-wall.png"},
        {"--MASK": None},
        {"background": "secret-mask.png"},
        {"theme": {"logo": "secret-mask.png"}},
        {"theme.font": "DejaVu Sans"},
        {"model": "show.toml"},
        {"follow": "show.toml"},
        {"delegate-lib": "libfake.so"},
        {"source": "sample"},
        {"osc": "127.0.0.1:9"},
        {"web-camera": True},
        {"threshold": float("inf")},
        {"view": None},
        {"theme": "dark"},
        {"only-in": "nowhere"},
        {"theme": {"title": "\ud800"}},
    ],
    ids=ascii,
)
def test_a_file_an_address_or_a_wrong_value_is_refused_with_all_beside_it(site, values):
    body = json.dumps({"mirror": True, **values})
    answer = site.ask("/api/settings", "PATCH", data=body)
    assert (answer.status_code, bool(answer.json()["error"])) == (400, True)
    assert site.json("/api/settings")["mirror"] is False


def test_no_file_and_no_token_is_revealed_and_a_table_keeps_the_rest(site):
    folder = site.program.folder
    assert site.change({"theme": {"title": "Entrez"}})["theme"]["title"] == "Entrez"
    assert "secret-logo" not in str(site.change(site.json("/api/settings")))
    (folder / "show.toml").write_text((folder / "show.toml").read_text().replace("secret-logo", "secret-gone"))
    site.program.process.send_signal(signal.SIGUSR1)
    site.program.until(lambda: "Nothing has changed" in site.ask("/api/status").text, "the warning")
    assert "secret-gone.png" in site.program.messages
    with closing(socket.create_connection(("127.0.0.1", site.port))) as link:
        link.sendall(f"GET / HTTP/1.1\r\nAuthorization : Bearer {TOKEN}\r\n\r\n".encode())
        assert b" 400 " in link.recv(100)
    said = "".join(site.ask(path).text for path in ("/api/settings", "/api/form", "/api/status", "/metrics"))
    assert not [word for word in ("secret-", str(folder), TOKEN) if word in said]
    assert TOKEN not in site.program.messages + (folder / "log").read_text()


def test_names_stay_text_in_metrics_and_visits_go_on_from_the_file(site):
    name = 'a"} 1 \\n<b>é'
    site.change({"zone": [{"name": name, "points": [[0, 0], [1, 0], [1, 1], [0, 1]]}]})
    site.program.until(lambda: site.json("/api/status")["zones"][name] == 2, "both dancers in the zone")
    families = {family.name: family for family in text_string_to_metric_families(site.ask("/metrics").text)}
    assert [sample.labels for sample in families["posedemo_zone_people"].samples] == [{"zone": name}]
    assert all(name.startswith("posedemo_") for name in families)
    assert 502 <= site.json("/api/status")["visits_today"] < 600


def test_switches_are_timed_side_by_side_and_saved(tmp_path):
    (tmp_path / "show.toml").write_text('input-size = "257x257"\n')
    with serving(tmp_path, "sample", "--headless", *LIGHT, "--max-fps=5", "--config=show.toml") as site:
        for values in ({"follow": "movenet"}, {"follow": "none", "model": "movenet"}):
            assert site.change(values).items() >= values.items()
            site.program.more_frames(2)
        times = {(each["model"], each["follow"]): each["inference_ms"] for each in site.json("/api/status")["engines"]}
        assert min(times["posenet", "none"], times["posenet", "movenet"], times["movenet", "none"]) > 0
        assert site.ask("/api/settings", "PATCH", json={"model": "blazepose-heavy"}).status_code == 400
        site.json("/api/save", "POST")
    assert sorted((tmp_path / "show.toml").read_text().splitlines()) == ['follow = "none"', 'model = "movenet"']


def test_pictures_are_made_only_for_viewers_and_once_for_all(tmp_path, noise):
    with serving(tmp_path, *noise, "--headless", "--web-fps=30") as site, ExitStack() as stack:
        site.program.more_frames(3)
        assert site.metric("web_pictures_read_total") == 0
        viewers = [stack.enter_context(closing(Viewer(site.port, stalled=not number))) for number in range(5)]
        site.program.until(lambda: min(viewer.pictures for viewer in viewers[1:]) > 25, "pictures past the stalled one")
        assert site.metric("web_pictures_encoded_total") <= site.metric("web_pictures_read_total")
        for viewer in viewers[1:]:
            viewer.close()
        site.program.until(lambda: site.metric("web_viewers") == 1, "the others to leave")
        assert site.metric("web_pictures_encoded_total") < 2 * viewers[1].pictures

        viewers[0].close()
        site.program.until(lambda: site.metric("web_viewers") == 0, "the last to leave")
        site.program.more_frames(2)
        before = site.metric("web_pictures_read_total")
        site.program.more_frames(3)
        assert site.metric("web_pictures_read_total") == before

        grab = ["ffmpeg", "-v", "error", "-i", f"{site.url}/stream.mjpg", "-frames:v", "2", "-update", "1", "out.png"]
        subprocess.run(grab, cwd=tmp_path, check=True, timeout=100, env={"PATH": "/usr/bin"})
        picture = np.array(Image.open(tmp_path / "out.png"))
        assert (picture.shape, shows_camera(picture)) == ((240, 320, 3), True)


def test_limits_refuse_and_an_open_stream_does_not_hold_up_the_end(tmp_path, noise):
    with serving(tmp_path, *noise, "--headless") as site, ExitStack() as stack:
        for body in (b" " * 70_000, iter([b" " * 70_000])):
            assert site.ask("/api/settings", "PATCH", data=body).status_code == 413
        assert site.ask("/api/settings", "PATCH", data="[" * 60_000).status_code == 400
        assert "not a colour" in site.ask("/api/settings", "PATCH", json={"background": "noise.png"}).text
        for _ in range(16):
            stack.enter_context(closing(Viewer(site.port)))
        site.program.until(lambda: site.metric("web_viewers") == 16, "the viewers")
        assert site.ask("/stream.mjpg").status_code == 503
        idle = [stack.enter_context(socket.create_connection(("127.0.0.1", site.port), 60)) for _ in range(90)]
        assert idle[-1].recv(100).startswith(b"HTTP/1.1 503")
        site.program.process.terminate()
        assert site.program.status() == 0
        assert "Traceback" not in site.program.messages


def test_a_private_run_gives_no_camera_pixel_whatever_changes_the_view(tmp_path, noise):
    (file := tmp_path / "show.toml").write_text('view = "skeleton"\n')
    with xvfb() as display, serving(tmp_path, *noise, "--x11", "--config", file, env=display.env) as site:

        def now_in(view):
            site.program.until(lambda: site.json("/api/settings")["view"] == view, view)
            site.program.more_frames(2)
            assert not site.snapshot().any()

        assert site.snapshot().any()
        assert not shows_camera(site.snapshot())
        for view in ("camera", "heatmap", "input"):
            assert site.ask("/api/settings", "PATCH", json={"view": view}).status_code == 403
        for view in ("heatmap", "input", "camera"):
            display.key("v")
            now_in(view)
        site.change({"mirror": True})
        site.json("/api/save", "POST")
        assert file.read_text() == 'view = "skeleton"\nmirror = true\n'

        file.write_text('view = "input"\nweb-camera = true\n')
        site.program.process.send_signal(signal.SIGUSR1)
        now_in("input")
        site.change({"view": "skeleton"})
        assert site.snapshot().any()


def test_the_config_can_allow_the_camera(tmp_path, noise):
    with serving(tmp_path, *noise, "--headless", "--view=skeleton", "--web-camera") as site:
        site.change({"view": "camera"})
        assert shows_camera(site.snapshot())
