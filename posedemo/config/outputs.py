"""Where results go."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from posedemo.config.analysis import AnalysisConfig
from posedemo.config.fields import option
from posedemo.config.kinds import Choice, File
from posedemo.config.midi import MidiRule, PortOrFile, RuleKind
from posedemo.config.osc import OSC_LAYOUTS, Receiver, Written
from posedemo.config.zones import check_zone_named

STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
_WRITTEN = File(written=True)


@dataclass(frozen=True)
class OutputConfig:
    poses: Path | None = option(None, "JSON Lines; - is standard output.", _WRITTEN, "FILE")
    table: Path | None = option(None, "CSV of each person's keypoints and measures.", _WRITTEN, "FILE")
    timing: Path | None = option(None, "CSV of each frame's stage times.", _WRITTEN, "FILE")
    append: bool = option(False, "Continue --poses, --table and --timing.", negatable=True)
    overwrite: bool = option(
        False, "Replace an output's old file. Default: keep it under a dated name.", negatable=True
    )
    visits: Path | None = option(None, "CSV that gains a row for each visit.", _WRITTEN, "FILE")
    measures: bool = option(False, "Add angles, distances and speeds to --poses and OSC.")
    screenshot: Path | None = option(None, "PNG of the last frame.", _WRITTEN, "FILE")
    record: Path | None = option(None, "MP4 of what the window shows.", _WRITTEN, "FILE")
    osc: tuple[Written, ...] = option(
        (), "Send poses as PoseOSC does. Repeatable.", Receiver(), "HOST:PORT[/LAYOUT]", many=tuple
    )
    osc_layout: str = option("arr", "Default: arr.", Choice(OSC_LAYOUTS))
    osc_normalized: bool = option(False, "Send coordinates from 0 to 1.")
    midi: Path | str | None = option(
        None, "Part of a port's name, virtual, or a file.", PortOrFile(written=True), "PORT|FILE.mid"
    )
    midi_map: tuple[MidiRule, ...] = option((), "What plays what.", RuleKind(), many=tuple, flag=False)
    live: bool = False  # follows from the source: nothing may wait for a reader

    @property
    def heard_live(self) -> bool:
        """Something listens as it plays, so a replay has to keep its pace."""
        return bool(self.osc) or isinstance(self.midi, str)

    def check(self, analysis: AnalysisConfig) -> None:
        """Raises click.UsageError."""
        for rule in self.midi_map:
            if rule.zone:
                check_zone_named("[[midi-map]]", rule.zone, analysis.zones)
