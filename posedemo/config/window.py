"""Declares the settings of the window."""

from __future__ import annotations

from dataclasses import dataclass

from posedemo.config.fields import option
from posedemo.config.kinds import SizeType
from posedemo.size import Size

SYSTEMS = ("wayland", "x11", "kms", "headless")


@dataclass(frozen=True)
class WindowConfig:
    """The settings of the window: its size, its window system, and kiosk mode."""

    # The size is in the desktop's units, which HiDPI scales.
    size: Size = option(
        Size(640, 480),
        "The window's size, up to 90% of the screen's. Default: the frame's. With --kms, the screen's mode.",
        SizeType(8192),
        "WxH",
    )
    fullscreen: bool = option(False, "Fill the screen.", negatable=True, live=True)
    kiosk: bool = option(
        False,
        "Run fullscreen and mirrored, and wait for the camera and the display. Only Ctrl+Q quits.",
        negatable=True,
    )
    wayland: bool = option(
        False, "Use Wayland. Without --wayland, --x11, --kms or --headless, the environment decides."
    )
    x11: bool = option(False, "Use X11.")
    kms: bool = option(False, "Draw straight to the screen, on a board with no desktop.")
    headless: bool = option(False, "Open no window, and process files once, as fast as possible.")
    sized: bool = False  # The user gave `size`, which then chooses the screen's mode under KMS.
    title: str = "posedemo"
    visible: bool = True  # False gives a context and never shows a window.

    @property
    def system(self) -> str | None:
        return next((name for name in SYSTEMS if getattr(self, name)), None)
