"""XNNPACK, and the forms of a model that it may run faster than float32 on this processor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from posedemo.config import InferenceConfig
from posedemo.delegates.base import Host, InterpreterSession, in_form
from posedemo.graph.requantize import is_unsigned
from posedemo.networks.base import Stage
from posedemo.system.board import has_half_floats, processor_features

_SIGNED_8_BIT = {"asimd", "neon", "avx_vnni", "avx512_vnni"}
# XNNPACK takes this as leave to compute in half floats. Python's interpreter has no other way to ask.
_ALLOW_HALF = {"reduced_precision_support": b"fp16accfp16"}


class CpuSession(InterpreterSession):
    def __init__(self, stage: Stage, settings: InferenceConfig, host: Host) -> None:
        formed = in_form(stage, settings.precision)
        form = "fp32" if not formed.graph.quantized else "8-bit" if formed is stage else "signed 8-bit"
        if settings.precision == "fp16" and has_half_floats():
            formed, form = replace(formed, graph=replace(formed.graph, metadata=_ALLOW_HALF)), "fp16"
        super().__init__(formed, settings)
        kernels = "XNNPACK" if self.delegated else "TFLite's own kernels"
        self.label = f"{kernels}, {form}, {settings.threads} thread{'s' * (settings.threads > 1)}"


def rival_forms(stages: Sequence[Stage]) -> list[str]:
    """Values of --precision, the one that departs least from float32 and the file first."""
    worth_trying = {
        "fp16": has_half_floats(),
        "stored": any(stage.graph.quantized for stage in stages),
        "int8": processor_features() & _SIGNED_8_BIT and any(is_unsigned(stage.graph) for stage in stages),
    }
    return [form for form, worth in worth_trying.items() if worth]
