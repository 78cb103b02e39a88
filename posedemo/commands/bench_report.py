"""What `bench` found: as a verdict, a table and a chart."""

from __future__ import annotations

import io
import textwrap
from pathlib import Path
from typing import Any

from posedemo.errors import OutputError
from posedemo.outputs.destination import Destination
from posedemo.system.terminal import console, table

Row = dict[str, Any]
_EVEN = 1.1  # closer than this is noise
_PHASE_COLOURS = {"prepare": "#35b6a5", "inference": "#f08a3c", "decode": "#8a6fdf"}


def verdict(rows: list[Row]) -> str:
    """One sentence."""
    ran = sorted((row for row in rows if "error" not in row), key=lambda row: row["p50_ms"])
    cpu = next((row for row in ran if row["delegate"] == "cpu"), None)
    others = [row for row in ran if row["delegate"] != "cpu"]
    real = [row for row in others if not row["software"]]
    best = next((row for row in real if row["agrees"]), None)
    if cpu is None:
        return (
            f"Use {_flag(best)} at {best['p50_ms']:.0f} ms a frame: nothing ran on the CPU." if best else "Nothing ran."
        )
    use_cpu = f"Use the CPU, at {cpu['p50_ms']:.0f} ms a frame with --threads {cpu['threads']}"
    if best and best["p50_ms"] * _EVEN < cpu["p50_ms"]:
        return (
            f"The {'accelerator' if best['delegate'] == 'external' else 'GPU'} is worth using: {_flag(best)} takes "
            f"{best['p50_ms']:.0f} ms a frame, "
            f"{cpu['p50_ms'] / best['p50_ms']:.1f} times as fast as the CPU at its best."
        )
    if best:
        ratio = best["p50_ms"] / cpu["p50_ms"]
        how = f"takes {ratio:.1f} times as long" if ratio > _EVEN else "is no faster"
        frees = ", though it leaves the cores free" * (best["cpu_percent"] < cpu["cpu_percent"] / 2)
        return f"{use_cpu}: the best other delegate, {best['name']}, {how}{frees}."
    if real:
        return f"{use_cpu}: {' and '.join(row['name'] for row in real)} gave other poses than the CPU."
    failed = " and ".join(row["name"] for row in rows if "error" in row)
    if others:
        return f"{use_cpu}: there is no GPU here, only a software renderer."
    return f"{use_cpu}: {f'{failed} failed' if failed else 'no other delegate was tried'}."


def _flag(row: Row) -> str:
    return f"--delegate {'gpu' if row['delegate'] == 'google' else row['delegate']}"


def _bar(share: float, width: int) -> str:
    whole, part = divmod(max(1, round(share * width * 8)), 8)
    return "\u2588" * whole + (chr(0x2590 - part) if part else "")


def _name(row: Row) -> str:
    return f"{row['name']}{' (software)' if row.get('software') else ''}"


def _print_layers(layers: list[Row]) -> None:
    most_ms = max(layer["ms"] for layer in layers)
    lines = [
        (
            str(number),
            layer["operator"],
            "x".join(map(str, layer["shape"][1:])),
            f"{layer['multiply_adds'] / 1e6:.1f}",
            f"{layer['ms']:.2f}",
            _bar(layer["ms"] / most_ms, 20),
        )
        for number, layer in enumerate(layers)
    ]
    lines.append(("", "all", "", "", f"{sum(layer['ms'] for layer in layers):.2f}", ""))
    console().print(table(("step", "gles operator", "output", "M mult-adds", "ms", ""), lines, (0, 3, 4)), "")


def print_report(report: dict[str, Any]) -> None:
    out, rows = console(), report["rows"]
    ran = [row for row in rows if "error" not in row]
    longest_ms = max((row["p50_ms"] for row in ran), default=1)
    out.print(f"{report['model']} on {report['runtime']}\n{report['processor']}, {report['cores']} cores\n")
    if layers := report.get("layers"):  # first, so that the answer stays in view
        _print_layers(layers)

    def times(row: Row) -> list[str]:
        if "error" in row:
            return [row["name"], *["-"] * 6, "failed"]
        values_ms = (row["p50_ms"], row["p95_ms"], row["p99_ms"], *row["stages_ms"].values())
        return [_name(row), *(f"{ms:.1f}" for ms in values_ms), _bar(row["p50_ms"] / longest_ms, 12)]

    def costs(row: Row) -> list[str]:
        worst = "-" if row["worst_keypoint_px"] is None else f"{row['worst_keypoint_px']:.1f} px"
        return [
            row["name"],
            str(row["frames"]),
            f"{row['startup_s']:.1f} s",
            f"{row['cpu_percent']:.0f}%",
            f"{row['peak_memory_mb']:.0f} MB",
            f"{row['operators_delegated']}/{row['operators']}",
            worst + " WRONG" * (not row["agrees"]),
        ]

    out.print(table(("ms a frame", "p50", "p95", "p99", *_PHASE_COLOURS, ""), map(times, rows), range(1, 7)), "")
    headings = ("", "frames", "start-up", "CPU load", "peak memory", "delegated", "worst keypoint")
    out.print(table(headings, map(costs, ran), range(1, 7)), "")
    about = [
        (
            row["name"],
            row.get("error", "").partition("\n")[0] or ", on ".join(filter(None, (row["label"], row["renderer"]))),
        )
        for row in rows
    ]
    out.print(table(("", ""), about), "")
    out.print(report["verdict"], style="bold")


class Chart:
    """Made before the run, so that a missing package or a bad path is told at once."""

    def __init__(self, path: Path) -> None:
        self._format = path.suffix.lower().lstrip(".") or "png"
        if self._format not in ("png", "svg", "pdf"):
            raise OutputError(f"Cannot write {path}: a chart's name ends in .png, .svg or .pdf.")
        try:
            from matplotlib.figure import Figure
        except ImportError as error:
            raise OutputError('--plot needs matplotlib. Install it: pip install ".[plot]"') from error
        self._figure = Figure(dpi=130, layout="constrained")
        self._destination = Destination(path)

    def draw(self, report: dict[str, Any]) -> None:
        rows = report["rows"]
        self._figure.set_size_inches(9, 1.8 + 0.45 * len(rows))
        axes = self._figure.subplots()
        ends_ms = [0.0] * len(rows)
        for stage, colour in _PHASE_COLOURS.items():
            stage_ms = [row.get("stages_ms", {}).get(stage, 0.0) for row in rows]
            bars = axes.barh(range(len(rows)), stage_ms, 0.62, ends_ms, color=colour, label=stage)
            ends_ms = [end + ms for end, ms in zip(ends_ms, stage_ms, strict=True)]
        labels = ["failed" if "error" in row else f"{row['p50_ms']:.1f}  (p99 {row['p99_ms']:.0f})" for row in rows]
        axes.bar_label(bars, labels, padding=6)
        axes.set_yticks(range(len(rows)), [_name(row) for row in rows], parse_math=False)
        axes.invert_yaxis()
        axes.set_xlim(0, max(*ends_ms, 1) * 1.3)
        axes.set_xlabel("median ms a frame: shorter is better")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper right")
        axes.set_title(f"{report['model']}, {report['runtime']}, {report['processor']}", size=9, parse_math=False)
        self._figure.suptitle(textwrap.fill(report["verdict"], 100), size=11, weight="bold", parse_math=False)
        self._figure.savefig(picture := io.BytesIO(), format=self._format)
        self._destination.write(picture.getvalue())

    def close(self) -> None:
        self._destination.close()
