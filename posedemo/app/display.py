"""Joins the window and its renderer, which share the one GL context, and measures the time that drawing takes."""

from __future__ import annotations

import time
from collections.abc import Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from posedemo.app.versus import Split
from posedemo.config import Look
from posedemo.delegates.base import DelegateHost
from posedemo.draw.assets import preload_assets
from posedemo.draw.renderer import Renderer
from posedemo.draw.shaders.memory import check_memory
from posedemo.draw.split_screen import SplitScreen
from posedemo.draw.state import RenderState
from posedemo.draw.view import upright
from posedemo.errors import DisplayError
from posedemo.geometry import Array, Size
from posedemo.gl.api import GlError
from posedemo.gl.objects import Program
from posedemo.gl.timeline import GpuTiming, mark_gpu_work
from posedemo.system.clock import Stopwatch
from posedemo.windows.base import Window, shrink_to_fit

_SMALLEST = Size(640, 480)  # A tiny source still has to leave room for the HUD.
_LARGEST = Size(1920, 1920)  # A larger picture would cost a board its frame rate.
_LARGEST_FILM = Size(4096, 4096)  # A processed file has no rate to keep, but few players decode a larger film.
_SPLIT_SIZE = Size(1280, 720)
_HIDDEN_AFTER_S = 0.1


class Display:
    """A window with the renderer that draws into it."""

    def __init__(self, window: Window, sized: bool) -> None:
        """Wraps an open window. Unless `sized`, it will get the shape of the first frame."""
        self.window = window
        self.visible = window.name != "headless"
        self.host = DelegateHost.in_current_context()
        self.draw_ms = 0.0
        self.present_ms = 0.0
        # This holds how long the last picture took to submit, and the GPU's time for it once that is known.
        self._in_flight: tuple[float, Future[GpuTiming]] | None = None
        self._sized = sized
        self._renderer: Renderer | None = None
        self._split_screen: SplitScreen | None = None
        self._last_unshown: RenderState | None = None
        self._costly_looks: list[Look] = []  # These would stall a cue at their first use.
        self._prepared_size = window.size
        self._ready_s = time.monotonic()

    @property
    def hidden(self) -> bool:
        return time.monotonic() - self._ready_s > _HIDDEN_AFTER_S

    @property
    def renderer(self) -> Renderer:
        """Returns the renderer, which is made on first use, since a headless run may never draw."""
        self._renderer = self._renderer or Renderer(self.host.textures())
        return self._renderer

    def prepare(self, looks: Iterable[Look]) -> None:
        """Compiles their shaders and loads their pictures now, so that no cue stalls. Raises PosedemoError."""
        looks = list(looks)
        for look in looks:
            check_memory(look, upright(self.window.size, look.rotate_deg))
        preload_assets(looks)
        self._costly_looks = [look for look in looks if look.shaders or isinstance(look.background, Path)]
        self._prepare_for_size()

    def compile(self, shaders: Iterable[Path]) -> None:
        """Compiles shaders that an edit has brought into the running show. Raises PosedemoError."""
        self.renderer.prepare([Look(shaders=(path,)) for path in shaders], self.window.size)

    def _prepare_for_size(self) -> None:
        self._prepared_size = self.window.size
        if self._costly_looks and min(self.window.size) > 0:
            self.renderer.prepare(self._costly_looks, self.window.size)

    def poll(self) -> list[str]:
        keys = self.window.poll()
        if self.window.ready():
            self._ready_s = time.monotonic()
        return [*keys, "close"] if self.window.closed else keys

    def fit(self, frame: Size, rotate_deg: int, is_live: bool, is_split: bool) -> None:
        """Gives the window the shape of the first frame, or room for two, unless the user has chosen its size."""
        if not self._sized:
            self._sized = True
            zoom = max(1, min(_SMALLEST.width / frame.width, _SMALLEST.height / frame.height)) if self.visible else 1
            largest = _LARGEST if is_live or self.visible else _LARGEST_FILM
            size = shrink_to_fit(Size(round(frame.width * zoom), round(frame.height * zoom)), largest)
            if is_split:
                size = _SPLIT_SIZE
            self.window.resize(Size(size.height, size.width) if rotate_deg % 180 else size)

    def advance(self, render_state: RenderState) -> None:
        """Tells the renderer about a state that will not be drawn, so that a later fade starts from it."""
        before = self._last_unshown
        self._last_unshown = render_state
        has_history = render_state.look.effects or render_state.look.shaders or render_state.fade < 1
        if not (self._renderer or has_history):
            return
        if before and not self._renderer:
            self.renderer.advance(before)
        self.renderer.advance(render_state, self.window.size, self.window.scale)

    def picture(self, render_state: RenderState, split: Split | None = None) -> Array:
        """Draws the state, and returns it as RGB, or as straight RGBA where the background is transparent."""
        self._draw(render_state, split)
        return self.renderer.read(self.window.size)

    def _draw(self, render_state: RenderState, split: Split | None) -> None:
        window = self.window
        if split and min(window.size) > 0:
            self._split_screen = self._split_screen or SplitScreen(self.host.textures())
            self._split_screen.draw(self.renderer, split.states, split.scoreboard, window.size, window.scale)
            return
        if not render_state.photo:
            self._close_split_screen()
        self.renderer.draw(render_state, window.size, window.scale)

    def _close_split_screen(self) -> None:
        if self._split_screen:
            self._split_screen.close()
            self._split_screen = None

    def show(
        self,
        render_state: RenderState,
        keep: bool,
        marked: bool,
        fresh: bool,
        shares_gpu: bool = False,
        split: Split | None = None,
    ) -> Array | None:
        """Draws and presents the state. If asked to `keep` the picture, it returns it without the recording mark.

        Only a `fresh` frame has a latency. With `shares_gpu` it does not wait for the GPU to finish, since that would
        wait for inference too.
        """
        assert self.host.driver
        if self._in_flight:  # It is long done, unless the GPU is a whole picture behind.
            submit_ms, gpu_timing = self._in_flight
            self.draw_ms = max(submit_ms, gpu_timing.result().own_ms)
            self._in_flight = None
        if self.window.size != self._prepared_size:  # Background pictures are scaled to the window.
            self._costly_looks = [
                replace(look, shaders=()) for look in self._costly_looks if isinstance(look.background, Path)
            ]
            self._prepare_for_size()
        renderer = self.renderer
        start_s = time.perf_counter()
        watch = Stopwatch()
        self._draw(render_state, split)
        submit_ms = watch.lap_ms()
        if not shares_gpu:
            self.host.driver.finish()
        picture = renderer.read(self.window.size) if keep else None
        if self.visible:
            renderer.annotate(recording=marked)
        if shares_gpu:
            self._in_flight = submit_ms, mark_gpu_work(start_s)
            watch.lap_ms()
        else:
            self.draw_ms = submit_ms + watch.lap_ms()
        self.window.present(render_state.frame.captured_s if render_state.frame and fresh else None)
        self.present_ms = watch.lap_ms()
        Program.release_compiler()
        return picture

    def __enter__(self) -> Display:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        wait(self._in_flight[1:] if self._in_flight else ())
        with suppress(GlError):  # A lost context has nothing left to free.
            self._close_split_screen()
            if self._renderer:
                self._renderer.close()
            self.host.close()
        if isinstance(error, GlError):  # After a GPU reset, any call may be the first to notice.
            raise DisplayError(f"The GL context was lost or failed (error {error.code:#x}).") from error
