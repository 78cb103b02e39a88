"""What is on screen, and when it is drawn."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from posedemo.app.commands import Inbox, Quit
from posedemo.app.keys import HELP, command_for
from posedemo.app.notices import Notices
from posedemo.app.sinks import Sinks
from posedemo.config import Config
from posedemo.draw.assets import check_assets
from posedemo.draw.framing import visible_share
from posedemo.draw.scene import Scene
from posedemo.frame import Frame
from posedemo.geometry import Array
from posedemo.sources.base import Source
from posedemo.timing import History
from posedemo.update import Update

if TYPE_CHECKING:
    from posedemo.app.display import Display

_IDLE_FRAME_S = 0.1  # without new frames, notices still need drawing


class Presenter:
    def __init__(self, config: Config, inbox: Inbox, sinks: Sinks) -> None:
        self.display: Display | None = None  # a headless run that takes no picture needs none
        self.history, self.notices = History(), Notices()
        self.helping = False
        self.dropped, self.frame_age_ms = 0, 0.0
        self.due_s = math.inf  # when show_live() has something to do, even if nothing else happens
        self._config, self._inbox, self._sinks, self._now_s = config, inbox, sinks, inbox.clock.now_s
        self._scene = Scene(history=self.history)
        self._start_s, self._drawn_s = self._now_s(), -math.inf
        self._unshown = self._in_step = False
        self.configure(config)

    @property
    def descriptor(self) -> int | None:
        return self.display.window.fileno() if self.display else None

    def configure(self, config: Config) -> None:
        check_assets(config.look)
        if self.display and config.window.fullscreen != self._config.window.fullscreen:
            self.display.window.set_fullscreen(config.window.fullscreen)
        self._config = config
        self._scene = replace(self._scene, look=config.look, threshold=config.inference.threshold)

    def describe(self, facts: Mapping[str, str], software: frozenset[str], source: Source) -> None:
        if facts.get("model") != self._scene.facts.get("model"):  # its times say nothing of another
            self.history.inference_ms.clear()
        self._scene = replace(self._scene, facts={**facts, "source": source.name}, software=software)

    def say(self, message: str) -> None:
        if message and not self._config.window.kiosk:  # the public sees only the theme's words
            self.tell(message)

    def tell(self, words: str, flash: bool = False) -> None:
        self.notices.say(words, self._scene.time_s if self._in_step else self._age_s, flash)

    def visible(self, frame: Frame) -> tuple[float, float]:
        """The share of its width and height that is on screen."""
        if self.display:
            return visible_share(frame.size, self.display.window.size, self._config.look)
        sized = self._config.gives("size")
        return visible_share(frame.size, self._config.window.size, self._config.look) if sized else (1.0, 1.0)

    def poll(self) -> None:
        for key in self.display.poll() if self.display else ():
            if command := command_for(key, self._config.window.kiosk, self.helping):
                self._inbox.put(command)

    def progress(self, what: str, done: float | None) -> None:
        """While an engine opens. It may be called from inside TFLite, so a failure goes by the inbox."""
        config = self._config
        try:
            self.poll()
            if self._watched and self._now_s() - self._drawn_s > _IDLE_FRAME_S:
                notice = (config.window.kiosk and config.look.theme.starting) or what
                self._draw(replace(self._scene, time_s=self._age_s, notice=notice, progress=done, poses=()))
        except Exception as error:
            self._inbox.put(Quit(error))

    def next_frame(self, frame: Frame, skipped: bool) -> None:
        """`skipped` says that it cost a frame its inference."""
        if self.display:
            self.display.fit(frame.size, self._config.look.rotate_deg)
        self.dropped += self._unshown if self.display and self.display.visible else skipped
        self._unshown, self._scene = True, replace(self._scene, frame=frame)

    def next_update(self, update: Update, source: Source) -> None:
        """A file that is processed once shows each update on its own frame, by the file's clock."""
        self._in_step = not source.live
        time_s = update.frame.time_s if self._in_step else self._age_s
        self._scene = replace(self._scene, update=update)
        if update.people:
            self.notices.saw_somebody(time_s)
        if self._in_step and self.display:
            scene = replace(self._scene, time_s=time_s, frame=update.frame, poses=update.people)
            self._unshown, self._scene = False, self.notices.added_to(scene, source, self._config.window.kiosk)
            if not (self._watched and self._draw(self._scene)):
                self.display.follow(self._scene)

    def show_live(self, source: Source, yielding: bool) -> None:
        """The newest frame, with the newest poses carried forward to it.

        When `yielding`, drawing stands back for as long as it took, so it cannot starve inference on the same GPU.
        """
        if not self.display:
            return
        rest_s = self.display.draw_ms / 1000 if yielding else 0.0
        self.due_s = self._drawn_s + (rest_s if self._unshown else max(rest_s, _IDLE_FRAME_S))
        if self._now_s() < self.due_s:
            return
        self.poll()
        scene = self._scene = self._live_scene(source)
        if not self._watched:
            self.display.follow(scene)
            self._drawn_s, self._unshown = self._now_s(), False
        elif self._draw(scene) and self._unshown:
            self._unshown = False
            if scene.frame:
                self.frame_age_ms = (self._drawn_s - scene.frame.captured_s) * 1000
                self.history.shown.tick(self._drawn_s, self.frame_age_ms / 1000)
        self.due_s = self._now_s() + _IDLE_FRAME_S

    def picture(self, update: Update | None = None, photo: bool = False) -> Array:
        """What the window shows, or else that update on its own frame, with the attract scene settled."""
        assert self.display
        if update is None:
            return self.display.picture(self._scene)
        scene = replace(self._scene, frame=update.frame, poses=update.people, photo=photo)
        return self.display.picture(replace(scene, attract=float(self.notices.inviting)))

    def _live_scene(self, source: Source) -> Scene:
        frame, update = None if source.lost else self._scene.frame, self._scene.update
        poses = update.carried(frame) if frame and update and frame.shot == update.frame.shot else ()
        scene = replace(self._scene, time_s=self._age_s, frame=frame, poses=poses, keys=HELP if self.helping else {})
        return self.notices.added_to(scene, source, self._config.window.kiosk)

    @property
    def _age_s(self) -> float:
        return self._now_s() - self._start_s

    @property
    def _watched(self) -> bool:
        return self.display is not None and (self.display.visible or bool(self._sinks.watchers()))

    def _draw(self, scene: Scene) -> bool:
        """False while the window is hidden, or still busy with the last picture."""
        assert self.display
        watchers = self._sinks.watchers() if scene.frame or scene.update else []
        if not self.display.window.ready() and not (watchers and self.display.hidden):
            return False
        picture = self.display.show(scene, bool(watchers), marked=bool(self._sinks.recorder), fresh=self._unshown)
        self._drawn_s = self._now_s()
        if picture is not None:
            self._sinks.write_picture(watchers, picture, scene.time_s)
        return True
