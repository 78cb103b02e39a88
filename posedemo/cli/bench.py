"""The options of `posedemo bench`."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

import click

from posedemo.cli.options import command, refuse_misspelt_model, settings
from posedemo.config import OPTIONS, Config
from posedemo.config.backends import DELEGATES
from posedemo.config.guard import refuse_overwriting
from posedemo.config.kinds import POSITIVE, Choice, File

_OWN = ("delegate", "model")  # both repeat here
_Given = TypeVar("_Given", tuple[str, ...], str, Path, None)
(_LOG_FILE,) = settings(["log-file"])
_LOG_FILE.is_eager = True


def _not_the_log(context: click.Context, _option: click.Parameter, given: _Given) -> _Given:
    """The log is opened before the command runs, and the config's own guard does not know these inputs."""
    if isinstance(log_file := context.params.get("log_file"), Path):
        refuse_overwriting({"--log-file": log_file}, given if isinstance(given, tuple) else [given])
    return given


@command(
    click.Option(
        ["--model", "models"],
        metavar="NAME|PATH",
        multiple=True,
        callback=_not_the_log,
        help="A model's name, or any .tflite. Repeatable. Default: posenet.",
    ),
    click.Option(
        ["--source"],
        metavar="SOURCE",
        callback=_not_the_log,
        help="Your own clip, pictures or camera. Default: sample.",
    ),
    click.Option(
        ["--frames"], type=click.IntRange(1, 100_000), metavar="N", default=40, help="For each row. Default: 40."
    ),
    click.Option(
        ["--seconds"],
        type=POSITIVE,
        metavar="S",
        default=10,
        help="A slow row stops early, once it has had this long. Default: 10.",
    ),
    click.Option(
        ["--delegate", "only"], type=Choice(DELEGATES[1:]), multiple=True, help="Only this beside the CPU. Repeatable."
    ),
    click.Option(
        ["--sustain"], type=POSITIVE, metavar="SECONDS", help="Then run each delegate flat out, to see what heat does."
    ),
    click.Option(
        ["--baseline"],
        type=File(),
        metavar="FILE.json",
        callback=_not_the_log,
        help="An earlier --json, to set beside this run.",
    ),
    click.Option(
        ["--require"],
        type=Choice(DELEGATES[1:]),
        multiple=True,
        help="Exit with 1 if it fails, is wrong, or is over 10% slower than its baseline. Repeatable.",
    ),
    click.Option(["--layers"], is_flag=True, help="Time each layer of the built-in delegate."),
    click.Option(["--plot"], type=File(written=True), metavar="FILE", help="Draw a chart: PNG, SVG or PDF."),
    click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
    *settings(key for key, spec in OPTIONS.items() if spec.section == "inference" and key not in _OWN),
    _LOG_FILE,
)
def bench(
    config: Config,
    models: tuple[str, ...],
    source: str | None,
    frames: int,
    seconds: float,
    only: tuple[str, ...],
    sustain: float | None,
    baseline: Path | None,
    require: tuple[str, ...],
    layers: bool,
    plot: Path | None,
    as_json: bool,
) -> int:
    """Runs the same frames through the CPU and every delegate, and says whether the GPU is worth using."""
    from posedemo.commands.bench.measuring import Effort
    from posedemo.commands.bench.run import Order, bench

    models = tuple(dict.fromkeys(models)) or (config.inference.model,)
    for name in (*models, config.inference.follower):
        refuse_misspelt_model(name)
    effort = Effort(frames, seconds, only and only + require, layers, sustain)
    return bench(config.inference, Order(models, source, effort, baseline, require, plot, as_json))
