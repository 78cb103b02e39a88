"""The settings that the web may see and change: the live ones, less whatever can name a file."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import click

from posedemo.app.build import Show
from posedemo.app.commands import Change, Switch
from posedemo.app.controls import Controls
from posedemo.config import OPTIONS, Config, Values
from posedemo.config.backends import BACKENDS
from posedemo.config.fields import Option, Table, key_of, read_values
from posedemo.config.inference import NOBODY
from posedemo.config.kinds import Choice, File, NameOrFile
from posedemo.config.loading import assemble
from posedemo.config.saved import Changes
from posedemo.config.theme import ColourCode, ColourOrFile
from posedemo.networks.catalogue import catalogue
from posedemo.web.access import Refusal
from posedemo.web.saving import save

SWITCHES = {
    "model": "Finds the people. Only those at hand are listed.",
    "follow": "Takes a closer look at each of them.",
    "delegate": "What runs the network.",
}
_LIST_EVERY_S = 60.0  # listing the models at hand reads every one in the cache
_PRIVATE = "This run started in the skeleton view, and the web cannot leave it. web-camera = true would allow that."


def offered(config: Config) -> dict[str, tuple[Option, object]]:
    """Each with its value as JSON or TOML gives it, under keys such as "view" and "theme.title"."""
    found = {}
    for key, spec, value in config.leaves():
        if isinstance(spec.kind, ColourOrFile) and not isinstance(value, Path):
            spec = replace(spec, kind=ColourCode())
        if spec.live and not isinstance(spec.kind, File | NameOrFile | Table):
            found[key] = spec, spec.write(value)
    return found


class Settings:
    def __init__(self, show: Show) -> None:
        self.private = show.config.private
        self._show = show
        self._turn = asyncio.Lock()  # a change is worked out from the config as the last one left it
        self._switched: set[str] = set()  # from the web, since the last save
        self._stored: Values | None = None
        self._kept: dict[str, object] = {}
        self._listed: dict[str, list[str]] = {}
        self._listed_s = -math.inf

    @property
    def controls(self) -> Controls:
        if self._show.controls is None:
            raise Refusal(503, "It is still starting.")
        return self._show.controls

    def choices(self, key: str) -> list[str]:
        """Of a switch. A model that was given as a file is not among them."""
        engines = self.controls.engines
        if time.monotonic() - self._listed_s > _LIST_EVERY_S:
            self._listed_s, self._listed = time.monotonic(), {key: engines.choices(key) for key in engines.in_use}
        names = self._listed.get(key, [])
        return [name for name in names if key == "delegate" or _is_name(name)]

    def values(self) -> dict[str, object]:
        values: dict[str, object] = {}
        tables: dict[str, dict[str, object]] = {}
        for key, (_, value) in offered(self.controls.config).items():
            table, _, name = key.rpartition(".")
            (tables.setdefault(table, {}) if table else values)[name] = value
        in_use = self.controls.engines.in_use
        return values | tables | {key: name for key, name in in_use.items() if key == "delegate" or _is_name(name)}

    async def change(self, asked: Mapping[str, object]) -> None:
        """Checks all of it before any is applied. Raises Refusal, click.UsageError or PosedemoError."""
        async with self._turn:
            config, asked = self.controls.config, _flat(asked)
            switches = {key: self._chosen(key, asked[key]) for key in SWITCHES if key in asked}
            values = _read(config, {key: value for key, value in asked.items() if key not in switches})
            if self.private and values.get("view", "skeleton") != "skeleton":
                raise Refusal(403, _PRIVATE)
            values = {**_following_zones(config, config.changed(values)), **values}
            config.changed(values).check()
            if values:
                await asyncio.wrap_future(self._show.inbox.put(Change(values)))
            for key, name in switches.items():
                if name != self.controls.engines.in_use[key]:
                    await asyncio.shield(self._switch(key, name))

    def unsaved(self) -> Changes:
        """What differs from the config as it was last read or saved, so an edit of the file since then stays."""
        config, in_use = self.controls.config, self.controls.engines.in_use
        if config.stored is not self._stored:
            self._stored, started = config.stored, assemble(config.flags, config.stored)
            self._kept = {key: value for key, (_, value) in offered(started).items()}
        changes = {key: value for key, (_, value) in offered(config).items() if value != self._kept.get(key)}
        if self.private:  # where the key v has changed it, saving would end the privacy
            changes.pop("view", None)
        for key in self._switched:
            if key == "delegate":
                changes[key] = BACKENDS[in_use[key]].spelling or in_use[key]
            elif _is_name(in_use[key]):
                changes[key] = in_use[key]
        return changes

    def save(self) -> str:
        """Returns what to tell the user."""
        if not (changes := self.unsaved()):
            return "There is nothing to save."
        config = self.controls.config
        if changes.get("model", config.inference.model) != config.inference.model and "input-size" in config.stored:
            changes = {**changes, "input-size": None}  # it was the other model's
        message = save(config.flags, changes)
        self._kept.update(changes)
        self._switched.clear()
        return message

    async def _switch(self, key: str, name: str) -> None:
        await asyncio.wrap_future(self._show.inbox.put(Switch(key, name)))
        self._switched.add(key)

    def _chosen(self, key: str, value: object) -> str:
        if not (choices := self.choices(key)):
            raise Refusal(400, f"{key} cannot be switched in this run.")
        return str(read_values({key: Option("", Choice(choices))}, {key: value}, Path())[key])


def _is_name(model: str) -> bool:
    return model == NOBODY or model in catalogue()


def _following_zones(before: Config, after: Config) -> Values:
    """only-in goes with its zone when that is renamed or removed. What cannot change while running holds its zone."""
    old, new = ([zone.name for zone in config.analysis.zones] for config in (before, after))
    users = {trigger.partition(":")[2]: "[on]" for trigger in before.actions.on}
    users |= {rule.zone: "[[midi-map]]" for rule in before.outputs.midi_map if rule.zone}
    gone = [name for name in old if name not in new]
    for name in users.keys() & gone:
        raise Refusal(400, f"Zone {name!r} is used by {users[name]} in the config file. Change it there first.")
    if before.analysis.only_in not in gone:
        return {}
    successor = new[old.index(before.analysis.only_in)] if len(new) == len(old) else None
    return {"only-in": None if successor in old else successor}


def _flat(asked: Mapping[str, object]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for written, value in asked.items():
        key = key_of(written)
        if isinstance(value, dict) and key in OPTIONS and isinstance(OPTIONS[key].kind, Table):
            flat |= {f"{key}.{key_of(inner)}": item for inner, item in value.items()}
        else:
            flat[key] = value
    return flat


def _read(config: Config, asked: Mapping[str, object]) -> Values:
    """By the config's own keys: a table comes whole, with what was not asked for as it is."""
    specs = {key: spec for key, (spec, _) in offered(config).items()}
    defaults = {key: value for key, _, value in Config().leaves()}
    for key in asked.keys() & defaults.keys() - specs.keys():
        raise Refusal(400, f"{key} cannot be set from the web. Set it in the config file.")
    cleared = {key: None for key, value in asked.items() if value is None and key in specs}
    for key in cleared:
        if defaults[key] is not None:
            raise click.UsageError(f"{key} needs a value.")
    given = read_values(specs, {key: value for key, value in asked.items() if key not in cleared}, Path())
    values: dict[str, object] = {}
    for key, value in {**given, **cleared}.items():
        table, _, _ = key.rpartition(".")
        if table:
            values[table] = replace(values.get(table, config[table]), **{specs[key].name: value})  # type: ignore[type-var]
        else:
            values[key] = value
    return values
