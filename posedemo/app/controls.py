"""Carries out commands, and holds the config as it now stands."""

from __future__ import annotations

import logging
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import click

from posedemo.app.commands import Act, Answer, Change, Command, Inbox, Next, Switch, Toggle
from posedemo.app.engines import Engines
from posedemo.app.presenter import Presenter
from posedemo.app.sinks import Sinks
from posedemo.config import OPTIONS, Config
from posedemo.config.loading import reloaded
from posedemo.config.look import EFFECTS, HUDS, VIEWS
from posedemo.errors import DisplayError, PosedemoError
from posedemo.outputs.record import Recorder
from posedemo.outputs.screenshot import Screenshot
from posedemo.sources.base import Source

_ROUNDS: dict[str, tuple[object, ...]] = {
    "view": VIEWS,
    "hud": HUDS,
    "joint": (None, "cycle"),
    "effect": (frozenset(), *(frozenset({effect}) for effect in EFFECTS), frozenset(EFFECTS)),
}
log = logging.getLogger(__name__)


@dataclass
class Controls:
    config: Config
    source: Source
    engines: Engines
    presenter: Presenter
    sinks: Sinks
    switches: deque[tuple[Switch, Answer]] = field(default_factory=deque)  # while one waits, no frame is offered

    def obey(self, inbox: Inbox) -> None:
        for command, answer in inbox.take():
            if isinstance(command, Switch):
                self.switches.append((command, answer))
                self.presenter.say("Switching")
            else:
                self._answer(command, answer)
        while self.switches and not self.engines.runner.busy:
            self._answer(*self.switches.popleft())

    def _answer(self, command: Command, answer: Answer) -> None:
        try:
            answer.set_result(message := self._carry_out(command))
        except DisplayError:
            raise
        except PosedemoError as error:
            log.warning("%s", message := str(error))
            answer.set_exception(error)
            if command is Act.RELOAD:  # its paths are not for those who watch
                message = "Nothing has changed. The log says why"
        self.presenter.say(message)

    def _carry_out(self, command: Command) -> str:
        match command:
            case Change(values):
                if fixed := [key for key in values if not OPTIONS[key].live]:
                    raise PosedemoError(f"A restart is needed to change {', '.join(fixed)}.")
                return self._apply(self.config.changed(values))
            case Next("fullscreen") if self.presenter.display:  # the desktop may have changed it too
                window = self.presenter.display.window
                window.set_fullscreen(not window.fullscreen)
            case Next(key):
                own = {**self.config.stored, **self.config.flags}.get(key, self.config[key])  # such as a mix of effects
                values_round, now = [*dict.fromkeys((*_ROUNDS.get(key, (False, True)), own))], self.config[key]
                at = values_round.index(now) + 1 if now in values_round else 0
                return self._apply(self.config.changed({key: values_round[at % len(values_round)]}))
            case Toggle(effect):
                return self._apply(self.config.changed({"effect": self.config.look.effects ^ {effect}}))
            case Switch(key, name):
                message = self.engines.switch(key, name)
                self.presenter.describe(self.engines.facts, self.engines.software, self.source)
                return message
            case Act.PAUSE:
                self.source.paused = not self.source.paused
            case Act.HELP:
                self.presenter.helping = not self.presenter.helping
            case Act.SCREENSHOT:
                with closing(Screenshot(path := _new_path(".png"))) as screenshot:
                    screenshot.write(self.presenter.picture())
                return _saved(path)
            case Act.RECORD if recorder := self.sinks.recorder:
                self.sinks.remove(recorder)
                return _saved(recorder.path) if recorder.path.exists() else "Nothing was recorded"
            case Act.RECORD:
                self.sinks.pictures.append(Recorder(path := _new_path(".mp4"), live=True))
                log.info("Recording to %s", path)
            case Act.RELOAD:
                self._reload()
        return ""

    def _apply(self, config: Config) -> str:
        try:
            config.check()
        except click.UsageError as error:
            raise PosedemoError(error.message) from error
        self.presenter.configure(config)  # first, since it may refuse a picture or font
        before, self.config = self.config.look, config
        if config.look.view != before.view:
            return f"View: {config.look.view}"
        if config.look.effects != before.effects:
            return f"Effects: {', '.join(effect for effect in EFFECTS if effect in config.look.effects) or 'none'}"
        return ""

    def _reload(self) -> None:
        if not (path := self.config.run.config):
            raise PosedemoError("There is no --config to read again.")
        try:
            config, waiting = reloaded(self.config)
            changed = [key for key in OPTIONS if config[key] != self.config[key]]
            self._apply(config)
        except (click.UsageError, PosedemoError) as error:
            raise PosedemoError(f"Nothing has changed. {error}") from error
        restart = f" A restart is needed for: {', '.join(waiting)}." if waiting else ""
        log.info("Read %s again. Changed: %s.%s", path, ", ".join(changed) or "nothing", restart)


def _saved(path: Path) -> str:
    log.info("Saved %s", path)
    return f"Saved {path.name}"


def _new_path(suffix: str) -> Path:
    try:
        stem = Path.cwd() / time.strftime("posedemo-%Y%m%d-%H%M%S")
    except OSError as error:
        raise PosedemoError("Nothing can be saved: the current folder is gone. Start again from another.") from error
    paths = (Path(f"{stem}{f'-{number}' if number else ''}{suffix}") for number in count())
    return next(path for path in paths if not path.exists())
