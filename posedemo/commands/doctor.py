"""This module is `posedemo doctor`.

Each check runs in a child process and imports what it needs there, so that none can stop the rest.
"""

from __future__ import annotations

import importlib
import json
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

from posedemo import __version__
from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS, backend_for_library
from posedemo.config.inference import cpu_count
from posedemo.errors import PosedemoError
from posedemo.system import board
from posedemo.system.cache import cache_dir
from posedemo.system.child import ChildProcess
from posedemo.system.terminal import ProgressBar, console, table

_REINSTALL = "Run scripts/demo, or pip install . in the checkout, to install what is missing."
_MESA = "Install the board's GPU driver, or Mesa: apt install libegl1 libgles2 libegl-mesa0 libgl1-mesa-dri"
_PACKAGES = {
    "numpy": "numpy",
    "cv2": "opencv-python-headless",
    "PIL": "pillow",
    "tflite": "tflite",
    "pythonosc": "python-osc",
    "av": "av",
}
_EXTRAS = {  # For each package, this names the option that needs it and the extra that installs it.
    "matplotlib": ("bench --plot", "plot"),
    "aiohttp": ("--web", "web"),
    "prometheus-client": ("--web", "web"),
    "segno": ("photo-share", "web"),
    "openvino": ("models convert", "convert"),
    "pycocotools": ("eval", "eval"),
    "mido": ("--midi", "midi"),
    "python-rtmidi": ("--midi PORT", "midi"),
}
_LIMITS = {
    "texture side": "GL_MAX_TEXTURE_SIZE",
    "invocations a group": "GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS",
    "shared bytes": "GL_MAX_COMPUTE_SHARED_MEMORY_SIZE",
    "storage blocks": "GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS",
    "images": "GL_MAX_COMPUTE_IMAGE_UNIFORMS",
    "uniform block bytes": "GL_MAX_UNIFORM_BLOCK_SIZE",
}


@dataclass(frozen=True)
class Finding:
    """A finding is one line of the doctor's report."""

    name: str
    value: str
    remedy: str | None = None  # Only a fault has a remedy.


DoctorReport = dict[str, list[Finding]]  # The keys are the sections, as --json prints them.
Examination = Callable[[InferenceConfig], Iterator[Finding]]


def _board(settings: InferenceConfig) -> Iterator[Finding]:
    yield Finding("posedemo", f"{__version__} on Python {platform.python_version()}")
    yield Finding("board", board.board())
    yield Finding("processor", f"{board.processor()}, {cpu_count()} cores")
    yield Finding("memory", f"{os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE') / 2**30:.1f} GiB")
    yield Finding("system", board.system())
    if clocks := board.clocks_mhz():
        yield Finding("clocks", ", ".join(f"{name} {mhz:.0f} MHz" for name, mhz in clocks.items()))
    degrees = board.temperature_c()
    if degrees is not None:
        yield Finding("temperature", f"{degrees:.0f} C", "Cool the board, or set --max-fps." if degrees >= 80 else None)


def _packages(settings: InferenceConfig) -> Iterator[Finding]:
    for module, package in _PACKAGES.items():
        try:
            version = getattr(importlib.import_module(module), "__version__", None) or metadata.version(package)
            yield Finding(package, version)
        except Exception as error:  # A broken build can raise anything.
            yield Finding(package, f"does not load: {error}", f"pip install --force-reinstall {package}")
    for package in ("glfw", "pywayland", *_EXTRAS):
        try:
            yield Finding(package, metadata.version(package))
        except metadata.PackageNotFoundError:
            if package in _EXTRAS:
                yield Finding(package, 'not installed; {} needs pip install ".[{}]"'.format(*_EXTRAS[package]))
            else:
                yield Finding(package, "not installed", f"pip install {package}")


def _runtime(settings: InferenceConfig) -> Iterator[Finding]:
    from posedemo.delegates.runtime import installed_runtimes, load_runtime

    if not installed_runtimes():
        yield Finding(
            "TFLite",
            "no runtime is installed",
            "pip install ai-edge-litert, or the board's tflite_runtime wheel",
        )
    for number, name in enumerate(installed_runtimes()):
        try:
            yield Finding(name, load_runtime(name).label + (" (what --runtime auto takes)" if number == 0 else ""))
        except PosedemoError as error:
            yield Finding(name, "does not load", str(error))


def _libraries(settings: InferenceConfig) -> Iterator[Finding]:
    from posedemo.delegates.libraries import PLUG_INS, advice_for_missing, known_crash, locate
    from posedemo.delegates.runtime import load_runtime

    unasked = (file for backend in BACKENDS.values() for file in backend.files)
    for name in filter(None, dict.fromkeys((settings.library, *unasked, *PLUG_INS))):
        try:
            if library := locate(name):
                flag = BACKENDS[backend_for_library(library.kind)].spelling
                fault = None
                with suppress(PosedemoError):  # The runtime has a section of its own.
                    fault = known_crash(name, load_runtime(settings.runtime).label) or None
                yield Finding(name, f"{library.path} ({library.kind}, for --delegate {flag})", fault)
            else:
                yield Finding(name, "not found", advice_for_missing(name) if name == settings.library else None)
        except PosedemoError as error:
            yield Finding(name, str(error), "Install what it needs, or use a build for this board and runtime.")


