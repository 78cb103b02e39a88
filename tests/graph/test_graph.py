import random
from collections import Counter

import numpy as np
import pytest
import tflite
from hypothesis import given
from hypothesis import strategies as st

from posedemo.errors import ModelError
from posedemo.geometry import Size
from posedemo.graph.reader import read_file, read_graphs
from posedemo.graph.rewrite import resized, to_float, with_dead_end_outputs, with_outputs, with_plain_constants
from posedemo.graph.writer import write_graph
from tests.graphs import Builder, random_inputs, run, small_posenet

CONTENT = write_graph(small_posenet("int8"))


def test_a_graph_read_and_written_again_gives_the_same_answers():
    (graph,) = read_graphs(CONTENT, "model")
    part = with_outputs(graph, graph.outputs[1:2])
    assert len(part.operators) == 5
    np.testing.assert_array_equal(run(part, random_inputs(part))[0], run(graph, random_inputs(graph))[1])


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_the_float_form_brings_back_the_relu6_that_the_range_implied(dtype):
    b = Builder(dtype)
    b.conv(b.conv(b.input(1, 6, 6, 8), 8, (3, 3), span=(0, 6)), 4)
    stored, inputs = b.graph(), random_inputs(b.graph())
    floating = to_float(stored)
    assert not floating.quantized
    np.testing.assert_allclose(run(floating, [stored.input.dequantize(inputs[0])]), run(stored, inputs), atol=0.06)


def test_resizing_gives_the_shapes_that_the_runtime_works_out():
    graph = resized(small_posenet(), Size(161, 33))
    shapes = [output.shape for output in run(graph, random_inputs(graph))]
    assert shapes == [graph.tensors[index].shape for index in graph.outputs]
    assert shapes[0] == (1, 3, 11, 17)


def pyramid(factor):
    b = Builder()
    fine = b.conv(b.input(1, 24, 24, 3), 4)
    coarse = b.conv(fine, 4, (3, 3), (factor, factor))
    options = {"AlignCorners": False, "HalfPixelCenters": True}
    enlarged = b.op("RESIZE_BILINEAR", [coarse, b.raw([24, 24])], b.shape(fine), "ResizeBilinearOptions", **options)
    b.binary("ADD", fine, enlarged)
    return b.graph()


def test_a_feature_pyramid_is_resized_at_every_level():
    graph = resized(pyramid(2), Size(12, 20))
    (output,) = run(graph, random_inputs(graph))
    assert output.shape == graph.tensors[graph.outputs[0]].shape == (1, 20, 12, 4)


@pytest.mark.parametrize(("factor", "side", "operator"), [(2, 13, "ADD"), (3, 12, "RESIZE_BILINEAR")])
def test_a_size_at_which_a_pyramids_levels_would_not_meet_is_refused(factor, side, operator):
    with pytest.raises(ModelError, match=f"fixed by its {operator}"):
        resized(pyramid(factor), Size(side, side))


@given(st.integers(0, len(CONTENT) - 40))
def test_a_cut_file_is_refused(length):
    with pytest.raises(ModelError, match=r"empty|not a TFLite model|cut short"):
        read_graphs(CONTENT[:length], "model")


def sparse_graph():
    b = Builder()
    x = b.pad(b.input(1, 6, 8, 3), (0, 0), (1, 1), (1, 1), (0, 0))
    b.conv(x, 4, weights=(b.sparse_half(np.ones((4, 1, 1, 3)), 3), b.raw(np.ones(4), "float32")))
    return b.graph()


@pytest.mark.parametrize("whole", [small_posenet("int8"), sparse_graph()], ids=["int8", "sparse"])
def test_a_damaged_file_is_rewritten_or_refused_but_raises_nothing_else(whole):
    content, chance, outcomes = write_graph(whole), random.Random(0), Counter()
    structure = np.ones(len(content), bool)
    for weights in (tensor.data.tobytes() for tensor in whole.tensors if tensor.data is not None):
        structure[content.find(weights) :][: len(weights) * (len(weights) > 64)] = False
    for _ in range(100):
        damaged = bytearray(content)
        for at in chance.choices(np.flatnonzero(structure), k=2):
            damaged[at] = chance.choice([0, 255, damaged[at] ^ 1 << chance.randrange(8)])
        try:
            graph = read_graphs(bytes(damaged), "model")[0]
            with np.errstate(all="ignore"):
                graph = to_float(resized(graph, Size(33, 17)) if graph.inputs else graph)
                outcomes[write_graph(with_dead_end_outputs(with_plain_constants(graph)))[4:8]] += 1
        except ModelError:
            outcomes["refused"] += 1
    assert min(outcomes[b"TFL3"], outcomes["refused"]) > 10


def test_a_tensor_of_an_unknown_type_can_be_listed_but_not_rewritten(monkeypatch):
    graph = small_posenet()
    with monkeypatch.context() as patch:
        patch.setattr(tflite.TensorType, "FLOAT32", 99)
        (graph,) = read_graphs(write_graph(graph), "model")
    assert graph.input.dtype == "type 99"
    with pytest.raises(ModelError, match="unknown type 99"):
        write_graph(with_outputs(graph, graph.outputs))


def test_a_file_over_a_gigabyte_is_refused_unread(tmp_path):
    with open(path := tmp_path / "huge.tflite", "wb") as file:
        file.truncate(40 * 10**9)
    with pytest.raises(ModelError, match="limit for a model is 1 GB"):
        read_file(path)
