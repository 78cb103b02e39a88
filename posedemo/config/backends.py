"""The table of delegates. A new one is a Session in delegates/, and a line here."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Backend:
    session: str  # its class, under posedemo.delegates; imported on demand, so the CPU works without GL
    precision: str = "fp32"  # what --precision auto means; "auto" lets the session measure
    gpu: bool = False  # `auto` passes it over where GL is in software
    in_context: bool = False  # computes in the application's GL context, and needs OpenGL ES 3.1
    foreign: bool = False  # native code that may crash or hang, so a child process tries it first
    libraries: tuple[str, ...] = ()  # the kinds of --delegate-lib that it loads
    spelling: str = ""  # after --delegate, where that is not its name


BACKENDS = {
    "cpu": Backend("cpu.CpuSession", precision="auto"),
    "google": Backend(
        "google.GoogleSession", gpu=True, in_context=True, foreign=True, libraries=("v2", "v1"), spelling="gpu"
    ),
    "gles": Backend("gles.session.GlesSession", gpu=True, in_context=True),
    "webgpu": Backend("webgpu.WebGpuSession", gpu=True, foreign=True),
    # Most plug-ins drive NPUs, which want the integers.
    "external": Backend("external.ExternalSession", precision="stored", foreign=True, libraries=("plug-in",)),
}
DELEGATES = ("auto", *(backend.spelling or name for name, backend in BACKENDS.items()))
IN_CONTEXT = tuple(backend.spelling or name for name, backend in BACKENDS.items() if backend.in_context)
