"""This module records where each frame's time went, with percentiles over a run of any length in constant memory."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from posedemo.update import PHASES, FrameTiming

GRAPH_FRAMES = 300
_BUCKET_RATIO = 1.01


class RateMeter:
    """A rate meter counts events a second, over the last two seconds or the last two events, whichever is longer."""

    def __init__(self) -> None:
        self.count = 0
        self._first_s = 0.0
        self._times_s: deque[float] = deque()

    def tick(self, now_s: float, took_s: float = 0.0) -> None:
        """Counts one event, whose work began `took_s` ago."""
        if not self.count:
            self._first_s = now_s - took_s
        self.count += 1
        self._times_s.append(now_s)
        while len(self._times_s) > 2 and now_s - self._times_s[0] > 2:
            self._times_s.popleft()

    @property
    def overall_per_s(self) -> float:
        return self.count / max(self._times_s[-1] - self._first_s, 1e-9)

    def per_s(self, now_s: float) -> float:
        if len(self._times_s) < 2:
            return 0.0
        # Once events stop, the figure has to fall.
        span_s = max(self._times_s[-1] - self._times_s[0], now_s - self._times_s[1])
        return (len(self._times_s) - 1) / span_s if span_s else 0.0


class Histogram:
    """A histogram keeps durations in logarithmic buckets, and gives percentiles to within half a percent."""

    def __init__(self) -> None:
        self._buckets: Counter[int] = Counter()

    def add(self, value_ms: float) -> None:
        self._buckets[round(math.log(max(value_ms, 1e-3), _BUCKET_RATIO))] += 1

    def percentile(self, percent: float) -> float:
        remaining = self._buckets.total() * percent / 100
        for bucket, count in sorted(self._buckets.items()):
            remaining -= count
            if remaining <= 0:
                return _BUCKET_RATIO**bucket
        return math.nan


@dataclass
class NetworkRuns:
    """This counts one network's runs, and adds up their time."""

    count: int = 0
    total_ms: float = 0.0

    def add(self, count: int, total_ms: float) -> None:
        self.count += count
        self.total_ms += total_ms

    @property
    def mean_ms(self) -> float | None:
        return self.total_ms / self.count if self.count else None


@dataclass
class NetworkTotals:
    """This adds up each network's runs apart, since a mean over frames would include those in which it rests."""

    searches: NetworkRuns = field(default_factory=NetworkRuns)  # the finder's, beside a follower
    crops: NetworkRuns = field(default_factory=NetworkRuns)
    bodies: NetworkRuns = field(default_factory=NetworkRuns)

    def add(self, timing: FrameTiming) -> None:
        if timing.find_ms is not None:
            self.searches.add(1, timing.find_ms)
        self.crops.add(timing.crops, timing.crops_ms)
        self.bodies.add(timing.bodies, timing.bodies_ms)


class TimingHistory:
    """This keeps the recent frames' timings for the HUD, and the whole run's for the summary."""

    def __init__(self) -> None:
        self.recent: deque[FrameTiming] = deque(maxlen=GRAPH_FRAMES)
        self.stages = {stage: Histogram() for stage in (*PHASES, "total")}
        self.inference_ms: dict[str, float] = {}  # by delegate: a running mean of FrameTiming.network_ms
        self.networks: defaultdict[str, NetworkTotals] = defaultdict(NetworkTotals)  # by delegate
        self.with_people = 0  # This counts the frames that show somebody.
        self.inferred = RateMeter()
        self.shown = RateMeter()

    def add(self, timing: FrameTiming) -> None:
        self.recent.append(timing)
        self.inferred.tick(time.monotonic(), timing.pose_age_ms / 1000)
        for stage, value_ms in {**timing.stages_ms, "total": sum(timing.stages_ms.values())}.items():
            self.stages[stage].add(value_ms)
        self.networks[timing.delegate].add(timing)
        latest_ms = timing.network_ms
        if latest_ms is not None:
            mean_ms = self.inference_ms.get(timing.delegate, latest_ms)
            self.inference_ms[timing.delegate] = mean_ms + (latest_ms - mean_ms) * 0.2
