"""No accelerated delegate runs until it has agreed with the CPU on a sample frame."""

from __future__ import annotations

import logging
import math
import os
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from posedemo import __version__, sample
from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS
from posedemo.delegates.base import Host
from posedemo.delegates.runtime import load_runtime
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.inference import trial
from posedemo.inference.agreement import compare, output_error
from posedemo.inference.engine import Engine
from posedemo.networks.loading import Model
from posedemo.system.board import processor
from posedemo.system.cache import recall, remember
from posedemo.system.child import Child
from posedemo.update import Result

_MOST_MEAN_PX = 2.0
_MOST_OUTPUT_ERROR = 0.1
_SAME_OUTPUTS = 0.003  # with outputs this close, other poses can only come from a tie in decoding
_ROUNDING = 3  # 8-bit and fp16 arithmetic may be this many times as far off
_EDGE_TPU_MEAN_PX = 15.0
_REFUSAL_LASTS_S = 24 * 3600  # the device may only have been busy or unplugged
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    ms: float  # to prepare and infer a frame
    refusal: str | None = None
    software: bool = False
    until_s: float = math.inf


def trusted_engine(model: Model, settings: InferenceConfig, host: Host) -> Engine:
    """Opens exactly this delegate. A remembered refusal is tried again, since it was asked for by name."""
    known = _recalled(model, settings, host)
    if settings.delegate == "cpu" or (known and not known.refusal):
        return Engine(model, settings, host)
    return _examined(model, settings, host)[0]


def known_verdict(model: Model, settings: InferenceConfig, host: Host) -> Verdict:
    """For `auto`, which takes no software renderer, and does not wait for the same hang at every start."""
    verdict = _recalled(model, settings, host)
    if not verdict:
        try:
            engine, verdict = _examined(model, settings, host)
            engine.close()
        except DelegateError as error:
            verdict = Verdict(math.inf, str(error), until_s=time.time() + _REFUSAL_LASTS_S)
            remember(_key(model, settings, host), asdict(verdict))
    return replace(verdict, refusal="it runs on a software renderer") if verdict.software else verdict


def _key(model: Model, settings: InferenceConfig, host: Host) -> tuple[Any, ...]:
    files = [Path(settings.library)] if settings.library else []
    vulkan = [os.environ.get(name) for name in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES")]
    if settings.delegate == "webgpu":
        files += sorted(Path("/usr/share/vulkan/icd.d").glob("*.json"))
    return (
        "verdict",
        __version__,
        (processor(), host.driver, vulkan, load_runtime(settings.runtime).label),
        [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()],
        (model.sha256, settings.input_size),
        (settings.delegate, settings.precision, settings.threads, sorted(settings.options.items())),
    )


def _recalled(model: Model, settings: InferenceConfig, host: Host) -> Verdict | None:
    with suppress(TypeError, ValueError):
        known = Verdict(**recall(_key(model, settings, host)))
        if time.time() < known.until_s:
            return Verdict(float(known.ms), known.refusal and str(known.refusal), bool(known.software))
    return None


def _examined(model: Model, settings: InferenceConfig, host: Host) -> tuple[Engine, Verdict]:
    if BACKENDS[settings.delegate].foreign:
        what = Path(settings.library).name if settings.library else settings.delegate
        with closing(Child(what, lambda: host.progress(f"Trying {what}", None))) as child:
            child.call(trial.start, settings)
            child.call(trial.step, 0.0)
    with ExitStack() as stack:
        engine = stack.enter_context(closing(Engine(model, settings, host)))
        host.progress("Comparing with the CPU", None)
        frame = Frame.of(sample.render(0))
        result = engine.run(frame)
        if settings.delegate != "cpu":
            _refuse_disagreement(engine, result, host)
        times_ms = [result.prepare_ms + result.inference_ms]
        while len(times_ms) < 6 and (sum(times_ms) < 500 or (len(times_ms) == 1 and times_ms[0] < 3000)):
            host.progress("Comparing with the CPU", None)
            result = engine.run(frame)
            times_ms.append(result.prepare_ms + result.inference_ms)
        engine.forget()
        verdict = Verdict(min(times_ms), software=engine.software)
        remember(_key(model, settings, host), asdict(verdict))
        stack.pop_all()
    return engine, verdict


def _refuse_disagreement(engine: Engine, result: Result, host: Host) -> None:
    settings = engine.settings
    if engine.model.for_edge_tpu:  # no CPU can run it, but the dancers' true joints are known
        agreement = compare(sample.truth(0), result.poses)
        agrees, size = not agreement.missing and agreement.mean_px <= _EDGE_TPU_MEAN_PX, str(agreement)
    else:
        quantized = engine.sessions[0].stage.graph.quantized
        on_cpu = replace(settings, delegate="cpu", precision="stored" if quantized else "fp32")
        with closing(Engine(engine.model, on_cpu, host)) as reference:
            agreement = compare(reference.run(result.frame).poses, result.poses, settings.threshold)
            error = output_error(reference.outputs, engine.outputs)
        slack = _ROUNDING if quantized or settings.precision == "fp16" else 1
        same_poses = not agreement.missing and agreement.mean_px <= _MOST_MEAN_PX * slack
        agrees = (same_poses and error <= _MOST_OUTPUT_ERROR * slack) or error < _SAME_OUTPUTS
        size = f"its outputs are {error:.1%} off, and {agreement}"
    log.debug("%s against the CPU: %s", engine.label, size)
    if not agrees:
        remedy = "Leave out --precision fp16" if settings.precision == "fp16" else "Its driver may be at fault"
        raise DelegateError(
            f"The delegate ({engine.sessions[-1].label}) disagrees with the CPU: {size}.\n"
            f"{remedy}; --delegate cpu works."
        )
