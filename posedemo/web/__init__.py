"""`--web`: one page to see and steer a run, its picture as a stream, its poses, and its metrics."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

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
        from posedemo.web.routes import application
        from posedemo.web.server import Server
    except ModuleNotFoundError as error:
        raise OutputError(f'--web needs {error.name}. Install it: pip install ".[web]"') from error
    with closing(Server(application(show), *show.config.web.address)):
        yield
