"""This module is `posedemo inspect`, which shows what a .tflite file holds and what each delegate declines."""

from __future__ import annotations

import hashlib
import importlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import TypedDict

from posedemo.config import InferenceConfig
from posedemo.config.backends import BACKENDS, CPU
from posedemo.delegates.base import DelegateHost, in_precision
from posedemo.errors import ModelError, PosedemoError
from posedemo.graph import NPUS, Graph, Tensor
from posedemo.graph.reader import graphs_in, read_file
from posedemo.graph.rewrite import without_operators
from posedemo.graph.writer import write_graph
from posedemo.inference.selection import trial
from posedemo.inference.selection.delegate import PLUG_IN, candidates, flags_for
from posedemo.networks.base import Stage
from posedemo.networks.loading import model_paths
from posedemo.system.child import ChildProcess
from posedemo.system.names import printable
from posedemo.system.terminal import ProgressBar, console, safe_text, table

_UNRESOLVED = "an unresolved custom operator"
_MAX_LISTED_NODES = 5  # If a delegate declines more nodes than this, only their kinds are printed.


class ScalesReport(TypedDict):
    """These are a tensor's quantization parameters."""

    scale: list[float]
    zero_point: list[int]


class TensorReport(TypedDict):
    """This describes one input or output tensor."""

    name: str
    shape: list[int]
    dtype: str
    quantization: ScalesReport | None


class DeclinedNode(TypedDict):
    """This is a node that a delegate leaves to the CPU, with the reason."""

    index: int
    operator: str
    tensor: str
    reason: str


class DelegateReport(TypedDict):
    """This lists the nodes that one delegate declines, or the error that stopped it."""

    error: str | None
    declined: list[DeclinedNode]


class Inspection(TypedDict):
    """This is what `posedemo inspect --json` reports of one .tflite file."""

    file: str
    bytes: int
    sha256: str
    subgraphs: int
    inputs: list[TensorReport]
    outputs: list[TensorReport]
    nodes: int
    operators: dict[str, int]
    runtime: str | None
    loads: bool
    load_error: str | None
    unresolved_custom_operators: list[str]
    delegates: dict[str, DelegateReport]


class Inspections(TypedDict):
    """This is what `posedemo inspect --json` reports of a model that has several files."""

    models: list[Inspection]


InspectReport = Inspection | Inspections


def inspect(settings: InferenceConfig, as_json: bool) -> None:
    models = [(path, graphs) for path in model_paths(settings) for graphs in graphs_in(read_file(path), str(path))]
    with closing(ProgressBar()) as bar:
        delegates = candidates(settings, DelegateHost(progress=bar.update))
        reports = [_report(str(path), graphs, delegates, bar) for path, graphs in models]
    if as_json:
        print(json.dumps(reports[0] if len(reports) == 1 else Inspections(models=reports), indent=2))
        return
    for report in reports:
        _print(report)


def _report(name: str, graphs: list[Graph], delegates: dict[str, InferenceConfig], bar: ProgressBar) -> Inspection:
    content = write_graph(graphs[0])
    on_cpu = delegates[CPU]
    form = "stored" if on_cpu.precision == "auto" or graphs[0].npu else on_cpu.precision
    graph = in_precision(Stage(graphs[0], 0, 1), form).graph
    graphs = [graph, *graphs[1:]]
    static = {
        delegate: _static_support(graph, name, support)
        for delegate in delegates
        if (support := BACKENDS[delegate].support)
    }

    bar.update("Loading it", None)
    runtime = None
    failure = None
    unresolved = list[str]()
    with closing(ChildProcess("The runtime")) as child:
        try:
            runtime, unresolved = child.call(trial.unresolved_operators, graphs, on_cpu)
            child.call(trial.probe_delegated_operators, graph, replace(on_cpu, precision="stored"))
        except PosedemoError as error:
            failure = safe_text(str(error))
    results = {}
    for delegate, settings in delegates.items():
        bar.update(f"Asking {delegate}", None)
        results[delegate] = static.get(delegate) or _probe_delegate(graph, settings, unresolved)
    return {
        "file": name,
        "bytes": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
        "subgraphs": len(graphs),
        "inputs": [_tensor(graph.tensors[index]) for index in graph.inputs],
        "outputs": [_tensor(graph.tensors[index]) for index in graph.outputs],
        "nodes": len(graph.operators),
        "operators": dict(Counter(op.name for each in graphs for op in each.operators).most_common()),
        "runtime": runtime,
        "loads": failure is None,
        "load_error": failure,
        "unresolved_custom_operators": unresolved,
        "delegates": results,
    }


