"""Whether a figure has ever moved. A network's joints shiver on a portrait too, so the pixels have the last word.

Light, noise and a passer-by all change pixels. Only a body carries its own pattern to another place, against the wall.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from posedemo.analysis.tracking.identity import outline
from posedemo.analysis.tracking.sighting import Sighting
from posedemo.geometry import Array, Box

_SIDE = 96  # of a patch, in cells
_EVERY_S = 0.1
_FEATURES, _ENOUGH = 48, 3
_CHANGED = 24  # levels of a patch
_MOVED_CELLS, _RETURNS_CELLS, _WORST_MATCH = 1.0, 0.4, 14.0
_WALKED = 0.5  # radii of the body


class Stillness:
    def __init__(self, first: Sighting, image: Array) -> None:
        self._first, self._checked_s = first, first.time_s
        body, (width, height) = outline(first.pose), first.size
        left, top, right, bottom = map(int, body.grown(0.2 * body.extent_px).shared(Box(0, 0, width, height)))
        left, top = min(left, width - 1), min(top, height - 1)
        self._window = slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))
        self._corner, self._cell_px = (left, top), max(right - left, bottom - top, _SIDE) / _SIDE
        self._patch = self._patch_of(image)
        self._features: Array | None = None

    def holds(self, sighting: Sighting, everybody: Sequence[Sighting], image: Array) -> bool:
        """False once they have moved."""
        if sighting.time_s - self._checked_s < _EVERY_S - 1e-3:
            return True
        self._checked_s, patch = sighting.time_s, self._patch_of(image)
        changed = np.count_nonzero(cv2.absdiff(patch, self._patch) > _CHANGED)
        if changed < 2 * _ENOUGH:
            return True
        first = self._first
        ways = abs(sighting.chest - first.chest), abs(sighting.middle - first.middle)
        walked = min(ways) > _WALKED * max(first.radius_px, sighting.radius_px) and not sighting.crowded
        if walked and changed > 0.1 * patch.size:
            return False
        return not self._stirred(patch, [outline(other.pose) for other in everybody if other is not sighting])

    def _patch_of(self, image: Array) -> Array:
        """In grey, at one brightness and contrast."""
        pixels = image[self._window]
        width, height = (max(round(side / self._cell_px), 8) for side in pixels.shape[1::-1])
        grey = cv2.cvtColor(cv2.resize(pixels, (2 * width, 2 * height)), cv2.COLOR_RGB2GRAY)
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
        mean, deviation = (value.item() for value in cv2.meanStdDev(grey))
        gain = 48 / max(deviation, 16)  # or noise in the dark would pass for a pattern
        return cv2.addWeighted(grey, gain, grey, 0, 128 - gain * mean)

    def _stirred(self, patch: Array, others: list[Box]) -> bool:
        if self._features is None:
            self._features = cv2.goodFeaturesToTrack(self._patch, _FEATURES, 0.03, 5)
        if (before := self._features) is None:
            return False
        after, found, errors = cv2.calcOpticalFlowPyrLK(
            self._patch, patch, before, before.copy(), winSize=(9, 9), maxLevel=2
        )
        back, refound, _ = cv2.calcOpticalFlowPyrLK(patch, self._patch, after, after.copy(), winSize=(9, 9), maxLevel=2)
        starts, ends, returns = (points.view(np.complex64).ravel() for points in (before, after, back))
        matched = ((found & refound) & (errors < _WORST_MATCH)).ravel() & (abs(returns - starts) < _RETURNS_CELLS)
        places = starts * self._cell_px + complex(*self._corner)

        def within(area: Box) -> Array:
            inside: Array = (places.real > area.left) & (places.real < area.right)
            return inside & (places.imag > area.top) & (places.imag < area.bottom)

        for other in others:
            matched = matched & ~within(other)
        matched, own = matched.astype(bool), within(outline(self._first.pose))
        if np.count_nonzero(matched & own) < _ENOUGH:
            return False
        # A knock to the camera moves all of it alike.
        ways = ends - starts
        wall = ways[matched & ~own] if np.count_nonzero(matched & ~own) >= _ENOUGH else ways[matched]
        shake = complex(np.median(wall.real), np.median(wall.imag))
        return np.count_nonzero(matched & own & (abs(ways - shake) > _MOVED_CELLS)) >= _ENOUGH
