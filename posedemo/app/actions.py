"""`[on]`: a sink that turns gestures and zone events into commands and photos. Its clock is the source's."""

from __future__ import annotations

import logging
import math

from posedemo.app.commands import Change, Inbox, Next
from posedemo.app.presenter import Presenter
from posedemo.config import Config
from posedemo.config.look import VIEWS
from posedemo.errors import OutputError
from posedemo.outputs.album import Album
from posedemo.update import Event, Update

_REST_S = 1.0  # a group that does it together means it once
log = logging.getLogger(__name__)


def _trigger(event: Event) -> str:
    return event.name if event.kind == "gesture" else f"{event.kind.removeprefix('zone-')}:{event.name}"


class Actions:
    def __init__(self, config: Config, inbox: Inbox, presenter: Presenter) -> None:
        self._inbox, self._presenter, self._notices = inbox, presenter, presenter.notices
        actions = self._config = config.actions
        self._album = (
            Album(actions.photo_folder, actions.photo_limit) if actions.takes_photos and actions.photo_folder else None
        )
        self._done_s: dict[str, float] = {}
        self._view: str | None = None  # that a visitor chose, for as long as it stays

    def write(self, update: Update) -> None:
        now_s = update.frame.time_s
        if update.config.look.view != self._view:
            self._view = None
        if update.lost:
            self._notices.photo_s = None
            return
        if self._album and any(event.kind == "enter" for event in update.events):
            self._notices.album_full = self._album.full
        for action in filter(None, (self._config.on.get(_trigger(event)) for event in update.events)):
            if now_s - self._done_s.get(action, -math.inf) >= _REST_S:
                self._done_s[action] = now_s
                self._start(action, update)
        if self._notices.photo_s is not None and now_s >= self._notices.photo_s:
            self._shoot(update)

    def close(self) -> None:
        pass

    def _start(self, action: str, update: Update) -> None:
        view = update.config.look.view
        if action == "next-look":
            self._inbox.put(Next("effect"))
        elif action == "next-view" and (view != "skeleton" or self._view):  # the operator's privacy view stays
            self._view = VIEWS[(VIEWS.index(view) + 1) % len(VIEWS)]
            self._inbox.put(Change({"view": self._view}))
        elif action == "photo" and self._album and self._notices.photo_s is None:
            try:
                self._album.check_room()
                self._notices.photo_s = update.frame.time_s + self._config.photo_countdown_s
            except OutputError as error:
                self._fail(error, update)

    def _shoot(self, update: Update) -> None:
        assert self._album
        self._notices.photo_s, self._done_s["photo"] = None, update.frame.time_s
        try:
            log.info("Saved %s", self._album.save(self._presenter.picture(update, photo=True)))
            self._presenter.tell(update.config.look.theme.saved, flash=True)
            self._notices.album_full = self._album.full
        except OutputError as error:
            self._fail(error, update)

    def _fail(self, error: OutputError, update: Update) -> None:
        log.warning("No photo was taken. %s", error)
        self._presenter.tell(update.config.look.theme.failed)
