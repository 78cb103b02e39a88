"""One run of the finder, on a thread of its own, so that the followers need not wait for it."""

from __future__ import annotations

import threading
from concurrent.futures import Future

from posedemo.frame import Frame
from posedemo.inference.engine import Engine, Passes, with_spare_poses
from posedemo.networks.base import Find, Finder
from posedemo.system.handover import Handover
from posedemo.update import Ask, Result


class Search:
    def __init__(self, engine: Engine, frame: Frame, earlier: Frame, ask: Ask, handover: Handover) -> None:
        self.frame, self.earlier, self.future = frame, earlier, Future[Result]()
        self.finds: list[Find] = []
        self.closeups = 0  # that the follower has taken meanwhile
        self._engine, self._ask, self._handover = engine, ask, handover
        # Where only the caller's thread can reach the GL context, the work is left until it is waited for.
        self._deferred = engine.in_context and not handover.crosses
        if not self._deferred:
            threading.Thread(target=self._work, name="finder", daemon=True).start()

    def _work(self) -> None:
        try:
            network = self._engine.model.network
            passes = Passes(self._handover, self._ask.keep_input, self._ask.keep_heatmaps)
            assert isinstance(network, Finder)
            run = passes.of(self._engine, self.frame)
            found = network.finds(run, self.frame.size, with_spare_poses(self._ask.config))
            self.finds = found.finds
            self.future.set_result(passes.result(self.frame, [], found.heatmaps))
        except BaseException as error:
            self.future.set_exception(error)

    @property
    def idle(self) -> bool:
        return self._deferred or self.future.done()

    def wait(self) -> None:
        if self._deferred:
            self._work()
        self._handover.wait(self.future)

    def abandon(self, limit_s: float | None = None) -> bool:
        """Whether the engine is free again."""
        return self._deferred or self._handover.wait(self.future, limit_s)
