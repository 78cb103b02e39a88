"""Runs inference beside the frame loop, which never has to wait for it."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent import futures
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial

from posedemo.delegates.base import DelegateHost
from posedemo.errors import DelegateError, DisplayError, PosedemoError
from posedemo.frame import Frame
from posedemo.inference.engine_cache import EngineCache
from posedemo.inference.pipeline import Pipeline
from posedemo.inference.placement import Placement
from posedemo.inference.selection.delegate import candidates
from posedemo.networks.base import Role
from posedemo.people.tracker import Tracker
from posedemo.people.world import with_world
from posedemo.remote import InferenceStatus
from posedemo.system.gl_queue import GlThreadQueue
from posedemo.update import InferenceOptions, InferenceResult

_CLOSE_S = 0.5
log = logging.getLogger(__name__)

WaitTurn = Callable[[], object]  # This waits until the frames before the caller's are done.
Infer = Callable[[Frame, InferenceOptions, WaitTurn], InferenceResult]
_Task = tuple[Frame, InferenceOptions]


@dataclass
class _Switch:
    """Another placement, while the switch thread opens it."""

    placement: Placement
    is_recovery: bool  # It replaces a pipeline that has failed, so there is nothing to go back to.
    activity: str = "Switching"
    draining: bool = False  # The lanes get no new frames, so that their engines become free.
    drained: threading.Event = field(default_factory=threading.Event)
    opened: Future[Pipeline] = field(default_factory=Future)
    in_use: Future[None] = field(default_factory=Future)


def _replay_status(host: DelegateHost) -> InferenceStatus:
    """Describes a run with no network. It names the renderer, or software's drawing times could pass for a GPU's."""
    driver = host.driver
    facts = {"delegate": "none (replay)"} | ({"renderer": driver.label} if driver else {})
    return InferenceStatus(facts=facts, software=frozenset({"renderer"} if driver and driver.software else ()))


class InferenceWorker:
    """Runs frames through the pipeline on threads of their own, and opens another pipeline on request.

    Its public methods are for the loop's thread, but any thread may call `close_when_idle`.
    """

    def __init__(
        self,
        engines: EngineCache,
        placement: Placement | None,
        host: DelegateHost,
        wake: Callable[[], None],
        publish: Callable[[InferenceStatus], None],
        batch: bool,
    ) -> None:
        """Opens the placement. Without one, as in a replay, frames bring their own poses."""
        self.placement = placement  # It is as requested, so its delegates may be `auto`.
        self.pipeline: Pipeline | None = None
        self.found_delegates: Collection[str] = ()  # The search for them is slow, and waits for the first switch.
        self._engines = engines
        self._wake = wake
        self._publish = publish
        self._live = not batch
        self._report_progress = host.progress
        self._host = replace(host, progress=self._progress)
        self._switch: _Switch | None = None
        self._tracker = Tracker()  # It outlasts each pipeline, so that people keep their ids through a switch.
        if placement:
            self._install(self._open(placement, batch))
        else:
            self._status = _replay_status(host)
        self._lanes = self._start_lanes()
        publish(self._status)

    @property
    def busy(self) -> bool:
        return self._lanes.busy or not self.can_switch

    @property
    def can_switch(self) -> bool:
        return self._switch is None and not self._lanes.failed

    @property
    def has_room(self) -> bool:
        return self._lanes.has_room and self.can_switch

    def submit(self, frame: Frame, options: InferenceOptions) -> bool:
        """Queues a frame. Returns whether this frame, or one that was waiting, is dropped."""
        if self._switch and self._switch.draining:
            return True
        if not self.pipeline:  # Tracking a replay's frame takes about as long as passing it to another thread would.
            self._lanes.add_result(self._replayed(frame, options))
            return False
        return self._lanes.submit(frame, options)

    def collect(self) -> InferenceResult | None:
        """Returns the next result, if it is there. Raises a delegate's failure, unless `auto` can avoid it."""
        try:
            return self._lanes.collect()
        except DelegateError as error:
            assert self.placement and self.pipeline
            if not self._engines.mark_failed(self.placement, self.pipeline.engines, error, self._host):
                raise
        return None

    def run_gl_work(self) -> bool:
        """Does the GL work that other threads have handed over, and says whether there was any."""
        return self._host.gl_queue.run_pending()

    def switch_to(self, placement: Placement, is_recovery: bool = False) -> Future[None]:
        """Starts to open another placement, which `can_switch` must allow.

        The future is done once the placement is in use. If it holds an error, the old placement goes on.
        """
        switch = self._switch = _Switch(placement, is_recovery)

        def open_and_wake() -> None:
            try:
                switch.opened.set_result(self._open_when_drained(switch))
            except BaseException as error:
                switch.opened.set_exception(error)
            self._wake()

        threading.Thread(target=open_and_wake, name="switch", daemon=True).start()
        self._wake()
        return switch.in_use

    def advance_switch(self) -> None:
        """Moves a switch on by a step, and starts one where the pipeline in use has failed."""
        if self._switch and self._switch.opened.done():
            self._finish_switch(self._switch)
        if not self._lanes.busy:
            if self._switch and self._switch.draining:
                self._switch.drained.set()
            elif self._lanes.failed and self.placement and not self._switch:
                self.switch_to(self.placement, is_recovery=True)
        activity = self._switch.activity if self._switch else ""
        if activity != self._status.switching:
            self._status = replace(self._status, switching=activity)
            self._publish(self._status)

    def close(self) -> None:
        """Closes the engines, unless a thread is still inside one of them."""
        gl_queue = self._host.gl_queue
        switch_ended = True
        if self._switch:
            self._switch.drained.set()
            switch_ended = gl_queue.wait(self._switch.opened, _CLOSE_S)
        lanes_ended = self._lanes.close(gl_queue)
        if lanes_ended and switch_ended and (not self.pipeline or self.pipeline.release()):
            self._engines.close()

    def close_when_idle(self) -> None:
        """Waits for the frame in flight and the finder, however slow, and closes the engines."""
        self._lanes.close(self._host.gl_queue, limit_s=None)
        while self.pipeline and not self.pipeline.release():
            pass  # Each try waits a while, and does the finder's GL work if this is the context's thread.
        self.close()

    def _open_when_drained(self, switch: _Switch) -> Pipeline:
        """Runs on the switch thread. The models load first, so that frames go on during a download."""
        assert self.pipeline
        self._engines.load(switch.placement, self._progress)
        finder = switch.placement.by_role[Role.FINDER]
        if not self.found_delegates and finder.delegate != self.pipeline.engines[Role.FINDER].name:
            self.found_delegates = list(candidates(finder, self._host))
        switch.draining = True
        self._wake()
        switch.drained.wait()
        self.pipeline.wait_for_finder()
        self._progress("Switching", None)  # This raises if the run has ended meanwhile.
        return self._open(switch.placement)

    def _finish_switch(self, switch: _Switch) -> None:
        self._switch = None
        try:
            pipeline = switch.opened.result()
        except PosedemoError as error:
            if switch.is_recovery or isinstance(error, DisplayError):
                raise
            switch.in_use.set_exception(error)
            return
        self.placement = switch.placement
        self._lanes.close(self._host.gl_queue)
        self._install(pipeline)
        self._lanes = self._start_lanes(self._lanes.waiting)
        self._publish(self._status)
        switch.in_use.set_result(None)

    def _open(self, placement: Placement, batch: bool = False) -> Pipeline:
        return Pipeline(self._engines.open(placement, self._host), self._host, self._live, batch, self._tracker)

    def _progress(self, what: str, done: float | None) -> None:
        if switch := self._switch:
            switch.activity = what
        self._report_progress(what, done)

    def _install(self, pipeline: Pipeline) -> None:
        released = not self.pipeline or self.pipeline.release()
        self.pipeline = pipeline  # This comes first, since the old pipeline would keep its engines in memory.
        if released:
            self._engines.close_others(pipeline.engines)
        self._status = pipeline.status
        for name, fact in self._status.facts.items():
            log.info("%-9s %s", name, fact)

    def _start_lanes(self, waiting: Iterable[_Task] = ()) -> _LaneThreads:
        count = len(self.pipeline.lanes) if self.pipeline else 0
        lanes = [partial(self._infer, lane) for lane in range(count)]
        return _LaneThreads(lanes, self._wake, waiting, wakes_for_room=not self._live)

    def _infer(self, lane: int, frame: Frame, options: InferenceOptions, wait_turn: WaitTurn) -> InferenceResult:
        assert self.pipeline
        return self.pipeline.run(frame, options, lane, wait_turn)

    def _replayed(self, frame: Frame, options: InferenceOptions) -> InferenceResult:
        recorded = frame.poses or []
        self._tracker.track(frame, recorded, options)
        result = self._tracker.report(InferenceResult(frame, []), options)
        return with_world(result, {pose.id: pose.world for pose in recorded if pose.world is not None})


