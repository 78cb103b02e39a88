"""Passes a controller's wishes on, a batch at a time, so that no flood of them costs a frame."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import wait

from posedemo.config.inference import SWITCHES
from posedemo.remote import Change, Remote, Reply, Wish

_REST_S = 1 / 40
_MOST_WISHES = 16  # of a batch, once a fader's moves have been joined
_PATIENCE_S = _WARN_EVERY_S = 1.0
log = logging.getLogger(__name__)


class Desk:
    def __init__(self, name: str, remote: Remote, take: Callable[[], Iterable[Wish] | None]) -> None:
        """`take` waits for what has come in, and gives None at the end."""
        self._name, self._remote, self._take = name, remote, take
        self._warned_s = -math.inf
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def warn(self, problem: object) -> None:
        if time.monotonic() - self._warned_s > _WARN_EVERY_S:
            self._warned_s = time.monotonic()
            log.warning("%s: %.300s", self._name, problem)

    def _work(self) -> None:
        while (wishes := self._take()) is not None:
            wait([self._put(wish) for wish in _joined(wishes)[-_MOST_WISHES:]], _PATIENCE_S)
            time.sleep(_REST_S)

    def _put(self, wish: Wish) -> Reply:
        def answered(reply: Reply) -> None:
            if reply.exception() and isinstance(wish, Change) and len(wish.edits) > 1:
                for key, value in list(wish.edits.items())[-_MOST_WISHES:]:  # one wrong message spoils no other
                    self._put(Change({key: value}))
            elif error := reply.exception():
                self.warn(error)

        reply = self._remote.put(wish)
        reply.add_done_callback(answered)
        return reply


def _joined(wishes: Iterable[Wish]) -> list[Wish]:
    """Plain settings that follow one another become one change, with the newest value of each."""
    joined: list[Wish] = []
    for wish in wishes:
        if joined and (earlier := _plain(joined[-1])) and (later := _plain(wish)):
            joined[-1] = Change({**earlier.edits, **later.edits})
        else:
            joined.append(wish)
    return joined


def _plain(wish: Wish) -> Change | None:
    plain = isinstance(wish, Change) and wish.fade_s is None and wish.edits.keys().isdisjoint(("scene", *SWITCHES))
    return wish if plain and isinstance(wish, Change) else None
