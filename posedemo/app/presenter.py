"""Puts pictures on the display, and hands them to the sinks that want them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from posedemo.app.inbox import Inbox
from posedemo.app.keys import press
from posedemo.app.pacing import FramePacer
from posedemo.app.screen import BoothStatus, ScreenComposer
from posedemo.app.sinks import Sinks
from posedemo.app.versus import Split, Versus
from posedemo.config import Config, Look
from posedemo.config.edits import all_looks
from posedemo.draw.assets import check_assets, preload_assets
from posedemo.draw.state import RenderState
from posedemo.draw.text.scoreboard import SplitLayout
from posedemo.draw.view import fractions_to_picture, to_window, upright, visible_fraction
from posedemo.errors import OutputError
from posedemo.frame import Frame
from posedemo.geometry import Array, Size, Transform
from posedemo.remote import ScreenStatus
from posedemo.timing import TimingHistory
from posedemo.update import Update, amended

if TYPE_CHECKING:
    from posedemo.app.display import Display


class Presenter:
    """The screen as the rest of the program knows it. It draws what its composer gives, and passes on the keys."""

    def __init__(self, inbox: Inbox, sinks: Sinks, pacer: FramePacer, history: TimingHistory) -> None:
        self.versus: Versus | None = None  # It is set once the first side has opened.
        self._inbox = inbox
        self._sinks = sinks
        self._pacer = pacer
        self._history = history
        self._now_s = inbox.clock.now_s
        self._composer = ScreenComposer(inbox.state.config, history, self._now_s)
        self._display: Display | None = None  # A headless run that needs no picture has none.
        self._has_unshown_frame = False
        self._dropped = 0
        self._frame_age_ms = 0.0

    def attach(self, display: Display) -> None:
        self._display = display
        self._publish()

    @property
    def window_fd(self) -> int | None:
        """Returns the descriptor that becomes readable when `poll` has events to handle."""
        return self._display.window.fileno() if self._display else None

    def poll(self) -> None:
        """Handles the window's events, and turns its keys into commands."""
        if self._display:
            for key in self._display.poll():
                press(key, self._inbox, self._composer.showing_help)
            self._publish()

    def prepare(self, config: Config) -> None:
        """Loads and compiles every look of a config file. Raises PosedemoError for a picture, font or shader."""
        if self._display:
            self._display.prepare(all_looks(config))
        else:
            preload_assets(list(all_looks(config)))

    def check(self, config: Config, edited: Collection[str]) -> None:
        """Raises PosedemoError if a changed look cannot be drawn. `edited` has the keys that the change named."""
        if config.look != self._inbox.state.config.look:
            check_assets(config.look)
        if self._display and "shader" in edited:
            self._display.compile(config.look.shaders)

    def configure(self, before: Config, after: Config, fade_s: float | None, edited: Collection[str]) -> None:
        """Shows a change of the config, which `check` has passed."""
        if self._display and after.window.fullscreen != before.window.fullscreen:
            self._display.window.set_fullscreen(after.window.fullscreen)
        self._composer.configure(after, fade_s, edited)
        self._publish()

    def tell_public(self, message: str, flash: bool = False) -> None:
        self._composer.tell_public(message, flash)

    def tell_operator(self, message: str, from_keyboard: bool) -> None:
        self._composer.tell_operator(message, from_keyboard)

    def toggle_help(self) -> None:
        self._composer.showing_help = not self._composer.showing_help

    def show_booth(self, status: BoothStatus) -> None:
        self._composer.booth = status

    def show_progress(self, what: str, done: float | None) -> None:
        """Draws a notice while an engine opens on this thread.

        It may be called from inside TFLite, so a failure ends the run through the inbox.
        """
        try:
            self.poll()
            if self._is_watched and self._pacer.may_draw():
                self._draw(self._composer.progress_card(what, done))
        except Exception as error:
            self._inbox.quit(error)

    def visible_fraction(self, frame: Frame) -> tuple[float, float]:
        """Returns the share of the frame's width and height that is on screen."""
        config = self._inbox.state.config
        if self._display:
            return visible_fraction(frame.size, self._display.window.size, config.look)
        if config.is_set_by_user("size"):
            return visible_fraction(frame.size, config.window.size, config.look)
        return 1.0, 1.0

    def picture_scale(self, frame: Frame) -> float:
        """Returns the drawn picture's pixels for each of the frame's, or 0 in a run that cannot draw."""
        if not self._display:
            return 0.0
        look = self._inbox.state.config.look
        canvas = upright(self._display.window.size, look.rotate_deg)
        return (max if look.fit == "cover" else min)(canvas.width / frame.size.width, canvas.height / frame.size.height)

    def next_frame(self, frame: Frame, skipped: bool) -> None:
        """Makes this the frame to show. `skipped` says that inference has dropped a frame."""
        display = self._display
        state = self._inbox.state
        if display:
            display.fit(frame.size, state.config.look.rotate_deg, state.source.live, self._is_split)
        # In a window, a live frame counts as dropped if it was never shown. A file is read ahead of its drawing, so
        # there, and with no window, a frame counts as dropped if it was never inferred.
        is_live_in_window = display and display.visible and state.source.live
        is_dropped = self._has_unshown_frame if is_live_in_window else skipped
        if is_dropped:
            self._dropped += 1
        self._has_unshown_frame = True
        self._composer.next_frame(frame)
        self._pacer.expect_poses()

    def next_update(self, update: Update) -> None:
        """Makes these the poses to show. A file that is processed once is drawn now, on the update's own frame."""
        state = self._inbox.state
        self._pacer.note_poses(are_of_newest_frame=update.frame is self._composer.render_state.frame)
        self._composer.next_update(update, state)
        if self._display and not state.source.live:
            self._has_unshown_frame = False
            self.poll()  # The window takes the frame's shape here, and a recording keeps that of its first picture.
            render_state = self._composer.compose(state)
            if not (self._is_watched and self._draw(render_state)):
                self._display.advance(self._with_privacy(render_state))
            elif self._display.visible:
                self._history.shown.tick(self._now_s(), self._now_s() - update.frame.captured_s)
        self._publish()

    def show_live(self, yielding: bool) -> None:
        """Draws a live source if that is due. When `yielding` to inference, it rests as long as the last draw took."""
        if not self._display:
            return
        rest_s = self._display.draw_ms / 1000 if yielding else 0.0
        if not self._pacer.may_draw(self._has_unshown_frame, self._composer.fading, rest_s):
            return
        self.poll()
        render_state = self._composer.compose(self._inbox.state)
        if not self._is_watched:
            self._display.advance(self._with_privacy(render_state))
            self._pacer.note_drawn()
            self._has_unshown_frame = False
        elif self._draw(render_state) and self._has_unshown_frame:
            self._has_unshown_frame = False
            if render_state.frame:
                self._frame_age_ms = (self._now_s() - render_state.frame.captured_s) * 1000
                self._history.shown.tick(self._now_s(), self._frame_age_ms / 1000)

    def picture(self, update: Update | None = None, photo: bool = False) -> Array:
        """Returns the pixels that the window shows, or else those of that update on its own frame."""
        if not self._display:
            raise OutputError("This run draws no picture.")
        state = self._inbox.state
        if not update:
            render_state = self._composer.render_state
        elif self._is_split and state.source.live and not (photo or state.source.lost):
            render_state = self._composer.compose(state)  # Both sides' poses can be had only on the newest frame.
        else:
            render_state = self._composer.still(update, photo)
        render_state = self._with_privacy(render_state)
        return self._display.picture(render_state, self._split(render_state))

    @property
    def _is_split(self) -> bool:
        return bool(self.versus and self.versus.splits_screen)

    def _split(self, first: RenderState) -> Split | None:
        return self.versus.split(first) if self.versus else None

    def _with_privacy(self, render_state: RenderState) -> RenderState:
        return amended(render_state, privacy=self._inbox.state.privacy)

    @property
    def _is_watched(self) -> bool:
        return self._display is not None and (self._display.visible or bool(self._sinks.watchers()))

    def _draw(self, render_state: RenderState) -> bool:
        """Draws a picture. Returns False while the window is hidden, or still busy with the last one.

        The picture sinks get every frame of a file that is processed once, whatever the window does.
        """
        display = self._display
        assert display
        state = self._inbox.state
        watchers = self._sinks.watchers() if render_state.frame or render_state.update else []
        sinks_need_it = watchers and (display.hidden or not state.source.live)
        if not (display.window.ready() or sinks_need_it):
            return False
        # With no HUD the window is a projection. A kiosk's visitors are always told that they are filmed.
        marked = state.outputs.recording and (render_state.look.hud != "off" or state.config.window.kiosk)
        render_state = self._with_privacy(render_state)
        picture = display.show(
            render_state,
            keep=bool(watchers),
            marked=marked,
            fresh=self._has_unshown_frame,
            shares_gpu=state.inference.overlaps_drawing or bool(self.versus and self.versus.overlaps_drawing),
            split=self._split(render_state),
        )
        self._pacer.note_drawn()
        if picture is not None:
            self._sinks.write_picture(watchers, picture, render_state.time_s)
        return True

    def _publish(self) -> None:
        display = self._display
        if not display:
            self._inbox.publish(ScreenStatus(dropped=self._dropped))
            return
        window = display.window
        update = self._composer.render_state.update
        look = self._composer.render_state.look
        shows_frame = min(window.size) > 0 and look.view != "input"
        to_picture = None
        if update and shows_frame:
            to_picture = _css_matrix(
                update.frame.size, window.size, look.fit, look.mirror, look.rotate_deg, self._is_split
            )
        status = ScreenStatus(
            windowed=display.visible,
            fullscreen=window.fullscreen,
            picture=window.size,
            to_picture=to_picture,
            draw_ms=display.draw_ms,
            present_ms=display.present_ms,
            latency_ms=window.latency_ms,
            frame_age_ms=self._frame_age_ms,
            dropped=self._dropped,
        )
        self._inbox.publish(status)


@lru_cache(maxsize=1)
def _css_matrix(frame: Size, picture: Size, fit: str, mirror: bool, rotate_deg: int, split: bool) -> Sequence[float]:
    """Returns the transform from fractions of the frame to fractions of the picture, as CSS's matrix() lists it.

    On a split screen, it leads to the first side.
    """
    if split:
        corner, size = SplitLayout(upright(picture, rotate_deg)).picture_px(0, frame)
        to_side = fractions_to_picture(frame, size, Look(mirror=mirror))
        to_pixels = to_side.then(Transform.translation(*corner)).then(to_window(picture, rotate_deg))
    else:
        to_pixels = fractions_to_picture(frame, picture, Look(fit=fit, mirror=mirror, rotate_deg=rotate_deg))
    to_fractions = to_pixels.then(Transform.scaling(1 / picture.width, 1 / picture.height))
    return tuple(to_fractions.matrix[:2].T.ravel().tolist())
