"""This module holds Estimator, with which a Python program finds poses in pictures and videos."""

from __future__ import annotations

import atexit
import os
import threading
import weakref
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from posedemo.analysis.measures import MeasureAnalyser
from posedemo.config import OPTIONS, Config, InferenceConfig
from posedemo.config.analysis import DEFAULT_SMOOTH
from posedemo.config.backends import IN_CONTEXT
from posedemo.config.inference import AUTO, NO_FOLLOWER
from posedemo.config.kinds import IntType
from posedemo.delegates.base import DelegateHost
from posedemo.errors import DisplayError, PosedemoError, SettingError
from posedemo.frame import Frame
from posedemo.inference.engine_cache import EngineCache
from posedemo.inference.pipeline import Pipeline
from posedemo.inference.placement import body_model, requested_placement
from posedemo.inference.video import VideoFrame, VideoRun, public_poses
from posedemo.networks.base import Role
from posedemo.pose import Pose
from posedemo.system.pictures import Picture, rgb_pixels
from posedemo.update import InferenceOptions, Update
from posedemo.windows import Window, open_offscreen


def _checked(key: str, value: Any) -> object:
    kind = OPTIONS[key].kind
    if isinstance(kind, IntType):  # A program may ask for more than the command line offers.
        kind = IntType(kind.min)
    try:
        return kind.parse(value)
    except SettingError as error:
        raise ValueError(f"{key.replace('-', '_')}: {error}") from None


def _source_spec(source: str | os.PathLike[str] | int | None) -> str | None:
    """Spells a source as the command line does. A path object is always a file, even one that is named `sample`."""
    if isinstance(source, os.PathLike):
        return os.path.join(".", os.path.expanduser(source))
    if source is None or isinstance(source, str):
        return source
    if type(source) is int and source >= 0:
        return str(source)
    raise ValueError(f"the source has to be a path, an address or a camera's number, not {repr(source)[:80]}")


