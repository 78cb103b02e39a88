"""A seat's keyboard, read through the keymap that the compositor sends."""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_size_t, c_uint32, c_void_p
from functools import cache
from typing import Any

from posedemo.windows.keys import MODIFIERS, NAMED_KEYS, key_name
from posedemo.windows.libraries import load

_XKB_V1 = 1
_PRESSED = 1
_EVDEV_TO_XKB = 8
_EFFECTIVE = 1 << 3
_NO_DEFAULT_INCLUDES = 1  # the keymap comes whole, so the machine needs no xkb-data
_XKB_MODIFIERS = dict(zip(MODIFIERS, (b"Control", b"Mod1", b"Mod4"), strict=True))
_RENAMED = {"return": "enter", "prior": "page_up", "next": "page_down", "iso_left_tab": "tab"}


@cache
def xkbcommon() -> ctypes.CDLL:
    return load(
        "libxkbcommon.so.0",
        "libxkbcommon0",
        xkb_context_new=(c_void_p, c_int),
        xkb_context_unref=(None, c_void_p),
        xkb_keymap_new_from_string=(c_void_p, c_void_p, c_char_p, c_int, c_int),
        xkb_keymap_unref=(None, c_void_p),
        xkb_state_new=(c_void_p, c_void_p),
        xkb_state_unref=(None, c_void_p),
        xkb_state_update_mask=(c_int, c_void_p, *[c_uint32] * 6),
        xkb_state_key_get_one_sym=(c_uint32, c_void_p, c_uint32),
        xkb_state_mod_name_is_active=(c_int, c_void_p, c_char_p, c_int),
        xkb_keysym_get_name=(c_int, c_uint32, c_char_p, c_size_t),
        xkb_keysym_to_utf32=(c_uint32, c_uint32),
    )


class Keyboard:
    def __init__(self, proxy: Any, press: Callable[[str], None]) -> None:
        self.proxy = proxy
        self._press = press
        self._xkb = xkbcommon()
        self._state: int | None = None
        proxy.dispatcher["keymap"] = self._on_keymap
        proxy.dispatcher["modifiers"] = self._on_modifiers
        proxy.dispatcher["key"] = self._on_key

    def _on_keymap(self, proxy: Any, kind: int, descriptor: int, size: int) -> None:
        self.close()
        try:
            if kind != _XKB_V1 or not size:
                return
            with mmap.mmap(descriptor, size, mmap.MAP_PRIVATE, mmap.PROT_READ) as mapped:
                text = mapped[:]
        finally:
            os.close(descriptor)
        context = self._xkb.xkb_context_new(_NO_DEFAULT_INCLUDES)
        if keymap := self._xkb.xkb_keymap_new_from_string(context, text, _XKB_V1, 0):
            self._state = self._xkb.xkb_state_new(keymap)
        self._xkb.xkb_keymap_unref(keymap)
        self._xkb.xkb_context_unref(context)

    def _on_modifiers(self, proxy: Any, serial: int, down: int, latched: int, locked: int, group: int) -> None:
        if self._state:
            self._xkb.xkb_state_update_mask(self._state, down, latched, locked, 0, 0, group)

    def _on_key(self, proxy: Any, serial: int, time_ms: int, key: int, state: int) -> None:
        if state != _PRESSED or not self._state:
            return
        keycode = key + _EVDEV_TO_XKB
        symbol = self._xkb.xkb_state_key_get_one_sym(self._state, keycode)
        buffer = ctypes.create_string_buffer(64)
        self._xkb.xkb_keysym_get_name(symbol, buffer, len(buffer))
        name = buffer.value.decode().lower().removeprefix("kp_")
        name = _RENAMED.get(name, name)
        typed = name if name in NAMED_KEYS else chr(self._xkb.xkb_keysym_to_utf32(symbol))
        if typed.isprintable():  # Shift and its like give NUL
            active = self._xkb.xkb_state_mod_name_is_active
            held = [ours for ours, xkb in _XKB_MODIFIERS.items() if active(self._state, xkb, _EFFECTIVE) > 0]
            self._press(key_name(typed, keycode, held))

    def close(self) -> None:
        self._xkb.xkb_state_unref(self._state)
        self._state = None
