"""Declares scenes, and the settings for controlling a show by OSC and MIDI."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from posedemo.config.fields import (
    ConfigError,
    ConfigProblem,
    TableType,
    Values,
    key_of,
    option,
    options_of,
    problems_in,
    read_values,
)
from posedemo.config.kinds import FRACTION, ChoiceType, FloatType, IntType, OptionType, suggest
from posedemo.config.look import Look
from posedemo.config.web import ListenAddressType
from posedemo.errors import PosedemoError, SettingError

_MAX_SCENES = 200
MAX_FADE_S = 600
_FADE = FloatType(0, MAX_FADE_S)


@dataclass(frozen=True)
class Scene:
    """A named look that a cue switches to, with the length of its fade."""

    values: Values  # the look's settings, by keys such as "view" and "theme.hint"
    fade_s: float = 0.0


class _SceneTableType(OptionType):
    name = "table"
    tables = True

    def read(self, value: object, folder: Path) -> dict[str, Scene]:
        if not (isinstance(value, dict) and all(isinstance(table, dict) for table in value.values())):
            raise SettingError("each scene is a table, under a heading such as [scenes.opening].")
        if len(value) > _MAX_SCENES:
            raise SettingError(f"there are {len(value)} scenes. The limit is {_MAX_SCENES}.")
        scenes = {}
        problems = []
        for name, table in value.items():
            try:
                scenes[name] = _read_scene(name, table, folder)
            except SettingError as error:
                problems += problems_in(name, error)
        if problems:
            raise ConfigError(*problems)
        return scenes


def _read_scene(name: str, table: Mapping[str, object], folder: Path) -> Scene:
    fades = [value for key, value in table.items() if key_of(key) == "fade"]
    try:
        fade_s = _FADE.parse(str(fades[0])) if fades else 0.0
    except SettingError as error:
        raise ConfigError(ConfigProblem("fade", f"{error} It is in seconds.")) from error
    look = {key: value for key, value in table.items() if key_of(key) != "fade"}
    levels = {key: spec for key, spec in options_of(ControlConfig).items() if key in ("master", "blackout")}
    options = options_of(Look) | levels
    for key, value in look.items():  # TOML reads the cue number in [scenes.1.5] as a table within scene 1.
        if isinstance(value, dict) and key_of(key) not in options:
            advice = suggest(key_of(key), options) or f' A name with a dot needs quotes: [scenes."{name}.{key}"].'
            raise ConfigError(ConfigProblem(key, f"there is no setting {key!r}.{advice}", False))
    return Scene(read_values(options, look, folder, flat=True), fade_s)


class SceneNameType(OptionType):
    """A scene's name. An empty one means no scene."""

    def parse(self, text: str) -> str | None:
        return text or None


@dataclass(frozen=True)
class MidiInRule:
    """One [[midi-in-map]] entry, which says what an incoming controller or note does."""

    controller: int | None = option(None, "The controller's number.", IntType(0, 127))
    note: int | None = option(None, "The note's number; 60 is middle C.", IntType(0, 127))
    channel: int | None = option(None, "The MIDI channel. Default: any.", IntType(1, 16))
    set: str | None = option(
        None, "The live setting that it changes, such as master or param.glow.reach.", OptionType()
    )
    low: float | None = option(None, "The setting's value when the controller is at 0.", FloatType())
    high: float | None = option(None, "The setting's value when the controller is at 127.", FloatType())
    action: str | None = option(
        None, "The action that a press sets off.", ChoiceType(("go", "back", "blackout", "record"))
    )
    scene: str | None = option(None, "The scene that a press switches to.", SceneNameType())

    def __post_init__(self) -> None:
        if (self.controller is None) == (self.note is None):
            raise SettingError("each [[midi-in-map]] names one controller or one note.")
        if sum(map(bool, (self.set, self.action, self.scene))) != 1:
            raise SettingError("each [[midi-in-map]] has one of set, action and scene.")


@dataclass(frozen=True)
class ControlConfig:
    """The settings of a show: its scenes, its brightness, and the OSC and MIDI inputs that control it."""

    scenes: Mapping[str, Scene] = option(
        dict, "Named looks, in the order of the show.", _SceneTableType(), flag=False, live=True
    )
    scene: str | None = option(None, "Start in this scene.", SceneNameType(), "NAME", live=True)
    master: float = option(1.0, "The brightness of the whole picture. Default: 1.", FRACTION, "0..1", live=True)
    blackout: bool = option(False, "Show black, while inference and outputs go on.", negatable=True, live=True)
    osc_in: tuple[str, int] | None = option(
        None, "Accept cues and settings by OSC. A port alone listens on loopback.", ListenAddressType(), "[HOST:]PORT"
    )
    midi_in: str | None = option(
        None, "Accept cues and settings by MIDI. Give part of a port's name, or virtual.", OptionType(), "PORT"
    )
    midi_in_map: tuple[MidiInRule, ...] = option(
        (), "What each incoming MIDI controller or note does.", TableType(MidiInRule), many=tuple, flag=False
    )

    @property
    def has_controller(self) -> bool:
        return bool(self.osc_in or self.midi_in)

    def check(self) -> None:
        """Checks that every scene that a setting names exists. Raises SettingError."""
        if self.scene:
            self.check_scene_named("scene", self.scene)
        for rule in self.midi_in_map:
            if rule.scene:
                self.check_scene_named("midi-in-map", rule.scene)

    def scene_at_offset(self, step: int) -> str:
        """Returns the scene `step` places from the current one.

        The list does not wrap around, since one cue too many would start the show again.
        """
        names = list(self.scenes)
        index = (names.index(self.scene) if self.scene else -1) + step
        if not 0 <= index < len(names):
            where = "after the last" if step > 0 else "before the first"
            none_at_all = "There are no scenes. They are set under [scenes] in a config file."
            raise PosedemoError(f"There is no scene {where}." if names else none_at_all)
        return names[index]

    def check_scene_named(self, key: str, name: str) -> None:
        if name not in self.scenes:
            listed = f" The scenes are {', '.join(self.scenes)}." if self.scenes else " The config file has none."
            raise ConfigError(ConfigProblem(key, f"there is no scene {name!r}.{suggest(name, self.scenes) or listed}"))
