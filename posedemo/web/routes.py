"""What each address gives."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import json
import logging
import re
from pathlib import Path
from urllib.parse import parse_qs

import click
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.exposition import choose_encoder

from posedemo.app.build import Show
from posedemo.config.loading import refuse_unwritable
from posedemo.errors import PosedemoError
from posedemo.web import streams
from posedemo.web.access import Gate, Refusal, cookie_name
from posedemo.web.form import form
from posedemo.web.metrics import Metrics
from posedemo.web.pictures import Pictures
from posedemo.web.server import PATIENCE_S
from posedemo.web.settings import Settings
from posedemo.web.status import Status, status_of, without_files
from posedemo.web.watch import Warnings, Watch

LARGEST_BODY_BYTES = 1 << 16
_PAGE = Path(__file__).parent / "page"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_LOGIN = (_PAGE / "login.html").read_text()  # stands alone, since the other files need the token
_LOGIN_STYLE = base64.b64encode(hashlib.sha256(re.split("</?style>", _LOGIN)[1].encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": f"default-src 'self'; style-src 'self' 'sha256-{_LOGIN_STYLE}'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Server": "posedemo",
}
log = logging.getLogger(__name__)


class Routes:
    def __init__(self, show: Show, watch: Watch, pictures: Pictures, warnings: Warnings) -> None:
        self._show, self._watch, self._pictures, self._warnings = show, watch, pictures, warnings
        self._gate, self._settings = Gate(show.config.web), Settings(show)
        self.application = web.Application(middlewares=[self._guard], client_max_size=LARGEST_BODY_BYTES)
        self.application.on_response_prepare.append(self._add_headers)
        files = [path for path in _PAGE.iterdir() if path.suffix in _TYPES and path.suffix != ".html"]
        self.application.add_routes(
            [
                web.get("/", _file(_PAGE / "index.html")),
                *(web.get(f"/page/{path.name}", _file(path)) for path in files),
                web.post("/login", self._log_in),
                web.post("/logout", _log_out),
                web.get("/stream.mjpg", self._stream, allow_head=False),
                web.get("/snapshot.jpg", self._snapshot),
                web.get("/api/settings", self._get_settings),
                web.patch("/api/settings", self._patch_settings),
                web.get("/api/form", self._form),
                web.post("/api/save", self._save),
                web.get("/api/status", self._get_status),
                web.get("/api/poses", self._poses),
                web.get("/metrics", self._metrics),
                web.get("/healthz", self._health),
            ]
        )

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._gate.check_site(request)
            if request.method == "OPTIONS" and self._gate.shared_with(request):
                return web.Response(status=204, headers={"Access-Control-Allow-Headers": "Authorization"})
            if request.path != "/healthz" and (request.method, request.path) != ("POST", "/login"):
                self._gate.check_token(request)
            return await handler(request)
        except Refusal as refusal:
            return _refused(request, refusal.status, str(refusal))
        except web.HTTPException as error:
            return _refused(request, error.status, f"{error.reason}.")
        except (click.UsageError, PosedemoError) as error:
            config = self._show.controls.config if self._show.controls else self._show.config
            mistaken = isinstance(error, click.UsageError) and request.method == "PATCH"
            return _refused(request, 400 if mistaken else 409, without_files(str(error), config))
        except Exception:
            log.debug("Traceback", exc_info=True)
            log.warning("The web page met an unexpected error. Please report it, with a --log-file.")
            return _refused(request, 500, "An unexpected error. The log file has more.")

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        if self._gate.shared_with(request):
            response.headers["Access-Control-Allow-Origin"] = request.headers["Origin"]

    async def _log_in(self, request: web.Request) -> web.Response:
        response = web.Response(status=303, headers={"Location": "/"})
        if self._show.config.web.token:
            fields = parse_qs((await _body(request)).decode(errors="replace"))
            self._gate.check_guess(request, fields.get("token", [""])[0])
            self._gate.admit(request, response)
        return response

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        return await streams.mjpeg(request, self._pictures.feed)

    async def _snapshot(self, request: web.Request) -> web.Response:
        return await streams.snapshot(self._pictures.feed)

    async def _poses(self, request: web.Request) -> web.StreamResponse:
        return await streams.websocket(request, self._watch.poses)

    async def _get_settings(self, request: web.Request) -> web.Response:
        return web.json_response(self._settings.values())

    async def _patch_settings(self, request: web.Request) -> web.Response:
        try:
            asked = json.loads(await _body(request))
            refuse_unwritable(asked, "The request")
        except (ValueError, RecursionError):
            asked = None
        if not isinstance(asked, dict):
            raise Refusal(400, 'Send a JSON object in UTF-8, such as {"mirror": true}.')
        await self._settings.change(asked)
        return web.json_response(self._settings.values())

    async def _form(self, request: web.Request) -> web.Response:
        return web.json_response(form(self._settings))

    async def _save(self, request: web.Request) -> web.Response:
        return web.json_response({"message": self._settings.save()})

    async def _get_status(self, request: web.Request) -> web.Response:
        return web.json_response(vars(self._status()))

    async def _metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        metrics = Metrics(self._status(), self._watch, self._pictures, self._warnings)
        return web.Response(body=encode(metrics), headers={"Content-Type": content_type})

    async def _health(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n") if self._watch.flowing else web.Response(status=503, text="no frames\n")

    def _status(self) -> Status:
        return status_of(self._show, self._watch, self._pictures, self._warnings)


def _file(path: Path) -> Handler:
    content = path.read_bytes()

    async def give(request: web.Request) -> web.Response:
        return web.Response(body=content, content_type=_TYPES[path.suffix], charset="utf-8")

    return give


async def _log_out(request: web.Request) -> web.Response:
    response = web.Response(status=303, headers={"Location": "/"})
    response.del_cookie(cookie_name(request))
    return response


async def _body(request: web.Request) -> bytes:
    if (request.content_length or 0) > LARGEST_BODY_BYTES:
        raise Refusal(413, f"A request's body may have up to {LARGEST_BODY_BYTES // 1024} KiB.")
    try:
        return await asyncio.wait_for(request.read(), PATIENCE_S)
    except asyncio.TimeoutError:
        raise Refusal(408, "The request's body did not arrive.") from None


def _refused(request: web.Request, status: int, message: str) -> web.Response:
    if status in (401, 429) and request.path in ("/", "/login"):
        shown = message if request.method == "POST" or status == 429 else ""
        response = web.Response(status=status, text=_LOGIN.replace("@MESSAGE@", shown), content_type="text/html")
    else:
        response = web.json_response({"error": message}, status=status)
    if status == 401:
        # ffmpeg sends its password only when asked for Basic, which elsewhere would put a dialog over the login form.
        player = request.path in ("/stream.mjpg", "/snapshot.jpg")
        response.headers["WWW-Authenticate"] = 'Basic realm="posedemo"' if player else "Bearer"
        if cookie_name(request) in request.cookies:  # an old one would use up the allowed failures
            response.del_cookie(cookie_name(request))
    return response
