"""The options of `posedemo bench`."""

from __future__ import annotations

from pathlib import Path

import click

from posedemo.cli.options import command, refuse_misspelt_model, settings
from posedemo.config import OPTIONS, Config
from posedemo.config.backends import DELEGATES
from posedemo.config.guard import refuse_overwriting
from posedemo.config.kinds import POSITIVE, Choice, File


@command(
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
    click.Option(["--layers"], is_flag=True, help="Time each layer of the built-in delegate."),
    click.Option(["--plot"], type=File(written=True), metavar="FILE", help="Draw a chart: PNG, SVG or PDF."),
    click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
    *settings(
        [*(key for key, spec in OPTIONS.items() if spec.section == "inference" and key != "delegate"), "log-file"]
    ),
)
def bench(
    config: Config, frames: int, seconds: float, only: tuple[str, ...], layers: bool, plot: Path | None, as_json: bool
) -> int:
    """Runs the same frames through the CPU and every delegate, and says whether the GPU is worth using."""
    from posedemo.commands.bench import bench

    refuse_misspelt_model(config.inference.model)
    refuse_overwriting({"--plot": plot}, [config.inference.model, config.inference.library])
    return bench(config.inference, frames, seconds, only, layers, plot, as_json)
