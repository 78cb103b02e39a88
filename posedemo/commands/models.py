"""`posedemo models`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from posedemo.config import InferenceConfig
from posedemo.errors import ModelError, OutputError
from posedemo.graph.reader import read_graphs
from posedemo.networks.catalogue import at_hand, catalogue, obtain
from posedemo.system.terminal import ProgressBar, console, shown, table


def list_models(names: Sequence[str], settings: InferenceConfig) -> None:
    rows = []
    for entry in (catalogue()[name] for name in names):
        place = str(paths[0].parent) if (paths := at_hand(entry, settings)) else "-"
        rows.append((entry.name, entry.family, ", ".join(entry.roles), entry.about, entry.licence, place))
    console().print(table(("name", "family", "roles", "finds", "licence", "at hand in"), rows))


def fetch_models(names: Sequence[str], settings: InferenceConfig) -> None:
    for name in names:
        with closing(ProgressBar()) as bar:
            paths = obtain(catalogue()[name], settings, bar.update)
        with suppress(BrokenPipeError):  # the other models are still wanted
            print(*paths, sep="\n")


def convert_model(source: Path, target: Path, pixels: str | None, settings: InferenceConfig, overwrite: bool) -> None:
    from posedemo.inference.conversion import converted
    from posedemo.outputs.destination import make_way, writing
    from posedemo.stored.files import replacing

    if os.path.exists(target) and not os.path.isfile(target):
        raise OutputError(f"{target} is not a plain file. Choose another name.")
    with writing(target), replacing(target) as draft, closing(ProgressBar()) as bar:
        conversion, error = converted(source, pixels, settings, lambda: bar.update(f"Converting {source.name}", None))
        draft.write_bytes(conversion.content)
        if not overwrite:
            make_way(target)
    megabytes = len(conversion.content) / 1e6
    print(shown(f"Wrote {target}, {megabytes:.1f} MB. Its outputs are within {error:.5%} of the original's."))
    if conversion.pixels:
        print(f"It takes red, green and blue from 0 to 255, and scales them itself (--pixels {conversion.pixels}).")
    print(shown(_use_of(conversion.content, replace(settings, model=str(target), input_size=None))))


def _use_of(content: bytes, settings: InferenceConfig) -> str:
    from posedemo.networks.base import Role
    from posedemo.networks.loading import Model, recognise

    try:
        model = Model(settings.model, "", recognise(read_graphs(content, settings.model)[:1], settings))
    except ModelError:
        return "It is of no family that posedemo decodes, but `posedemo bench --model` can time it."
    if Role.FOLLOWER in model.roles:
        return f"It is a follower ({model.network.family}). Try: posedemo --follow {model.name}"
    follow = "" if Role.ALONE in model.roles else " --follow tinypose"
    return f"It is a finder ({model.network.family}). Try: posedemo --model {model.name}{follow}"
