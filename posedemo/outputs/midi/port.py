"""A port of ALSA's sequencer or of JACK, which player.py holds. Nothing about it can make a frame wait."""

from __future__ import annotations

import contextlib
import logging
import os
import select
import subprocess
import sys
from collections.abc import Sequence

from posedemo.errors import OutputError
from posedemo.outputs.midi import player

log = logging.getLogger(__name__)

_OPENS_WITHIN_S, _CLOSES_WITHIN_S = 15.0, 2.0
_MOST_MESSAGES = 256


class MidiPort:
    def __init__(self, wanted: str, listens: bool = False) -> None:
        self._wanted = wanted
        command = [sys.executable, "-X", "utf8", player.__file__, wanted, "in" if listens else "out"]
        # libasound and libjack print many lines about each system that is not there.
        self._player = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert self._player.stdin and self._player.stdout
        self._pipe = self._player.stdin
        os.set_blocking(self._pipe.fileno(), False)
        self._heard = self._player.stdout
        answered = select.select([self._heard], [], [], _OPENS_WITHIN_S)[0]
        answer = self._heard.readline().decode(errors="replace").strip() if answered else ""
        if not answer.startswith("+"):
            self.close()
            raise OutputError(answer or f"Cannot open the MIDI port {wanted}: ALSA or JACK does not answer.")
        log.info("%-9s %s", "midi in" if listens else "midi", answer[1:])

    def send(self, messages: Sequence[bytes], time_s: float) -> None:
        data = b"".join(messages)
        with contextlib.suppress(OSError):
            if not data or os.write(self._pipe.fileno(), data) == len(data):
                return
        raise OutputError(f"The MIDI port {self._wanted} takes no more messages. Has JACK stopped?")

    def receive(self) -> list[bytes]:
        """Waits for messages. There are none once the port has closed."""
        with contextlib.suppress(OSError, ValueError):
            data = self._heard.read(3 * _MOST_MESSAGES)
            return [data[at : at + 3] for at in range(0, len(data), 3)]
        return []

    def close(self) -> None:
        """The player then ends the notes that sound."""
        self._pipe.close()
        try:
            self._player.wait(_CLOSES_WITHIN_S)
        except subprocess.TimeoutExpired:
            self._player.kill()
            self._player.wait()
        self._heard.close()
