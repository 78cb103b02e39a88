"""The keys, and the wish that each gives."""

from __future__ import annotations

from posedemo.app.inbox import Inbox
from posedemo.config.layers import EFFECT_KEYS
from posedemo.remote import Act, Next, Wish

_QUIT = "q,escape,ctrl+q,ctrl+c,close"
# The first of a row's keys is the one that the help names.
_TABLE: tuple[tuple[str, Wish | None, str], ...] = (
    ("v", Next("view"), "next view"),
    ("j", Next("joint"), "heatmap: all joints, or each in turn"),
    ("e", Next("effect"), "next effect"),
    (" ".join(EFFECT_KEYS), None, ", ".join(EFFECT_KEYS.values())),
    ("i", Next("hud"), "next HUD"),
    ("m", Next("mirror"), "mirror"),
    ("f,f11", Next("fullscreen"), "fullscreen"),
    ("g,right,page_down", Act.GO, "go to the next scene"),
    ("a,left,page_up", Act.BACK, "back a scene"),
    ("b", Next("blackout"), "blackout"),
    ("d", Next("delegate"), "next delegate"),
    ("n", Next("model"), "next model"),
    ("o", Next("follow"), "following on or off"),
    ("space,p", Act.PAUSE, "pause"),
    ("s", Act.SCREENSHOT, "screenshot"),
    ("r", Act.RECORD, "record"),
    ("h,f1", Act.HELP, "this help"),
    (_QUIT, None, "quit"),
)
_WISHES = {key: wish for keys, wish, _ in _TABLE for key in keys.split(",")}
_WISHES |= {key: Next(f"effect.{effect}") for key, effect in EFFECT_KEYS.items()}
HELP = {keys.split(",")[0]: text for keys, _, text in _TABLE}


def press(key: str, inbox: Inbox, helping: bool) -> None:
    if inbox.state.config.window.kiosk and key != "ctrl+q":  # a stray key must neither end nor change the show
        return
    if wish := Act.HELP if key == "escape" and helping else _WISHES.get(key):
        inbox.put(wish, "key")
    elif key in _QUIT.split(","):
        inbox.quit()
