"""This module counts what the built-in delegate asks of the GL driver."""

from collections import Counter

from posedemo.delegates.gles import device
from posedemo.gl.api import gl
from posedemo.gl.egl import Fence


def count_gl_calls(monkeypatch):
    """Returns a counter that from now on counts the kernels' GL calls by name, and fences as "fence"."""
    made = Counter()

    class Counting:
        def __getattr__(self, name):
            if name.startswith("gl") and name not in ("glMapBufferRange", "glUnmapBuffer"):
                made[name] += 1
            return getattr(gl, name)

    after_all = Fence.after_all
    monkeypatch.setattr(Fence, "after_all", lambda: made.update(["fence"]) or after_all())
    monkeypatch.setattr(device, "gl", Counting())
    return made
