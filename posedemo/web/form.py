"""The page's form, from the config's own fields."""

from __future__ import annotations

import click

from posedemo.config import Config
from posedemo.config.fields import Option
from posedemo.config.theme import ColourCode
from posedemo.config.zones import ZoneKind, ZoneName
from posedemo.pose import ALL_KEYPOINTS
from posedemo.web.settings import SWITCHES, Settings, offered

_PRIVATE = "It started in this view, so the web gets no camera pixel. web-camera = true in the config would allow it."


def form(settings: Settings) -> dict[str, object]:
    config = settings.controls.config
    fields, defaults = [], {key: value for key, _, value in Config().leaves()}
    for key, (spec, value) in offered(config).items():
        field = {"key": key, "group": spec.section, "help": spec.help, "many": bool(spec.many), "value": value}
        field |= {"optional": defaults[key] is None, **_control(spec)}
        if isinstance(spec.kind, ZoneName):
            field |= {"control": "menu", "blank": "anywhere", "choices": [zone.name for zone in config.analysis.zones]}
        if key == "joint":
            field |= {"control": "menu", "blank": "all", "choices": ["cycle", *ALL_KEYPOINTS]}
        if key == "view" and settings.private:
            field |= {"choices": ["skeleton"], "note": _PRIVATE}
        fields.append(field)
    values = settings.values()
    switches = [
        {"key": key, "help": about, "choices": settings.choices(key), "value": values.get(key)}
        for key, about in SWITCHES.items()
    ]
    return {
        "fields": fields,
        "switches": switches,
        "unsaved": sorted(settings.unsaved()),
        "login": bool(config.web.token),
    }


def _control(spec: Option) -> dict[str, object]:
    kind = spec.kind
    if kind is click.BOOL:
        return {"control": "switch"}
    if isinstance(kind, click.Choice):
        return {"control": "choice", "choices": list(kind.choices)}
    if isinstance(kind, click.IntRange | click.FloatRange) and kind.min is not None and kind.max is not None:
        step = 1 if isinstance(kind, click.IntRange) else (kind.max - kind.min) / 100
        return {"control": "slider", "min": kind.min, "max": kind.max, "step": step}
    if isinstance(kind, ColourCode):
        return {"control": "colour"}
    if isinstance(kind, ZoneKind):
        return {"control": "zones"}
    return {"control": "json" if spec.many or spec.takes_tables else "text"}
