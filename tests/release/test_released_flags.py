"""Each command's flags and their choices, as its --help lists them."""

import re

import pytest

from tests.release.user import run

COMMON = "-h --help --model-dir --offline --log-file"
LIBRARY = "--delegate-lib --delegate-option --runtime=auto,litert,tflite"
MODEL = "--precision=auto,stored,fp32,fp16 --threads --model --input-size --max-poses --threshold"
FLAGS = {
    "": f"""{COMMON} {LIBRARY} {MODEL} --version --delegate=auto,cpu,gpu,gles,webgpu,external
        --camera-size --camera-fps --camera-format
        --wayland --x11 --headless --size --fullscreen --no-fullscreen --kiosk --no-kiosk --mirror --no-mirror
        --rotate=0,90,180,270 --view=camera,skeleton,heatmap,input --joint=cycle
        --effect=particles,trails,glow,mask --mask --hud=off,brief,full
        --frames --seconds --max-fps --smooth --config
        --poses --timing --screenshot --record --osc --osc-layout=arr,addr,xml,json --osc-normalized""",
    "bench": f"""{COMMON} {LIBRARY} {MODEL} --delegate=cpu,gpu,gles,webgpu,external
        --frames --seconds --layers --plot --json""",
    "inspect": f"{COMMON} {LIBRARY} --json",
    "doctor": f"{COMMON} {LIBRARY} --json",
    "models": COMMON,
}
MODELS = """posenet posenet-medium posenet-large movenet movenet-thunder movenet-multipose
    blazepose blazepose-lite blazepose-heavy"""


def entries(page):
    """The words of each flag's entry, by each of the names that it starts with."""
    found = {}
    for entry in re.split(r"\n(?= {1,4}-)", page)[1:]:
        names = re.findall(r"(?<![\w-])--?[a-z][\w-]*", re.split(r"\s{2,}", entry.strip())[0])
        found |= dict.fromkeys(names, frozenset(re.findall(r"\w+", entry)))
    return found


@pytest.mark.parametrize("command", FLAGS)
def test_flags_and_choices(command, tmp_path):
    listed = entries(run(tmp_path, *command.split(), "--help").stdout)
    for flag, _, choices in (word.partition("=") for word in FLAGS[command].split()):
        assert flag in listed
        assert set(re.findall(r"\w+", choices)) <= listed[flag], flag


def test_short_help_and_version(tmp_path):
    assert "--headless" in run(tmp_path, "-h").stdout
    assert re.fullmatch(r"posedemo \d+\.\d+\S*\n", run(tmp_path, "--version").stdout)


def test_models_keep_their_names(tmp_path):
    listed = run(tmp_path, "models", env={"COLUMNS": 200}).stdout
    assert set(MODELS.split()) <= set(listed.split())
    assert "movenet" in run(tmp_path, "models", "list", "movenet").stdout
