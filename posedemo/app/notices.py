"""What the screen tells its viewer: a passing message, a missing camera, or a kiosk's invitation."""

from __future__ import annotations

import math

from posedemo.config import Config
from posedemo.sources.base import Source

_MESSAGE_S = 2.5
_ATTRACT_AFTER_S = 3.0
_FADE_IN_S, _FADE_OUT_S = 1.0, 0.4


class Notices:
    def __init__(self) -> None:
        self.inviting = False
        self._message, self._until_s = "", -math.inf
        self._somebody_s, self._faded_s, self._level = -math.inf, math.inf, 0.0

    def say(self, message: str, now_s: float) -> None:
        self._message, self._until_s = message, now_s + _MESSAGE_S

    def notice(self, source: Source, config: Config, now_s: float) -> str:
        if source.lost:  # visitors need not read the camera's address
            return config.look.theme.waiting if config.window.kiosk else source.notice
        return self._message if now_s < self._until_s else config.look.theme.paused if source.paused else ""

    def saw_somebody(self, time_s: float) -> None:
        self._somebody_s = time_s

    def attract(self, allowed: bool, time_s: float) -> float:
        """The attract scene's opacity."""
        self.inviting = allowed and time_s - self._somebody_s > _ATTRACT_AFTER_S
        passed_s, self._faded_s = max(time_s - self._faded_s, 0.0), time_s
        self._level = min(max(self._level + passed_s / (_FADE_IN_S if self.inviting else -_FADE_OUT_S), 0.0), 1.0)
        return self._level**2 * (3 - 2 * self._level)
