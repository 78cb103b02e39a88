"""Composes what the screen shows: the frame and its poses, fades, and notices to the public and the operator."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

from posedemo.app.keys import HELP
from posedemo.config import Config
from posedemo.draw.state import PhotoReview, RenderState
from posedemo.frame import Frame
from posedemo.geometry import Array
from posedemo.networks.base import Role
from posedemo.people.carry import PoseCarrier
from posedemo.remote import SourceStatus, State
from posedemo.timing import TimingHistory
from posedemo.update import Update, amended

_MESSAGE_S = 2.5
_ATTRACT_AFTER_S = 3.0
_FLASH_S = 0.4
_FADE_IN_S = 1.0
_FADE_OUT_S = 0.4
_FADER_S = 0.08  # This short fade hides a controller's steps.


@dataclass(frozen=True, eq=False)
class PendingReview:
    """Holds a photo that has just been taken, and the times of its review. Each draw makes a PhotoReview of it."""

    picture: Array
    code: Array | None  # its link, as a QR code
    taken_s: float  # by the source's clock
    until_s: float
    shows_camera: bool


@dataclass(frozen=True)
class BoothStatus:
    """What the screen has to show of the photo booth."""

    shot_due_s: float | None = None  # when the countdown ends, by the source's clock
    review: PendingReview | None = None
    out_of_order: bool = False  # No photo can be taken, so the hint must not ask for a pose.


class Notices:
    """Adds what the screen tells the public: a message, a missing camera, a countdown, a photo or an invitation."""

    def __init__(self) -> None:
        self.inviting = False
        self._message = ""
        self._message_until_s = -math.inf
        self._flash_s = -math.inf
        self._last_person_s = -math.inf
        self._attract_level = 0.0
        self._attract_level_s = math.inf  # when that level was last updated

    def say(self, message: str, time_s: float, flash: bool) -> None:
        self._message = message
        self._message_until_s = time_s + _MESSAGE_S
        if flash:
            self._flash_s = time_s

    def added_to(self, render_state: RenderState, source: SourceStatus, booth: BoothStatus, kiosk: bool) -> RenderState:
        time_s = render_state.time_s
        frame = render_state.frame
        review = _review_on_screen(booth.review, render_state)
        countdown_s = None
        if frame and booth.shot_due_s is not None:
            countdown_s = max(booth.shot_due_s - frame.time_s, 0.0)
        may_invite = kiosk and frame is not None and countdown_s is None and not review
        return amended(
            render_state,
            notice=self._notice(render_state, source),
            hinting=not (booth.out_of_order or review),
            remark="" if source.lost or kiosk else source.notice,
            attract=self.attract(may_invite, time_s),
            countdown_s=countdown_s,
            flash=max(1 - (time_s - self._flash_s) / _FLASH_S, 0.0),
            review=review,
        )

    def saw_somebody(self, time_s: float) -> None:
        self._last_person_s = time_s

    def attract(self, allowed: bool, time_s: float) -> float:
        """Fades the attract scene in while nobody is there, and out otherwise. Returns its opacity."""
        self.inviting = allowed and time_s - self._last_person_s > _ATTRACT_AFTER_S
        passed_s = max(time_s - self._attract_level_s, 0.0)
        step = passed_s / _FADE_IN_S if self.inviting else -passed_s / _FADE_OUT_S
        level = min(max(self._attract_level + step, 0.0), 1.0)
        self._attract_level = level
        self._attract_level_s = time_s
        return level**2 * (3 - 2 * level)

    def _notice(self, render_state: RenderState, source: SourceStatus) -> str:
        theme = render_state.look.theme
        if source.lost:
            return theme.waiting
        if render_state.time_s < self._message_until_s:
            return self._message
        return theme.paused if source.paused else ""


def _review_on_screen(photo: PendingReview | None, render_state: RenderState) -> PhotoReview | None:
    """Returns the review to draw. A privacy view ends it, since the renderer would leave its photo out."""
    if not (photo and render_state.frame):
        return None
    if photo.shows_camera and not render_state.look.shows_camera:
        return None
    remaining = (photo.until_s - render_state.frame.time_s) / (photo.until_s - photo.taken_s)
    return PhotoReview(photo.picture, photo.code, min(max(remaining, 0.0), 1.0), photo.shows_camera)


@dataclass(frozen=True)
class _Ramp:
    """A value that moves linearly from `start` to `end` over a span of time."""

    start_s: float
    length_s: float
    start: float
    end: float

    def at(self, time_s: float) -> float:
        done = (time_s - self.start_s) / self.length_s if self.length_s else 1.0
        return self.end if done >= 1 else self.start + (self.end - self.start) * max(done, 0.0)


def _brightness(config: Config) -> float:
    return 0.0 if config.control.blackout else config.control.master


def _restarts_fade(before: Config, after: Config, edited: Collection[str]) -> bool:
    """Says whether a change sets the brightness anew, and so takes over from a fade to the same brightness."""
    if after.control.blackout:
        return "blackout" in edited or not before.control.blackout or after.control.scene != before.control.scene
    return "master" in edited


class ScreenComposer:
    """Decides what is drawn: the newest frame and poses, in the current look, with its fades and notices."""

    def __init__(self, config: Config, history: TimingHistory, now_s: Callable[[], float]) -> None:
        self.showing_help = False
        self.booth = BoothStatus()
        self.render_state = RenderState(history=history)  # the last one that was composed
        self._history = history
        self._timed_networks: dict[str, str] = {}  # These are the names of the finder and the follower, by role.
        self._notices = Notices()
        self._config = config
        self._now_s = now_s
        self._start_s = now_s()
        self._master = _Ramp(0, 0, 0, _brightness(config))
        self._fade = _Ramp(0, 0, 1, 1)
        self._operator_message = ""
        self._operator_message_until_s = -math.inf
        self._frame_by_frame = False  # A file is processed once, and each update is shown on its own frame.
        self._carrier = PoseCarrier()
        self.configure(config)

    @property
    def time_s(self) -> float:
        """Returns the time for animations. A file that is processed once is drawn by its own clock."""
        return self.render_state.time_s if self._frame_by_frame else self._now_s() - self._start_s

    @property
    def fading(self) -> bool:
        return self.render_state.fade < 1 or self.render_state.master != self._master.end

    def configure(self, config: Config, fade_s: float | None = None, edited: Collection[str] = ()) -> None:
        """Switches to a new config, whose fades start from what shows. `edited` has the keys that the change named."""
        time_s = self.time_s
        before = self._config
        self._config = config
        if _brightness(config) != self._master.end or _restarts_fade(before, config, edited):
            smoothing_s = 0.0 if config.control.blackout or before.control.blackout else _FADER_S
            self._master = _Ramp(time_s, fade_s or smoothing_s, self._master.at(time_s), _brightness(config))
        cue = self.render_state.cue
        fade = self.render_state.fade
        is_cue = fade_s or config.control.scene != before.control.scene
        if is_cue and config.look != before.look:
            self._fade = _Ramp(time_s, fade_s or 0.0, 0, 1)
            cue += 1
            fade = self._fade.at(time_s)
        pressed = (key.removeprefix("param.") for key in edited)
        pressed_s = {key: time_s for key in pressed if config.look.param.get(key) == 1}
        self.render_state = amended(
            self.render_state,
            pressed_s={**self.render_state.pressed_s, **pressed_s},
            look=config.look,
            threshold=config.inference.threshold,
            master=self._master.at(time_s),
            cue=cue,
            fade=fade,
        )

    def tell_public(self, message: str, flash: bool) -> None:
        self._notices.say(message, self.time_s, flash)

    def tell_operator(self, message: str, from_keyboard: bool = False) -> None:
        """Shows a message. A window with no HUD may be a projection, so it shows only the answers to its own keys."""
        if message and not self._config.window.kiosk and (from_keyboard or self._config.look.hud != "off"):
            self._operator_message = message
            self._operator_message_until_s = self.time_s + _MESSAGE_S

    def next_frame(self, frame: Frame) -> None:
        self.render_state = amended(self.render_state, frame=frame)
        if not self._frame_by_frame:
            self._carrier.add_frame(frame)

    def next_update(self, update: Update, state: State) -> None:
        self._frame_by_frame = not state.source.live
        self._show_facts(state)
        self.render_state = amended(self.render_state, update=update)
        self._carrier.start_from(update.frame, update.tracks.values())
        if self._frame_by_frame:
            poses = self._carrier.poses_on(update.frame)
            self.render_state = amended(self.render_state, time_s=update.frame.time_s, frame=update.frame, poses=poses)
        if update.people:
            self._notices.saw_somebody(self.time_s)

    def compose(self, state: State) -> RenderState:
        """Returns what to draw now. In a live run, the newest poses are carried forward to the newest frame."""
        self._show_facts(state)
        render_state = self.render_state
        source = state.source
        time_s = self.time_s
        kiosk = self._config.window.kiosk
        if not self._frame_by_frame:
            frame = None if source.lost else render_state.frame
            poses = self._carrier.poses_on(frame) if frame else []
            render_state = amended(render_state, frame=frame, poses=poses)
        explains_loss = source.lost and not kiosk and render_state.look.hud != "off"
        render_state = amended(
            render_state,
            time_s=time_s,
            keys=HELP if self.showing_help else {},
            operator_notice=self._operator_notice() or (source.notice if explains_loss else ""),
            master=self._master.at(time_s),
            fade=self._fade.at(time_s),
        )
        self.render_state = self._notices.added_to(render_state, source, self.booth, kiosk)
        return self.render_state

    def progress_card(self, what: str, done: float | None) -> RenderState:
        """Returns what to draw while an engine opens. In a show that has begun, only the operator is told."""
        render_state = amended(self.render_state, time_s=self.time_s, poses=())
        if render_state.frame:
            self.tell_operator(what)
            return amended(render_state, operator_notice=self._operator_notice())
        notice = (self._config.window.kiosk and render_state.look.theme.starting) or what
        return amended(render_state, notice=notice, progress=done)

    def still(self, update: Update, photo: bool) -> RenderState:
        """Returns that update on its own frame, with the attract scene fully faded in or out."""
        attract = float(self._notices.inviting)
        return amended(self.render_state, frame=update.frame, poses=update.people, photo=photo, attract=attract)

    def _operator_notice(self) -> str:
        return self._operator_message if self.time_s < self._operator_message_until_s else ""

    def _show_facts(self, state: State) -> None:
        facts = state.facts
        if facts == self.render_state.facts:
            return
        networks = {role: each.model for role, each in state.inference.models.items() if role != Role.BODY.value}
        if networks != self._timed_networks:  # One network's times say nothing of another.
            self._timed_networks = networks
            self._history.inference_ms.clear()
        self.render_state = amended(self.render_state, facts=facts, software=state.inference.software)
