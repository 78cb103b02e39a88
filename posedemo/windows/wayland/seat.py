"""A seat, whose keyboard and pointer come and go as they are plugged in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from posedemo.windows.wayland.keyboard import Keyboard
from posedemo.windows.wayland.pointer import Pointer

VERSION = 5
_POINTER, _KEYBOARD = 1, 2


class InputSeat:
    def __init__(
        self, proxy: Any, version: int, press: Callable[[str], None], make_pointer: Callable[[Any], Pointer]
    ) -> None:
        self._proxy, self._version = proxy, version
        self._press, self._make_pointer = press, make_pointer
        self._keyboard: Keyboard | None = None
        self._pointer: Pointer | None = None
        proxy.dispatcher["capabilities"] = self._on_capabilities

    def _on_capabilities(self, proxy: Any, present: int) -> None:
        if present & _KEYBOARD:
            self._keyboard = self._keyboard or Keyboard(proxy.get_keyboard(), self._press)
        elif self._keyboard:
            self._keyboard.close()
            self._release(self._keyboard.proxy, since=3)
            self._keyboard = None
        if present & _POINTER:
            self._pointer = self._pointer or self._make_pointer(proxy)
        elif self._pointer:
            self._release(self._pointer.proxy, since=3)
            self._pointer = None

    def _release(self, proxy: Any, since: int) -> None:
        (proxy.release if self._version >= since else proxy.destroy)()

    def close(self) -> None:
        self._on_capabilities(self._proxy, 0)
        self._release(self._proxy, since=5)