class _LaneThreads:
    """Runs inference on one thread for each lane. A new frame replaces any that is still waiting.

    A failure stops the lanes, and puts its frame back among those that wait, so that a file loses none.
    """

    def __init__(
        self,
        lanes: Sequence[Infer],
        wake: Callable[[], None],
        waiting: Iterable[_Task] = (),
        wakes_for_room: bool = True,
    ) -> None:
        """Starts the threads. `wake` is called for each result and, if `wakes_for_room`, when another frame fits."""
        self.waiting = deque(waiting)
        self.failed = False
        self._wake = wake
        self._wakes_for_room = wakes_for_room
        self._results: deque[Future[InferenceResult]] = deque()
        self._latest: list[Future[InferenceResult]] = []  # the result of the frame that was begun last
        self._changed = threading.Condition()
        self._closed = False
        for infer in lanes:
            threading.Thread(target=self._work, args=[infer], name="inference", daemon=True).start()

    @property
    def busy(self) -> bool:
        """Says whether a result is still to be collected."""
        with self._changed:
            return bool(self._results or (self.waiting and not self.failed))

    @property
    def has_room(self) -> bool:
        return not self.waiting

    def submit(self, frame: Frame, options: InferenceOptions) -> bool:
        """Queues a frame, and returns whether it replaced another."""
        with self._changed:
            replaced = bool(self.waiting)
            self.waiting.clear()
            self.waiting.append((frame, options))
            self._changed.notify()
        return replaced

    def add_result(self, result: InferenceResult) -> None:
        """Queues a result that needed no lane."""
        done = Future[InferenceResult]()
        done.set_result(result)
        self._results.append(done)
        self._wake()

    def collect(self) -> InferenceResult | None:
        """Returns the next result in the frames' order, if it is there. Raises what its engine raised."""
        if self._results and self._results[0].done():
            return self._results.popleft().result()
        return None

    def close(self, gl_queue: GlThreadQueue, limit_s: float | None = _CLOSE_S) -> bool:
        """Ends the threads. Returns False if a lane is still inside its delegate, which must then not be freed."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        return all(gl_queue.wait(result, limit_s) for result in self._results)

    def _work(self, infer: Infer) -> None:
        while True:
            result = Future[InferenceResult]()
            with self._changed:
                self._changed.wait_for(lambda: self.waiting or self._closed)
                if self._closed or self.failed:
                    return
                task = self.waiting.popleft()
                earlier = self._latest
                self._latest = [result]
                self._results.append(result)
            if self._wakes_for_room:
                self._wake()
            try:
                result.set_result(infer(*task, partial(futures.wait, earlier)))
            except Exception as error:
                with self._changed:
                    self.failed = True
                    self.waiting.appendleft(task)
                result.set_exception(error)
            self._wake()
