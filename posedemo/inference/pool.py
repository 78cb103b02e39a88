"""Runs frames through the lineup in use, and makes another real on a thread of its own. The loop never waits for it."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from posedemo.config.backends import CPU
from posedemo.config.inference import AUTO
from posedemo.delegates.base import Host
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.inference.choice import candidates
from posedemo.inference.engines import Engines
from posedemo.inference.lineup import Lineup
from posedemo.inference.runner import Runner
from posedemo.inference.team import Team
from posedemo.networks.base import Role
from posedemo.update import Ask, Result

_CLOSE_S = 0.5
log = logging.getLogger(__name__)


class Pool:
    def __init__(
        self, engines: Engines, lineup: Lineup | None, host: Host, wake: Callable[[], None], batch: bool
    ) -> None:
        """Without a lineup, frames bring their own poses."""
        self.lineup = lineup  # as it was asked for
        self.team: Team | None = None
        self.switching = ""  # what it is doing meanwhile
        self.loaders: Collection[str] = ()  # the delegates that are here; looking for them waits for the first switch
        self._engines, self._wake, self._live = engines, wake, not batch
        self._host, self._report = replace(host, progress=self._progress), host.progress
        self._next: Future[Team] | None = None
        self._draining, self._drained = False, threading.Event()
        if lineup:
            self._take(Team(engines.open(lineup, self._host), self._host, self._live, batch))
        self._runner = self._new_runner()

    @property
    def busy(self) -> bool:
        return self._runner.busy or self._next is not None

    @property
    def has_room(self) -> bool:
        return self._runner.has_room and not self._next

    def offer(self, frame: Frame, ask: Ask) -> bool:
        """Returns whether a frame lost its inference by it."""
        return self._draining or self._runner.offer(frame, ask)

    def collect(self) -> Result | None:
        return self._runner.collect()

    def serve(self) -> bool:
        """Does the GL work that other threads have handed over, and says whether there was any."""
        if self._draining and not self._runner.busy:
            self._drained.set()
        return self._host.handover.serve()

    def pursue(self, lineup: Lineup) -> None:
        """One at a time. `arrived` tells how it went."""
        future = self._next = Future[Team]()
        self._wanted, self.switching = lineup, "Switching"

        def make() -> None:
            try:
                future.set_result(self._make(lineup))
            except BaseException as error:
                future.set_exception(error)
            self._wake()

        threading.Thread(target=make, name="pool", daemon=True).start()

    def arrived(self) -> bool:
        """Whether the new lineup has just taken over. Raises what kept it from opening; the old one then goes on."""
        if not (self._next and self._next.done()):
            return False
        future, self._next, self._draining, self.switching = self._next, None, False, ""
        team, self.lineup = future.result(), self._wanted
        self._runner.close(self._host.handover)
        self._take(team)
        self._runner = self._new_runner()
        return True

    def close(self) -> None:
        handover = self._host.handover
        self._drained.set()
        opening = self._next and not handover.wait(self._next, _CLOSE_S)
        if self._runner.close(handover) and not opening and (not self.team or self.team.release()):
            self._engines.close()

    def _make(self, lineup: Lineup) -> Team:
        assert self.team
        self._engines.load(lineup, self._progress)  # a download keeps no frame from its poses
        if not self.loaders and lineup.seats[Role.FINDER].delegate != self.team.engines[Role.FINDER].name:
            self.loaders = list(candidates(lineup.seats[Role.FINDER], self._host))
        self._drained.clear()
        self._draining = True
        self._wake()
        self._drained.wait()
        self.team.wait_for_finder()
        self._progress("Switching", None)  # which ends here if the run has
        return Team(self._engines.open(lineup, self._host), self._host, self._live)

    def _progress(self, what: str, done: float | None) -> None:
        self.switching = self.switching and what
        self._report(what, done)

    def _take(self, team: Team) -> None:
        if not self.team or self.team.release():
            self._engines.close_others(team.engines)
        self.team = team
        for name, fact in team.facts.items():
            log.info("%-9s %s", name, fact)

    def _new_runner(self) -> Runner:
        lanes = range(len(self.team.lanes) if self.team else 1)
        return Runner([partial(self._run, lane) for lane in lanes], self._wake)

    def _run(self, lane: int, frame: Frame, ask: Ask) -> Result:
        if not (self.team and self.lineup):
            return Result(frame, frame.poses or [])
        try:
            return self.team.run(frame, ask, lane)
        except DelegateError as error:
            placed = [e for role, e in self.team.engines.items() if self.lineup.seats[role].delegate == AUTO]
            if not (failed := [engine for engine in placed if engine.name != CPU and not engine.model.npu]):
                raise
            log.warning("%s failed, so it is passed over. %s", failed[0].name, error)
            for engine in failed:
                self._engines.give_up(engine, error, self._host)
        self.team.wait_for_finder()
        self._take(Team(self._engines.open(self.lineup, self._host), self._host, self._live))
        return self._run(lane, frame, ask)
