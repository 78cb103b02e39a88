"""Keeps track of who is who, smooths each person, and carries them forward between inferences."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

from posedemo.analysis.scope import worth_following
from posedemo.analysis.tracking.sighting import Sighting
from posedemo.analysis.tracking.track import Track
from posedemo.frame import Frame
from posedemo.geometry import Array
from posedemo.pose import LONGEST_GAP_S, Pose
from posedemo.update import Update

_LONGEST_STEP_S = 5.0  # between frames; up to this, it is only slow inference
_LINGER_S = 0.2  # how long someone missed is still drawn
_CONFIRM_S, _BLEND_S = 0.1, 0.2
# Radii as fractions of the frame's shorter side. A whole body's radius is about 0.3 of its height.
_SMALLEST_NEWCOMER, _SMALLEST_KNOWN = 0.075, 0.06


class Tracking:
    """The analyser, which gives an update its people."""

    def __init__(self) -> None:
        self._tracker = Tracker(0)

    def __call__(self, update: Update) -> Update:
        if update.lost:
            return update
        tracker = self._tracker
        tracker.smooth, tracker.steady = update.config.analysis.smooth, update.config.window.kiosk
        tracker.most = update.config.inference.max_poses
        tracker.counts = worth_following(update.config, update.frame.size, update.visible)
        people = tracker.update(update.frame, update.result.poses)
        return replace(update, people=people, carried=lambda frame: tracker.carried(frame.time_s, frame.image))


class Tracker:
    """`smooth` is from 0, which leaves coordinates alone, to 1. `steady` ignores small figures and ghosts."""

    def __init__(self, smooth: float, steady: bool = False) -> None:
        if not 0 <= smooth <= 1:
            raise ValueError(f"smooth must be from 0 to 1, not {smooth}.")
        self.smooth, self.steady = smooth, steady
        self.most = math.inf  # of the people who count; whoever has a place keeps it until they leave
        self.counts: Callable[[Pose], bool] = lambda pose: True
        self._ids = itertools.count(1)
        self._tracks: list[Track] = []
        self._reported: list[Track] = []
        self._untracked: list[Pose] = []  # a picture's or a replay's
        self._shot: object = None
        self._time_s = -math.inf

    def update(self, frame: Frame, poses: list[Pose]) -> list[Pose]:
        """Returns the people seen in this frame, with their ids, the longest known first."""
        if frame.poses is not None or frame.still:
            if frame.poses is None:
                poses = [replace(pose, id=number) for number, pose in enumerate(poses, 1)]
            self._tracks, self._reported, self._untracked = [], [], poses
            return poses

        now_s = frame.time_s
        unbroken = frame.shot == self._shot and 0 <= now_s - self._time_s <= _LONGEST_STEP_S
        tracks = [t for t in self._tracks if unbroken and (not poses or t.names == poses[0].names)]
        sightings = [Sighting(pose, frame) for pose in poses if math.isfinite(pose.keypoints.sum())]
        if self.steady:
            sightings = [s for s in sightings if s.radius_px >= _SMALLEST_KNOWN * min(frame.size)]

        matches = _matched(tracks, sightings)
        missed = [track for track in tracks if track not in matches]
        for track in missed:
            track.misses += 1
        for track, sighting in matches.items():
            track.follow(sighting, self.smooth, blended=any(other.hides_behind(sighting) for other in missed))
        tracks = [track for track in tracks if track.misses == 0 or _awaited(track, now_s)]
        smallest_px = _SMALLEST_NEWCOMER * min(frame.size) if self.steady else 0
        taken = list(matches.values())
        for sighting in sightings:
            if sighting.radius_px >= smallest_px and not any(map(sighting.repeats, taken)):
                # What turns up beside someone just as they are missed may be a blend of them and a neighbour.
                blend = any(track.cost(sighting) < math.inf for track in missed if track.id)
                tracks.append(Track(sighting, _BLEND_S if blend else _CONFIRM_S * self.steady))
                taken.append(sighting)
        self._reported = self._with_ids(tracks, now_s)

        self._tracks, self._untracked, self._shot, self._time_s = tracks, [], frame.shot, now_s
        return [track.pose() for track in self._reported if not track.misses]

    def _with_ids(self, tracks: list[Track], now_s: float) -> list[Track]:
        """All are tracked, so that none is taken for another. Those who find no place are not reported."""
        believed = [t for t in tracks if now_s >= t.believed_s - 1e-9]
        rivals = believed if len(believed) <= self.most else [t for t in believed if self.counts(t.pose())]
        ranked = sorted(rivals, key=lambda track: (not track.placed, not track.placed and track.misses))
        for track in tracks:
            track.placed = track in ranked and ranked.index(track) < self.most
        reported = [track for track in believed if track.placed or track not in rivals]
        for track in reported:
            track.id = track.id or next(self._ids)
        return sorted(reported, key=lambda track: track.id)

    def carried(self, time_s: float, image: Array | None = None) -> list[Pose]:
        """Where to draw everybody on a frame of that time."""
        if self._untracked:
            return self._untracked
        return [
            track.carried(time_s, image)
            for track in self._reported
            if (track.misses <= 1 or self._time_s - track.seen_s <= _LINGER_S)
            and time_s - track.seen_s <= _LONGEST_STEP_S
        ]


def _awaited(track: Track, now_s: float) -> bool:
    return track.id > 0 and (track.misses <= 1 or now_s - track.seen_s <= LONGEST_GAP_S + 1e-6)


def _matched(tracks: list[Track], sightings: list[Sighting]) -> dict[Track, Sighting]:
    """Pairs them off, the likeliest pair first."""
    costs = {(track, sighting): track.cost(sighting) for track in tracks for sighting in sightings}
    costs |= {(t, s): math.inf for (t, s), cost in costs.items() if cost < math.inf and t.is_neighbour(s)}
    matches: dict[Track, Sighting] = {}
    for track, sighting in sorted(costs, key=costs.__getitem__):
        if costs[track, sighting] < math.inf and track not in matches and sighting not in matches.values():
            matches[track] = sighting
    # As two people part, the likeliest pair can leave the other with a far worse one.
    for a, b in itertools.combinations(matches, 2):
        if costs[a, matches[b]] + costs[b, matches[a]] < costs[a, matches[a]] + costs[b, matches[b]]:
            matches[a], matches[b] = matches[b], matches[a]
    return matches
