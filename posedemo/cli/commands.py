"""Every command's options. What a command needs is imported when it runs, so that --help is quick."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any

import click

from posedemo import __version__
from posedemo.cli import types
from posedemo.cli.config import load_config
from posedemo.cli.guard import refuse_overwriting
from posedemo.settings import DELEGATES, PRECISIONS, RUNTIMES, Settings


class _Option(click.Option):
    def __init__(self, names: str, help: str, kind: Any = None, metavar: str | None = None, **more: Any) -> None:
        super().__init__(names.split(), type=kind, metavar=metavar, help=help, is_flag=kind is None or None, **more)
        self.group = "Options"


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                groups.setdefault(getattr(parameter, "group", "Options"), []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)


def _group(title: str, *options: _Option) -> list[click.Parameter]:
    for option in options:
        option.group = title
    return list(options)


def _command(*parameters: click.Parameter, **context: Any) -> Callable[[Callable[..., int | None]], click.Command]:
    def build(function: Callable[..., int | None]) -> click.Command:
        def callback(**options: Any) -> int | None:
            if log_file := options.get("log_file"):
                inputs = [options.get(name) for name in ("source", "model", "config", "mask", "library")]
                refuse_overwriting({"--log-file": log_file}, inputs)
                click.get_current_context().obj.copy_to(log_file)
            given = {f.name: options.pop(f.name) for f in fields(Settings) if f.name in options}
            given["options"] = dict(given.get("options", ()))
            return function(
                Settings(**{name: value for name, value in given.items() if value is not None and value is not False}),
                options,
            )

        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110, **context}
        return _Command(function.__name__, settings, callback, list(parameters), function.__doc__)

    return build


def _refuse_misspelling(word: str | None, names: Iterable[str], what: str) -> None:
    if word and word not in names and not os.path.exists(word) and (hint := types.nearest(word, names, 0.75)):
        raise click.UsageError(f"There is no {what} {word!r}.{hint}")


def _model(text: str) -> str:
    from posedemo.networks.catalogue import catalogue

    if "." not in text and "/" not in text:
        _refuse_misspelling(text, catalogue(), "model")
    return text


_FRACTION, _POSITIVE = types.Number(0, 1), types.Number(0, min_open=True)
_LIBRARY = _group(
    "Inference",
    _Option("--delegate-lib library", "Google's GPU delegate, or a plug-in delegate.", str, "PATH"),
    _Option(
        "--delegate-option options",
        "For that library. Repeatable.",
        types.key_value,
        "KEY=VALUE",
        multiple=True,
    ),
    _Option("--runtime", "auto prefers an installed tflite_runtime to LiteRT.", types.Choice(RUNTIMES)),
)
_DELEGATE = _group(
    "Inference",
    _Option(
        "--delegate",
        "auto, the default, takes the fastest that agrees with the CPU.",
        types.Choice(DELEGATES),
    ),
)
_ARITHMETIC = _group(
    "Inference",
    _Option("--precision", "stored runs the file's own integers; fp16 is for GPUs.", types.Choice(PRECISIONS)),
    _Option("--threads", "CPU threads. Default: the cores, up to 4.", click.IntRange(1, 256), "N"),
)
_FOLDER = _group(
    "Model",
    _Option("--model-dir", "Where to look for models first. Or set POSEDEMO_MODEL_DIR.", types.path, "DIR"),
    _Option("--offline", "Never download. Or set POSEDEMO_OFFLINE=1."),
)
_MODEL = _group(
    "Model",
    _Option("--model", "posenet (the default), movenet, blazepose, ..., or a file.", _model, "NAME|PATH"),
    _Option("--input-size", "Resize PoseNet or MoveNet MultiPose.", types.size_up_to(2049), "WxH"),
    _Option("--max-poses", "The most people to find. Default: 10.", click.IntRange(1, 100), "N"),
    _Option("--threshold", "The least score of a pose, and of a joint drawn. Default: 0.2.", _FRACTION, "SCORE"),
)
_CAMERA = _group(
    "Camera",
    _Option("--camera-size", "Default: 640x480, or the nearest.", types.size_up_to(16384), "WxH"),
    _Option("--camera-fps", "Default: 30, or the nearest.", _POSITIVE, "N"),
    _Option("--camera-format", "Such as MJPG or YUYV. Default: one that reaches the rate.", types.fourcc, "FOURCC"),
)
_DISPLAY = _group(
    "Display",
    _Option("--wayland", "Use Wayland. With none of these three, the environment decides."),
    _Option("--x11", "Use X11."),
    _Option("--headless", "Open no window, and process files once, as fast as possible."),
    _Option("--size", "Of the window. Default: the frame's.", types.size_up_to(8192), "WxH"),
    _Option("--fullscreen/--no-fullscreen", "Fill the screen.", default=None),
    _Option("--kiosk/--no-kiosk", "Fullscreen and mirrored, and waits for camera and display. Only Ctrl+Q quits."),
    _Option("--mirror/--no-mirror", "Show, and send over OSC, as in a mirror.", default=None),
    _Option(
        "--rotate",
        "Turn everything on screen clockwise.",
        types.Choice(("0", "90", "180", "270")),
        default="0",
    ),
    _Option(
        "--view",
        "skeleton shows no camera pixel.",
        types.Choice(("camera", "skeleton", "heatmap", "input")),
        default="camera",
    ),
    _Option("--joint", "The heatmap view's joint, such as left_wrist. Default: all.", types.joint, "NAME|cycle"),
    _Option("--effect", "Repeatable.", types.Choice(("particles", "trails", "glow", "mask")), multiple=True),
    _Option("--mask", "Your own PNG as the face mask.", types.path, "FILE"),
    _Option("--hud", "Default: full, and off in a kiosk.", types.Choice(("off", "brief", "full"))),
)
_LOG = _group("Run", _Option("--log-file", "Append our log, and what native libraries say.", types.path, "FILE"))
_RUN = _group(
    "Run",
    _Option("--frames", "Stop after this many inferred frames.", click.IntRange(1), "N"),
    _Option("--seconds", "Stop after this long.", _POSITIVE, "S"),
    _Option("--max-fps", "Take no more frames a second than this, to keep a board cool.", _POSITIVE, "N"),
    _Option("--smooth", "0 is off. Default: 0.5.", _FRACTION, "0..1"),
    _Option(
        "--config",
        "TOML with the flags' names. Flags win.",
        types.path,
        "FILE",
        is_eager=True,
        callback=load_config,
    ),
)
_OUTPUT = _group(
    "Output",
    _Option("--poses", "JSON Lines; - is standard output.", types.path, "FILE"),
    _Option("--timing", "CSV of each frame's stage times.", types.path, "FILE"),
    _Option("--screenshot", "PNG of the last frame.", types.path, "FILE"),
    _Option("--record", "MP4 of what the window shows.", types.path, "FILE"),
    _Option("--osc", "Send poses as PoseOSC does. Repeatable.", types.osc_target, "HOST:PORT", multiple=True),
    _Option("--osc-layout", "Default: arr.", types.Choice(("arr", "addr", "xml", "json")), default="arr"),
    _Option("--osc-normalized", "Send coordinates from 0 to 1."),
)
_JSON = _Option("--json as_json", "Print JSON.")


@click.version_option(__version__, message="posedemo %(version)s")
@_command(
    click.Argument(["source"], required=False),
    *(*_DELEGATE, *_LIBRARY, *_ARITHMETIC, *_MODEL, *_FOLDER, *_CAMERA, *_DISPLAY, *_RUN, *_LOG, *_OUTPUT),
    allow_extra_args=True,  # to refuse them with a better message
)
def show(settings: Settings, options: dict[str, Any]) -> int:
    """Shows real-time pose estimation. Press h in the window for the keys.

    SOURCE is a camera (0, /dev/video0, csi:0), a stream (rtsp://..., http://..., gst:PIPELINE), a video, a
    picture, a folder of pictures, a recorded .jsonl, or `sample`. With none: the first camera, else `sample`.

    \b
    Other commands, each with its own --help:
      posedemo bench           Is this board's GPU worth using?
      posedemo inspect MODEL   What is in a .tflite file, and which delegates take it?
      posedemo doctor          The page to paste into a bug report.
      posedemo models          List and fetch models.
    """
    context = click.get_current_context()
    systems = [name for name in ("wayland", "x11", "headless") if options[name]]
    typed = [name for name in systems if context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE]
    if len(typed or systems) > 1:
        raise click.UsageError("Give only one of --wayland, --x11 and --headless.")
    if context.args:
        raise click.UsageError("Give one SOURCE. For several pictures, name their folder.")
    _refuse_misspelling(options["source"], [*COMMANDS, "sample"], "command or file")
    if settings.delegate == "external" and not settings.library:
        raise click.UsageError("--delegate external needs --delegate-lib PATH.")
    if settings.delegate == "cpu" and settings.precision == "fp16":
        raise click.UsageError("--precision fp16 is for GPUs. On the CPU choose stored or fp32.")

    from posedemo.app.service import Service

    service = Service()  # before the slow imports, so that an early signal ends it cleanly too
    from posedemo.cli.assembly import run

    return run(settings, options | {"system": next(iter(typed or systems), None)}, service)


@_command(
    _Option("--frames", "For each row. Default: 40.", click.IntRange(1, 100_000), "N", default=40),
    _Option(
        "--seconds",
        "A slow row stops early, once it has had this long. Default: 10.",
        _POSITIVE,
        "S",
        default=10,
    ),
    _Option("--delegate only", "Only this beside the CPU. Repeatable.", types.Choice(DELEGATES[1:]), multiple=True),
    _Option("--layers", "Time each layer of the built-in delegate."),
    _Option("--plot", "Draw a chart: PNG, SVG or PDF.", types.path, "FILE"),
    *(_JSON, *_LIBRARY, *_ARITHMETIC, *_MODEL, *_FOLDER, *_LOG),
)
def bench(settings: Settings, options: dict[str, Any]) -> int:
    """Runs the same frames through the CPU and every delegate, and says whether the GPU is worth using."""
    from posedemo.commands.bench import bench

    refuse_overwriting({"--plot": options["plot"]}, [settings.model, settings.library])
    return bench(settings, **{name: value for name, value in options.items() if name != "log_file"})


@_command(click.Argument(["model"]), _JSON, *_LIBRARY, *_FOLDER, *_LOG)
def inspect(settings: Settings, options: dict[str, Any]) -> None:
    """Lists a .tflite file's tensors and operators, whether it loads, and what each delegate would not take."""
    from posedemo.commands.inspect import inspect

    inspect(settings, options["as_json"])


@_command(_JSON, *_LIBRARY, *_FOLDER, *_LOG)
def doctor(settings: Settings, options: dict[str, Any]) -> None:
    """Describes this machine for a bug report, with a remedy beside each fault."""
    from posedemo.commands.doctor import doctor

    doctor(settings, options["as_json"])


@_command(
    click.Argument(["action"], type=types.Choice(("list", "fetch")), default="list", required=False),
    click.Argument(["names"], nargs=-1, metavar="[NAME...]"),
    *(*_FOLDER, *_LOG),
)
def models(settings: Settings, options: dict[str, Any]) -> None:
    """Lists the models that have names, or fetches some into the cache."""
    from posedemo.commands.models import fetch_models, list_models
    from posedemo.networks.catalogue import catalogue

    for name in options["names"]:
        if name not in catalogue():
            raise click.UsageError(f"There is no model {name!r}.{types.nearest(name, catalogue())}")
    if options["action"] == "fetch":
        fetch_models(options["names"] or [settings.model], settings)
    else:
        list_models(options["names"] or list(catalogue()), settings)


COMMANDS = {"bench": bench, "inspect": inspect, "doctor": doctor, "models": models}
