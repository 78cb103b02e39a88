"""Where inference runs. One frame waits at most, and a newer one takes its place."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait

from posedemo.frame import Frame
from posedemo.result import Result

Infer = Callable[[Frame], Result]


class Inline:
    """On the calling thread, which holds the GL context."""

    def __init__(self, infer: Infer) -> None:
        self._infer = infer
        self.waiting: Frame | None = None

    @property
    def busy(self) -> bool:
        return self.waiting is not None

    due = busy

    def offer(self, frame: Frame) -> None:
        self.waiting = frame

    def collect(self, timeout_s: float) -> Result | None:
        frame, self.waiting = self.waiting, None
        return self._infer(frame) if frame else None

    def close(self) -> bool:
        return True


class Threaded:
    """On a thread for each lane, beside capture and drawing. Results come back in their frames' order."""

    def __init__(self, lanes: Sequence[Infer]) -> None:
        self.waiting: Frame | None = None
        self._results: deque[Future[Result]] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._threads = [
            threading.Thread(target=self._work, args=[infer], name="inference", daemon=True) for infer in lanes
        ]
        for thread in self._threads:
            thread.start()

    @property
    def busy(self) -> bool:
        with self._changed:
            return bool(self.waiting or self._results)

    @property
    def due(self) -> bool:
        return bool(self._results) and self._results[0].done()

    def offer(self, frame: Frame) -> None:
        with self._changed:
            self.waiting = frame
            self._changed.notify_all()

    def collect(self, timeout_s: float) -> Result | None:
        with self._changed:
            self._changed.wait_for(lambda: self._results or not self.waiting, timeout_s)
            oldest = self._results[0] if self._results else None
        return self._results.popleft().result() if oldest and wait([oldest], timeout_s).done else None

    def close(self) -> bool:
        """False where a lane is still inside its delegate, which must then not be freed."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(0.5)
        return not any(thread.is_alive() for thread in self._threads)

    def _work(self, infer: Infer) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.waiting or self._closed)
                frame, self.waiting = self.waiting, None
                if self._closed or frame is None:
                    return
                self._results.append(future := Future[Result]())
                self._changed.notify_all()
            try:
                future.set_result(infer(frame))
            except Exception as error:
                future.set_exception(error)
