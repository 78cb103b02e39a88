"""What `bench` found. The fields' names are the keys of its JSON."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import PurePath
from typing import Any, Literal

from posedemo.config.backends import CPU

# The reference is what the others were compared with; in frames with nobody, 8-bit rows have one of their own.
# Of an unchecked row, nothing could be compared.
Standing = Literal["reference", "8-bit reference", "right", "wrong", "unchecked"]
EVEN = 1.1  # times that are closer than this are noise
STOCK = "stock"  # the row of the file as it is
STAGES = ("prepare", "inference", "decode")


def figure(ms: float) -> str:
    return f"{ms:.{1 if ms >= 1 else 2}f}"


@dataclass(frozen=True)
class Facts:
    label: str
    precision: str
    renderer: str | None
    software: bool
    startup_s: float
    operators_delegated: int
    operators: int
    partitions: int


@dataclass(frozen=True)
class Measured(Facts):
    frames: int
    p50_ms: float
    p95_ms: float
    p99_ms: float
    mean_ms: float
    stages_ms: dict[str, float]
    find_ms: float | None  # with --follow, the median of the finder's runs
    cpu_percent: float
    peak_memory_mb: float
    check: Standing
    frames_compared: int
    frames_failed: int
    frames_with_people: int
    frames_with_people_failed: int
    mean_keypoint_px: float | None  # the mean of the frames' means
    worst_keypoint_px: float | None
    output_error: float | None  # the median, over the frames that had no keypoint to compare

    @property
    def agrees(self) -> bool:
        return self.check not in ("wrong", "unchecked")


@dataclass(frozen=True)
class Moment:
    time_s: float  # since the first row began
    ms: float
    temperature_c: float | None
    clocks_mhz: dict[str, float]


@dataclass(frozen=True)
class Row:
    name: str
    delegate: str
    threads: int
    flags: str  # that choose it
    follow_delegate: str | None = None
    measured: Measured | None = None
    error: str | None = None  # where it was not measured
    sustained: Sequence[Moment] = ()

    @property
    def device(self) -> str:
        """The CPU only where nothing runs elsewhere."""
        return self.follow_delegate or CPU if self.delegate == CPU else self.delegate

    @property
    def title(self) -> str:
        return self.name + " (software)" * bool(self.measured and self.measured.software)

    @property
    def ms(self) -> float:
        """What a frame costs. A finder takes from the followers only now and then, which a median would hide."""
        assert self.measured
        return self.measured.mean_ms if self.follow_delegate else self.measured.p50_ms

    @property
    def lasting_ms(self) -> float:
        return self.cold_and_hot_ms[1] if self.sustained else self.ms

    @property
    def rank(self) -> tuple[bool, float]:
        """Least is best. A sustained row speaks for its delegate's others, whose times are those of a cool board.

        `stock` takes one more flag, so it has to win by more than noise.
        """
        return not self.sustained, self.lasting_ms * (EVEN if self.name == STOCK else 1)

    @property
    def cold_and_hot_ms(self) -> tuple[float, float]:
        """In the first and the last tenth of the sustained run."""
        times_ms, tenth = [moment.ms for moment in self.sustained], max(1, len(self.sustained) // 10)
        return statistics.median(times_ms[:tenth]), statistics.median(times_ms[-tenth:])

    def as_json(self) -> dict[str, object]:
        fields = asdict(self)
        measured = self.measured and fields.pop("measured") | {"agrees": self.measured.agrees}
        return {key: value for key, value in fields.items() if value} | (measured or {})


@dataclass(frozen=True)
class Machine:
    posedemo: str
    date: str
    board: str
    processor: str
    cores: int
    system: str
    driver: str | None
    runtime: str
    numpy: str


@dataclass(frozen=True)
class EarlierRow:
    name: str
    on_cpu: bool
    ms: float


@dataclass(frozen=True)
class Baseline:
    about: str
    rows: list[EarlierRow]
    source: str
    frame_size: str | None  # which the first release does not give


@dataclass(frozen=True)
class Report:
    """Of one model."""

    machine: Machine
    model: str
    model_sha256: str
    follow: str | None
    follow_sha256: str | None
    finds_poses: bool
    source: str
    frame_size: str  # the first frame's
    rows: list[Row]
    layers: list[dict[str, Any]] = field(default_factory=list)
    baseline: Baseline | None = None

    @property
    def subject(self) -> str:
        return self.model + f", followed by {self.follow}" * bool(self.follow)

    @property
    def footage(self) -> str:
        return f"{self.source} at {self.frame_size}"

    @property
    def unlike_baseline(self) -> str | None:
        """A warning, where it saw other frames. On another board, the same clip may lie in another folder."""
        if not (earlier := self.baseline):
            return None
        names = {source if "://" in source else PurePath(source).name for source in (earlier.source, self.source)}
        if len(names) == 1 and earlier.frame_size in (None, self.frame_size):
            return None
        footage = " at ".join(filter(None, (earlier.source, earlier.frame_size)))
        return (
            f"The baseline ran on {footage}, and this run on {self.footage}, so their times are not of the same work."
        )

    def as_json(self) -> dict[str, object]:
        return {
            **asdict(self.machine),
            "model": self.model,
            "model_sha256": self.model_sha256,
            "follow": self.follow,
            "follow_sha256": self.follow_sha256,
            "source": self.source,
            "frame_size": self.frame_size,
            **({"layers": self.layers} if self.layers else {}),
            "rows": [row.as_json() for row in self.rows],
            **({"baseline": asdict(self.baseline) | {"warning": self.unlike_baseline}} if self.baseline else {}),
        }
