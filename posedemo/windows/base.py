"""What every window system offers. A window makes the one EGL context, current on the calling thread."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from posedemo.geometry import Size


@dataclass(frozen=True)
class WindowOptions:
    size: Size  # in the desktop's units, which HiDPI scales
    fullscreen: bool = False
    kiosk: bool = False  # no cursor, no blanking, and a request to close is ignored
    title: str = "posedemo"


class Window(Protocol):
    name: str  # "wayland", "x11" or "headless"
    size: Size  # of framebuffer 0, in pixels; changes only in poll()
    scale: float  # pixels to one of the desktop's units
    fullscreen: bool
    closed: bool  # the user asked to close it
    latency_ms: float | None  # from capture to the screen, where the compositor reports it

    def poll(self) -> list[str]:
        """Handles events without blocking. Returns the keys pressed: "a", "space", "escape", "ctrl+q", "f11".

        Raises DisplayError once the display is lost.
        """

    def ready(self) -> bool:
        """Whether present() would go through now. False while the window is hidden."""

    def present(self, captured_s: float | None = None) -> None:
        """Shows framebuffer 0 without blocking. `captured_s` is the picture's time.monotonic()."""

    def set_fullscreen(self, fullscreen: bool) -> None: ...

    def close(self) -> None: ...
