"""When the GPU finishes each piece of work, found out without blocking the thread of the context.

The GPU takes work in the order of its submission. So a piece began when its first call was made or when the piece
before it ended, whichever was later, and drawing and inference can overlap and still be timed apart.
"""

from __future__ import annotations

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from posedemo.gl.driver import WAIT_LIMIT_S, Driver, hung
from posedemo.gl.egl import Fence


class Turn(NamedTuple):
    queued_ms: float  # behind earlier work
    own_ms: float


class _Timeline:
    def __init__(self) -> None:
        self._watcher = ThreadPoolExecutor(1, "fences")
        self._idle_s = 0.0

    def mark(self, start_s: float) -> Future[Turn]:
        """Ends the piece whose first call was made at `start_s` on perf_counter. Any thread may wait for the answer."""
        fence = Fence.after_all()
        if fence is None:
            Driver.current().finish()
        return self._watcher.submit(self._watch, fence, start_s)

    def _watch(self, fence: Fence | None, start_s: float) -> Turn:
        if fence and not fence.wait(WAIT_LIMIT_S):
            raise hung()
        began_s, self._idle_s = max(start_s, self._idle_s), time.perf_counter()
        return Turn((began_s - start_s) * 1000, (self._idle_s - began_s) * 1000)


mark = _Timeline().mark
