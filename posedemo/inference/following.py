"""Runs a finder and a follower for the tracker. The finder has a thread of its own, so no frame waits for it."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from posedemo.delegates.base import DelegateHost, Session
from posedemo.frame import Frame
from posedemo.inference.engine import Engine, InferenceTimer, with_spare_poses
from posedemo.networks.base import Detection, Finder, Follower, PoseEstimate, Roi
from posedemo.people.motion import grey_image
from posedemo.people.observation import RELATED, similarity
from posedemo.people.picture import poses_in_picture
from posedemo.people.scheduler import Scheduler
from posedemo.people.tracker import Tracker
from posedemo.system.gl_queue import GlThreadQueue
from posedemo.update import Crop, InferenceOptions, InferenceResult

CROPS_PER_SEARCH = 4  # The follower does this many crops in about the time that the finder takes.
_LIVE_BUDGET_MS = (40.0, 100.0)  # A live frame's crops get as long as the finder takes, within these limits.
_CROPS_SHARE = 0.7  # Crops get this share of the time between two live frames. Tracking and drawing need the rest.
_FILE_BUDGET_PX = 6 * 160 * 192  # A file's poses must not depend on the load, so its budget is six of MoveNet's crops.
_FILE_BUDGET_STEP_S = 0.04  # A file with more time between its frames gets more crops for each.
_CLOSE_S = 0.5


class _Search:
    """One run of the finder, on a thread of its own."""

    def __init__(self, engine: Engine, frame: Frame, options: InferenceOptions, gl_queue: GlThreadQueue) -> None:
        self.frame = frame
        self.future = Future[InferenceResult]()
        self.detections: list[Detection] = []
        self.crops_meanwhile = 0
        self._engine = engine
        self._options = options
        self._gl_queue = gl_queue
        # Where only the caller's thread can reach the GL context, the work is left until it is waited for.
        self._deferred = engine.in_context and not gl_queue.crosses_threads
        if not self._deferred:
            threading.Thread(target=self._work, name="finder", daemon=True).start()

    def _work(self) -> None:
        try:
            network = self._engine.model.network
            assert isinstance(network, Finder)
            timer = InferenceTimer(self._gl_queue, self._options.keep_input, self._options.keep_heatmaps)
            invoker = timer.invoker(self._engine, self.frame)
            found = network.detect(invoker, self.frame.size, with_spare_poses(self._options.config))
            self.detections = found.detections
            self.future.set_result(timer.result(self.frame, [], found.heatmaps))
        except BaseException as error:
            self.future.set_exception(error)

    @property
    def idle(self) -> bool:
        return self._deferred or self.future.done()

    def wait(self) -> None:
        if self._deferred:
            self._work()
        self._gl_queue.wait(self.future)

    def abandon(self, limit_s: float | None = None) -> bool:
        """Returns whether the engine is free again."""
        return self._deferred or self._gl_queue.wait(self.future, limit_s)


@dataclass
class _FrameWork:
    """What the networks have done for one frame so far."""

    frame: Frame
    timer: InferenceTimer
    estimates: list[PoseEstimate] = field(default_factory=list)
    waited_ms: float = 0.0  # for the finder
    find_ms: float | None = None


class Following:
    """A finder and a follower that work as one. On a file, the finder's answer is waited for at a set frame."""

    def __init__(self, finder: Engine, follower: Engine, host: DelegateHost, live: bool, tracker: Tracker) -> None:
        network = follower.model.network
        assert isinstance(network, Follower)
        assert isinstance(finder.model.network, Finder)
        self.finder = finder
        self.follower = follower
        self.name = finder.name if finder.name == follower.name else f"{finder.name}+{follower.name}"
        self.in_context = finder.in_context or follower.in_context
        self._network = network
        self._finder_is_accurate = finder.model.network.has_accurate_joints
        self._gl_queue = host.gl_queue
        self._live = live
        self._tracker = tracker
        self._scheduler = Scheduler(tracker, network.skeleton.names)
        self._search: _Search | None = None
        self._found = InferenceResult(Frame(finder.model.network.stages[0].size, None), [])  # the last search's
        self._crop_ms = 0.0  # a running mean
        self._crops: dict[int, Crop] = {}  # by id, while a view shows them

    @property
    def sessions(self) -> list[Session]:
        return self.finder.sessions + self.follower.sessions

    @property
    def operators(self) -> tuple[int, int]:
        """Says how many operators the delegates took, and how many there are."""
        finder, follower = self.finder.operators, self.follower.operators
        return finder[0] + follower[0], finder[1] + follower[1]

    @property
    def label(self) -> str:
        return f"{self.finder.label}; following: {self.follower.label}"

    @property
    def renderer(self) -> str | None:
        return self.finder.renderer or self.follower.renderer

    @property
    def software(self) -> bool:
        return self.finder.software or self.follower.software

    def run(self, frame: Frame, options: InferenceOptions | None = None) -> InferenceResult:
        """Brings the tracker up to this frame, and returns its people with the networks' times."""
        options = options or InferenceOptions(self.finder.settings)
        work = _FrameWork(frame, InferenceTimer(self._gl_queue, options.keep_input, options.keep_heatmaps))
        if frame.is_still:
            self._run_picture(work, options)
        else:
            self._run_video(work, options)

        result = work.timer.result(frame, [], self._found.heatmaps)
        follow_ms = result.total_ms - work.waited_ms
        if work.estimates:
            self._crop_ms += (follow_ms / len(work.estimates) - self._crop_ms) * (0.1 if self._crop_ms else 1)
        result = replace(result, network_input=self._found.network_input, to_input=self._found.to_input)
        followed = sum(track.id > 0 and track.estimated_s == frame.time_s for track in self._tracker.tracks)
        result = replace(result, find_ms=work.find_ms, follow_ms=follow_ms, followed=followed)
        result = replace(result, crops=work.timer.crops, crops_ms=max(result.inference_ms - work.waited_ms, 0.0))
        result = self._tracker.report(result, options)
        if options.keep_input or options.keep_heatmaps:
            self._crops = self._newest_crops(work, result)
            return replace(result, last_crops=self._crops)
        self._crops = {}
        return result

    def _newest_crops(self, work: _FrameWork, result: InferenceResult) -> dict[int, Crop]:
        """Returns each person's crop. Someone whom the follower did not see in this frame keeps their last one."""
        earlier = {} if result.broken or work.frame.is_still else self._crops
        crops = {who: crop for who, crop in earlier.items() if who in result.tracks}
        for track in self._tracker.tracks:
            if track.id and track.estimated_s == work.frame.time_s and work.estimates:
                similarities = [similarity(each.pose, track.pose) for each in work.estimates]
                if max(similarities) >= RELATED:
                    estimate = work.estimates[similarities.index(max(similarities))]
                    image = work.timer.inputs.get(estimate.to_input)
                    crops[track.id] = Crop(result.tracks[track.id].pose, estimate.to_input, image, estimate.heatmaps)
        return crops

    def _run_picture(self, work: _FrameWork, options: InferenceOptions) -> None:
        self._abandon_search(work)
        self._search = _Search(self.finder, work.frame, options, self._gl_queue)
        detections = self._finish_search(self._search, work)
        names = self._network.skeleton.names
        poses = poses_in_picture(detections, self._follower_on(work), names, self._finder_is_accurate, options)
        self._tracker.track(work.frame, poses, options)

    def _run_video(self, work: _FrameWork, options: InferenceOptions) -> None:
        tracker, scheduler, follow = self._tracker, self._scheduler, self._follower_on(work)
        tracker.expect_keypoints(self._network.skeleton.names)
        tracker.predict(work.frame)
        if tracker.broken:
            self._abandon_search(work)
        if not self._search and scheduler.start_search_if_due(options):
            self._search = _Search(self.finder, work.frame, options, self._gl_queue)
        observations = scheduler.follow_tracks(follow, self._budget(options), options)
        search = self._search
        searched = search is not None and self._is_due(search)
        if search and searched:
            detections = self._finish_search(search, work)
            observations = scheduler.add_detections(follow, observations, detections, grey_image(search.frame), options)
        tracker.update(observations, options, searched)

    def _is_due(self, search: _Search) -> bool:
        """Says whether the finder's answer is there, or has to be waited for."""
        tracker = self._tracker
        if not any(track.seen for track in tracker.tracks):
            return True
        if self._live:
            return search.future.done()
        age_next_s = tracker.frame.time_s + tracker.step_s - search.frame.time_s
        return age_next_s > tracker.parameters.detections_within_s or search.crops_meanwhile >= CROPS_PER_SEARCH

    def _finish_search(self, search: _Search, work: _FrameWork) -> list[Detection]:
        work.waited_ms += work.timer.wait(search.wait)
        self._search = None
        self._found = search.future.result()
        work.find_ms = self._found.total_ms
        return search.detections

    def _abandon_search(self, work: _FrameWork) -> None:
        if self._search:
            work.waited_ms += work.timer.wait(self._search.abandon)
            self._search = None

    def _budget(self, options: InferenceOptions) -> int:
        """Returns how many tracks may get a crop in this frame."""
        if self._live and self._crop_ms:
            find_ms = self._found.total_ms
            least_ms, most_ms = _LIVE_BUDGET_MS
            # The poses of a very slow finder are too old to be a good bargain, so the crops then get longer still.
            budget_ms = max(least_ms, min(find_ms, most_ms), find_ms / 3)
            spare_ms = _CROPS_SHARE * options.frame_interval_ms
            if self._crop_ms <= spare_ms:  # Where not even one crop fits, frames are skipped in any case.
                budget_ms = min(budget_ms, spare_ms)
            return max(2, int(budget_ms / self._crop_ms))
        frames = min(max(self._tracker.step_s / _FILE_BUDGET_STEP_S, 1), 3)
        return max(1, round(frames * _FILE_BUDGET_PX / math.prod(self._network.stages[-1].size)))

    def _follower_on(self, work: _FrameWork) -> Callable[[Sequence[Roi]], list[PoseEstimate]]:
        def follow(rois: Sequence[Roi]) -> list[PoseEstimate]:
            if not rois:
                return []
            if self._search:
                self._search.crops_meanwhile += len(rois)
            invoker = work.timer.invoker(self.follower, work.frame)
            estimates = self._network.estimate_rois(invoker, work.frame.size, rois)
            work.estimates += estimates
            return estimates

        return follow

    def wait_for_finder(self) -> None:
        """Waits until the finder's thread has ended. It works beyond the end of a frame."""
        search = self._search
        if search and not search.idle:
            search.future.exception()

    def release(self) -> bool:
        """Leaves the two engines to the caller. Returns False where the finder is still inside its delegate."""
        return not self._search or self._search.abandon(_CLOSE_S)
