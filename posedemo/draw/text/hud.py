"""This module lays out the HUD's text and panels. It uses no GL."""

from __future__ import annotations

import itertools
import math
import re
import time
from typing import NamedTuple

from posedemo.draw.palette import PHASE_COLOURS, Colour, Palette
from posedemo.draw.state import RenderState
from posedemo.draw.text.atlas import QuadBatch
from posedemo.timing import GRAPH_FRAMES, NetworkRuns, RateMeter, TimingHistory
from posedemo.update import PHASES, FrameTiming

MARGIN = 8
_PAD = 9
_WIDTH = 156
_FONT = 11
_ROW = 13
_GRAPH = 32
_MEAN_FRAMES = 15
_CROP_FRAMES = 60  # The follower skips frames, so its means reach further back.
_BAR_WIDTH_FOR_FACTS = 620  # In a narrower bar, the names of what is running do not fit beside the networks' times.
_BAR_WIDTH_FOR_SEARCH = 720
_HOT_C = 80
_SOFTWARE = "software"

_Row = tuple[str, str, str, Colour]  # label, value, unit and colour


class GraphBox(NamedTuple):
    """The place of the frame-time graph in layout units, and the time at the top of its axis."""

    x: float
    y: float
    width: float
    height: float
    top_ms: float


class HudLayout(NamedTuple):
    """Tells the HUD layer where the text along the bottom begins, and where to draw the graph."""

    floor: float  # the top of the text along the bottom, in layout units
    graph: GraphBox | None = None


def _ms(value_ms: float | None) -> str:
    if value_ms is None:
        return "-"
    return f"{value_ms:.1f}" if value_ms < 999.95 else f"{value_ms:.0f}"


def _rate(rate: RateMeter, now_s: float) -> str:
    return f"{rate.per_s(now_s):.1f}" if rate.count > 1 else "-"


def _mean(values: list[float]) -> float:
    return sum(values) / len(values) if values else 0.0


