"""Where results go."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from posedemo.config.fields import option
from posedemo.config.kinds import Choice, File
from posedemo.config.osc import OSC_LAYOUTS, Receiver

_WRITTEN = File(written=True)


@dataclass(frozen=True)
class OutputConfig:
    poses: Path | None = option(None, "JSON Lines; - is standard output.", _WRITTEN, "FILE")
    timing: Path | None = option(None, "CSV of each frame's stage times.", _WRITTEN, "FILE")
    screenshot: Path | None = option(None, "PNG of the last frame.", _WRITTEN, "FILE")
    record: Path | None = option(None, "MP4 of what the window shows.", _WRITTEN, "FILE")
    osc: tuple[tuple[str, int], ...] = option(
        (), "Send poses as PoseOSC does. Repeatable.", Receiver(), "HOST:PORT", many=tuple
    )
    osc_layout: str = option("arr", "Default: arr.", Choice(OSC_LAYOUTS))
    osc_normalized: bool = option(False, "Send coordinates from 0 to 1.")

    @property
    def heard_live(self) -> bool:
        """Something listens as it plays, so a replay has to keep its pace."""
        return bool(self.osc)
