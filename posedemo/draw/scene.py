"""What the renderer is asked to draw. Plain data, with no GL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from posedemo.config import InferenceConfig, Look
from posedemo.frame import Frame
from posedemo.pose import Pose
from posedemo.timing import History
from posedemo.update import Result, Update


@dataclass(frozen=True)
class Scene:
    time_s: float = 0.0  # drives animation; may be many days
    frame: Frame | None = None  # the newest one; None until the first has come
    poses: Sequence[Pose] = ()  # carried forward to that frame
    update: Update | None = None  # the newest one
    history: History = field(default_factory=History)
    facts: Mapping[str, str] = field(default_factory=dict)  # delegate, renderer, runtime, model, source
    software: frozenset[str] = frozenset()  # those of the facts that tell of a software renderer
    look: Look = field(default_factory=Look)
    threshold: float = InferenceConfig.threshold  # of a joint drawn
    notice: str = ""  # a line or two across the screen
    remark: str = ""  # one that stays, small in a corner
    attract: float = 0.0  # the opacity of the kiosk's invitation
    keys: Mapping[str, str] = field(default_factory=dict)  # the help overlay: a key and what it does
    progress: float | None = None  # 0 to 1, for a bar under the notice
    countdown_s: float | None = None  # until a photo is taken
    flash: float = 0.0  # 1 as it is taken, and soon 0 again
    hinting: bool = True  # False leaves out the theme's hint
    photo: bool = False  # this is the photo: no HUD, zones, rings, badges, hint or notices

    @property
    def result(self) -> Result | None:
        return self.update.result if self.update else None
