"""What runs in each row's own process, where a delegate's crash costs only that row."""

from __future__ import annotations

import cv2

from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS, spelt
from posedemo.delegates.runtime import load_runtime
from posedemo.frame import Frame
from posedemo.inference.placement import Lane, engines_of, open_lane
from posedemo.inference.trial import own_host
from posedemo.networks.loading import Model
from posedemo.pose import Pose

_lanes: list[Lane] = []  # one, for the life of the process


def start(model: Model, follower: Model | None, settings: InferenceConfig) -> dict[str, str]:
    """Returns what the settings came to."""
    cv2.setNumThreads(1)
    host = own_host(*(name for spelling in settings.delegates for name in spelt(spelling) or BACKENDS))
    _lanes.append(open_lane(model, settings, host, follower))
    engines = [engine for engine in engines_of(_lanes[0]) if engine]
    forms = (each.settings.precision.replace("auto", BACKENDS[each.name].precision) for each in engines)
    return {
        "runtime": load_runtime(settings.runtime).label,
        "precision": "+".join(dict.fromkeys(forms)),
        **dict(zip(("delegate", "follow_delegate"), (each.name for each in engines), strict=False)),
    }


def poses(frame: Frame) -> list[Pose]:
    return _lanes[0].run(frame).poses