def _graphics(settings: InferenceConfig) -> Iterator[Finding]:
    from posedemo.gl.api import gl
    from posedemo.gl.driver import Driver, gl_limit
    from posedemo.gl.egl import egl_platforms
    from posedemo.windows import open_offscreen

    yield Finding("EGL platforms", ", ".join(egl_platforms()) or "none named")
    for node in sorted(os.listdir("/dev/dri")) if os.path.isdir("/dev/dri") else ():
        if node.startswith("render") and not os.access(f"/dev/dri/{node}", os.R_OK | os.W_OK):
            yield Finding(
                f"/dev/dri/{node}", "no permission", "sudo usermod -aG render,video $USER, then log in again."
            )
    vulkan = [name for name in map(os.environ.get, ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")) if name]
    vulkan = vulkan or sorted(path.name for path in Path("/usr/share/vulkan/icd.d").glob("*.json"))
    yield Finding("Vulkan drivers", ", ".join(vulkan) or "none; only --delegate webgpu needs one")
    with closing(open_offscreen()):
        driver = Driver.current()
        software = "Install the board's GPU driver, or use --delegate cpu." if driver.software else None
        yield Finding("renderer", driver.label, software)
        computes = driver.es >= (3, 1)
        yield Finding(
            "version", driver.version, None if computes else "GPU inference needs ES 3.1: use --delegate cpu."
        )
        names = list(_LIMITS)[: None if computes else 1]
        yield Finding("limits", ", ".join(f"{name} {gl_limit(getattr(gl, _LIMITS[name]))}" for name in names))


def _displays(settings: InferenceConfig) -> Iterator[Finding]:
    from posedemo.config import WindowConfig
    from posedemo.geometry import Size
    from posedemo.windows import display_fault, open_window

    faults = {system: display_fault(system) for system in ("wayland", "x11")}
    if all(faults.values()):  # Under a display server the card is in use, and that is no fault.
        faults["kms"] = display_fault("kms")
    for system, fault in faults.items():
        if fault:
            yield Finding(system, fault, "Start a display, or use --headless." if all(faults.values()) else None)
            continue
        try:
            with closing(open_window(system, WindowConfig(Size(64, 64), visible=False))):
                from posedemo.gl.driver import Driver

                yield Finding(system, f"works, on {Driver.current().label}")
        except PosedemoError as error:
            yield Finding(system, str(error), _MESA)


def _cameras(settings: InferenceConfig) -> Iterator[Finding]:
    from posedemo.sources.v4l2 import list_cameras

    cameras = list_cameras()
    if not any(camera.is_camera for camera in cameras):
        yield Finding("V4L2", "no camera", "Plug one in, use csi:0 for a CSI camera, or use `sample`.")
    for camera in cameras:
        by_rate: dict[str, list[str]] = {}
        for mode in camera.modes:
            by_rate.setdefault(mode.rate_and_format, []).append(str(mode.size))
        modes = [f"{' '.join(sizes)} {rate}" for rate, sizes in by_rate.items()]
        remedy = camera.remedy if camera.fault and camera.is_camera else None
        yield Finding(str(camera.path), "\n".join(filter(None, (camera.name, camera.fault, *modes))), remedy)


def _models(settings: InferenceConfig) -> Iterator[Finding]:
    from dataclasses import replace

    from posedemo.networks.catalogue import catalogue, local_files
    from posedemo.networks.loading import load_model

    nearest = next(folder for folder in (cache_dir(), *cache_dir().absolute().parents) if os.path.exists(folder))
    writable = os.path.isdir(nearest) and os.access(nearest, os.W_OK)
    yield Finding("cache", str(cache_dir()), None if writable else "It cannot be written: set POSEDEMO_CACHE_DIR.")
    for name, entry in catalogue().items():
        if paths := local_files(entry, settings):
            try:
                load_model(replace(settings, model=name))
                yield Finding(name, str(paths[0]))
            except PosedemoError as error:
                yield Finding(name, str(paths[0]), str(error))
        elif name == settings.model:
            yield Finding(name, "not at hand", f"posedemo models fetch {name}")


_CHECKS: dict[str, tuple[Examination, str]] = {  # Each check comes with the remedy for when it fails outright.
    "board": (_board, "Report this."),
    "packages": (_packages, _REINSTALL),
    "runtime": (_runtime, _REINSTALL),
    "delegate_libraries": (_libraries, _REINSTALL),
    "graphics": (_graphics, _MESA),
    "displays": (_displays, _REINSTALL),
    "cameras": (_cameras, _REINSTALL),
    "models": (_models, _REINSTALL),
}


def _run_check(section: str, settings: InferenceConfig) -> list[Finding]:
    check, remedy = _CHECKS[section]
    findings: list[Finding] = []
    try:
        findings.extend(check(settings))
    except Exception as error:  # What it found before the error is kept.
        findings.append(Finding("failed", str(error), _REINSTALL if isinstance(error, ImportError) else remedy))
    return findings


def doctor(settings: InferenceConfig, as_json: bool) -> None:
    sections: DoctorReport = {}
    with closing(ProgressBar()) as bar:
        for section, (_, remedy) in _CHECKS.items():
            bar.update(f"Checking {section.replace('_', ' ')}", None)
            with closing(ChildProcess("The check")) as child:
                try:
                    sections[section] = child.call(_run_check, section, settings)
                except PosedemoError as error:
                    sections[section] = [Finding("failed", str(error), remedy)]
    if as_json:
        print(json.dumps({name: [asdict(each) for each in findings] for name, findings in sections.items()}, indent=2))
        return
    out = console()
    for section, findings in sections.items():
        out.print(section.replace("_", " ").capitalize(), style="bold")
        rows = [
            ("!" if f.remedy else " ", f.name, f.value + (f"\n-> {f.remedy}" if f.remedy else "")) for f in findings
        ]
        out.print(table(("", "", ""), rows), "")
