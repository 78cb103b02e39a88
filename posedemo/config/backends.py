"""The table of delegates. A new one is a Session in delegates/, and a line here."""

from __future__ import annotations

from dataclasses import dataclass

CPU = "cpu"  # the one that the others are held to, and that `auto` falls back on


@dataclass(frozen=True)
class Backend:
    session: str  # its class, under posedemo.delegates; imported on demand, so the CPU works without GL
    spellings: tuple[str, ...]  # after --delegate; a shared one means the first in the table that is there
    precision: str = "fp32"  # what --precision auto means
    half: bool = False  # `auto` tries it in fp16 too
    gpu: bool = False  # `auto` passes it over where GL is in software
    in_context: bool = False  # computes in the application's GL context, and needs OpenGL ES 3.1
    fenced: bool = False  # its GL work ends on a fence, so drawing may overlap it
    foreign: bool = False  # native code that may crash or hang, so a child process always tries it first
    compiles: bool = False  # its first invoke may take minutes
    layers: bool = False  # its session times each layer
    support: str = ""  # a module there whose declined(folded(graph)) tells what it leaves and why, with no device
    options: tuple[str, ...] = ()  # the --delegate-option keys that are its own, and not a library's
    libraries: tuple[str, ...] = ()  # the kinds of --delegate-lib that it loads
    about: str = ""  # what such a library is
    files: tuple[str, ...] = ()  # libraries that it takes unasked, where the dynamic loader finds them

    @property
    def spelling(self) -> str:
        return self.spellings[0]


BACKENDS = {
    CPU: Backend("cpu.CpuSession", ("cpu",)),
    "google": Backend(
        "google.GoogleSession",
        ("gpu",),
        gpu=True,
        in_context=True,
        foreign=True,
        libraries=("v2", "v1"),
        about="Google's GPU delegate",
        files=("libtensorflowlite_gpu_delegate.so", "libtensorflowlite_gpu_gl.so"),
    ),
    "gles": Backend(
        "gles.session.GlesSession",
        ("gles", "gpu"),
        half=True,
        gpu=True,
        in_context=True,
        fenced=True,
        layers=True,
        support="gles.support",
        options=("variant",),
    ),
    "webgpu": Backend("webgpu.WebGpuSession", ("webgpu",), gpu=True, foreign=True),
    "external": Backend(
        "external.ExternalSession",
        ("external",),
        precision="stored",  # most plug-ins drive NPUs, which want the integers
        foreign=True,
        compiles=True,
        libraries=("plug-in",),
        about="a plug-in delegate",
    ),
}
DELEGATES = ("auto", *(backend.spelling for backend in BACKENDS.values()))
IN_CONTEXT = tuple(backend.spelling for backend in BACKENDS.values() if backend.in_context)


def spelt(spelling: str) -> list[str]:
    """The delegates that --delegate may mean by it, by name, the preferred one first."""
    return [name for name, backend in BACKENDS.items() if spelling in backend.spellings]


def loader_of(kind: str) -> str:
    """The delegate that loads this kind of library."""
    return next(name for name, backend in BACKENDS.items() if kind in backend.libraries)
