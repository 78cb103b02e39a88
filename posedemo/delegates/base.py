"""This module defines Session, which runs one stage of a network on one delegate, and its TFLite base class."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from posedemo.config import InferenceConfig
from posedemo.delegates.runtime import load_runtime, runtime_errors
from posedemo.errors import DelegateError
from posedemo.frame import Frame
from posedemo.geometry import Array, Transform
from posedemo.graph import Graph
from posedemo.graph.requantize import is_unsigned, to_signed
from posedemo.graph.rewrite import to_float
from posedemo.graph.writer import tensors_in_file, write_graph
from posedemo.networks.base import Stage, has_image_input
from posedemo.networks.cell_map import CellMap
from posedemo.networks.generic import FixedInputStage
from posedemo.system.gl_queue import GlThreadQueue
from posedemo.system.model_file import ModelFile

if TYPE_CHECKING:
    from posedemo.gl.driver import Driver
    from posedemo.gl.objects import FrameTextures


@dataclass
class DelegateHost:
    """A delegate host holds what the application lends to a delegate: its GL context and a progress callback."""

    frames: FrameTextures | None = None  # This is None without a GL context.
    driver: Driver | None = None
    progress: Callable[[str, float | None], None] = lambda what, done: None
    # It passes work to the thread that holds the context.
    gl_queue: GlThreadQueue = field(default_factory=GlThreadQueue)
    watched: bool = False  # A window draws in that context too, so a long GPU run has to leave gaps for it.

    @staticmethod
    def in_current_context() -> DelegateHost:
        from posedemo.gl.driver import Driver
        from posedemo.gl.objects import FrameTextures

        driver = Driver.current()
        return DelegateHost(FrameTextures(), driver)

    def close(self) -> None:
        if self.frames:
            self.frames.close()

    def textures(self) -> FrameTextures:
        if self.frames is None:
            raise DelegateError("GPU inference needs an OpenGL ES context, and there is none.")
        return self.frames


def in_precision(stage: Stage, precision: str) -> Stage:
    """Returns the stage as stored, in signed 8-bit, or in float.

    Only a graph that is 8-bit already can be made signed.
    """
    if precision == "int8" and is_unsigned(stage.graph):
        return replace(stage, graph=to_signed(stage.graph))
    if precision in ("stored", "int8") or not stage.graph.quantized:
        return stage
    return replace(stage, graph=to_float(stage.graph))


def reads_frames(stage: Stage) -> bool:
    """Says whether the stage's only input is a picture that is cut from the frame."""
    return has_image_input(stage.graph) and not isinstance(stage, FixedInputStage)


def fill_inputs(stage: Stage, inputs: list[Array], frame: Frame, to_input: Transform) -> None:
    if isinstance(stage, FixedInputStage):
        for memory, index, values in zip(inputs, stage.graph.inputs, stage.values, strict=True):
            memory[...] = stage.graph.tensors[index].quantize(values)
    else:
        stage.fill(inputs[0][0], frame, to_input)


