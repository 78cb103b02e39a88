"""What the followers share that were trained on a box around one person, and know nothing of a whole frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import sub

import numpy as np

from posedemo.config import InferenceConfig
from posedemo.geometry import Array, Box, Size, Transform
from posedemo.networks.base import (
    FOLLOWER_SCALE,
    Aim,
    Closeup,
    Estimate,
    Finder,
    Follower,
    Found,
    Run,
    Thresholds,
    found_in,
)
from posedemo.networks.body import box, evidence
from posedemo.networks.crops import closeup_crop, seen_in_crop
from posedemo.pose import COCO, Pose
from posedemo.update import Heatmaps

_MOST_STRIPS = 5
_HALF_PIXEL = Transform.shift(0.5, 0.5)
_FADED = 0.9  # of the last pose's score
_MOVED, _WIDER = 0.05, 0.2  # shares of its extent


def _outrun(aim: Aim, seen: Pose) -> Box | None:
    """Where to look for someone who has moved, and is suddenly much fainter."""
    expected = aim.expected
    if not aim.dated or isinstance(expected, Box) or seen.score >= _FADED * expected.keypoints[:, 2].mean():
        return None
    before, now = box(expected), box(seen)
    if max(map(abs, map(sub, before, now))) < _MOVED * before.extent_px:
        return None
    return Box.over(before, now).grown(_WIDER * before.extent_px)


class Cropped(Finder, Follower):
    one_person = follows = gives_joints = True
    skeleton = COCO
    thresholds: Thresholds  # of the mean of its best seven joints
    margin: float  # of its crops, over a person's box

    def closeups(self, run: Run, size: Size, aims: Sequence[Aim]) -> list[Closeup]:
        """These networks see nothing beyond a tight crop, so whoever has outrun theirs gets a wider one too."""
        closeups = self._read(run, [self._crop(aim, size) for aim in aims]) if aims else []
        wider = {at: area for at, aim in enumerate(aims) if (area := _outrun(aim, closeups[at].pose))}
        seconds = self._read(run, [self._crop(Aim(area), size) for area in wider.values()]) if wider else []
        for at, second in zip(wider, seconds, strict=True):
            if second.pose.score > closeups[at].pose.score:
                closeups[at] = replace(second, heatmaps=closeups[at].heatmaps)
        return closeups

    def finds(self, run: Run, size: Size, config: InferenceConfig) -> Found:
        return found_in([self._search(run, size)], config)

    def estimate(self, run: Run, size: Size, hint: Transform | None, config: InferenceConfig) -> Estimate:
        least = max(config.threshold, FOLLOWER_SCALE.ghost)  # it always answers, also in an empty room
        seen = self._read(run, [hint])[0] if hint else None
        if not seen or not seen.evidence >= least:
            seen = self._search(run, size)
        if not (seen.evidence >= least and seen.pose.score >= config.threshold):
            return Estimate([], seen.heatmaps)
        return Estimate([seen.pose], seen.heatmaps, self._crop(Aim(seen.pose), size))

    def _search(self, run: Run, size: Size) -> Closeup:
        """With no finder's help: the most prominent person in strips as tall as the frame, then seen closer."""
        strip_px = size.height * self.stages[0].size.width / self.stages[0].size.height
        count = min(math.ceil(size.width / strip_px), _MOST_STRIPS) | 1
        width_px = max(min(strip_px, size.width), size.width / count)
        lefts = np.linspace(0, size.width - width_px, count).tolist()
        strips = self.closeups(run, size, [Aim(Box(left, 0, left + width_px, size.height)) for left in lefts])
        return self.closeups(run, size, [Aim(max(strips, key=lambda seen: seen.evidence).pose)])[0]

    def _crop(self, aim: Aim, size: Size) -> Transform:
        """Plain: these networks keep to whoever is in the middle, and do worse with the neighbours blacked out."""
        # They were trained with a box's centre on the middle pixel's own centre.
        return closeup_crop(aim, size, self.stages[0].size, self.margin).then(_HALF_PIXEL)

    def _read(self, run: Run, crops: Sequence[Transform]) -> list[Closeup]:
        outputs = run.each(0, crops)
        places, scores = self._joints(outputs)
        heatmaps, closeups = self._heatmaps(outputs, crops[0]) if run.keeps_heatmaps else None, list[Closeup]()
        for points, sure, to_input in zip(places.tolist(), scores.tolist(), crops, strict=True):
            sure = [min(score, 1.0) if score > 0 else 0.0 for score in sure]
            sureness = self.thresholds.evidence(evidence(sure), FOLLOWER_SCALE)
            closeups.append(Closeup(seen_in_crop(points, sure, to_input), sureness, None if closeups else heatmaps))
        return closeups

    def _joints(self, outputs: list[Array]) -> tuple[Array, Array]:
        """Places, as x + iy in the input's pixels, and scores. Both are [person, joint]."""
        raise NotImplementedError

    def _heatmaps(self, outputs: list[Array], to_input: Transform) -> Heatmaps | None:
        return None
