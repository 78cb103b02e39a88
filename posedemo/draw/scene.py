"""What the renderer is asked to draw. Plain data, with no GL."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from posedemo.frame import Frame
from posedemo.pose import Pose
from posedemo.result import Result
from posedemo.timing import History

VIEWS = ("camera", "skeleton", "heatmap", "input")
EFFECTS = ("particles", "trails", "glow", "mask")
HUDS = ("off", "brief", "full")


@dataclass
class Look:
    """What the user has chosen, by flags and keys."""

    view: str = "camera"  # one of VIEWS
    effects: frozenset[str] = frozenset()  # any of EFFECTS
    hud: str = "full"  # one of HUDS
    joint: str | None = None  # the heatmap view's: a keypoint's name, "cycle", or None for all
    mirror: bool = False
    rotate_deg: int = 0  # of everything on screen, clockwise: 0, 90, 180 or 270
    mask: Path | None = None  # the user's PNG, in place of ours
    help: bool = False


@dataclass
class Scene:
    time_s: float = 0.0  # drives animation; may be many days
    frame: Frame | None = None  # the newest one; None until the first has come
    poses: list[Pose] = field(default_factory=list)  # carried forward to that frame
    result: Result | None = None  # the newest one, for the heatmap and input views
    history: History = field(default_factory=History)
    facts: dict[str, str] = field(default_factory=dict)  # delegate, renderer, runtime, model, source
    notice: str = ""  # a line or two across the screen
    remark: str = ""  # one that stays, small in a corner
    attract: bool = False  # nobody is in view of the kiosk
    keys: dict[str, str] = field(default_factory=dict)  # for the help overlay: a key and what it does
    progress: float | None = None  # 0 to 1, for a bar under the notice
