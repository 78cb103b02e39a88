"""What each address gives."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import json
import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import TypeVar

import click
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.exposition import choose_encoder

from posedemo.config.edits import Forbidden
from posedemo.config.fields import Mistakes
from posedemo.config.loading import refuse_unwritable
from posedemo.config.secrets import hidden
from posedemo.errors import PosedemoError
from posedemo.remote import Act, Change, Remote, State, Wish
from posedemo.stored.visits import visit_totals
from posedemo.system.names import as_text
from posedemo.system.server import PATIENCE_S
from posedemo.web import form, streams
from posedemo.web.access import Gate, Refusal, cookie_name
from posedemo.web.metrics import Metrics
from posedemo.web.pictures import JpegSink
from posedemo.web.saving import Saver
from posedemo.web.sessions import SESSION_S
from posedemo.web.status import status_of, without_files
from posedemo.web.watch import Watch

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
_OPEN = (("GET", "/healthz"), ("HEAD", "/healthz"), ("GET", "/login"), ("POST", "/login"), ("POST", "/logout"))
_ACTS = {"go": Act.GO, "back": Act.BACK, "record/start": Act.START_RECORDING, "record/stop": Act.STOP_RECORDING}
_Body = TypeVar("_Body")
log = logging.getLogger(__name__)


class Routes:
    def __init__(self, remote: Remote, watch: Watch, pictures: JpegSink, port: int) -> None:
        self._remote, self._watch, self._pictures = remote, watch, pictures
        self._gate, self._saver = Gate(remote.state.config.web, port), Saver(remote.state.config)
        self.application = web.Application(middlewares=[self._guard], client_max_size=LARGEST_BODY_BYTES)
        self.application.on_response_prepare.append(self._add_headers)
        files = [path for path in _PAGE.iterdir() if path.suffix in _TYPES and path.suffix != ".html"]
        self.application.add_routes(
            [
                web.get("/", _file(_PAGE / "index.html")),
                *(web.get(f"/page/{path.name}", _file(path)) for path in files),
                web.route("*", "/login", self._log_in),
                web.post("/logout", self._log_out),
                web.get("/stream.mjpg", self._stream, allow_head=False),
                web.get("/snapshot.jpg", self._snapshot),
                web.get("/api/settings", self._get_settings),
                web.patch("/api/settings", self._patch_settings),
                web.get("/api/form", self._form),
                web.post("/api/save", self._save),
                web.post(f"/api/{{act:{'|'.join(_ACTS)}}}", self._act),
                web.get("/api/status", self._get_status),
                web.get("/api/visits{ending:(\\.csv)?}", self._visits),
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
            if (request.method, request.path) not in _OPEN:
                self._gate.check_token(request)
            return await handler(request)
        except Refusal as refusal:
            return _refused(request, refusal.status, str(refusal))
        except web.HTTPException as error:
            return _refused(request, error.status, f"{error.reason}.")
        except (click.UsageError, PosedemoError) as error:
            return _refused(request, 409, without_files(str(error), self._remote.state.config))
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
        if request.method == "POST" and self._remote.state.config.web.token:
            self._gate.check_guess(request, str((await _body(request, request.post)).get("token", "")))
            cookie = await asyncio.to_thread(self._gate.logins.begin)
            response.set_cookie(cookie_name(request), cookie, max_age=SESSION_S, httponly=True, samesite="Lax")
        return response

    async def _log_out(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._gate.logins.end, request.cookies.get(cookie_name(request), ""))
        response = web.Response(status=303, headers={"Location": "/"})
        response.del_cookie(cookie_name(request))
        return response

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        return await streams.mjpeg(request, self._pictures.feed)

    async def _snapshot(self, request: web.Request) -> web.Response:
        return await streams.snapshot(self._pictures.feed)

    async def _poses(self, request: web.Request) -> web.StreamResponse:
        return await streams.websocket(request, self._watch.poses)

    async def _get_settings(self, request: web.Request) -> web.Response:
        return web.json_response(form.values(self._ready().config))

    async def _patch_settings(self, request: web.Request) -> web.Response:
        try:
            asked = json.loads(await _body(request, request.read))
            refuse_unwritable(asked, "The request")
        except click.UsageError as error:
            raise Refusal(400, error.message) from None
        except (ValueError, RecursionError):
            asked = None
        if not isinstance(asked, dict):
            raise Refusal(400, 'Send a JSON object in UTF-8, such as {"mirror": true}.')
        await self._put(Change(form.with_folders(asked, self._ready())))
        return await self._get_settings(request)

    async def _act(self, request: web.Request) -> web.Response:
        message = await self._put(_ACTS[request.match_info["act"]])
        return web.json_response({"message": without_files(message, self._remote.state.config)})

    async def _form(self, request: web.Request) -> web.Response:
        state = self._ready()
        unsaved = await asyncio.to_thread(self._saver.unsaved, state)
        has = {"login": bool(state.config.web.token), "visits": bool(state.config.outputs.visits)}
        return web.json_response(
            {"fields": form.fields(state), "unsaved": sorted(unsaved), "reloads": self._saver.reloads, **has}
        )

    async def _save(self, request: web.Request) -> web.Response:
        while (state := self._ready()).switching:  # a model that fails to open is taken back, and must not be saved
            await asyncio.sleep(0.1)
        message, not_held = await asyncio.to_thread(self._saver.save, state)
        reasons = {key: without_files(why, state.config) for key, why in not_held.items()}
        message = " ".join([message, *(f"{key} will not hold: {why}" for key, why in reasons.items())])
        return web.json_response({"message": message, "not_held": reasons})

    async def _get_status(self, request: web.Request) -> web.Response:
        return web.json_response(status_of(self._remote.state, self._watch, self._pictures))

    async def _visits(self, request: web.Request) -> web.Response:
        if not (file := self._remote.state.config.outputs.visits):
            raise Refusal(404, "This run keeps no visits. Start it with --visits FILE.")
        totals = await asyncio.to_thread(visit_totals, file, date.today())
        if not request.match_info["ending"]:
            return web.json_response(asdict(totals))
        saving = {"Content-Disposition": f'attachment; filename="visits-{date.today()}.csv"'}
        return web.Response(text=totals.csv(), content_type="text/csv", headers=saving)

    async def _metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        metrics = Metrics(status_of(self._remote.state, self._watch, self._pictures), self._watch, self._pictures)
        return web.Response(body=encode(metrics), headers={"Content-Type": content_type})

    async def _health(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n") if self._watch.flowing else web.Response(status=503, text="no frames\n")

    def _ready(self) -> State:
        if not (state := self._remote.state).ready:
            raise Refusal(503, "It is still starting.")
        return state

    async def _put(self, wish: Wish) -> str:
        self._ready()
        try:
            return await asyncio.wrap_future(self._remote.put(wish))
        except Mistakes as error:  # they quote what was sent, and name keys, which have no dashes here
            message = re.sub(r"(?<!\S)--(?=[a-z])", "", error.message)
            raise Refusal(403 if isinstance(error, Forbidden) else 400, as_text(hidden(message))) from None


def _file(path: Path) -> Handler:
    content = path.read_bytes()

    async def give(request: web.Request) -> web.Response:
        return web.Response(body=content, content_type=_TYPES[path.suffix], charset="utf-8")

    return give


async def _body(request: web.Request, read: Callable[[], Awaitable[_Body]]) -> _Body:
    if (request.content_length or 0) > LARGEST_BODY_BYTES:
        raise Refusal(413, f"A request's body may have up to {LARGEST_BODY_BYTES // 1024} KiB.")
    try:
        return await asyncio.wait_for(read(), PATIENCE_S)
    except asyncio.TimeoutError:
        raise Refusal(408, "The request's body did not arrive.") from None
    except (ValueError, LookupError):
        raise Refusal(400, "The request's body cannot be read.") from None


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
    return response
