"""The keys."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

from posedemo.app.inference import Inference
from posedemo.app.screen import Screen
from posedemo.app.sinks import Sinks
from posedemo.draw.scene import EFFECTS, HUDS, VIEWS
from posedemo.errors import DisplayError, PosedemoError
from posedemo.outputs.screenshot import Screenshot
from posedemo.sources.base import Source

HELP = {
    "v": "view: camera, skeleton, heatmap, input",
    "j": "heatmap: all joints, or each in turn",
    "e": "next effect",
    "1 2 3 4": ", ".join(EFFECTS),
    "i": "HUD: full, off, brief",
    "m": "mirror",
    "f": "fullscreen",
    "d": "next delegate",
    "n": "next model",
    "space": "pause",
    "s": "screenshot",
    "r": "record",
    "h": "this help",
    "q": "quit",
}
_EFFECT_STEPS = (frozenset[str](), *(frozenset({effect}) for effect in EFFECTS), frozenset(EFFECTS))
_Choice = TypeVar("_Choice")
log = logging.getLogger(__name__)


class Controls:
    def __init__(self, screen: Screen, source: Source, inference: Inference, sinks: Sinks) -> None:
        self._screen, self._source, self._inference, self._sinks = screen, source, inference, sinks
        self._switches: list[Callable[[], str]] = []
        screen.scene.keys = HELP
        self._refresh()

    def handle(self) -> None:
        self._screen.poll()
        while self._screen.keys:
            self._tell(partial(self._press, self._screen.keys.pop(0)))

    def switch(self) -> None:
        """Changes delegate or model. Keys also arrive in the middle of GPU inference, so this waits for the loop."""
        while self._switches:
            model = self._inference.facts.get("model")
            self._tell(self._switches.pop(0))
            if model != self._inference.facts.get("model"):
                self._screen.scene.history.inference_ms.clear()

    def _tell(self, action: Callable[[], str | None]) -> None:
        try:
            message = action()
        except DisplayError:
            raise
        except PosedemoError as error:
            log.warning("%s", message := str(error))
        if message:
            self._screen.say(message)
        self._refresh()

    def _refresh(self) -> None:
        self._screen.scene.facts = self._inference.facts | {"source": self._source.name}
        self._inference.keep_input(self._screen.look.view == "input")

    def _press(self, key: str) -> str | None:
        look, display = self._screen.look, self._screen.display
        assert display
        match key:
            case "v":
                look.view = _next(VIEWS, look.view)
                return f"View: {look.view}"
            case "j":
                look.joint = None if look.joint else "cycle"
            case "e" | "1" | "2" | "3" | "4":
                look.effects = (
                    _next(_EFFECT_STEPS, look.effects) if key == "e" else look.effects ^ {EFFECTS[int(key) - 1]}
                )
                return f"Effects: {', '.join(effect for effect in EFFECTS if effect in look.effects) or 'none'}"
            case "i":
                look.hud = _next(HUDS, look.hud)
            case "m":
                look.mirror = not look.mirror
            case "h" | "f1" | "escape":
                look.help = not look.help
            case "f" | "f11":
                display.window.set_fullscreen(not display.window.fullscreen)
            case "space" | "p":
                self._source.paused = not self._source.paused
            case "d" | "n":
                self._switches.append(self._inference.next_delegate if key == "d" else self._inference.next_model)
                return "Switching"
            case "s":
                with closing(Screenshot(path := _new_path(".png"))) as screenshot:
                    screenshot.write(self._screen.picture())
                log.info("Saved %s", path)
                return f"Saved {path.name}"
            case "r" if self._sinks.recorders:
                path = self._sinks.recorders[0].path
                self._sinks.stop_recording()
                log.info("Saved %s", path)
                return f"Saved {path.name}"
            case "r":
                self._sinks.start_recording(path := _new_path(".mp4"))
                log.info("Recording to %s", path)
        return None


def _next(choices: Sequence[_Choice], current: _Choice) -> _Choice:
    return choices[(choices.index(current) + 1) % len(choices)] if current in choices else choices[0]


def _new_path(suffix: str) -> Path:
    stem = time.strftime("posedemo-%Y%m%d-%H%M%S")
    paths = (Path(f"{stem}{f'-{number}' if number else ''}{suffix}").absolute() for number in count())
    return next(path for path in paths if not path.exists())
