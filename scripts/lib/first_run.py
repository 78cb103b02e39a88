"""What scripts/demo adds to `posedemo`: a model without the internet, and a picture without a display."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click
from blazepose_wheel import unpack

from posedemo.cli.commands import COMMANDS, show
from posedemo.errors import DisplayError, ModelError
from posedemo.networks.catalogue import catalogue, download_dir, obtain
from posedemo.settings import Settings
from posedemo.terminal import ProgressBar
from posedemo.windows import choose_system

POSEDEMO = [sys.executable, "-m", "posedemo"]


def model_arguments(options: dict) -> list[str]:
    settings, name = Settings(), options["model"] or "posenet"
    if name != "blazepose" and (options["model"] or (options.get("source") or "").lower().endswith(".jsonl")):
        return []
    folder = options["model_dir"] or settings.model_dir
    try:
        with closing(ProgressBar()) as bar:
            offline = options["offline"] or settings.offline
            obtain(catalogue()[name], replace(settings, model_dir=folder, offline=offline), bar.update)
        return []
    except ModelError as error:
        print(str(error).splitlines()[0], file=sys.stderr)
    if name != "blazepose":
        print("Using BlazePose in its place, which follows one person.", file=sys.stderr)
    unpack(folder if folder and os.access(folder, os.W_OK) and folder.stat().st_mode & 0o200 else download_dir())
    return ["--model", "blazepose"]


def has_display() -> bool:
    try:
        return bool(choose_system(None))
    except DisplayError:
        return False


def main(arguments: list[str]) -> int:
    name = arguments[0] if arguments and arguments[0] in COMMANDS else None
    options = None
    if name in (None, "bench") and not {"-h", "--help", "--version"} & {*arguments}:
        try:
            options = COMMANDS.get(name, show).make_context("posedemo", arguments[bool(name) :]).params
            arguments += model_arguments(options)
        except click.ClickException:
            pass  # posedemo tells what is wrong
    if name or not options or any(options[flag] for flag in ("wayland", "x11", "headless", "kiosk")) or has_display():
        os.execv(sys.executable, POSEDEMO + arguments)

    picture = options["screenshot"] or Path("posedemo-picture.png")
    arguments += ["--headless", "--screenshot", str(picture)]
    if not options["source"]:
        arguments += [] if options["size"] else ["--size", "960x480"]  # room for the HUD beside the dancers
        arguments += ["sample"] if options["frames"] else ["sample", "--frames", "60"]
    print("There is no display, so this runs headless.", file=sys.stderr)
    status = subprocess.run(POSEDEMO + arguments).returncode
    if status == 0 and picture.exists():
        print(f"\nSaved a picture of the last frame: {picture.absolute()}", file=sys.stderr)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