def _static_support(graph: Graph, name: str, module: str) -> DelegateReport:
    """Asks a delegate's own support module which operators it declines, with no device."""
    support = importlib.import_module(f"posedemo.delegates.{module}")
    try:
        return {"error": None, "declined": _nodes(graph, support.declined(support.folded(graph)))}
    except (LookupError, ValueError) as error:
        raise ModelError(f"{name} is damaged: an operator does not fit its tensors or lacks its options.") from error


def _probe_delegate(graph: Graph, settings: InferenceConfig, unresolved: list[str]) -> DelegateReport:
    """Loads the delegate to see which operators it declines.

    Operators that would stop it from loading are cut first.
    """
    npu_operators = set(NPUS) if settings.delegate == PLUG_IN else set()
    reasons = {
        index: _UNRESOLVED for index, op in enumerate(graph.operators) if op.name in {*unresolved} - npu_operators
    }
    kept = [index for index in range(len(graph.operators)) if index not in reasons]
    delegated = frozenset[int]()
    failure = None
    stated: Mapping[str, str] = {}
    with closing(trial.trial_process(settings.delegate, settings)) as child:
        try:
            if kept:
                delegated, stated = child.call(
                    trial.probe_delegated_operators,
                    without_operators(graph, reasons),
                    replace(settings, precision="stored"),
                )
        except PosedemoError as error:
            failure = safe_text(str(error))
    default_reason = (
        "XNNPACK leaves it to TFLite's own kernel" if settings.delegate == CPU else "the delegate gave no reason"
    )
    for number, index in enumerate(kept):
        name = graph.operators[index].name
        if number not in delegated and not failure:
            reasons[index] = stated.get(name, default_reason)
    return {"error": failure, "declined": _nodes(graph, reasons)}


def _nodes(graph: Graph, reasons: dict[int, str]) -> list[DeclinedNode]:
    return [
        {
            "index": index,
            "operator": (op := graph.operators[index]).name,
            "tensor": graph.tensors[op.outputs[0]].name if op.outputs else "",
            "reason": reason,
        }
        for index, reason in sorted(reasons.items())
    ]


def _tensor(tensor: Tensor) -> TensorReport:
    q = tensor.quantization
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "dtype": tensor.dtype,
        "quantization": {"scale": q.scale.tolist(), "zero_point": q.zero.tolist()} if q else None,
    }


def _tensor_rows(role: str, tensors: list[TensorReport]) -> Iterable[tuple[str, ...]]:
    for tensor in tensors:
        q = tensor["quantization"]
        scales = q and (
            f"scale {q['scale'][0]:.6g}, zero {q['zero_point'][0]}" if len(q["scale"]) == 1 else "per channel"
        )
        yield role, tensor["name"], str(list(tensor["shape"])), tensor["dtype"], scales or "-"


def _print(report: Inspection) -> None:
    out = console()
    out.print(f"{printable(report['file'])}, {report['bytes']:,} bytes", style="bold")
    out.print(f"SHA-256 {report['sha256']}\n")
    tensors = [*_tensor_rows("input", report["inputs"]), *_tensor_rows("output", report["outputs"])]
    out.print(table(("", "name", "shape", "type", "quantization"), tensors), "")
    out.print("Operators: " + ", ".join(f"{count} {name}" for name, count in report["operators"].items()), "\n")
    out.print(f"Loads on {report['runtime']}." if report["loads"] else f"Does not load. {report['load_error']}")
    if unresolved := report["unresolved_custom_operators"]:
        out.print(f"Unresolved custom operators: {', '.join(unresolved)}")
        if unresolved == ["PosenetDecoderOp"]:
            out.print("posedemo runs it all the same: it drops that operator and decodes the poses itself.")
        for npu in (NPUS[name] for name in unresolved if name in NPUS):
            out.print(f"It is compiled for {npu.name}: use {flags_for(npu)}")
    out.print()
    for name, result in report["delegates"].items():
        nodes = result["declined"]
        summary = result["error"] or f"takes {report['nodes'] - len(nodes)} of {report['nodes']} nodes"
        out.print(f"{name}: {summary}", style="bold")
        for reason, count in Counter(node["reason"] for node in nodes).most_common():
            kinds = dict.fromkeys(node["operator"] for node in nodes if node["reason"] == reason)
            out.print(f"  {count} left, {reason}: {', '.join(kinds)}")
        if 0 < len(nodes) <= _MAX_LISTED_NODES:
            rows = ((str(node["index"]), node["operator"], node["tensor"], node["reason"]) for node in nodes)
            out.print("", table(("node", "operator", "tensor", f"why {name} leaves it"), rows, (0,)), "")
    if any(len(result["declined"]) > _MAX_LISTED_NODES for result in report["delegates"].values()):
        out.print("\n--json lists every node that a delegate leaves.")
