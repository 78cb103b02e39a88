import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from posedemo.errors import ModelError
from posedemo.geometry import Size
from posedemo.graph.reader import read_file, read_graphs
from posedemo.graph.rewrite import resized, to_float, with_outputs
from posedemo.graph.writer import write_graph
from tests.graphs import Builder, random_inputs, run, small_posenet

pytestmark = pytest.mark.inference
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
    np.testing.assert_allclose(run(floating, [stored.input.real(inputs[0])]), run(stored, inputs), atol=0.06)


def test_resizing_gives_the_shapes_that_the_runtime_works_out():
    graph = resized(small_posenet(), Size(161, 33))
    shapes = [output.shape for output in run(graph, random_inputs(graph))]
    assert shapes == [graph.tensors[index].shape for index in graph.outputs]
    assert shapes[0] == (1, 3, 11, 17)


@given(st.integers(0, len(CONTENT) - 40))
def test_a_cut_file_is_refused(length):
    with pytest.raises(ModelError, match=r"empty|not a TFLite model|cut short"):
        read_graphs(CONTENT[:length], "model")


@given(st.lists(st.tuples(st.integers(8, 600), st.integers(0, 255)), min_size=1, max_size=8))
def test_a_damaged_file_is_read_or_refused_but_raises_nothing_else(damage):
    content = bytearray(CONTENT)
    for at, value in damage:
        content[at] = value
    try:
        assert read_graphs(bytes(content), "model")
    except ModelError as error:
        assert "damaged" in str(error)


def test_a_file_over_a_gigabyte_is_refused_unread(tmp_path):
    with open(path := tmp_path / "huge.tflite", "wb") as file:
        file.truncate(40 * 10**9)
    with pytest.raises(ModelError, match="limit for a model is 1 GB"):
        read_file(path)
