"""What is made of the poses."""

from __future__ import annotations

from dataclasses import dataclass

from posedemo.config.fields import option
from posedemo.config.kinds import FRACTION

DEFAULT_SMOOTH = 0.5


@dataclass(frozen=True)
class AnalysisConfig:
    smooth: float = option(DEFAULT_SMOOTH, "0 is off. Default: 0.5.", FRACTION, "0..1", live=True)
