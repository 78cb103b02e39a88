"""The engine in use and its runner, and switching to another delegate or model while running."""

from __future__ import annotations

import logging
from dataclasses import replace

from posedemo.app.runners import Inline, Threaded
from posedemo.delegates.base import Host
from posedemo.delegates.runtime import load_runtime
from posedemo.errors import DelegateError, ModelError
from posedemo.frame import Frame
from posedemo.inference.choice import candidates, choose_engine
from posedemo.inference.engine import IN_CONTEXT, Engine
from posedemo.inference.trust import trusted_engine
from posedemo.networks.catalogue import at_hand, catalogue
from posedemo.networks.loading import Model, load_model
from posedemo.result import Result
from posedemo.settings import Settings

log = logging.getLogger(__name__)


class Inference:
    def __init__(self, model: Model | None, settings: Settings, host: Host, batch: bool) -> None:
        """Without a model, frames bring their own poses. `batch` says that only the rate matters, not the delay."""
        self._settings, self._host = settings, host
        self._engines: dict[str, Engine] = {}  # of the current model; kept, so that switching back is quick
        self._candidates: dict[str, Settings] = {}
        self._runner: Inline | Threaded = Inline(lambda frame: Result(frame, frame.poses or []))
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
    def busy(self) -> bool:
        return self._runner.busy

    @property
    def due(self) -> bool:
        """collect() has something to do now."""
        return self._runner.due

    @property
    def has_room(self) -> bool:
        return self._runner.waiting is None

    def offer(self, frame: Frame) -> None:
        self._runner.offer(frame)

    def collect(self, timeout_s: float) -> Result | None:
        return self._runner.collect(timeout_s)

    def keep_input(self, wanted: bool) -> None:
        for engine in self._lanes:
            engine.keep_input = wanted

    def next_delegate(self) -> str:
        """Returns what to tell the user. A delegate that fails is passed over from then on."""
        current = self._idle_engine()
        self._candidates = self._candidates or candidates(self._settings, self._host)
        failures: list[str] = []
        for name in _after(current.name, list(self._candidates)):
            settings = replace(
                self._candidates[name], model=current.settings.model, input_size=current.settings.input_size
            )
            try:
                self._use(self._engines.get(name) or trusted_engine(current.model, settings, self._host))
                return f"Delegate: {name}" + "".join(f" ({failure} is not available)" for failure in failures)
            except DelegateError as error:
                log.warning("%s is not available: %s", name, error)
                failures.append(name)
                del self._candidates[name]
        return "No other delegate works here"

    def next_model(self) -> str:
        current = self._idle_engine()
        names = [
            self._settings.model,
            *(name for name, entry in catalogue().items() if at_hand(entry, self._settings)),
        ]
        for name in _after(current.settings.model, list(dict.fromkeys(names))):
            size = self._settings.input_size if name == self._settings.model else None
            settings = replace(current.settings, model=name, input_size=size, offline=True)
            try:
                engine = trusted_engine(load_model(settings), settings, self._host)
            except (ModelError, DelegateError) as error:
                log.warning("%s is not available: %s", name, error)
                continue
            self._close_engines()
            self._use(engine)
            return f"Model: {engine.model.name}"
        return "No other model is at hand. Get some with: posedemo models fetch NAME"

    def close(self) -> None:
        if self._runner.close():
            self._close_engines()

    def _idle_engine(self) -> Engine:
        if not self._lanes:
            raise ModelError("A replay uses no model or delegate")
        while self._runner.busy:
            self._runner.waiting = None
            self._host.progress("Switching", None)
            self._runner.collect(0.05)
        return self._lanes[0]

    def _use(self, *lanes: Engine) -> None:
        self._runner.close()
        self._lanes = list(lanes)
        self._engines[lanes[0].name] = lanes[0]
        lanes[0].forget()
        self._runner = Inline(lanes[0].run) if lanes[0].name in IN_CONTEXT else Threaded([lane.run for lane in lanes])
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
