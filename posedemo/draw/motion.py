"""Where each person's limbs have just been: all that the particles and trails remember. No GL."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable

import numpy as np

from posedemo.draw.figure import Figure
from posedemo.draw.palette import Shades
from posedemo.geometry import Array

MEMORY_S = 1.8
FOLLOWED = tuple(f"{side}_{part}" for side in ("left", "right") for part in ("wrist", "elbow", "ankle", "knee"))
_SHORTEST_STEP_S = 1 / 120
_LEAP_HEIGHTS = 0.6  # nobody moves so far between two frames: it is someone else, or a wrong guess


class Wake:
    """One person's recent past: for each of FOLLOWED, x, y, strength and the person's height."""

    def __init__(self, shades: Shades) -> None:
        self.shades = shades
        self.seen_s = 0.0
        self._times_s: deque[float] = deque()
        self._states: deque[Array] = deque()

    def add(self, time_s: float, figure: Figure | None) -> None:
        # A hidden joint stays where it was last seen.
        state = self._states[-1] * (1, 1, 0, 1) if self._states else np.zeros((len(FOLLOWED), 4))
        if figure:
            self.seen_s, self.shades = time_s, figure.shades
            state[:, 3] = figure.height_px
            for row, name in zip(state, FOLLOWED, strict=True):
                if joint := figure.joints.get(name):
                    row[:3] = joint.point.real, joint.point.imag, joint.strength
        if self._states:
            leapt = np.hypot(*(state - self._states[-1])[:, :2].T) > _LEAP_HEIGHTS * state[:, 3]
            state[leapt, 2] = 0
        if len(self._times_s) > 1 and self._times_s[-1] - self._times_s[-2] < _SHORTEST_STEP_S:
            self._times_s.pop()  # keeps the length bounded at any rate, and while paused
            self._states.pop()
        self._times_s.append(time_s)
        self._states.append(state)
        while len(self._times_s) > 2 and self._times_s[1] < time_s - MEMORY_S:
            self._times_s.popleft()
            self._states.popleft()

    def at(self, times_s: Array) -> Array:
        """Shape [joints, times, 4]. Strength is 0 before the person came; the future is as the present."""
        known_s, states = np.array(self._times_s), np.array(self._states)
        position = np.interp(times_s, known_s, np.arange(len(known_s)))
        before, after = states[np.floor(position).astype(int)], states[np.ceil(position).astype(int)]
        paths: Array = before + (after - before) * (position % 1)[:, None, None]
        paths[..., 2] = np.minimum(before[..., 2], after[..., 2]) * (times_s >= known_s[0])[:, None]
        return paths.swapaxes(0, 1)


class Motion:
    def __init__(self) -> None:
        self.wakes: dict[int, Wake] = {}
        self._time_s = 0.0
        self._shot: Hashable = None

    def add(self, time_s: float, figures: list[Figure], shot: Hashable, still: bool) -> None:
        """A new `shot` starts afresh. People in a `still` picture count as having always been there."""
        if shot != self._shot or not 0 <= time_s - self._time_s < MEMORY_S:
            self.wakes.clear()
        self._time_s, self._shot = time_s, shot
        present = {figure.id or -order: figure for order, figure in enumerate(figures)}
        for key, figure in present.items():
            if key not in self.wakes:
                self.wakes[key] = Wake(figure.shades)
                if still:
                    self.wakes[key].add(time_s - MEMORY_S, figure)
        for key, wake in list(self.wakes.items()):
            wake.add(time_s, present.get(key))
            if time_s - wake.seen_s > MEMORY_S:
                del self.wakes[key]
