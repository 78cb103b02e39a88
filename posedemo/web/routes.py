"""What each address gives."""

from __future__ import annotations

from aiohttp import web

from posedemo.app.build import Show


def application(show: Show) -> web.Application:
    return web.Application()
