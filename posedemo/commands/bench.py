"""`posedemo bench`: the same frames through every delegate, each in a process of its own, interleaved."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from posedemo import __version__, sample
from posedemo.commands import bench_report
from posedemo.config import InferenceConfig
from posedemo.config.inference import processors
from posedemo.delegates.base import Host
from posedemo.delegates.runtime import load_runtime
from posedemo.errors import PosedemoError
from posedemo.inference import trial
from posedemo.inference.agreement import compare
from posedemo.inference.choice import candidates
from posedemo.networks.loading import load_model
from posedemo.system.board import board, processor, system
from posedemo.system.child import Child
from posedemo.system.terminal import ProgressBar

_FEWEST_FRAMES = 3
_SETTLE_S = 0.01  # a thread pool spins for a while after its work, on the cores that the next row needs
_MOST_MEAN_PX = 6.0


@dataclass
class _Row:
    name: str
    settings: InferenceConfig
    child: Child | None = None  # None once it has failed
    facts: dict[str, Any] = field(default_factory=dict)
    steps: list[trial.TimedFrame] = field(default_factory=list)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        assert self.child
        return self.child.call(function, *arguments)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except PosedemoError as error:
            self.facts["error"] = str(error)
            if self.child:
                self.child.close()
            self.child = None

    @property
    def times_ms(self) -> list[float]:
        return [sum(step.stages_ms.values()) for step in self.steps]


def bench(
    settings: InferenceConfig,
    frames: int,
    seconds: float,
    only: Sequence[str],
    layers: bool,
    plot: Path | None,
    as_json: bool,
) -> int:
    runtime = load_runtime(settings.runtime)
    with closing(ProgressBar()) as bar, ExitStack() as stack:
        chart = stack.enter_context(closing(bench_report.Chart(plot))) if plot else None
        model = load_model(settings, bar.update)
        rows = _rows(settings, [*only, "gles"] if only and layers else only)
        _measure(rows, frames, seconds, bar, stack)
        report = {
            "posedemo": __version__,
            "board": board(),
            "processor": processor(),
            "cores": processors(),
            "system": system(),
            "driver": _driver() if as_json else None,  # it takes a process, and only JSON gives it
            "runtime": runtime.label,
            "numpy": np.__version__,
            "model": model.label,
            "model_sha256": model.sha256,
        }
        for row in rows:
            if layers and row.child and row.name == "gles":
                bar.update("Timing layers", None)
                with row.guarded():
                    report["layers"] = row.call(trial.layers)
        reference = [row for row in rows if row.settings.delegate == "cpu"][-1]
        report["rows"] = results = [_result(row, reference) for row in rows]
        report["verdict"] = bench_report.verdict(results)
        bar.close()
        if as_json:
            print(json.dumps(report, indent=2))
        else:
            bench_report.print_report(report)
        if chart:
            chart.draw(report)
    return 0 if any(row.child for row in rows) else 1


def _driver() -> str | None:
    with closing(Child("The GL driver")) as child, suppress(PosedemoError):
        return str(child.call(trial.driver))
    return None


def _rows(settings: InferenceConfig, only: Sequence[str]) -> list[_Row]:
    on_cpu = replace(settings, delegate="cpu", library=None, options={})
    counts = sorted({count for count in (1, 2, 4, 8) if count < processors()} | {processors(), settings.threads})
    rows = [_Row("stock", replace(on_cpu, precision="stored"))]
    rows += [_Row(f"cpu x{count}", replace(on_cpu, threads=count)) for count in counts]
    broken = _Row(Path(settings.library or "google").name, replace(settings, delegate="external"))
    found = None
    with broken.guarded():
        found = candidates(replace(settings, delegate="gpu"), Host())
    if found is None:  # a library that does not even load is a row too
        found = {name: replace(on_cpu, delegate=name) for name in ("gles", "webgpu")}
    wanted = {*only, "google" if "google" in found else "gles"} if "gpu" in only else {*only} or {*found}
    rows += [_Row(name, each) for name, each in found.items() if name in wanted and name != "cpu"]
    return [*rows, broken] if broken.facts else rows


def _measure(rows: list[_Row], frames: int, seconds: float, bar: ProgressBar, stack: ExitStack) -> None:
    for row in rows:
        if not row.facts:
            bar.update(f"Starting {row.name}", None)
            row.child = stack.enter_context(closing(Child(row.name)))
            with row.guarded():
                row.facts = row.call(trial.start, row.settings)
    for number in range(frames):
        bar.update("Measuring", number / frames)
        for row in rows:
            if row.child and (number < _FEWEST_FRAMES or sum(row.times_ms) < seconds * 1000):
                time.sleep(_SETTLE_S)
                with row.guarded():
                    row.steps.append(row.call(trial.step, number / sample.FPS))


def _result(row: _Row, reference: _Row) -> dict[str, Any]:
    result = {"name": row.name, "delegate": row.settings.delegate, "threads": row.settings.threads}
    if "error" in row.facts:
        return result | {"error": row.facts["error"]}
    pairs = zip(reference.steps, row.steps, strict=False)
    agreements = [compare(known.poses, step.poses, row.settings.threshold) for known, step in pairs]
    wrong = sum(bool(each.missing) or not each.mean_px <= _MOST_MEAN_PX for each in agreements)
    worst_px = max((each.worst_px for each in agreements if each.compared and np.isfinite(each.worst_px)), default=None)
    return {
        **result,
        **row.facts,
        "frames": len(row.steps),
        **{f"p{percent}_ms": float(np.percentile(row.times_ms, percent)) for percent in (50, 95, 99)},
        "stages_ms": {
            name: float(np.median([s.stages_ms[name] for s in row.steps])) for name in row.steps[0].stages_ms
        },
        "cpu_percent": 100 * sum(step.processor_ms for step in row.steps) / sum(row.times_ms),
        "peak_memory_mb": row.steps[-1].peak_memory_mb,
        "worst_keypoint_px": worst_px,
        "agrees": wrong <= len(agreements) // 5,  # now and then rounding alone tips a joint to another person
    }
