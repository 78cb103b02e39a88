"""Measures as they are sent to those who watch the screen. Files are never mirrored."""

from __future__ import annotations

from collections.abc import Mapping

from posedemo.update import Update


def measures_as_shown(update: Update, who: int) -> Mapping[str, float]:
    measures = update.measures[who]
    if not update.config.look.mirror or "centre_x" not in measures:
        return measures
    return {**measures, "centre_x": 1 - measures["centre_x"], "lean_deg": -measures["lean_deg"]}
