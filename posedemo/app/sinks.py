"""The outputs in use. One that fails is dropped with a warning, and the show goes on."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from posedemo.errors import OutputError
from posedemo.geometry import Array
from posedemo.outputs import PictureSink, Sink
from posedemo.outputs.record import Recorder
from posedemo.update import Update

log = logging.getLogger(__name__)


class Sinks:
    def __init__(self) -> None:
        self.failed = False
        self.updates: list[Sink] = []
        self.pictures: list[PictureSink] = []

    @property
    def recorder(self) -> Recorder | None:
        return next((sink for sink in self.pictures if isinstance(sink, Recorder)), None)

    def watchers(self) -> list[PictureSink]:
        return [sink for sink in self.pictures if sink.wants()]

    def write(self, update: Update) -> None:
        for sink in self.updates:
            with self.guarded(sink):
                sink.write(update)

    def write_picture(self, watchers: list[PictureSink], picture: Array, time_s: float) -> None:
        for sink in watchers:
            with self.guarded(sink):
                sink.write(picture, time_s)

    def remove(self, sink: Sink | PictureSink) -> None:
        self.updates = [other for other in self.updates if other is not sink]
        self.pictures = [other for other in self.pictures if other is not sink]
        with self.guarded():
            sink.close()

    def close(self) -> None:
        sinks: list[Sink | PictureSink] = [*self.updates, *self.pictures]
        for sink in sinks:
            self.remove(sink)

    @contextmanager
    def guarded(self, sink: Sink | PictureSink | None = None) -> Iterator[None]:
        try:
            yield
        except OutputError as error:
            self.failed = True
            log.warning("%s That output stops here.", error)
            if sink:
                self.remove(sink)
