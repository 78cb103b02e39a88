"""WebKit and Firefox, through their own drivers on loopback. Playwright can drive only its patched builds of them."""

import json
import socket
from contextlib import contextmanager

import requests

from tests.servers import need, wait_for, xvfb
from tests.streams import free_port

_QUIET_FIREFOX = {
    "marionette.port": 0,
    "network.dns.disabled": True,  # the page is reached by its address
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "app.update.enabled": False,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "dom.push.connection.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


class Driven:
    def __init__(self, command):
        self._command = command

    def goto(self, url):
        self._command("url", url=url)

    def value(self, expression):
        return self._command("execute/sync", script=f"return {expression}", args=[])

    def until(self, expression):
        return wait_for(lambda: self.value(expression), expression, 120)

    def click(self, selector):
        element = f"document.querySelector({selector!r})"
        self.until(f"Boolean({element})")
        box = self.value(f"({element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect().toJSON())")
        move = {"type": "pointerMove", "x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + box["height"] / 2)}
        self._act("pointer", [move, *({"type": f"pointer{way}", "button": 0} for way in ("Down", "Up"))])

    def type(self, text):
        self._act("key", [{"type": f"key{way}", "value": letter} for letter in text for way in ("Down", "Up")])

    def _act(self, device, actions):
        self._command("actions", actions=[{"type": device, "id": device, "actions": actions}])


@contextmanager
def webkit():
    need("WebKitWebDriver")
    with xvfb(size=(1200, 900)) as display, requests.Session() as http:
        http.trust_env, port = False, free_port()
        env = {"HOME": str(display.folder), "WEBKIT_DISABLE_COMPOSITING_MODE": "1", "NO_AT_BRIDGE": "1"}
        display.start("WebKitWebDriver", "--host=127.0.0.1", f"--port={port}", env=display.env | env)
        wait_for(lambda: _listens(port), "WebKit's driver")

        def post(path, **body):
            answer = http.post(f"http://127.0.0.1:{port}/{path}", json=body, timeout=120)
            assert answer.ok, answer.text
            return answer.json()["value"]

        session = f"session/{post('session', capabilities={})['sessionId']}"
        try:
            yield Driven(lambda name, **body: post(f"{session}/{name}", **body))
        finally:
            http.delete(f"http://127.0.0.1:{port}/{session}", timeout=60)


@contextmanager
def firefox():
    need("firefox-esr")
    names = {"url": "Navigate", "execute/sync": "ExecuteScript", "actions": "PerformActions"}
    with xvfb(size=(1200, 900)) as display:
        (profile := display.folder / "profile").mkdir()
        (profile / "user.js").write_text(
            "".join(f'user_pref("{key}", {json.dumps(value)});\n' for key, value in _QUIET_FIREFOX.items())
        )
        env = {"HOME": str(display.folder), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1", "MOZ_CRASHREPORTER_DISABLE": "1"}
        display.start("firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile, env=env)
        told = profile / "MarionetteActivePort"
        port = int(wait_for(lambda: told.exists() and told.read_text(), "Firefox's driver", 120))
        with socket.create_connection(("127.0.0.1", port), 120) as link, link.makefile("rb") as stream:

            def read():
                return json.loads(stream.read(int(b"".join(iter(lambda: stream.read(1) or b":", b":")))))

            def command(name, **body):
                message = json.dumps([0, 0, f"WebDriver:{names.get(name, name)}", body]).encode()
                link.sendall(b"%d:%b" % (len(message), message))
                _, _, error, answer = read()
                assert not error, error
                return answer.get("value")

            read()  # its greeting
            command("NewSession")
            yield Driven(command)


def _listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))
