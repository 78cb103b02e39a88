"""The engine in use and its runner, and switching to another delegate or model while running."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace

from posedemo.config import InferenceConfig
from posedemo.delegates.base import Host
from posedemo.delegates.runtime import load_runtime
from posedemo.errors import DelegateError, ModelError
from posedemo.inference.choice import candidates, choose_engine
from posedemo.inference.engine import Engine
from posedemo.inference.runner import Runner
from posedemo.inference.trust import trusted_engine
from posedemo.networks.catalogue import at_hand, catalogue
from posedemo.networks.loading import Model, load_model
from posedemo.update import Result

log = logging.getLogger(__name__)


class Engines:
    def __init__(
        self, model: Model | None, settings: InferenceConfig, host: Host, wake: Callable[[], None], batch: bool
    ) -> None:
        """Without a model, frames bring their own poses. `batch` says that only the rate matters, not the delay."""
        self._settings, self._host, self._wake = settings, host, wake
        self._engines: dict[str, Engine] = {}  # of the current model; kept, so that switching back is quick
        self._candidates: dict[str, InferenceConfig] = {}
        self.runner = Runner([] if model else [lambda frame, _: Result(frame, frame.poses or [])], wake)
        self._lanes: list[Engine] = []
        if model is None:
            return
        engine = choose_engine(model, settings, host)
        if batch and engine.name == "cpu" and settings.threads > 1 and not model.network.follows:
            # Two frames side by side keep the cores busier than one frame's threads can.
            engine.close()
            self._use(
                *(Engine(model, replace(engine.settings, threads=(settings.threads + i) // 2), host) for i in (0, 1))
            )
        else:
            self._use(engine)

    @property
    def name(self) -> str:
        return self._lanes[0].name if self._lanes else "replay"

    @property
    def facts(self) -> dict[str, str]:
        if not self._lanes:
            return {"delegate": "none (replay)"}
        engine, driver = self._lanes[0], self._host.driver
        facts = {
            "delegate": f"{engine.name}: {engine.label}" + ", on 2 frames at once" * (len(self._lanes) > 1),
            "renderer": engine.renderer or (driver and driver.label),
            "runtime": load_runtime("litert" if engine.name == "webgpu" else self._settings.runtime).label,
            "model": engine.model.label,
        }
        return {name: fact for name, fact in facts.items() if fact}

    @property
    def software(self) -> frozenset[str]:
        """The facts that tell of a software renderer."""
        engine, driver = self._lanes[0] if self._lanes else None, self._host.driver
        software = engine and (engine.software if engine.renderer else driver and driver.software)
        return frozenset({"renderer"} if software else ())

    @property
    def in_context(self) -> bool:
        return any(lane.in_context for lane in self._lanes)

    def serve(self) -> None:
        """Does the GL work that the lanes have handed over."""
        self._host.handover.serve()

    def switch(self, key: str, name: str | None) -> str:
        """Only while the runner is idle. Returns what to tell the user."""
        if not self._lanes:
            raise ModelError("A replay uses no model or delegate")
        return {"delegate": self._switch_delegate, "model": self._switch_model}[key](self._lanes[0], name)

    def _switch_delegate(self, current: Engine, wanted: str | None) -> str:
        """In going round, a delegate that fails is passed over from then on."""
        self._candidates = self._candidates or candidates(self._settings, self._host)
        if wanted and wanted not in self._candidates:
            raise DelegateError(f"The delegate {wanted} is not available here.")
        failures: list[str] = []
        for name in [wanted] if wanted else _after(current.name, list(self._candidates)):
            settings = replace(
                self._candidates[name], model=current.settings.model, input_size=current.settings.input_size
            )
            try:
                self._use(self._engines.get(name) or trusted_engine(current.model, settings, self._host))
                return f"Delegate: {name}" + "".join(f" ({failure} is not available)" for failure in failures)
            except DelegateError as error:
                if wanted:
                    raise
                log.warning("%s is not available: %s", name, error)
                failures.append(name)
                del self._candidates[name]
        return "No other delegate works here"

    def _switch_model(self, current: Engine, wanted: str | None) -> str:
        named = (name for name, entry in catalogue().items() if at_hand(entry, self._settings))
        names = list(dict.fromkeys([self._settings.model, *named]))
        if wanted and wanted not in names:
            raise ModelError(f"The model {wanted} is not at hand.")
        for name in [wanted] if wanted else _after(current.settings.model, names):
            size = self._settings.input_size if name == self._settings.model else None
            settings = replace(current.settings, model=name, input_size=size, offline=True)
            try:
                engine = trusted_engine(load_model(settings), settings, self._host)
            except (ModelError, DelegateError) as error:
                if wanted:
                    raise
                log.warning("%s is not available: %s", name, error)
                continue
            self._close_engines()
            self._use(engine)
            return f"Model: {engine.model.name}"
        return "No other model is at hand. Get some with: posedemo models fetch NAME"

    def close(self) -> None:
        if self.runner.close(self._host.handover):
            self._close_engines()

    def _use(self, *lanes: Engine) -> None:
        self.runner.close(self._host.handover)
        self._lanes = list(lanes)
        self._engines[lanes[0].name] = lanes[0]
        lanes[0].forget()
        self.runner = Runner([lane.run for lane in lanes], self._wake)
        for name, fact in self.facts.items():
            log.info("%-9s %s", name, fact)

    def _close_engines(self) -> None:
        for engine in {*self._engines.values(), *self._lanes}:
            engine.close()
        self._engines = {}


def _after(current: str, names: list[str]) -> list[str]:
    """The others, going round from `current`."""
    at = names.index(current)
    return names[at + 1 :] + names[:at]
