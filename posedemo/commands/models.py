"""`posedemo models`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, suppress

from posedemo.config import InferenceConfig
from posedemo.networks.catalogue import at_hand, catalogue, obtain
from posedemo.system.terminal import ProgressBar, console, table


def list_models(names: Sequence[str], settings: InferenceConfig) -> None:
    rows = []
    for entry in (catalogue()[name] for name in names):
        paths = at_hand(entry, settings)
        rows.append((entry.name, entry.family, entry.about, entry.licence, str(paths[0].parent) if paths else "-"))
    console().print(table(("name", "family", "finds", "licence", "at hand in"), rows))


def fetch_models(names: Sequence[str], settings: InferenceConfig) -> None:
    for name in names:
        with closing(ProgressBar()) as bar:
            paths = obtain(catalogue()[name], settings, bar.update)
        with suppress(BrokenPipeError):  # the other models are still wanted
            print(*paths, sep="\n")
