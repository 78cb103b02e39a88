"""Which delegates there are, and which one runs."""

from __future__ import annotations

import logging
from dataclasses import replace

from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS
from posedemo.delegates.base import Host
from posedemo.delegates.libraries import GOOGLE, locate
from posedemo.delegates.runtime import load_runtime
from posedemo.errors import DelegateError, ModelError
from posedemo.inference.engine import Engine
from posedemo.inference.trust import known_verdict, trusted_engine
from posedemo.networks.loading import Model

BUILT_IN = tuple(name for name, backend in BACKENDS.items() if not backend.libraries)
log = logging.getLogger(__name__)


def candidates(settings: InferenceConfig, host: Host) -> dict[str, InferenceConfig]:
    """Settings for each delegate that is worth trying here, by its name."""

    def waiting() -> None:
        host.progress("Looking for delegates", None)

    library = None
    if settings.library:
        library = locate(settings.library, waiting)
        if library is None:
            raise DelegateError(f"There is no delegate library {settings.library}. Give its full path.")
    else:
        for name in GOOGLE:
            try:
                library = library or locate(name, waiting)
            except DelegateError as error:
                if settings.delegate == "gpu":
                    raise DelegateError(f"{error}\nUse --delegate gles for the built-in delegate.") from error
                log.warning("%s", error)

    theirs = {key: value for key, value in settings.options.items() if library and key != "variant"}
    ours = {key: value for key, value in settings.options.items() if key not in theirs}
    found = {name: replace(settings, delegate=name, library=None, options={}) for name in BUILT_IN}
    found["gles"] = replace(found["gles"], options=ours)
    if library:
        name = next(name for name, backend in BACKENDS.items() if library.kind in backend.libraries)
        found[name] = replace(settings, delegate=name, library=str(library.path), options=theirs)
    return found


def choose_engine(model: Model, settings: InferenceConfig, host: Host) -> Engine:
    """Only `auto` may end on the CPU unasked."""
    load_runtime(settings.runtime)
    wanted = settings.delegate
    if model.for_edge_tpu:
        if wanted not in ("auto", "external") or not settings.library:
            raise ModelError(
                f"{model.name} is compiled for the Edge TPU. Use the file without _edgetpu in its name, "
                "or add --delegate external --delegate-lib libedgetpu.so.1"
            )
        wanted = "external"
    if wanted in BUILT_IN:
        if settings.library or (settings.options and wanted == "cpu"):
            log.warning("--delegate %s uses no --delegate-lib or its options. They wait for the key d.", wanted)
        return trusted_engine(model, replace(settings, library=None), host)

    found = candidates(settings, host)
    if wanted == "auto":
        return _fastest(model, found, host)
    if wanted == "gpu" and "external" in found:
        raise DelegateError(f"{settings.library} is a plug-in delegate, not Google's. Use --delegate external.")
    if wanted == "external" and "external" not in found:
        raise DelegateError(
            f"{settings.library} is Google's GPU delegate. Use --delegate gpu."
            if settings.library
            else "--delegate external needs --delegate-lib PATH."
        )
    return trusted_engine(model, found.get("external") or found.get("google") or found["gles"], host)


def _fastest(model: Model, found: dict[str, InferenceConfig], host: Host) -> Engine:
    reasons: list[str] = []
    times_ms: dict[str, float] = {}
    for name, settings in found.items():
        if name == "cpu":
            continue
        if objection := _objection(name, host):
            reasons.append(objection)
            continue
        verdict = known_verdict(model, settings, host)
        if verdict.refusal:
            reasons.append(f"{name} is refused: {verdict.refusal.splitlines()[0].rstrip('.')}")
        else:
            times_ms[name] = verdict.ms
    if times_ms:
        times_ms["cpu"] = known_verdict(model, found["cpu"], host).ms
        reasons.insert(0, "fastest of " + ", ".join(f"{name} {ms:.0f} ms" for name, ms in times_ms.items()))

    for name in sorted(times_ms, key=lambda name: times_ms[name]):
        if name == "cpu":
            break
        try:
            engine = trusted_engine(model, found[name], host)
        except DelegateError as error:  # it worked when it was measured
            reasons.append(f"{name} failed: {error}")
            continue
        log.info("Chose %s: %s.", name, "; ".join(dict.fromkeys(reasons)))
        return engine
    engine = Engine(model, found["cpu"], host)
    log.info("Chose cpu: %s.", "; ".join(dict.fromkeys(filter(None, reasons))))
    return engine


def _objection(name: str, host: Host) -> str | None:
    """What rules a delegate out for `auto` without trying it."""
    if not BACKENDS[name].gpu:
        return None
    if host.driver is None:
        return "there is no GL context"
    if host.driver.software:
        return f"{host.driver.renderer} is a software renderer"
    if BACKENDS[name].in_context and host.driver.es < (3, 1):
        return f"{host.driver.renderer} lacks OpenGL ES 3.1"
    return None
