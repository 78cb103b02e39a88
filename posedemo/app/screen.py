"""What is on screen, when it is drawn, and how long that took."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from posedemo.app.service import Stop
from posedemo.app.sinks import Sinks
from posedemo.board import temperature_c
from posedemo.draw.scene import Look, Scene
from posedemo.frame import Frame
from posedemo.geometry import Array
from posedemo.result import Result
from posedemo.sources.base import Source
from posedemo.timing import Timing
from posedemo.tracking import Tracker

if TYPE_CHECKING:
    from posedemo.app.display import Display

_IDLE_FRAME_S = 0.1  # without new frames, notices and keys still need drawing
_QUIT_KEYS = ("q", "ctrl+q", "ctrl+c", "close")
_MESSAGE_S = 2.5
_ATTRACT_AFTER_S = 3.0
_TEMPERATURE_EVERY_S = 2.0


class Screen:
    def __init__(self, look: Look, sinks: Sinks, kiosk: bool) -> None:
        self.display: Display | None = None  # a headless run that takes no picture needs none
        self.look, self.scene = look, Scene()
        self.keys: list[str] = []
        self._sinks, self._kiosk = sinks, kiosk
        self._start_s = time.monotonic()
        self._unshown = False
        self._dropped = 0
        self._drawn_s = self._somebody_s = self._measured_s = -math.inf
        self._frame_age_ms = 0.0
        self._message = "", 0.0
        self._temperature_c: float | None = None

    def poll(self) -> None:
        """Quitting works at once, also while something loads. Other keys wait in `keys`."""
        for key in self.display.poll() if self.display else ():
            if self._kiosk and key != "ctrl+q":  # a stray key must neither end nor change the show
                continue
            if key in _QUIT_KEYS or (key == "escape" and not self.look.help):
                raise Stop
            self.keys.append(key)

    def say(self, message: str) -> None:
        self._message = message, time.monotonic() + _MESSAGE_S

    def progress(self, what: str, done: float | None) -> None:
        self.poll()
        if self._watched and time.monotonic() - self._drawn_s > _IDLE_FRAME_S:
            self._draw(replace(self.scene, time_s=self._now_s, notice=what, progress=done, poses=[]))

    def next_frame(self, frame: Frame) -> None:
        if self.display:
            self.display.fit(frame.size, self.look.rotate_deg)
        self._dropped += self._unshown
        self._unshown = self._watched
        self.scene.frame = frame

    def next_result(self, result: Result, in_step: bool) -> None:
        """`in_step` shows each result on its own frame, by the source's clock."""
        self.scene.result = result
        if result.poses:
            self._somebody_s = time.monotonic()
            self.scene.history.with_people += 1
        if in_step and self.display:
            scene = self._in_step(result, result.frame.time_s)
            if self._sinks.recorders:
                self._draw(scene)
            else:
                self.display.follow(scene)

    def show_live(self, source: Source, tracker: Tracker) -> None:
        """The newest frame, with the newest poses carried forward to it."""
        now_s, scene = time.monotonic(), self.scene
        if not (self.display and (self._unshown or now_s - self._drawn_s > _IDLE_FRAME_S)):
            return
        if source.lost:  # or the last visitor would stay on screen all night
            scene.frame, self._unshown = None, False
        frame, known = scene.frame, scene.result and scene.result.frame
        same = frame and known and (frame.file, frame.take) == (known.file, known.take)
        scene.poses = tracker.carried(frame.time_s) if frame and same else []
        scene.time_s = self._now_s
        scene.attract = self._kiosk and not source.lost and now_s - self._somebody_s > _ATTRACT_AFTER_S
        message, until_s = self._message
        scene.notice = message if now_s < until_s else "Paused" if source.paused else ""
        scene.remark = "" if source.lost else source.notice
        if source.lost:  # visitors need not read the camera's address
            scene.notice = "Waiting for the camera" if self._kiosk else source.notice
        if not self._watched:
            self.display.follow(scene)
            self._drawn_s = now_s
        elif self._draw(scene) and self._unshown and frame:
            self._unshown = False
            self._frame_age_ms = (self._drawn_s - frame.captured_s) * 1000
            scene.history.shown.tick(self._drawn_s, self._frame_age_ms / 1000)

    def picture(self, result: Result | None = None) -> Array:
        """What the window shows, or else that result on its own frame."""
        assert self.display
        scene = self._in_step(result, self.scene.time_s) if result else self.scene
        return self.display.picture(scene)

    def timing(self, number: int, result: Result, delegate: str, source: Source) -> Timing:
        now_s, display, frame = time.monotonic(), self.display, result.frame
        if now_s - self._measured_s > _TEMPERATURE_EVERY_S:
            self._measured_s, self._temperature_c = now_s, temperature_c()
        stages_ms = {
            "capture": frame.capture_ms,
            "prepare": result.prepare_ms,
            "inference": result.inference_ms,
            "decode": result.decode_ms,
            "draw": display.draw_ms if display else 0.0,
            "present": display.present_ms if display else 0.0,
        }
        pose_age_ms = (now_s - frame.captured_s) * 1000
        timing = Timing(
            number,
            frame.time_s,
            delegate,
            stages_ms,
            frame_age_ms=self._frame_age_ms or pose_age_ms,
            pose_age_ms=pose_age_ms,
            latency_ms=display.window.latency_ms if display else None,
            dropped=source.dropped + self._dropped,
            temperature_c=self._temperature_c,
        )
        self.scene.history.add(timing)
        return timing

    @property
    def rested(self) -> bool:
        """Drawing has stood back for as long as it took, so it cannot starve inference on the same GPU."""
        return not self.display or (time.monotonic() - self._drawn_s) * 1000 >= self.display.draw_ms

    @property
    def _now_s(self) -> float:
        return time.monotonic() - self._start_s

    @property
    def _watched(self) -> bool:
        return self.display is not None and (self.display.visible or bool(self._sinks.recorders))

    def _in_step(self, result: Result, time_s: float) -> Scene:
        self._unshown, self.scene.time_s = False, time_s
        return replace(self.scene, frame=result.frame, poses=result.poses)

    def _draw(self, scene: Scene) -> bool:
        """False while the window is hidden, or still busy with the last picture."""
        assert self.display
        recording = bool(self._sinks.recorders)
        if not self.display.window.ready() and not (recording and self.display.hidden):
            return False
        picture = self.display.show(scene, keep=recording and bool(scene.frame or scene.result), fresh=self._unshown)
        self._drawn_s = time.monotonic()
        if picture is not None:
            self._sinks.write_recording(picture, scene.time_s)
        return True
