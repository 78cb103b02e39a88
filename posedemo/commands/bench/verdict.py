"""What the rows come to: the advice, and whether they meet --require."""

from __future__ import annotations

import logging
from collections.abc import Iterator

from posedemo.commands.bench.results import EVEN, STOCK, Measured, Report, Row
from posedemo.config.backends import BACKENDS, CPU, spelt
from posedemo.inference.placement import SLOWEST_FIND_MS

log = logging.getLogger(__name__)


def verdict(report: Report) -> str:
    ran = [(row, row.measured) for row in report.rows if row.measured]
    sentences = [_advice(ran, report.rows)]
    for row, _ in ran:
        cold_ms, hot_ms = row.cold_and_hot_ms if row.sustained else (0, 0)
        if hot_ms > cold_ms * EVEN:
            sentences.append(f"Under sustained load {row.name} became {hot_ms / cold_ms - 1:.0%} slower.")
    if ran and report.finds_poses and all(measured.worst_keypoint_px is None for _, measured in ran):
        sentences.append("Nobody was found clearly, so no keypoint was compared.")
    return " ".join(sentences)


def _ms(row: Row) -> str:
    sustained = " sustained" * bool(row.sustained)
    return f"{(ms := row.lasting_ms):.{0 if ms >= 10 else 1 if ms >= 1 else 2}f} ms a frame{sustained}"


def _finding(*ran: tuple[Row, Measured]) -> str:
    """Which a frame's time leaves out, and which a newcomer waits for."""
    times = [f"{measured.find_ms:.0f} ms with {row.name}" for row, measured in ran if measured.find_ms]
    return f" Beside that, finding takes {' and '.join(times)}." if times else ""


def _advice(ran: list[tuple[Row, Measured]], rows: list[Row]) -> str:
    finds_ms = (measured.find_ms for _, measured in ran if measured.find_ms and measured.agrees)
    slowest_ms = max(SLOWEST_FIND_MS, min(finds_ms, default=0) * EVEN)

    def finds_late(measured: Measured) -> bool:
        return (measured.find_ms or 0) > slowest_ms

    ran = sorted(ran, key=lambda pair: (finds_late(pair[1]), pair[0].rank))
    others = [(row, measured) for row, measured in ran if row.device != CPU]
    real = [(row, measured) for row, measured in others if not measured.software]
    cpu, on_cpu = next(((r, m) for r, m in ran if r.device == CPU and m.check != "wrong"), (None, None))
    best, on_best = next(((r, m) for r, m in real if m.agrees), (None, None))
    if not (cpu and on_cpu):
        if best and on_best:
            return f"Use {best.flags} at {_ms(best)}: nothing ran on the CPU.{_finding((best, on_best))}"
        if real:
            return f"Nothing ran on the CPU, and {_faults(real)}."
        return "Nothing ran on the CPU, and there is no GPU here." if ran else "Nothing ran."
    use_cpu = f"Use the CPU, at {_ms(cpu)} with {cpu.flags}"
    if not (best and on_best):
        return f"{use_cpu}: {_why_no_other(real, bool(others), rows)}.{_finding((cpu, on_cpu))}"
    ratio, finding = best.lasting_ms / cpu.lasting_ms, _finding((best, on_best), (cpu, on_cpu))
    device = "GPU" if BACKENDS[best.device].gpu else "accelerator"
    worth = f"The {device} is worth using: {best.flags} takes {_ms(best)}"
    if best.follow_delegate == best.delegate:
        finding += f" Its followers share the {device} with the finder, and may queue behind it."
    if finds_late(on_best) and not finds_late(on_cpu):
        return f"{use_cpu}: the best other delegate, {best.name}, finds newcomers too late.{finding}"
    if ratio * EVEN < 1:
        return f"{worth}, {1 / ratio:.1f} times as fast as the CPU at its best.{finding}"
    if finds_late(on_cpu) and not finds_late(on_best):
        return f"{worth}, and the CPU, at {_ms(cpu)}, finds newcomers too late.{finding}"
    how = f"takes {ratio:.1f} times as long" if ratio > EVEN else "is no faster"
    frees = ", though it leaves the cores free" * (on_best.cpu_percent < on_cpu.cpu_percent / 2)
    return f"{use_cpu}: the best other delegate, {best.name}, {how}{frees}.{finding}"


def _why_no_other(real: list[tuple[Row, Measured]], any_ran: bool, rows: list[Row]) -> str:
    if real:
        return _faults(real)
    if any_ran:
        return "there is no GPU here, only a software renderer"
    failed = " and ".join(row.name for row in rows if row.error)
    return f"{failed} failed" if failed else "no other delegate was tried"


def _faults(ran: list[tuple[Row, Measured]]) -> str:
    return " and ".join(f"{row.name} {_fault(measured)}" for row, measured in ran)


def _fault(measured: Measured) -> str:
    if measured.check == "unchecked":
        return "could not be checked, as there was nothing to compare"
    return f"gave other {'poses' if measured.output_error is None else 'outputs'} than the CPU"


def required_row(report: Report, spelling: str) -> Row | None:
    """The delegate as that spelling runs it; of the CPU's rows, the fastest."""
    for name in spelt(spelling):
        rows = [row for row in report.rows if row.device == name and row.name != STOCK]
        if name == CPU:
            rows.sort(key=lambda row: row.ms if row.measured else float("inf"))
        if rows:
            return rows[0]
    return None


def unmet(report: Report, spelling: str) -> Iterator[str]:
    row = required_row(report, spelling)
    if row is None:
        yield "it is not there. It may need --delegate-lib."
    elif not row.measured:
        yield f"it failed. {row.error}"
    elif not row.measured.agrees:
        yield f"it {_fault(row.measured)}."
    elif report.baseline:
        earlier = (each for each in report.baseline.rows if each.name != STOCK)
        same = (each.ms for each in earlier if (each.on_cpu if row.device == CPU else each.name == row.name))
        if (before_ms := min(same, default=None)) is None:
            log.warning("The baseline has no time for %s, so --require does not hold it to one.", row.name)
        elif row.ms > before_ms * EVEN:
            yield f"it takes {row.ms:.1f} ms a frame, {row.ms / before_ms - 1:.0%} over its baseline's {before_ms:.1f}."
