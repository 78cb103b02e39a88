import click
import pytest

from posedemo.cli.commands import show
from posedemo.draw.scene import EFFECTS, HUDS, VIEWS
from posedemo.outputs.osc import LAYOUTS

# As a user of the first release stored it. It has to open in every later one.
RELEASED = """
source = "0"
kiosk = true
mirror = false
rotate = 90
effect = ["glow", "trails"]
max-fps = 15
size = "800x600"
osc = "127.0.0.1:9527"
poses = "out/poses.jsonl"
delegate-option = { variant = "2x2-64-texture" }
"""


@pytest.fixture
def parsed(tmp_path):
    def parse(content, *flags):
        (tmp_path / "show.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return show.make_context("posedemo", [*flags, "--config", str(tmp_path / "show.toml")]).params

    return parse


@pytest.mark.parametrize(
    "content",
    [RELEASED, RELEASED.replace("\n", "\r\n").encode("utf-8-sig"), RELEASED.replace("max-fps = 15", 'Max_FPS = "15"')],
    ids=["plain", "notepad", "loosely typed"],
)
def test_values_mean_what_the_flags_mean(parsed, tmp_path, content):
    expected = {
        "source": "0",
        "kiosk": True,
        "mirror": False,
        "rotate": "90",
        "effect": ("glow", "trails"),
        "max_fps": 15,
        "size": (800, 600),
        "osc": ("127.0.0.1:9527",),
        "poses": tmp_path / "out/poses.jsonl",
        "options": (("variant", "2x2-64-texture"),),
    }
    assert {name: value for name, value in parsed(content).items() if name in expected} == expected


def test_flags_win(parsed):
    options = parsed(RELEASED, "sample", "--no-kiosk", "--mirror", "--effect", "mask")
    assert [options[name] for name in ("source", "kiosk", "mirror", "effect")] == ["sample", False, True, ("mask",)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("miror = true", "no setting 'miror'. Did you mean mirror?"),
        ('view = "skelton"', "Did you mean skeleton?"),
        ('effect = ["glow", "trail"]', "Did you mean trails?"),
        ("threads = 2.5", "wrong value for threads"),
        ("threshold = nan", "wrong value for threshold"),
        ('kiosk = "maybe"', "wrong value for kiosk"),
        ("poses = true", "not true or false"),
        ("size = [640, 480]", "single value"),
        ("max-fps = 1\nmax_fps = 2", "set twice"),
        ("efect = 'glow'\nmirorr = true", "Did you mean mirror?"),
        ('mask = "masks\\tiger.png"', "backslash"),
        ("[kiosk]\nmirror = true", "heading"),
        ("[display]\nmirror = true", "heading"),
        ("view = skeleton", "line 1"),
        ("mirror = true".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_is_named(parsed, content, words):
    with pytest.raises(click.UsageError) as raised:
        parsed(content)
    assert words in raised.value.format_message()


def test_the_choices_are_those_that_exist():
    """The command line spells them out, so that --help imports nothing heavy."""
    choices = {option.name: option.type.choices for option in show.params if isinstance(option.type, click.Choice)}
    assert [choices[name] for name in ("view", "effect", "hud", "osc_layout")] == [VIEWS, EFFECTS, HUDS, tuple(LAYOUTS)]