class Estimator:
    """Finds poses in pictures and videos. The arguments mean what the command line's options mean."""

    _gpu_process: ClassVar[int | None] = None  # This is the process in which an estimator first asked for a GL context.

    def __init__(
        self,
        model: str | os.PathLike[str] = "posenet",
        *,
        follow: str | os.PathLike[str] | None = AUTO,
        delegate: str = "cpu",
        follow_delegate: str | None = None,
        delegate_lib: str | os.PathLike[str] | None = None,
        delegate_options: dict[str, str] | None = None,
        precision: str = "auto",
        threads: int | None = None,
        runtime: str = "auto",
        model_dir: str | os.PathLike[str] | None = None,
        offline: bool = False,
        input_size: tuple[int, int] | None = None,
        max_poses: int = InferenceConfig.max_poses,
        threshold: float = InferenceConfig.threshold,
        smooth: float = DEFAULT_SMOOTH,
        masks: bool = False,
        world: bool = False,
    ) -> None:
        if follow is True:  # type: ignore[comparison-overlap]
            raise ValueError('follow names the follower, such as "movenet"')
        checked: dict[str, object] = {
            "delegate": delegate,
            "follow-delegate": follow_delegate,
            "precision": precision,
            "runtime": runtime,
            "threads": threads,
        }
        checked |= {"max-poses": max_poses, "threshold": threshold, "smooth": smooth}
        others = {
            "model": os.fspath(model),
            "follow": _checked("follow", os.fspath(follow or NO_FOLLOWER)),
            "delegate-lib": delegate_lib and os.fspath(delegate_lib),
            "delegate-option": {key: str(value) for key, value in (delegate_options or {}).items()},
            "model-dir": model_dir and Path(os.path.expanduser(model_dir)),
            "offline": offline,
            "input-size": input_size,
            "world": bool(world),
        }
        self._config = Config().with_values(
            {key: _checked(key, value) for key, value in checked.items() if value is not None}
            | {key: value for key, value in others.items() if value}
        )
        settings = self._config.inference
        engines = EngineCache(live=False)
        self._placement = requested_placement(settings, body_model(settings) if masks else None, masks)
        engines.load(self._placement)
        self._measures = MeasureAnalyser()
        self._options = InferenceOptions(
            settings, wants_masks=masks, smooth=self._config.analysis.smooth, masks_may_rest=False
        )
        self._lock = threading.Lock()  # The networks' tensors and the tracker serve one call at a time.
        self._open(engines)

    def _open(self, engines: EngineCache) -> None:
        self._window: Window | None = None
        self._videos: set[VideoRun] = set()
        self._thread = threading.current_thread()
        with ExitStack() as stack:
            self._host = stack.enter_context(closing(self._open_host(self._config.inference.delegates, stack)))
            stack.callback(engines.close)
            self._pipeline = Pipeline(engines.open(self._placement, self._host), self._host, live=False)
            stack.callback(self._pipeline.release)
            self._stack: ExitStack | None = stack.pop_all()
        self._is_inherited = False
        _open_estimators.add(self)

    def _open_host(self, delegates: set[str], stack: ExitStack) -> DelegateHost:
        """Returns a host with the caller's GL context if one is current, and else with one of our own."""
        if delegates.isdisjoint(("auto", *IN_CONTEXT)):
            return DelegateHost()
        if Estimator._gpu_process not in (None, os.getpid()):  # A driver's threads do not survive a fork.
            if delegates.isdisjoint(IN_CONTEXT):
                return DelegateHost()
            raise PosedemoError(
                "The GPU cannot be used in a process that was forked after its parent had used it. "
                'Start processes with multiprocessing.get_context("spawn").'
            )
        Estimator._gpu_process = os.getpid()
        try:
            return DelegateHost.in_current_context()
        except DisplayError:
            pass
        try:
            self._window = stack.enter_context(closing(open_offscreen()))
        except DisplayError:
            if delegates.isdisjoint(IN_CONTEXT):
                return DelegateHost()
            raise
        return DelegateHost.in_current_context()

    @property
    def delegate(self) -> str:
        """Names the delegate in use: cpu, gles, google, webgpu or external."""
        return self._pipeline.engines[Role.FINDER].name

    @property
    def follow_delegate(self) -> str | None:
        follower = self._pipeline.engines.get(Role.FOLLOWER)
        return follower.name if follower else None

    def estimate(self, image: Picture, time_s: float | None = None) -> list[Pose]:
        """Returns the people in a picture file, a Pillow picture, or a uint8 array of [height, width, 3] in RGB order.

        With `time_s`, people are tracked and smoothed from call to call. Without, each picture stands alone.
        """
        frame = Frame.from_image(rgb_pixels(image), time_s or 0.0)
        if time_s is None:
            frame = replace(frame, file="picture")
        with self._lock:
            self._activate()
            result = self._pipeline.run(frame, self._options)
            return public_poses(self._measures(Update(result, self._config, tracks=result.tracks)), self._options)

    def video(self, source: str | os.PathLike[str] | int | None = None) -> Generator[VideoFrame, None, None]:
        """Yields the frames of any source that the command takes, with their poses and events.

        A file gives every frame once. A camera or a stream gives its newest frame each time, and never ends.
        """
        config = self._config.with_values({"source": _source_spec(source)})
        with self._lock:
            self._activate()
        run = VideoRun(config, self._placement, self._host, self._options)
        self._videos.add(run)
        try:
            while frame := run.next_frame():
                yield frame
                self._activate()
        finally:
            self._close_video(run)

    def _activate(self) -> None:
        """Reopens the networks after a fork, and makes our GL context current. Raises PosedemoError once closed."""
        if self._stack is None:
            raise PosedemoError("This estimator has been closed.")
        if self._is_inherited:
            self._open(EngineCache(live=False))
        if self._window:
            try:
                self._window.make_current()
            except DisplayError as error:
                if threading.current_thread() is self._thread:
                    raise
                raise DisplayError("An estimator with a GPU can be used only from the thread that made it.") from error

    def _forget_parent(self) -> None:
        """Sets aside what a forked process has inherited. It lacks its threads, so using or freeing it would hang."""
        _inherited.append((self._stack, self._videos))
        self._is_inherited = True
        self._videos = set()
        self._lock = threading.Lock()

    def _close_video(self, run: VideoRun) -> None:
        if run in self._videos:
            self._videos.remove(run)
            self._activate()
            run.close()

    def _stop_threads(self) -> None:
        for run in list(self._videos):
            self._close_video(run)
        self._pipeline.wait_for_finder()

    def close(self) -> None:
        """Frees the networks, and ends any video that is still being read."""
        with self._lock:
            if self._stack and not self._is_inherited:
                self._stop_threads()
                self._activate()
                self._stack.close()
            self._stack = None
            _open_estimators.discard(self)

    def __enter__(self) -> Estimator:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_open_estimators = weakref.WeakSet[Estimator]()
_inherited: list[object] = []  # A forked process keeps its parent's networks here, so that it never frees them.


def _after_fork() -> None:
    for estimator in _open_estimators:
        estimator._forget_parent()
    _open_estimators.clear()


os.register_at_fork(after_in_child=_after_fork)


@atexit.register
def _stop_all_threads() -> None:
    """Stops the work of estimators that were left open. Python aborts if it exits while a thread is inside TFLite."""
    for estimator in list(_open_estimators):
        estimator._stop_threads()
