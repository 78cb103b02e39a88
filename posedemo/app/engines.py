"""The engine in use and its runner, and switching to another delegate or model while running."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from posedemo.config import InferenceConfig
from posedemo.config.backends import CPU
from posedemo.config.inference import NOBODY
from posedemo.delegates.base import Host
from posedemo.delegates.runtime import load_runtime
from posedemo.errors import DelegateError, ModelError
from posedemo.frame import Frame
from posedemo.inference.choice import BUILT_IN, candidates, choose_engine
from posedemo.inference.engine import Engine
from posedemo.inference.following import Following
from posedemo.inference.placement import Lane, engines_of, follower_settings, load_follower, open_lane
from posedemo.inference.runner import Runner
from posedemo.inference.trust import distrust, trusted_engine
from posedemo.networks.catalogue import at_hand, catalogue
from posedemo.networks.loading import Model, load_model
from posedemo.update import Ask, Result

log = logging.getLogger(__name__)


class Engines:
    def __init__(
        self,
        model: Model | None,
        settings: InferenceConfig,
        host: Host,
        wake: Callable[[], None],
        batch: bool,
        follower: Model | None = None,
    ) -> None:
        """Without a model, frames bring their own poses. `batch` says that only the rate matters, not the delay."""
        self._settings, self._host, self._wake, self._batch = settings, host, wake, batch
        self._open: dict[tuple[str, str], Engine] = {}  # by role and delegate; kept, so that switching back is quick
        self._candidates: dict[str, InferenceConfig] = {}
        self._follow = settings.follower  # what the key turns on
        self.runner = Runner([] if model else [lambda frame, _: Result(frame, frame.poses or [])], wake)
        self._lanes: list[Lane] = []
        self.changed: Callable[[], None] = lambda: None  # called when `facts` change unasked
        if model is None:
            return
        lane = open_lane(model, settings, host, follower, live=not batch)
        if (
            batch
            and isinstance(lane, Engine)
            and lane.name == CPU
            and settings.threads > 1
            and not model.network.follows
        ):
            # Two frames side by side keep the cores busier than one frame's threads can.
            lane.close()
            self._use(
                *(Engine(model, replace(lane.settings, threads=(settings.threads + i) // 2), host) for i in (0, 1))
            )
        else:
            self._use(lane)

    @property
    def name(self) -> str:
        return self._lanes[0].name if self._lanes else "replay"

    @property
    def in_use(self) -> dict[str, str]:
        """By the keys of `switch`. Any thread may ask for this, and for `choices`."""
        if not self._lanes:
            return {}
        finder, follower = engines_of(self._lanes[0])
        follow = follower.settings.model if follower else NOBODY
        return {"delegate": finder.name, "model": finder.settings.model, "follow": follow}

    def choices(self, key: str) -> list[str]:
        """The names that `switch` takes."""
        if key == "delegate":
            return list(self._candidates or dict.fromkeys([*BUILT_IN, *(name for _, name in list(self._open))]))
        named = (n for n, e in catalogue().items() if (key == "model" or e.follows) and at_hand(e, self._settings))
        own = [self._settings.model] if key == "model" else [NOBODY, self._settings.follower or NOBODY]
        return list(dict.fromkeys([*own, *named]))

    @property
    def facts(self) -> dict[str, str]:
        if not self._lanes:
            return {"delegate": "none (replay)"}
        (finder, follower), driver = engines_of(self._lanes[0]), self._host.driver
        facts = {
            "delegate": f"{finder.name}: {finder.label}" + ", on 2 frames at once" * (len(self._lanes) > 1),
            "renderer": self._lanes[0].renderer or (driver and driver.label),
            "runtime": load_runtime("litert" if finder.name == "webgpu" else self._settings.runtime).label,
            "model": finder.model.label,
            "follow": follower and f"{follower.model.label} on {follower.name}: {follower.label}",
        }
        return {name: fact for name, fact in facts.items() if fact}

    @property
    def software(self) -> frozenset[str]:
        """The facts that tell of a software renderer."""
        lane, driver = self._lanes[0] if self._lanes else None, self._host.driver
        software = lane and (lane.software if lane.renderer else driver and driver.software)
        return frozenset({"renderer"} if software else ())

    @property
    def in_context(self) -> bool:
        """Whether the frames' own inference needs the context. A finder's does not hold them up."""
        return any((follower or finder).in_context for finder, follower in map(engines_of, self._lanes))

    def serve(self) -> bool:
        """Does the GL work that the lanes have handed over, and says whether there was any."""
        return self._host.handover.serve()

    def switch(self, key: str, name: str | None) -> str:
        """Only while the runner is idle. Returns what to tell the user."""
        if not self._lanes:
            raise ModelError("A replay uses no model or delegate")
        self._lanes[0].forget()  # which waits for the finder
        switches = {"delegate": self._switch_delegate, "model": self._switch_model, "follow": self._switch_follow}
        return switches[key](*engines_of(self._lanes[0]), name)

    def _switch_delegate(self, finder: Engine, follower: Engine | None, wanted: str | None) -> str:
        """In going round, a delegate that fails is passed over from then on."""
        self._candidates = self._candidates or candidates(self._settings, self._host)
        if wanted and wanted not in self._candidates:
            raise DelegateError(f"The delegate {wanted} is not available here.")
        failures: list[str] = []
        for name in [wanted] if wanted else _after(finder.name, list(self._candidates)):
            try:
                moved = self._moved("model", finder, name)
            except DelegateError as error:
                if wanted:
                    raise
                log.warning("%s is not available: %s", name, error)
                failures.append(name)
                del self._candidates[name]
                continue
            try:
                if follower and not self._settings.follow_delegate:
                    follower = self._moved("follow", follower, name)
            except DelegateError as error:
                log.warning("The follower stays where it is: %s", error)
            self._use(self._paired(moved, follower))
            return f"Delegate: {self.name}" + "".join(f" ({failure} is not available)" for failure in failures)
        return "No other delegate works here"

    def _moved(self, role: str, engine: Engine, name: str) -> Engine:
        settings = replace(self._candidates[name], model=engine.settings.model, input_size=engine.settings.input_size)
        return self._open.get((role, name)) or trusted_engine(engine.model, settings, self._host)

    def _switch_model(self, finder: Engine, follower: Engine | None, wanted: str | None) -> str:
        names = self.choices("model")
        if wanted and wanted not in names:
            raise ModelError(f"The model {wanted} is not at hand.")
        for name in [wanted] if wanted else _after(finder.settings.model, names):
            size, precision = (
                self._settings.input_size if name == self._settings.model else None,
                self._settings.precision,
            )
            settings = replace(finder.settings, model=name, input_size=size, precision=precision, offline=True)
            try:
                engine = trusted_engine(load_model(settings), settings, self._host)
            except (ModelError, DelegateError) as error:
                if wanted:
                    raise
                log.warning("%s is not available: %s", name, error)
                continue
            self._close_engines("model")
            self._use(self._paired(engine, follower))
            return f"Model: {engine.model.name}"
        return "No other model is at hand. Get some with: posedemo models fetch NAME"

    def _switch_follow(self, finder: Engine, follower: Engine | None, wanted: str | None) -> str:
        if not (wanted or follower or self._follow or self.choices("follow")[1:]):
            raise ModelError("No follower is at hand. Get one with: posedemo models fetch movenet")
        wanted = wanted or (NOBODY if follower else self._follow or self.choices("follow")[1])
        settings = replace(self._settings, follow=wanted, offline=True)
        if not settings.follower:
            self._use(finder)
            return "Following: off"
        if wanted not in self.choices("follow"):
            raise ModelError(f"The follower {wanted} is not at hand.")
        kept = [engine for (role, _), engine in self._open.items() if role == "follow" and wanted == self._follow]
        kept = [engine for engine in kept if settings.follow_delegate or engine.name == finder.name] or kept
        if not kept and (model := load_follower(settings)):
            kept = [choose_engine(model, follower_settings(settings, finder), self._host)]
            self._close_engines("follow")
        self._follow = wanted
        self._use(self._paired(finder, kept[0]))
        return f"Following: {kept[0].model.name}"

    def close(self) -> None:
        if self.runner.close(self._host.handover) and self._release():
            self._close_engines("model", "follow")

    def _paired(self, finder: Engine, follower: Engine | None = None) -> Lane:
        return Following(finder, follower, self._host, live=not self._batch) if follower else finder

    def _use(self, *lanes: Lane) -> None:
        self.runner.close(self._host.handover)
        self._take(*lanes)
        self.runner = Runner([partial(self._run, number) for number in range(len(lanes))], self._wake)

    def _take(self, *lanes: Lane) -> None:
        self._release()
        self._lanes = list(lanes)
        for role, engine in zip(("model", "follow"), engines_of(lanes[0]), strict=True):
            if engine:
                self._open[role, engine.name] = engine
        lanes[0].forget()
        for name, fact in self.facts.items():
            log.info("%-9s %s", name, fact)

    def _run(self, number: int, frame: Frame, ask: Ask) -> Result:
        try:
            return self._lanes[number].run(frame, ask)
        except DelegateError as error:
            if not self._host.handover.call(partial(self._fall_back, error)):
                raise
        return self._lanes[number].run(frame, ask)

    def _fall_back(self, error: DelegateError) -> bool:
        """What `auto` placed moves to the CPU. The engines that failed stay open, as they may be stuck."""
        asked = self._settings.delegate, self._settings.follow_delegate or self._settings.delegate
        engines = [engine for engine in engines_of(self._lanes[0]) if engine]
        failed = [e for e, word in zip(engines, asked, strict=False) if word == "auto" and e.name != CPU]
        if not failed or any(engine.model.for_edge_tpu for engine in failed):
            return False
        log.warning("%s failed, so the CPU takes over. %s", failed[0].name, error)
        self._lanes[0].forget()
        self._candidates = self._candidates or candidates(self._settings, self._host)
        for at, role in enumerate(("model", "follow")[: len(engines)]):
            if engines[at] in failed:
                distrust(engines[at], error, self._host)
                del self._open[role, engines[at].name]
                engines[at] = self._moved(role, engines[at], CPU)
        self._take(self._paired(*engines))
        self.changed()
        return True

    def _release(self) -> bool:
        """Frees what the lanes have beyond the engines that are kept. False where a finder is still at work."""
        for second in self._lanes[1:]:
            second.close()
        return all(lane.release() for lane in self._lanes if isinstance(lane, Following))

    def _close_engines(self, *roles: str) -> None:
        for key in [key for key in self._open if key[0] in roles]:
            self._open.pop(key).close()


def _after(current: str, names: list[str]) -> list[str]:
    """The others, going round from `current`."""
    at = names.index(current)
    return names[at + 1 :] + names[:at]
