"""What can be checked of --kms with no card. scripts/check-boot runs it on one."""

import ctypes
import os
import pty
import subprocess
import termios

import pytest

from posedemo import windows
from posedemo.errors import DisplayError
from posedemo.windows.kms import card, drm
from posedemo.windows.kms.console import Console, key_names
from tests.program import refusal
from tests.servers import wait_for


def test_the_structures_are_laid_out_as_in_libdrms_header(tmp_path):
    if not os.path.exists("/usr/include/xf86drmMode.h"):
        pytest.skip("needs the package libdrm-dev")
    facts = [f"sizeof(drmModeModeInfo) == {ctypes.sizeof(drm.ModeInfo)}"]
    facts += [f"sizeof(struct drm_event_vblank) == {card._FLIPPED.size}", f"DRM_MODE_CONNECTED == {drm.CONNECTED}"]
    facts += [f"DRM_MODE_TYPE_PREFERRED == {drm.PREFERRED}", f"DRM_MODE_PAGE_FLIP_EVENT == {drm.FLIP_EVENT}"]
    for kind in (drm.ModeInfo, drm.Res, drm.Connector, drm.Encoder, drm.Crtc):
        facts += [
            f"offsetof(drmMode{kind.__name__}, {name}) == {getattr(kind, name).offset}" for name, _ in kind._fields_
        ]
    source = "#include <stddef.h>\n#include <xf86drmMode.h>\n" + "".join(f'_Static_assert({x}, "");\n' for x in facts)
    subprocess.run(["gcc", "-I/usr/include/libdrm", "-fsyntax-only", "-xc", "-"], input=source, text=True, check=True)


def test_a_card_that_only_renders_is_passed_over(tmp_path, monkeypatch):
    """As on a Raspberry Pi. On a plain file, libdrm fails as it does on such a card."""
    for name in ("card0", "card1"):
        (tmp_path / name).touch()
    monkeypatch.setattr(card, "CARDS", tmp_path)
    assert "No screen is connected" in windows.display_fault("kms")

    monitor = card.Card.monitor
    monkeypatch.setattr(card.Card, "monitor", lambda self: self.path.name == "card1" or monitor(self))
    chosen = card.Card.with_a_screen()
    chosen.close()
    assert chosen.path.name == "card1"
    with pytest.raises(DisplayError, match="add --kms"):
        windows.choose_system(None)


def test_with_no_card_the_cause_is_named_and_kms_is_not_advised(tmp_path, monkeypatch, tiny_model):
    monkeypatch.setattr(card, "CARDS", tmp_path)
    assert "no graphics card" in refusal("sample", "--kms", "--model", tiny_model)
    assert "--kms" not in refusal("sample", "--model", tiny_model)


def test_keys_are_named_as_in_a_window():
    assert key_names("Q \x11\x1b[[A\x1b[C\x1b[15~?\x1b") == ["q", "space", "ctrl+q", "f1", "right", "?", "escape"]


def test_the_terminal_gives_keys_at_once_and_is_left_as_it_was(monkeypatch):
    monkeypatch.setattr(os, "tcgetpgrp", lambda _: os.getpgrp())
    keyboard, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    console = Console(kiosk=True, descriptor=terminal)
    os.write(keyboard, b"\x03\x11")
    assert wait_for(console.keys) == ["ctrl+c", "ctrl+q"]
    assert console.in_front
    console.close()
    assert termios.tcgetattr(terminal) == before
    os.close(keyboard)
    os.close(terminal)
