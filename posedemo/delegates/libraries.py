"""Finding delegate libraries and telling their kinds apart. Loading one runs its code: do that in a child first."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from posedemo.errors import DelegateError
from posedemo.system.child import Child

GOOGLE = ("libtensorflowlite_gpu_delegate.so", "libtensorflowlite_gpu_gl.so")
PLUG_INS = ("libvx_delegate.so", "libarmnnDelegate.so", "libteflon.so", "libedgetpu.so.1")
_KINDS = {
    "TfLiteGpuDelegateV2Create": "v2",
    "TfLiteGpuDelegateCreate": "v1",
    "tflite_plugin_create_delegate": "plug-in",
}


@dataclass(frozen=True)
class Library:
    path: Path
    kind: str  # "v2" or "v1" of Google's, or "plug-in"


class _LinkMap(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))


def load_library(name: str) -> ctypes.CDLL:
    for needed in ("libEGL.so.1", "libGLESv2.so.2"):  # Bazel links these only for Android
        with suppress(OSError):
            ctypes.CDLL(needed, ctypes.RTLD_GLOBAL)
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise DelegateError(f"Cannot load the delegate library: {error}") from error


def kind_of(library: ctypes.CDLL) -> str:
    for symbol, kind in _KINDS.items():
        if hasattr(library, symbol):
            return kind
    raise DelegateError(f"{library._name} is no TFLite delegate: it exports none of {', '.join(_KINDS)}.")


def path_of(library: ctypes.CDLL) -> Path:
    """The file that the dynamic loader chose."""
    link_map = ctypes.POINTER(_LinkMap)()
    ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(library._handle), 2, ctypes.byref(link_map))
    return Path(link_map[0].name.decode(errors="surrogateescape")).absolute()


def describe(name: str) -> Library | None:
    """None where there is no such library."""
    try:
        library = load_library(name)
    except DelegateError as error:
        if f": {name}: cannot open shared object file" in str(error):  # as against one that it needs
            return None
        raise
    return Library(path_of(library), kind_of(library))


def locate(name: str, waiting: Callable[[], None] = lambda: None) -> Library | None:
    """Finds a library by its path, or as the dynamic loader does."""
    if os.path.exists(name := os.path.expanduser(name)):
        name = os.path.abspath(name)  # the loader does not look in the current folder
    with closing(Child(name, waiting)) as child:
        found: Library | None = child.call(describe, name)
    return found
