"""Converts a publisher's file in a child process, and trusts the result only once it has answered as the original."""

from __future__ import annotations

import importlib.util
import logging
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from posedemo.config import InferenceConfig
from posedemo.convert import INSTALL_HINT, WEIGHTS, Conversion, files_of
from posedemo.delegates.runtime import load_runtime, runtime_errors
from posedemo.errors import DelegateError, ModelError
from posedemo.geometry import Size
from posedemo.graph.reader import LARGEST_BYTES, read_graphs
from posedemo.inference.agreement import output_error
from posedemo.inference.scaling import fit_to_sample
from posedemo.networks.catalogue import Entry, Progress
from posedemo.networks.loading import recognise
from posedemo.system.child import Child

_MOST_ERROR = 1e-3  # of an output's size; rounding alone gives a hundredth of this
_LEAST_FIT = 0.2  # a network that finds the sample's dancer gets about three times this
log = logging.getLogger(__name__)


def converted(
    path: Path, pixels: str | None, settings: InferenceConfig, waiting: Callable[[], None]
) -> tuple[Conversion, float]:
    """And how far its outputs lie from the original's, as a share of their size."""
    _refuse_unreadable(path)
    if not importlib.util.find_spec("openvino"):
        raise ModelError(f"Converting needs the package openvino. {INSTALL_HINT}")
    load_runtime(settings.runtime)
    try:
        with closing(Child("The converter", waiting, path.name, "The file may be damaged.")) as child:
            conversion, error = child.call(_convert_and_compare, path, pixels, settings, compiling=True)
    except DelegateError as failure:
        raise ModelError(f"{path.name} cannot be converted. {failure}") from failure
    if error is None:
        raise ModelError(f"{path.name} gives nothing but zeros, so its conversion cannot be checked.")
    if not error <= _MOST_ERROR:
        raise ModelError(
            f"The conversion of {path.name} is refused: its outputs differ from the original's by {error:.1%}."
        )
    return conversion, error


def converted_entry(entry: Entry, path: Path, settings: InferenceConfig, progress: Progress) -> bytes:
    """The sample stands in for a hash where none is on record."""
    settings = replace(settings, model=entry.name, input_size=None)
    conversion, _ = converted(path, entry.pixels, settings, lambda: progress(f"Converting {entry.name}", None))
    network = recognise(read_graphs(conversion.content, entry.name)[:1], settings)
    if fit_to_sample(network, settings) < _LEAST_FIT:
        if not entry.sha256:
            raise ModelError(
                f"{entry.name} was downloaded and converted, but does not find the sample's dancer, so it is not "
                f"kept. Its publisher may have changed {entry.url}"
            )
        log.warning("%s is the published file, but does not find the sample's drawn dancer.", entry.name)
    return conversion.content


def _refuse_unreadable(path: Path) -> None:
    if not path.exists():
        raise ModelError(f"There is no file {path}.")
    if path.suffix.lower() not in WEIGHTS:
        raise ModelError(
            f"{path} is not a file to convert. Name an .onnx, a Paddle .pdmodel or an OpenVINO .xml; "
            "unpack an archive first."
        )
    for file in files_of(path):
        if not (file.is_file() and os.access(file, os.R_OK)):
            raise ModelError(f"Cannot read {file}." if file == path else f"{path.name} needs its weights, {file}.")
        if not 0 < file.stat().st_size <= LARGEST_BYTES:
            raise ModelError(f"{file} is {'over the limit of 1 GB' if file.stat().st_size else 'empty'}.")


def _convert_and_compare(path: Path, pixels: str | None, settings: InferenceConfig) -> tuple[Conversion, float | None]:
    from posedemo.convert.mapping import convert

    conversion = convert(path, pixels, Size(*settings.input_size) if settings.input_size else None)
    interpreter = load_runtime(settings.runtime).interpreter(conversion.content, 1)
    ours = {}
    for number, (values, _) in enumerate(conversion.answers):
        with runtime_errors("Its conversion does not run"):
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], values)
            interpreter.invoke()
        ours[number] = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
    return conversion, output_error({number: theirs for number, (_, theirs) in enumerate(conversion.answers)}, ours)
