"""Joins the open engines of a placement, so that a frame goes in and a result comes out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from posedemo.config.backends import BACKENDS, CPU
from posedemo.delegates.base import DelegateHost
from posedemo.delegates.runtime import load_runtime
from posedemo.frame import Frame
from posedemo.geometry import Box
from posedemo.inference.engine import Engine, InferenceTimer
from posedemo.inference.following import Following
from posedemo.networks.base import BodyEstimate, BodyNetwork, Roi, Role
from posedemo.people.masks import MaskScheduler
from posedemo.people.tracker import Tracker
from posedemo.people.world import WorldScheduler, with_world
from posedemo.pose import Mask, Pose
from posedemo.remote import InferenceStatus, RunningModel
from posedemo.update import InferenceOptions, InferenceResult

_LIVE_BODIES_MS = 25.0  # The body network gets this long in a live frame, but runs once however long that takes.
_FILE_MASKS = 3  # A file's masks must not depend on the load.


class Pipeline:
    """The engines of all roles, joined with the tracker: a frame goes in, and its people come out."""

    def __init__(
        self,
        engines: Mapping[Role, Engine],
        host: DelegateHost,
        live: bool,
        batch: bool = False,
        tracker: Tracker | None = None,
    ) -> None:
        """Borrows the engines, and a tracker that is to outlast it. `batch` says that only the frame rate matters."""
        self.engines = engines
        self._driver = host.driver
        self._gl_queue = host.gl_queue
        self._live = live
        self._tracker = tracker or Tracker()
        self._masks = MaskScheduler(self._tracker)
        self._world = WorldScheduler(self._tracker)
        self._body_ms = 0.0  # a running mean, for one person
        finder = engines[Role.FINDER]
        follower = engines.get(Role.FOLLOWER)
        finder.reset()
        self._following = Following(finder, follower, host, live, self._tracker) if follower else None
        self._twins: list[Engine] = []
        threads = finder.settings.threads
        frames_are_independent = len(engines) == 1 and not finder.model.network.gives_hints
        if batch and frames_are_independent and finder.name == CPU and threads > 1:
            # Two frames side by side keep the cores busier than one frame's threads can.
            self._twins = [finder.with_threads(threads // 2), finder.with_threads(threads - threads // 2)]
        self.lanes: list[Engine | Following] = [*self._twins] or [self._following or finder]
        self.name = self.lanes[0].name

    @property
    def status(self) -> InferenceStatus:
        """Describes what runs where, for the running program's state."""
        lane = self.lanes[0]
        software = lane.software if lane.renderer else self._driver and self._driver.software
        fenced = any(BACKENDS[engine.name].fenced for engine in self.engines.values())
        # A finder's GL work does not hold the frames up where there is a follower.
        per_frame_engine = self.engines.get(Role.FOLLOWER) or self.engines[Role.FINDER]
        return InferenceStatus(
            models={role.value: RunningModel(engine.model.name, engine.name) for role, engine in self.engines.items()},
            delegate=self.name,
            facts=self.facts,
            software=frozenset({"renderer"} if software else ()),
            in_context=per_frame_engine.in_context,
            overlaps_drawing=fenced and not software,  # A software renderer computes in the drawing thread.
        )

    @property
    def facts(self) -> dict[str, str]:
        """Returns the lines that the HUD and the log show about the models, delegates and runtime."""
        finder = self.engines[Role.FINDER]
        label = f"{self._twins[0].label}, on 2 frames at once" if self._twins else finder.label
        facts = {
            "delegate": f"{finder.name}: {label}",
            "renderer": self.lanes[0].renderer or (self._driver and self._driver.label),
            "runtime": load_runtime("litert" if finder.name == "webgpu" else finder.settings.runtime).label,
            "model": finder.model.label,
        }
        for name, role in (("follow", Role.FOLLOWER), ("body", Role.BODY)):
            if engine := self.engines.get(role):
                facts[name] = f"{engine.model.label} on {engine.name}: {engine.label}"
        return {name: fact for name, fact in facts.items() if fact}

    def run(
        self, frame: Frame, options: InferenceOptions, lane: int = 0, wait_turn: Callable[[], object] = lambda: None
    ) -> InferenceResult:
        """Returns the frame's people. With two lanes, `wait_turn` waits until the frame before has been tracked."""
        result = self.lanes[lane].run(frame, options)
        if not self._following:
            wait_turn()
            self._tracker.track(frame, result.poses, options)
            result = self._tracker.report(result, options)
        body = self.engines.get(Role.BODY)
        if not (body and options.wants_masks):
            self._masks.clear()
        if body and (options.wants_masks or options.config.world):
            return self._add_bodies(body, result, options)
        return result

    def _add_bodies(self, engine: Engine, result: InferenceResult, options: InferenceOptions) -> InferenceResult:
        """Returns the result with each person's mask and world joints, as asked for, and with the time they took."""
        network = engine.model.network
        assert isinstance(network, BodyNetwork)
        timer = InferenceTimer(self._gl_queue, keep_input=False)
        hints = self._world.hints()
        made: dict[Pose | Box, BodyEstimate] = {}  # Whoever gets a new mask gets world joints from the same run.

        def estimate(places: Sequence[Pose | Box], with_masks: bool = False) -> list[BodyEstimate]:
            if missing := [place for place in places if place not in made]:
                rois = [Roi(place, hint=hints.get(place)) for place in missing]
                estimates = network.estimate_bodies(timer.invoker(engine, result.frame), rois, with_masks)
                made.update(zip(missing, estimates, strict=True))
            return [made[place] for place in places]

        def segment(places: Sequence[Pose | Box]) -> list[Mask]:
            return [each.mask for each in estimate(places, with_masks=True) if each.mask]

        live_budget = max(int(_LIVE_BODIES_MS / self._body_ms), 1) if self._body_ms else 1
        if options.wants_masks:
            self._masks.update(segment, live_budget if self._live else _FILE_MASKS, options.masks_may_rest)
            result = self._tracker.report(result, options)
        if options.config.world:
            joints = self._world.update(estimate, set(made), live_budget if self._live else None, options.smooth)
            result = with_world(result, joints)
        spent = timer.result(result.frame, [], None)
        if made:
            self._body_ms += (spent.total_ms / len(made) - self._body_ms) * (0.1 if self._body_ms else 1)
        return replace(
            result,
            prepare_ms=result.prepare_ms + spent.prepare_ms,
            inference_ms=result.inference_ms + spent.inference_ms,
            decode_ms=result.decode_ms + spent.decode_ms,
            bodies=len(made),
            bodies_ms=spent.inference_ms,
        )

    def wait_for_finder(self) -> None:
        """Waits for the finder, which works on a thread of its own beyond the end of a frame."""
        if self._following:
            self._following.wait_for_finder()

    def release(self) -> bool:
        """Frees all but the borrowed engines. Returns False if a finder is still at work."""
        while self._twins:
            self._twins.pop().close()
        return not self._following or self._following.release()
