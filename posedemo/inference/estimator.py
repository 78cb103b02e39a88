"""The Python API: frames in, poses out."""

from __future__ import annotations

import os
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from posedemo.delegates.base import Host
from posedemo.errors import DisplayError, PosedemoError
from posedemo.frame import Frame
from posedemo.geometry import Array
from posedemo.inference.choice import choose_engine
from posedemo.networks.loading import load_model
from posedemo.pose import Pose
from posedemo.settings import DELEGATES, PRECISIONS, RUNTIMES, Settings
from posedemo.tracking import DEFAULT_SMOOTH, Tracker
from posedemo.windows import Window, open_offscreen


class Estimator:
    """Finds poses in RGB frames. The arguments mean what the command line's options mean."""

    def __init__(
        self,
        model: str | os.PathLike[str] = "posenet",
        *,
        delegate: str = "cpu",
        delegate_lib: str | os.PathLike[str] | None = None,
        delegate_options: dict[str, str] | None = None,
        precision: str = "auto",
        threads: int | None = None,
        runtime: str = "auto",
        model_dir: str | os.PathLike[str] | None = None,
        offline: bool = False,
        input_size: tuple[int, int] | None = None,
        max_poses: int = Settings.max_poses,
        threshold: float = Settings.threshold,
        smooth: float = DEFAULT_SMOOTH,
    ) -> None:
        for name, value, choices in (
            ("delegate", delegate, DELEGATES),
            ("precision", precision, PRECISIONS),
            ("runtime", runtime, RUNTIMES),
        ):
            if value not in choices:
                raise ValueError(f"{name} is one of {', '.join(choices)}, not {value!r}")
        if not (0 <= threshold <= 1 and 0 <= smooth <= 1 and max_poses >= 1 and (threads is None or threads >= 1)):
            raise ValueError("threshold and smooth lie between 0 and 1, and max_poses and threads are at least 1")
        defaults = Settings()
        settings = Settings(
            delegate=delegate,
            library=os.fspath(delegate_lib) if delegate_lib else None,
            options={key: str(value) for key, value in (delegate_options or {}).items()},
            precision=precision,
            threads=threads or defaults.threads,
            runtime=runtime,
            model=os.fspath(model),
            model_dir=Path(model_dir).expanduser() if model_dir else defaults.model_dir,
            offline=offline or defaults.offline,
            input_size=input_size,
            max_poses=max_poses,
            threshold=threshold,
        )
        loaded = load_model(settings)
        self._window: Window | None = None
        self._tracker = Tracker(smooth)
        with ExitStack() as stack:
            host = stack.enter_context(closing(self._host(delegate, stack)))
            self._engine = stack.enter_context(closing(choose_engine(loaded, settings, host)))
            self._stack: ExitStack | None = stack.pop_all()

    def _host(self, delegate: str, stack: ExitStack) -> Host:
        """The caller's GL context where one is current, else one of our own."""
        if delegate not in ("auto", "gpu", "gles"):
            return Host()
        try:
            return Host.in_current_context()
        except DisplayError:
            pass
        try:
            self._window = stack.enter_context(closing(open_offscreen()))
        except DisplayError:
            if delegate == "auto":
                return Host()
            raise
        return Host.in_current_context()

    @property
    def delegate(self) -> str:
        """The one in use: cpu, gles, google, webgpu or external."""
        return self._engine.name

    def estimate(self, image: Array, time_s: float | None = None) -> list[Pose]:
        """The people in a uint8 array of [height, width, 3] in RGB order.

        With `time_s`, people are tracked and smoothed from call to call. Without, each picture stands alone.
        """
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            found = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
            raise ValueError(f"the image has to be a uint8 array of shape (height, width, 3), not {found}")
        if self._stack is None:
            raise PosedemoError("This estimator has been closed.")
        if self._window:
            self._window.make_current()
        frame = replace(
            Frame.of(np.ascontiguousarray(image), time_s or 0.0), file="picture" if time_s is None else None
        )
        return self._tracker.update(frame, self._engine.run(frame).poses)

    def close(self) -> None:
        if self._stack:
            if self._window:
                self._window.make_current()
            self._stack.close()
            self._stack = None

    def __enter__(self) -> Estimator:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
