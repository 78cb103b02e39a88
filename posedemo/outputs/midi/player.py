"""The process that holds a MIDI port. It prints one line, and then plays the three-byte messages on its input.

One that listens writes what it hears in the same form, until its input ends.

It is a process since RtMidi spins for ever once JACK has gone, and so that notes end even when posedemo is killed.
It is run by its path, and imports nothing of ours, to start quickly.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal
import sys
import threading
import time
from functools import partial
from typing import Any

_APIS = {"LINUX_ALSA": "ALSA", "UNIX_JACK": "JACK"}
_HEARD = ("note_on", "note_off", "control_change", "program_change")
_READY = threading.Event()  # the first line is out
_STUCK_S = 3
_FLUSH_S = 0.1  # JACK sends in its next cycle


def _opened(wanted: str, listens: bool) -> tuple[Any, str]:
    """The port, and what to call it. Raises OSError."""
    import mido

    backend = mido.Backend("mido.backends.rtmidi", load=True)
    names, open_port = backend.get_output_names, backend.open_output
    if listens:
        names, open_port = backend.get_input_names, partial(backend.open_input, callback=_tell)
    ports: dict[str, list[str]] = {}
    for api in _APIS:
        with contextlib.suppress(Exception):  # RtMidi has a class of its own for each failure
            ports[api] = names(api=api)
    if not ports:
        raise OSError(
            "There is no MIDI system. Start JACK, or load ALSA's sequencer (modprobe snd-seq) and join the "
            "group audio." + " A name that ends in .mid writes a file." * (not listens)
        )
    if virtual := re.fullmatch(r"(?i)virtual(?::(.+))?", wanted):
        api, name = next(iter(ports)), virtual[1] or ("in" if listens else "out")
        return open_port(name, api=api, client_name="posedemo"), f"{_APIS[api]}: posedemo:{name}"
    api, name = _named(wanted, ports)
    return open_port(name, api=api), f"{_APIS[api]}: {name}"


def _named(wanted: str, ports: dict[str, list[str]]) -> tuple[str, str]:
    """ALSA ends a name in numbers that change from boot to boot, so a part of it will do."""
    for api, names in ports.items():
        found = [wanted] if wanted in names else [name for name in names if wanted.casefold() in name.casefold()]
        if len(found) > 1:
            raise OSError(f"{wanted!r} fits several ports: {', '.join(found)}. Give more of the name.")
        if found:
            return api, found[0]
    there = ", ".join(name for names in ports.values() for name in names) or "none"
    raise OSError(f"No MIDI port's name holds {wanted!r}. The ports are: {there}. The name virtual makes one.")


def _tell(message: Any) -> None:
    if _READY.is_set() and message.type in _HEARD:
        os.write(1, bytes(message.bytes()).ljust(3, b"\0"))


def _play(port: Any) -> None:
    import mido

    sounding: set[tuple[int, int]] = set()
    while data := sys.stdin.buffer.read(3):
        message = mido.Message.from_bytes(data)
        if message.type != "control_change":
            (sounding.add if message.type == "note_on" else sounding.discard)((message.channel, message.note))
        signal.alarm(_STUCK_S)
        port.send(message)
        signal.alarm(0)
    signal.alarm(_STUCK_S)
    for channel, note in sounding:
        port.send(mido.Message("note_off", channel=channel, note=note))
    time.sleep(_FLUSH_S)
    port.close()


def main(wanted: str, listens: bool) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # these reach all of a service or a terminal's job
        signal.signal(number, signal.SIG_IGN)
    try:
        port, label = _opened(wanted, listens)
    except ImportError as error:
        print(
            f"A MIDI port needs mido and python-rtmidi ({error}). Run it through scripts/demo, which installs them, "
            'or: apt install g++ pkg-config libasound2-dev libjack-jackd2-dev, then pip install ".[midi]"'
        )
    except Exception as error:
        print(error)
    else:
        print(f"+{label}", flush=True)
        _READY.set()
        _play(port)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2] == "in")