class Session:
    """A session runs one stage of a network on one delegate. Call prepare(), and then invoke().

    It is opened and closed on the GL context's thread. The other methods are called from a worker thread, and pass
    their GL work to the context's thread.
    """

    stage: Stage  # This is the stage in the precision that runs.
    label = ""
    renderer: str | None = None  # Only a GPU delegate has a renderer.
    software = False  # The renderer is a software rasterizer, not a GPU.
    delegated: frozenset[int] = frozenset()  # These are the indices of the delegated operators.
    reasons: Mapping[str, str] = {}  # A delegate may say why it declines an operator, by the operator's name.
    declined: Mapping[int, str] = {}  # The built-in delegate gives its reasons by the operator's index.
    tuned_options: Mapping[str, str] = {}  # These delegate options choose the same kernels again.
    partitions = 0
    batch_size = 0  # It runs up to this many crops at once. With 0, it has none of the methods for batches.
    half = False  # It really computes in half floats, whatever --precision says.

    def prepare(self, frame: Frame, to_input: Transform) -> None:
        """Fills the input tensor with the frame, warped by `to_input`."""
        raise NotImplementedError

    def input_values(self) -> Array:
        """Returns the real values that have just been put in the input tensor, with one item for each crop."""
        raise NotImplementedError

    def invoke(self) -> list[Array]:
        """Runs the graph, and returns its outputs as real values in float32."""
        raise NotImplementedError

    def invoke_into(self, outputs: Sequence[Array]) -> None:
        """Runs the graph, and writes its outputs into arrays that the caller keeps."""
        for output, values in zip(outputs, self.invoke(), strict=True):
            output[...] = values

    def prepare_batch(self, frame: Frame, crops: Sequence[Transform]) -> None:
        """Prepares several crops. `invoke_into` then fills arrays whose first axis counts them."""
        raise NotImplementedError

    def invoke_in_place(self) -> list[CellMap]:
        """Runs the prepared batch, and leaves its outputs on the device. They can be read until the next run."""
        raise NotImplementedError

    def parallel_sessions(self) -> Sequence[Session]:
        """Returns sessions that divide this one's cores, to run several crops at once.

        It is empty if that gains nothing.
        """
        return ()

    def layers(self) -> list[dict[str, Any]]:
        """Returns each layer's time, as `bench --json` gives it. Only a back end with `times_layers` has this."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


class InterpreterSession(Session):
    """This session runs TFLite's interpreter, with XNNPACK or with another delegate."""

    copies_weights = False  # Its delegate is known to copy the weights when it opens, and never to write to the model.

    def __init__(self, stage: Stage, settings: InferenceConfig, delegate: Any = None) -> None:
        self.stage = stage
        graph = stage.graph
        if stage.unread_outputs:  # A runtime may skip whatever no output needs.
            graph = replace(graph, outputs=(*graph.outputs, *stage.unread_outputs))
        self._runtime = load_runtime(settings.runtime)
        self._content = write_graph(graph)
        self._file: ModelFile | None = None
        if not graph.file:
            self._file = ModelFile.of(self._content) if self.copies_weights else None
            if self._file:
                self._content = b""
            tensors = tensors_in_file(graph, self._file.content if self._file else self._content)
            self.stage = replace(stage, graph=replace(stage.graph, tensors=tensors))
        self._interpreter = self._new_interpreter(settings.threads, [delegate] if delegate else [])
        self.delegated, self.partitions = delegated_operators(stage.graph, self._interpreter)
        self._release_weights()

    def _new_interpreter(self, threads: int, delegates: Sequence[Any] = ()) -> Any:
        return self._runtime.interpreter(self._file.path if self._file else self._content, threads, delegates)

    def _release_weights(self) -> None:
        """Lets go of the model's own weights, of which the delegate has made its copy."""
        if self._file:
            self._file.release_pages()

    def prepare(self, frame: Frame, to_input: Transform) -> None:
        fill_inputs(
            self.stage, [self._interpreter.tensor(index)() for index in self.stage.graph.inputs], frame, to_input
        )

    def input_values(self) -> Array:
        return self.stage.graph.input.dequantize(self._interpreter.get_tensor(self.stage.graph.inputs[0]))

    def invoke(self) -> list[Array]:
        with runtime_errors("Inference failed"):
            self._interpreter.invoke()
        graph = self.stage.graph
        return [graph.tensors[index].dequantize(self._interpreter.tensor(index)()) for index in graph.outputs]

    def close(self) -> None:
        self._interpreter = None
        self._content = b""
        if self._file:
            self._file.close()


def delegated_operators(graph: Graph, interpreter: Any) -> tuple[frozenset[int], int]:
    """Returns the indices of the delegated operators, and the number of partitions that they form.

    The interpreter lists only each partition's inputs and outputs, so this walks the graph back between them.
    """
    producers = {tensor: index for index, op in enumerate(graph.operators) for tensor in op.outputs}
    partitions = [node for node in interpreter._get_ops_details() if node["op_name"] == "DELEGATE"]
    delegated: set[int] = set()
    for partition in partitions:
        pending = list(partition["outputs"])
        boundary = set(partition["inputs"])
        while pending:
            tensor = pending.pop()
            if tensor not in boundary and tensor in producers and producers[tensor] not in delegated:
                delegated.add(producers[tensor])
                pending.extend(graph.operators[producers[tensor]].inputs)
    return frozenset(delegated), len(partitions)
