"""An earlier `bench --json`, from any board, runtime or release."""

from __future__ import annotations

import json
import math
import re
from pathlib import Path
from typing import Any

from posedemo.commands.bench.results import Baseline, EarlierRow
from posedemo.commands.bench.subject import SAMPLE
from posedemo.config.backends import CPU
from posedemo.errors import PosedemoError
from posedemo.system.names import printable

_LARGEST_BYTES = 50 * 10**6
Work = tuple[str, str, str | None]


def work(sha256: str, label: str, follow_sha256: str | None) -> Work:
    """What has to be the same for times to be comparable: the file whatever its name, its size, and the follower."""
    size = re.search(r"\d+x\d+\)$", label)
    return sha256, size[0] if size else "", follow_sha256


def read_baselines(path: Path) -> dict[Work, Baseline]:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise PosedemoError(f"Cannot read the baseline {path}: {error.strerror}.") from error
    if len(content) > _LARGEST_BYTES:
        raise PosedemoError(f"The baseline {path} is over the limit of 50 MB.")
    if not content:
        raise PosedemoError(f"The baseline {path} is empty. A shell empties the file that `>` names before the run.")
    try:
        whole = json.loads(content)
        return {
            work(report["model_sha256"], report["model"], report.get("follow_sha256")): _baseline(report)
            for report in whole.get("models", [whole])
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise PosedemoError(f"The baseline {path} is not the whole output of `posedemo bench --json`.") from error


def _baseline(report: dict[str, Any]) -> Baseline:
    key = "mean_ms" if report.get("follow") else "p50_ms"
    rows = [
        EarlierRow(
            printable(str(row["name"])), {row["delegate"], row.get("follow_delegate", CPU)} == {CPU}, float(row[key])
        )
        for row in report["rows"]
        if "error" not in row
    ]
    if not all(0 < row.ms < math.inf for row in rows):
        raise ValueError("not a time")
    facts = [report.get(name) for name in ("model", "board", "processor", "runtime", "source")]
    facts.append(report.get("date", "")[:10])
    about = printable(", ".join(fact for fact in facts if fact and fact != "unknown"))
    source, size = report.get("source", SAMPLE), report.get("frame_size")  # the first release had only the sample
    return Baseline(about, rows, printable(source), printable(size) if size else None)
