"""The keys, and the command that each gives."""

from __future__ import annotations

from posedemo.app.commands import Act, Command, Next, Quit, Switch, Toggle
from posedemo.config.layers import EFFECT_KEYS

_EFFECTS = {key: Toggle(effect) for key, effect in EFFECT_KEYS.items()}
# The first of a row's keys is the one that the help names.
_TABLE: tuple[tuple[str, Command | None, str], ...] = (
    ("v", Next("view"), "view: camera, skeleton, heatmap, input"),
    ("j", Next("joint"), "heatmap: all joints, or each in turn"),
    ("e", Next("effect"), "next effect"),
    (" ".join(_EFFECTS), None, ", ".join(EFFECT_KEYS.values())),
    ("i", Next("hud"), "HUD: full, off, brief"),
    ("m", Next("mirror"), "mirror"),
    ("f,f11", Next("fullscreen"), "fullscreen"),
    ("d", Switch("delegate"), "next delegate"),
    ("n", Switch("model"), "next model"),
    ("o", Switch("follow"), "following on or off"),
    ("space,p", Act.PAUSE, "pause"),
    ("s", Act.SCREENSHOT, "screenshot"),
    ("r", Act.RECORD, "record"),
    ("h,f1", Act.HELP, "this help"),
    ("q,escape,ctrl+q,ctrl+c,close", Quit(), "quit"),
)
_COMMANDS = {key: command for keys, command, _ in _TABLE for key in keys.split(",")} | _EFFECTS
HELP = {keys.split(",")[0]: text for keys, _, text in _TABLE}


def command_for(key: str, kiosk: bool, helping: bool) -> Command | None:
    if kiosk and key != "ctrl+q":  # a stray key must neither end nor change the show
        return None
    return Act.HELP if key == "escape" and helping else _COMMANDS.get(key)
