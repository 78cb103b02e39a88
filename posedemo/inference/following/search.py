"""One run of the finder, on a thread of its own, so that the followers need not wait for it."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from dataclasses import replace

from posedemo.frame import Frame
from posedemo.inference.engine import Engine, Passes, with_spare_poses
from posedemo.inference.following.finds import Find
from posedemo.networks.base import Follower
from posedemo.networks.body import evidence, without_borrowed
from posedemo.networks.posenet import PoseNet
from posedemo.system.handover import Handover
from posedemo.update import Ask, Result

_FAINT = 0.4  # of --threshold: the follower has the last word on these
_BOX_SCORE_WORTH = 1.3  # as evidence: this puts YOLO's ghosts level with PoseNet's


class Search:
    def __init__(self, engine: Engine, frame: Frame, ask: Ask, handover: Handover) -> None:
        self.frame, self.future = frame, Future[Result]()
        self.closeups = 0  # that the follower has taken meanwhile
        self._engine, self._ask, self._handover = engine, ask, handover
        # Where only the caller's thread can reach the GL context, the work is left until it is waited for.
        self._deferred = engine.in_context and not handover.crosses
        if not self._deferred:
            threading.Thread(target=self._work, name="finder", daemon=True).start()

    def _work(self) -> None:
        network, size, asked = self._engine.model.network, self.frame.size, self._ask.config
        config = replace(with_spare_poses(asked), threshold=asked.threshold * _FAINT)
        try:
            passes = Passes(self._handover, self._ask.keep_input)
            run = passes.of(self._engine, self.frame)
            found = network.find(run, size, config) if isinstance(network, Follower) else None
            found = found or network.estimate(run, size, None, config)
            self.future.set_result(passes.result(self.frame, found.poses, found.heatmaps))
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

    def finds(self) -> list[Find]:
        poses, network = self.future.result().poses, self._engine.model.network
        if not isinstance(network, PoseNet):
            worth = 1 if isinstance(network, Follower) else _BOX_SCORE_WORTH
            return [Find(pose, min(pose.score * worth, 1)) for pose in poses]
        # Its score is the mean of all the joints, which is low for someone at a desk.
        poses = [without_borrowed(pose, poses[:rank]) for rank, pose in enumerate(poses)]
        return [Find(pose, evidence(pose.keypoints[:, 2])) for pose in poses]
