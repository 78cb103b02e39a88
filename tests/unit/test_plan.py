"""Planning, with no device. llvmpipe allows far more than boards do, so the limits are held here."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from posedemo.config import InferenceConfig
from posedemo.delegates.gles.plan import make_plan
from posedemo.delegates.gles.support import ARITHMETIC, POOLS, REARRANGEMENTS, declined, folded, texels
from posedemo.delegates.gles.variants import ROW_TEXELS, VARIANTS
from posedemo.gl.glsl import shader_text
from posedemo.graph import CONVOLUTIONS
from posedemo.networks.loading import load_model
from posedemo.system.resources import SHADERS
from tests.data import model
from tests.graphs import Builder, small_posenet


def taken_part(graph):
    graph = folded(graph)
    reasons = declined(graph)
    return replace(
        graph, operators=[op for index, op in enumerate(graph.operators) if index not in reasons], outputs=()
    )


def graphs_of(name):
    if name == "generated":
        return [small_posenet()]
    return [stage.graph for stage in load_model(InferenceConfig(model=model(name))).network.stages]


@pytest.mark.parametrize("name", ["generated", "posenet", "posenet-large", "movenet", "blazepose"])
def test_every_plan_stays_within_what_es_3_1_guarantees(name):
    for graph in graphs_of(name):
        assert not [index for index in declined(folded(graph)) if graph.operators[index].name in CONVOLUTIONS]
        for variant in VARIANTS.values():
            plan = make_plan(taken_part(graph), variant)
            assert variant.group <= 128
            assert ROW_TEXELS <= 2048
            assert max(plan.slot_texels) <= 2048 * ROW_TEXELS
            for step in plan.steps:
                assert max(step.groups(variant)) <= 65535
                assert 1 + len(step.sources) + (step.weights is not None) <= 4
                assert step.weights is None or len(step.weights) <= 2048 * ROW_TEXELS


@pytest.mark.parametrize("path", sorted((SHADERS / "compute").iterdir()), ids=lambda path: path.name)
def test_shaders_ask_for_no_more_than_es_3_1_guarantees(path):
    code = re.sub("//.*", "", path.read_text())
    assert path.suffix == ".glsl" or code.startswith("#version 310 es\n")
    assert not re.search(r"#extension|\bshared\b|std140", code)
    assert all(int(unit) < 4 for unit in re.findall(r"(?:binding = |READABLE\()(\d+)", code))


@pytest.mark.parametrize("name", ["generated", "blazepose"])
def test_storage_is_reused_but_never_while_it_is_needed(name):
    for graph in graphs_of(name):
        plan = make_plan(replace(taken_part(graph), outputs=graph.outputs), next(iter(VARIANTS.values())))
        holds = {plan.slots[tensor]: tensor for tensor in plan.inputs.values()}
        for step in plan.steps:
            holds[plan.slots[step.result]] = step.result
            assert all(holds[plan.slots[source]] is source for source in step.sources)
            assert plan.slot_texels[plan.slots[step.result]] >= texels(step.result)
        assert all(holds[plan.slots[tensor]] is tensor for tensor in plan.outputs.values())
        assert len(plan.slot_texels) <= min(len(plan.steps) - 3, 12)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda b: b.conv(b.input(1, 2100, 2100, 3), 4), "texture size"),
        (lambda b: b.op("RELU", [b.input(2, 4, 4, 3)], (2, 4, 4, 3)), "batch"),
        (lambda b: b.conv(b.input(1, 4, 4, 3), 2, weights=(b.input(2, 1, 1, 3), -1)), "not constant"),
        (lambda b: b.conv(b.input(1, 4, 4, 3), 2, activation=4), "fused activation"),
        (lambda b: b.binary("ADD", b.raw([1]), b.raw([2])), "int32"),
        (lambda b: b.op("Mine", [b.input(1, 4)], (1, 4), custom=b""), "custom"),
    ],
)
def test_what_it_cannot_run_is_declined_with_the_reason(build, reason):
    b = Builder()
    build(b)
    assert reason in declined(b.graph())[0]


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("variant", VARIANTS.values(), ids=list(VARIANTS))
def test_khronos_reference_compiler_accepts_every_kernel(variant, half, tmp_path):
    """Mesa lets through GLSL that a vendor's compiler may not."""
    validator = shutil.which("glslangValidator") or pytest.skip("needs glslangValidator on PATH")
    variant, b = replace(variant, half=half), Builder()
    b.conv(b.conv(b.conv(b.input(1, 9, 9, 4), 4, (3, 3)), 4, (3, 3), depthwise=True), 4)
    programs = [(step.shader, step.defines) for step in make_plan(b.graph(), variant).steps]
    operators = {"elementwise": (*ARITHMETIC, "LOGISTIC"), "pool": POOLS, "rearrange": REARRANGEMENTS}
    operators |= {"resize": ["ANY"], "transfer": ["TO_TEXTURE", "ANY"], "prepare": ["TO_BUFFER", "ANY"]}
    programs += [(shader, {name: 1}) for shader, names in operators.items() for name in names]
    assert {shader for shader, _ in programs} == {path.stem for path in SHADERS.glob("compute/*.comp")}
    for number, (shader, defines) in enumerate(programs):
        (tmp_path / f"{number}.comp").write_text(shader_text(f"compute/{shader}.comp", variant.defines | defines))
    done = subprocess.run([validator, *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
