"""Loads a lineup's models and opens its engines. Each role keeps those of its last model, so going back is quick."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from posedemo.config import InferenceConfig
from posedemo.config.backends import CPU
from posedemo.config.inference import AUTO
from posedemo.delegates.base import Host
from posedemo.errors import DelegateError, ModelError
from posedemo.inference.choice import Usable, candidates, choose_engine, usable
from posedemo.inference.engine import Engine
from posedemo.inference.lineup import Lineup, Verdicts, on_cpu, placed
from posedemo.inference.trust import distrust
from posedemo.networks.base import Role
from posedemo.networks.catalogue import Progress
from posedemo.networks.loading import Model, load_model, model_paths

_WITHOUT = {Role.FOLLOWER: "Nobody is followed, so poses are rougher.", Role.BODY: "Bodies are drawn from the joints."}
log = logging.getLogger(__name__)


class Engines:
    def __init__(self, live: bool) -> None:
        self.paths: list[Path] = []  # of the models that were read
        self._live = live
        self._models: dict[tuple[Role, str], Model] = {}
        self._open: dict[tuple[Role, str, str], Engine] = {}
        self._missed: set[str] = set()  # said once, and never downloaded again
        self._failed: set[tuple[str, str]] = set()

    def load(self, lineup: Lineup, progress: Progress | None = None) -> dict[Role, Model]:
        """Needs no device, so it comes before a window opens."""
        models = {}
        for role, seat in lineup.seats.items():
            try:
                if (role, seat.model) not in self._models:
                    seat = replace(seat, offline=seat.offline or seat.model in self._missed)
                    self.paths += model_paths(seat, progress)
                    self._models[role, seat.model] = load_model(seat).for_role(role)
                    if role is Role.FINDER and lineup.unsized:
                        log.warning("--input-size does nothing: %s has one size.", seat.model)
                models[role] = self._models[role, seat.model]
            except ModelError as error:
                if role not in lineup.optional:
                    raise
                if seat.model not in self._missed:
                    log.warning("%s %s", _WITHOUT[role], error)
                self._missed.add(seat.model)
        if Role.FOLLOWER not in models:
            models[Role.FINDER] = models[Role.FINDER].for_role(Role.ALONE)
        return models

    def open(self, lineup: Lineup, host: Host) -> dict[Role, Engine]:
        models = self.load(lineup, host.progress)
        lineup = lineup.only(models)
        if models[Role.FINDER].npu and not lineup.seats[Role.FINDER].follow_delegate:
            spared = {role: on_cpu(lineup.seats[role]) for role, model in models.items() if not model.npu}
            lineup = replace(lineup, seats={**lineup.seats, **spared})
        weighed = {role: _timed(model, lineup.seats[role], host) for role, model in models.items() if len(models) > 1}
        settled = placed(lineup, Verdicts(weighed, self._failed), self._live)
        engines = {role: self._engine(model, role, lineup, settled, host) for role, model in models.items()}
        for role, timed in weighed.items():
            if timed:
                times = ", ".join(f"{name} {each.ms:.0f} ms" for name, each in timed.items())
                log.info("Chose %s for the %s: %s.", engines[role].name, role.name.lower(), times)
        return engines

    def _engine(self, model: Model, role: Role, asked: Lineup, settled: Lineup, host: Host) -> Engine:
        key, seat = settled.key(role), settled.seats[role]
        if key not in self._open:
            try:
                self._open[key] = choose_engine(model, seat, host)
            except DelegateError as error:
                free = asked.seats[role].delegate == AUTO or (role in asked.optional and not seat.follow_delegate)
                if not free or seat.delegate in (CPU, AUTO):
                    raise
                log.warning("%s runs on the CPU. %s", model.name, error)
                self._open[key] = choose_engine(model, on_cpu(seat), host)
        return self._open[key]

    def give_up(self, engine: Engine, error: DelegateError, host: Host) -> None:
        """One more verdict. The engine is never closed, as it may be stuck."""
        distrust(engine, error, host)
        self._failed.add((engine.settings.model, engine.name))
        self._open = {key: other for key, other in self._open.items() if other is not engine}

    def close_others(self, in_use: Mapping[Role, Engine]) -> None:
        """Those of models that have been replaced."""
        for role, engine in in_use.items():
            for key in [key for key in self._open if key[0] is role and key[1] != engine.settings.model]:
                self._models.pop(key[:2], None)
                self._open.pop(key).close()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


def _timed(model: Model, seat: InferenceConfig, host: Host) -> dict[str, Usable]:
    """The delegates that `auto` may choose among. Empty where there is no choice."""
    if seat.delegate != AUTO or model.npu:
        return {}
    return usable(model, candidates(seat, host), host)[0]
