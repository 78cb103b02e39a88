"""Any plug-in delegate: NXP VX, Arm NN, Mesa Teflon, Edge TPU."""

from __future__ import annotations

from pathlib import Path

from posedemo.delegates.base import Host, InterpreterSession, Settings, in_form
from posedemo.delegates.runtime import load_runtime, runtime_errors
from posedemo.networks.base import Stage


class ExternalSession(InterpreterSession):
    def __init__(self, stage: Stage, settings: Settings, host: Host) -> None:
        assert settings.library
        with runtime_errors(f"Cannot load the delegate {settings.library}"):
            delegate = load_runtime(settings.runtime).api.load_delegate(settings.library, settings.options)
        # Most of them drive NPUs, which want the integers.
        super().__init__(
            in_form(stage, "stored" if settings.precision == "auto" else settings.precision),
            settings,
            delegate,
        )
        self.label = Path(settings.library).name
