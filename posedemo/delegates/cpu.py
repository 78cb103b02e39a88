"""XNNPACK, on whichever form of the model this processor runs faster."""

from __future__ import annotations

import logging
from dataclasses import replace

from posedemo.config import InferenceConfig
from posedemo.delegates.base import Host, InterpreterSession, in_form
from posedemo.delegates.runtime import load_runtime
from posedemo.errors import DelegateError, ModelError
from posedemo.networks.base import Stage
from posedemo.system.board import processor
from posedemo.system.cache import recall, remember
from posedemo.system.clock import Stopwatch

_FORMS = ("stored", "fp32")
_BUDGET_MS = 1000
log = logging.getLogger(__name__)


class CpuSession(InterpreterSession):
    def __init__(self, stage: Stage, settings: InferenceConfig, host: Host) -> None:
        precision = _faster_form(stage, settings, host) if settings.precision == "auto" else settings.precision
        super().__init__(in_form(stage, precision), settings)
        kernels = "XNNPACK" if self.delegated else "TFLite's own kernels"
        form = "8-bit" if self.stage.graph.quantized else "fp32"
        self.label = f"{kernels}, {form}, {settings.threads} thread{'s' * (settings.threads > 1)}"


def _faster_form(stage: Stage, settings: InferenceConfig, host: Host) -> str:
    """Float wins on AVX2 and integers usually on Arm, so measure."""
    if not stage.graph.quantized:
        return "stored"
    key = ("form", processor(), load_runtime(settings.runtime).label, stage.digest)
    if (known := recall(key)) in _FORMS:
        return str(known)

    host.progress("Measuring the CPU", None)
    alone = replace(settings, threads=1)  # a busy core upsets a pool of threads far more than it does one
    try:
        sessions = {form: InterpreterSession(in_form(stage, form), alone) for form in _FORMS}
    except (DelegateError, ModelError):
        return "stored"
    times_ms: dict[str, list[float]] = {form: [] for form in _FORMS}
    while len(times_ms["fp32"]) < 2 or (len(times_ms["fp32"]) < 8 and sum(map(sum, times_ms.values())) < _BUDGET_MS):
        for form, session in sessions.items():
            session.blank()
            watch = Stopwatch()
            session.invoke()
            times_ms[form].append(watch.lap_ms())
    best = min(_FORMS, key=lambda form: min(times_ms[form]))
    log.debug("On one thread: %s", ", ".join(f"{form} {min(times_ms[form]):.1f} ms" for form in _FORMS))
    remember(key, best)
    return best
