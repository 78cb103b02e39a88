"""`--web`: one page to see and steer a run, its picture as a stream, its poses, and its metrics."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from posedemo.config.secrets import hide
from posedemo.errors import OutputError

if TYPE_CHECKING:
    from posedemo.app.build import Show


@contextmanager
def serve(show: Show) -> Iterator[None]:
    """Around show.run(). Without --web it does nothing."""
    if not show.config.web.address:
        yield
        return
    try:
        from posedemo.web.pictures import Pictures
        from posedemo.web.routes import Routes
        from posedemo.web.server import Server
        from posedemo.web.watch import Warnings, Watch
    except ModuleNotFoundError as error:
        raise OutputError(f'--web needs {error.name}. Install it: pip install ".[web]"') from error

    hide(show.config.web.token)
    with closing(Server(*show.config.web.address)) as server:
        watch, pictures, warnings = Watch(show, server.loop), Pictures(show, server.loop), Warnings()
        show.sinks.updates.append(watch)
        show.sinks.pictures.append(pictures)
        logging.getLogger("posedemo").addHandler(warnings)
        server.start(Routes(show, watch, pictures, warnings).application)
        yield
