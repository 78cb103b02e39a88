"""A port of ALSA's sequencer or of JACK."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Sequence

from posedemo.errors import OutputError

log = logging.getLogger(__name__)

_APIS = {"LINUX_ALSA": "ALSA", "UNIX_JACK": "JACK"}


class MidiPort:
    def __init__(self, wanted: str) -> None:
        try:
            import mido

            backend = mido.Backend("mido.backends.rtmidi", load=True)
        except ImportError as error:
            raise OutputError(f'A MIDI port needs mido ({error}). Install it: pip install ".[midi]"') from error
        self._message = mido.Message.from_bytes
        ports: dict[str, list[str]] = {}
        for api in _APIS:
            if api != "LINUX_ALSA" or os.path.exists("/dev/snd/seq"):  # libasound would print its own complaint
                try:
                    ports[api] = backend.get_output_names(api=api)
                except (OSError, ValueError, SystemError) as error:
                    log.debug("No MIDI through %s: %s", _APIS[api], error)
        if not ports:
            raise OutputError(
                "There is no MIDI system. Start JACK, or load ALSA's sequencer (modprobe snd-seq) and join the "
                "group audio. A name that ends in .mid writes a file."
            )
        if virtual := re.fullmatch(r"(?i)virtual(?::(.+))?", wanted):
            api, name = next(iter(ports)), virtual[1] or "out"
        else:
            api, name = _named(wanted, ports)
        try:
            self._port = backend.open_output(name, api=api, client_name="posedemo" if virtual else None)
        except (OSError, SystemError) as error:
            raise OutputError(f"Cannot open the MIDI port {name}: {error}") from error
        log.info("%-9s %s: %s", "midi", _APIS[api], f"posedemo:{name}" if virtual else name)

    def send(self, messages: Sequence[bytes], time_s: float, closing: Sequence[bytes]) -> None:
        try:
            for message in messages:
                self._port.send(self._message(message))
        except (OSError, SystemError) as error:
            raise OutputError(f"Cannot send MIDI to {self._port.name}: {error}.") from error

    def close(self) -> None:
        self._port.close()


def _named(wanted: str, ports: dict[str, list[str]]) -> tuple[str, str]:
    """ALSA ends a name in numbers that change from boot to boot, so a part of it will do."""
    for api, names in ports.items():
        found = [name for name in names if wanted.casefold() in name.casefold()]
        if wanted in names or len(found) == 1:
            return api, wanted if wanted in names else found[0]
        if found:
            raise OutputError(f"--midi {wanted} fits several ports: {', '.join(found)}. Give more of the name.")
    there = ", ".join(name for names in ports.values() for name in names) or "none"
    raise OutputError(f"No MIDI port's name holds {wanted!r}. The ports are: {there}. --midi virtual makes one.")
