"""How to run inference: the Inference and Model options. Plain data, which child processes get too."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

DELEGATES = ("auto", "cpu", "gpu", "gles", "webgpu", "external")
PRECISIONS = ("auto", "stored", "fp32", "fp16")
RUNTIMES = ("auto", "litert", "tflite")


def processors() -> int:
    return len(os.sched_getaffinity(0))


def _model_dir() -> Path | None:
    folder = os.environ.get("POSEDEMO_MODEL_DIR")
    return Path(folder).expanduser() if folder else None


def _offline() -> bool:
    return os.environ.get("POSEDEMO_OFFLINE", "").lower() not in ("", "0", "false", "no", "off")


@dataclass(frozen=True)
class Settings:
    delegate: str = "auto"
    library: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    precision: str = "auto"
    threads: int = min(processors(), 4)  # beyond four, a board's slow cores hold up its fast ones
    runtime: str = "auto"
    model: str = "posenet"
    model_dir: Path | None = field(default_factory=_model_dir)
    offline: bool = field(default_factory=_offline)
    input_size: tuple[int, int] | None = None
    max_poses: int = 10
    threshold: float = 0.2