def _graph_top_ms(history: TimingHistory) -> float:
    """Returns a round time above nearly all frames, so that one slow start does not flatten the graph."""
    totals = sorted(sum(timing.stages_ms.values()) for timing in history.recent)
    high_ms = max(totals[(len(totals) - 1) * 97 // 100] * 1.1, 1.0) if totals else 30.0
    decade: float = 10 ** math.floor(math.log10(high_ms))
    return next(step * decade for step in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if step * decade >= high_ms)


class _NetworkTimes(NamedTuple):
    """Holds the finder's and the follower's own figures. Both rest on some frames, which a frame's times would hide."""

    find_ms: float | None  # for one search
    searches_per_s: float
    crop_ms: float | None  # the inference of one crop
    crops_per_s: float


def _timings_since_switch(history: TimingHistory) -> list[FrameTiming]:
    """Returns the recent timings since the last switch of delegate, the newest first."""
    newest_first = reversed(history.recent)
    return list(itertools.takewhile(lambda timing: timing.delegate == history.recent[-1].delegate, newest_first))


def _network_times(history: TimingHistory) -> _NetworkTimes | None:
    """Returns the figures of the delegate in use, or None if there is no follower."""
    if not history.recent or history.recent[-1].follow_ms is None:
        return None
    timings = _timings_since_switch(history)
    finds_ms = [timing.find_ms for timing in timings if timing.find_ms is not None]
    frames_per_s = history.inferred.per_s(time.monotonic())
    latest = timings[:_CROP_FRAMES]
    crops = NetworkRuns(sum(timing.crops for timing in latest), sum(timing.crops_ms for timing in latest))
    return _NetworkTimes(
        find_ms=_mean(finds_ms[:_MEAN_FRAMES]) if finds_ms else None,
        searches_per_s=len(finds_ms) / len(timings) * frames_per_s,
        crop_ms=crops.mean_ms,
        crops_per_s=crops.count / len(latest) * frames_per_s,
    )


def _rate_label(latest: list[FrameTiming]) -> str:
    """Names the rate of frames that get poses. A follower rests on some of them, and a replay runs no network."""
    may_skip_network = latest and (latest[0].follow_ms is not None or not latest[0].stages_ms.get("inference"))
    return "tracked" if may_skip_network else "inferred"


def _follower_rows(history: TimingHistory, latest: list[FrameTiming], palette: Palette) -> list[_Row]:
    networks = _network_times(history)
    if not networks:
        return []
    return [
        ("find", _ms(networks.find_ms), "ms", palette.ink),
        ("searches", f"{networks.searches_per_s:.1f}", "/s", palette.ink),
        ("one crop", _ms(networks.crop_ms), "ms", palette.ink),
        ("crops", f"{networks.crops_per_s:.1f}", "/s", palette.ink),
        ("followed", f"{_mean([timing.followed for timing in latest]):.1f}", "", palette.ink),
    ]


def _body_rows(history: TimingHistory, palette: Palette) -> list[_Row]:
    """Returns the body network's time for one person, or no row if it has not run lately."""
    latest = _timings_since_switch(history)[:_CROP_FRAMES]
    bodies = NetworkRuns(sum(timing.bodies for timing in latest), sum(timing.bodies_ms for timing in latest))
    return [("one body", _ms(bodies.mean_ms), "ms", palette.ink)] if bodies.count else []


def _power_rows(history: TimingHistory, latest: list[FrameTiming], palette: Palette) -> list[_Row]:
    """Returns a row for each figure that the board has a sensor for. The energy is that of one inferred frame."""
    rows = []
    if latest and (watts := latest[0].watts) is not None:
        frames_per_s = history.inferred.per_s(time.monotonic())
        rows.append(("power", f"{watts:.1f}", "W", palette.ink))
        rows.append(("per frame", f"{watts / frames_per_s:.2f}" if frames_per_s else "-", "J", palette.ink))
    if latest and latest[0].gpu_percent is not None:
        rows.append(("GPU load", f"{latest[0].gpu_percent:.0f}", "%", palette.ink))
    return rows


def _health_rows(latest: list[FrameTiming], palette: Palette) -> list[_Row]:
    if not latest:
        return []
    rows = [
        ("frame age", _ms(_mean([timing.frame_age_ms for timing in latest])), "ms", palette.ink),
        ("pose age", _ms(_mean([timing.pose_age_ms for timing in latest])), "ms", palette.ink),
    ]
    latencies = [timing.latency_ms for timing in latest if timing.latency_ms is not None]
    if latencies:
        rows.append(("latency", _ms(_mean(latencies)), "ms", palette.ink))
    rows.append(("dropped", str(latest[0].dropped), "", palette.ink))
    temperature_c = latest[0].temperature_c
    if temperature_c is not None:
        rows.append(
            ("temperature", f"{temperature_c:.1f}", "°C", palette.warning if temperature_c >= _HOT_C else palette.ink)
        )
    return rows


def lay_out(batch: QuadBatch, state: RenderState, mode: str) -> HudLayout:
    """Adds the HUD to the batch. In a window that a larger HUD would cover, the brief one is used."""
    latest = list(itertools.islice(reversed(state.history.recent), _MEAN_FRAMES))
    if mode == "full":
        optional = [
            _follower_rows(state.history, latest, batch.palette),
            _body_rows(state.history, batch.palette),
            _power_rows(state.history, latest, batch.palette),
        ]
        if batch.width >= 2 * _WIDTH and batch.height >= 340 + sum(map(len, optional)) * _ROW:
            return HudLayout(_lay_out_facts(batch, state), _lay_out_full(batch, state.history, latest, optional))
    if mode == "bar" and batch.width >= 400 and batch.height >= 200:
        return _lay_out_bar(batch, state, latest)
    _lay_out_brief(batch, state, latest)
    return HudLayout(batch.height)


def _lay_out_bar(batch: QuadBatch, state: RenderState, latest: list[FrameTiming]) -> HudLayout:
    """Lays out a strip along the bottom, where it hides nobody.

    It has each stage's time, the rates, what is running, and the graph.
    """
    now_s = time.monotonic()
    history = state.history
    palette = batch.palette
    graph_width = min(max(batch.width - 600, 56), 300)
    right = batch.width - graph_width - 2 * MARGIN
    # Room for the figures is fixed, so the words stay put as they change.
    widths = [batch.measure(f"{stage} 000.0", _FONT) + 15 for stage in PHASES]
    places = []
    x = float(MARGIN)
    lines = 1
    for width in widths:
        if x + width + 10 > right:
            x = MARGIN
            lines += 1
        places.append((x, lines))
        x += width
    networks = _network_times(history)
    wraps_facts = networks is not None and batch.width < _BAR_WIDTH_FOR_FACTS
    top = batch.height - (lines + (2 if wraps_facts else 1)) * 14 - 7
    batch.panel(0, top, batch.width, batch.height - top, 0, opacity=0.74)
    for stage, colour, (x, line) in zip(PHASES, PHASE_COLOURS, places, strict=True):
        y = top + 14 * line
        batch.panel(x, y - 7, 6, 6, 3, colour, 1)
        x = batch.text(stage, x + 9, y, _FONT, palette.muted) + 3
        x = batch.text(_ms(_mean([timing.stages_ms.get(stage, 0.0) for timing in latest])), x, y, _FONT)
    batch.text("ms", x + 4, y, _FONT, palette.muted)
    x, y = MARGIN, y + 14
    rates = [(_rate(history.shown, now_s), "fps"), (_rate(history.inferred, now_s), f"{_rate_label(latest)}/s")]
    if networks and networks.crop_ms is not None:
        rates.append((_ms(networks.crop_ms), "ms a crop"))
        rates.append((f"{networks.crops_per_s:.0f}", "crops/s"))
    if networks and (networks.crop_ms is None or batch.width >= _BAR_WIDTH_FOR_SEARCH):
        rates.append((_ms(networks.find_ms), "ms a search"))
    for value, label in rates:
        x += batch.measure("00.0", _FONT)
        batch.text(value, x, y, _FONT, palette.accent, align=1)
        x = batch.text(label, x + 3, y, _FONT, palette.muted) + 10
    if wraps_facts:
        x, y = MARGIN, y + 14
    for name in ("delegate", "renderer", "model", "follow"):
        value = re.split(r" \(|[:,]", state.facts.get(name, ""))[0]
        software = name in state.software
        shown = batch.shorten(value, _FONT, 130) + (f", {_SOFTWARE}" if software else "")
        if value and (software or x + batch.measure(f"{name} {shown}", _FONT) < right):
            x = batch.text(name, x, y, _FONT, palette.muted) + 4
            x = batch.text(shown, x, y, _FONT, palette.warning if software else palette.ink) + 12
    box = right + MARGIN, top + 4, graph_width, batch.height - top - 8
    batch.panel(*box, 0, palette.ink, 0.05)
    return HudLayout(top, GraphBox(*box, _graph_top_ms(history)))


def _brief_inference(history: TimingHistory, latest: list[FrameTiming]) -> tuple[float | None, str]:
    """Returns the time of one run of the network that is at work, and its unit."""
    networks = _network_times(history)
    if not networks:
        return _mean([timing.stages_ms.get("inference", 0.0) for timing in latest]), "ms"
    if networks.crop_ms is None:
        return networks.find_ms, "ms a search,"
    return networks.crop_ms, "ms a crop,"


def _lay_out_brief(batch: QuadBatch, state: RenderState, latest: list[FrameTiming]) -> None:
    now_s = time.monotonic()
    history = state.history
    palette = batch.palette
    items = [(_rate(history.shown, now_s), "fps", palette.ink)]
    if latest:
        items.append((_rate(history.inferred, now_s), f"{_rate_label(latest)}/s", palette.ink))
        inference_ms, unit = _brief_inference(history, latest)
        items.append((_ms(inference_ms), f"{unit} {latest[0].delegate}", palette.ink))
    if state.software:
        items.append((_SOFTWARE, "GL", palette.warning))
    # Room for the figures is fixed, so the words stay put as they change.
    slots = [max(batch.measure(value, 12), batch.measure("00.0", 12)) for value, _, _ in items]
    widths = [slot + batch.measure(item[1], _FONT) + 14 for slot, item in zip(slots, items, strict=True)]
    while len(widths) > 1 and sum(widths) + _PAD > batch.width - 2 * MARGIN:
        dropped = -2 if items[-1][0] == _SOFTWARE else -1  # The software warning is dropped last.
        del items[dropped], slots[dropped], widths[dropped]
    batch.panel(MARGIN, MARGIN, sum(widths) + _PAD, 22, 11)
    x: float = MARGIN + _PAD
    for (value, label, colour), slot, width in zip(items, slots, widths, strict=True):
        batch.text(value, x + slot, MARGIN + 15, 12, colour, align=1)
        batch.text(label, x + slot + 4, MARGIN + 15, _FONT, palette.muted)
        x += width


def _lay_out_full(
    batch: QuadBatch, history: TimingHistory, latest: list[FrameTiming], optional: list[list[_Row]]
) -> GraphBox:
    now_s = time.monotonic()
    palette = batch.palette
    health = _health_rows(latest, palette)
    delegates = history.inference_ms
    left, right = MARGIN + _PAD, MARGIN + _WIDTH - _PAD
    sections = [rows for rows in (PHASES, *optional, health, delegates) if rows]
    batch.panel(MARGIN, MARGIN, _WIDTH, 54 + _GRAPH + sum(len(rows) * _ROW + 7 for rows in sections))

    def row(label: str, value: str, unit: str, y: float, colour: Colour = palette.ink, indent: float = 0) -> None:
        batch.text(batch.shorten(label, _FONT, 80), left + indent, y, _FONT, palette.muted)
        batch.text(value, right - 18, y, _FONT, colour, align=1)
        batch.text(unit, right - 15, y, _FONT, palette.muted)

    def rule(y: float) -> float:
        batch.panel(left, y + 6, right - left, 0.7, 0, palette.ink, 0.07)
        return y + 7

    y: float = MARGIN + 23
    for x, rate, label, colour in (
        (left, history.shown, "fps shown", palette.ink),
        (left + 76, history.inferred, _rate_label(latest), palette.accent),
    ):
        batch.text(_rate(rate, now_s), x, y, 20, colour)
        batch.text(label, x, y + 12, _FONT, palette.muted)
    graph = GraphBox(left, y + 28, right - left, _GRAPH, _graph_top_ms(history))
    batch.text(f"{graph.top_ms:g} ms", left, graph.y - 2, 9, palette.muted)
    batch.text(f"last {GRAPH_FRAMES} frames", right, graph.y - 2, 9, palette.muted, align=1)
    batch.panel(*graph[:4], 0, palette.ink, 0.035)
    y = graph.y + _GRAPH + 2
    for stage, colour in zip(PHASES, PHASE_COLOURS, strict=True):
        y += _ROW
        batch.panel(left, y - 7, 6, 6, 3, colour, 1)
        row(stage, _ms(_mean([timing.stages_ms.get(stage, 0.0) for timing in latest])), "ms", y, indent=10)
    for rows in filter(None, (*optional, health)):
        y = rule(y)
        for label, value, unit, colour in rows:
            y += _ROW
            row(label, value, unit, y, colour)
    y = rule(y) if delegates else y
    for name, value_ms in delegates.items():
        y += _ROW
        current = bool(latest) and name == latest[0].delegate
        length = 3 + 82 * value_ms / max(*delegates.values(), 1e-3)
        batch.panel(
            left - 3, y - 9.5, length, 12, 3, palette.accent if current else palette.ink, 0.3 if current else 0.13
        )
        row(name, _ms(value_ms), "ms", y, palette.accent if current else palette.ink)
    return graph


def _lay_out_facts(batch: QuadBatch, state: RenderState) -> float:
    """Wraps the facts into lines along the bottom, and returns the top of their panel."""
    room = batch.width - 2 * (MARGIN + _PAD)
    gap = 12
    palette = batch.palette
    lines: list[list[tuple[float, str, str]]] = []
    x = math.inf
    widest = 0.0
    recent = state.history.recent
    sensors = {"sensors": recent[-1].sensors} if recent and recent[-1].sensors else {}
    for name, value in {**state.facts, **sensors}.items():
        indent = batch.measure(name, _FONT) + 5
        shown = batch.shorten(value, _FONT, room - indent)
        if name in state.software and not shown.endswith(_SOFTWARE):
            ending = f", {_SOFTWARE}"
            shown = batch.shorten(value, _FONT, room - indent - batch.measure(ending, _FONT)) + ending
        width = indent + batch.measure(shown, _FONT)
        if x + width > room:
            lines.append([])
            x = 0.0
        lines[-1].append((x, name, shown))
        widest = max(widest, x + width)
        x = x + width + gap
    if not lines:
        return batch.height
    height = len(lines) * 14 + 8
    top = batch.height - MARGIN - height
    batch.panel(MARGIN, top, widest + 2 * _PAD, height)
    for number, line in enumerate(lines):
        y = top + 15 + number * 14
        for x, name, shown in line:
            x = batch.text(name, MARGIN + _PAD + x, y, _FONT, palette.muted) + 5
            batch.text(shown, x, y, _FONT, palette.warning if name in state.software else palette.ink)
    return top
