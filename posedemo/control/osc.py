"""`--osc-in`: messages under /posedemo, as QLab and TouchOSC send them."""

from __future__ import annotations

import logging
import math
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pythonosc.osc_message import OscMessage, ParseError

from posedemo.config.control import LONGEST_FADE_S
from posedemo.control.desk import Desk
from posedemo.errors import PosedemoError
from posedemo.remote import Act, Change, Remote, Wish

_LARGEST_BYTES, _MOST_PACKETS, _MOST_MESSAGES = 8192, 1000, 64  # the last two of a batch
_BUNDLE, _HEAD_BYTES = b"#bundle\0", 16
_MESSAGE = re.compile(rb"(/posedemo/[^\0]{1,200})\0{1,4}(?:,[ifdhsTFNr]{0,16}\0|\Z)")
_FADERS = (b"/posedemo/set/", b"/posedemo/param/", b"/posedemo/master", b"/posedemo/record")
_ADDRESSES = "go, back, scene, blackout, master, record, set/KEY and param/NAME/INPUT"
log = logging.getLogger(__name__)


class OscListener:
    def __init__(self, host: str, port: int, remote: Remote) -> None:
        try:
            family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
            self._socket = socket.socket(family, kind)
            self._socket.bind(address)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise PosedemoError(f"--osc-in cannot listen on {host}:{port}: {cause}.") from error
        log.info("%-9s %s:%d", "osc in", host, self._socket.getsockname()[1])
        self._remote, self._closed = remote, False
        self._desk = Desk("OSC in", remote, self._take)
        self._desk.start()

    def close(self) -> None:
        self._closed = True
        with suppress(OSError):  # it is not connected, but this wakes the reader all the same
            self._socket.shutdown(socket.SHUT_RD)
        self._socket.close()

    def _take(self) -> list[Wish] | None:
        packets = []
        with suppress(OSError):
            packets.append(self._socket.recv(_LARGEST_BYTES))
            while len(packets) < _MOST_PACKETS and not self._closed:
                packets.append(self._socket.recv(_LARGEST_BYTES, socket.MSG_DONTWAIT))
        if self._closed:
            return None
        wishes = []
        for message in self._newest(packets):
            try:
                parsed = OscMessage(message)
                wishes.append(wish_of(parsed.address, parsed.params, list(self._remote.state.config.control.scenes)))
            except (ParseError, UnicodeError):
                self._desk.warn("a message is damaged.")
            except ValueError as error:
                self._desk.warn(error)
        return [wish for wish in wishes if wish]

    def _newest(self, packets: Sequence[bytes]) -> list[bytes]:
        """A fader's last message stands for its others, which are never parsed. A button's all count."""
        kept: dict[object, bytes] = {}
        for number, message in zip(range(_MOST_PACKETS), _unbundled(packets), strict=False):
            if match := _MESSAGE.match(message):
                key = match[1] if match[1].startswith(_FADERS) else number
                kept.pop(key, None)
                kept[key] = message
            elif message.startswith(b"/posedemo"):
                self._desk.warn("a message is damaged, or holds something else than numbers and text.")
            else:
                address = message[:40].partition(b"\0")[0].decode(errors="replace")
                self._desk.warn(f"the address {address!r} does not begin with /posedemo/.")
        return list(kept.values())[-_MOST_MESSAGES:]


def _unbundled(packets: Sequence[bytes]) -> Iterator[bytes]:
    """python-osc's own reader never ends on a bundle that gives a negative size. Time tags are ignored."""
    stack = list(reversed(packets))
    for _ in range(2 * _MOST_PACKETS):
        if not stack:
            return
        if not (packet := stack.pop()).startswith(_BUNDLE):
            yield packet
            continue
        at, parts = _HEAD_BYTES, []
        while size := int.from_bytes(packet[at : at + 4], "big"):
            parts.append(packet[at + 4 : (at := at + 4 + size)])
        stack += reversed(parts)


def wish_of(address: str, arguments: Sequence[object], scenes: Sequence[str]) -> Wish | None:
    """None for a button's release. Raises ValueError."""
    verb, _, rest = address.removeprefix("/posedemo/").rstrip("/").partition("/")
    values = [_plain(argument) for argument in arguments if argument is not None]
    pressed = not values or values[0] not in (0, "0")
    match verb, rest:
        case "go" | "back", "":
            return (Act.GO if verb == "go" else Act.BACK) if pressed else None
        case "scene", "" if values:
            name = _scene(values[0], scenes)
            return Change({"scene": name}, _fade_s(values)) if pressed or name in scenes else None
        case "scene", name if name:
            return Change({"scene": _scene(name, scenes)}, _fade_s(values)) if pressed else None
        case "blackout", "":
            return Change({"blackout": pressed}, _fade_s(values))
        case "master", "" if values:
            return Change({"master": values[0]}, _fade_s(values))
        case "record", "":
            return Act.START_RECORDING if pressed else Act.STOP_RECORDING
        case "set" | "param", key if key:
            key = "param." * (verb == "param") + key.replace("/", ".")
            return Change({key: values[0] if len(values) == 1 else values or None})
        case "scene" | "master", "":
            raise ValueError(f"/posedemo/{verb} needs a value.")
    raise ValueError(f"there is no address {address!r}. Under /posedemo there are {_ADDRESSES}.")


def _plain(argument: object) -> object:
    """Faders send floats, of 32 bits, where a setting wants 1 or 0.3."""
    if not isinstance(argument, float):
        return argument
    if not math.isfinite(argument):
        raise ValueError(f"{argument} is not a number.")
    return int(argument) if argument.is_integer() else float(f"{argument:.6g}")


def _scene(given: object, scenes: Sequence[str]) -> str:
    """By its name, or else by its place from 1. An address cannot hold a space, so _ stands for one."""
    name = str(given)
    named = {str(place): scene for place, scene in enumerate(scenes, 1)}
    named |= {scene.replace(" ", "_"): scene for scene in scenes}
    return name if name in scenes else named.get(name, name)


def _fade_s(values: Sequence[object]) -> float | None:
    if len(values) < 2:
        return None
    if not (isinstance(fade_s := values[1], int | float) and 0 <= fade_s <= LONGEST_FADE_S):
        raise ValueError(f"the second value is a fade, of 0 to {LONGEST_FADE_S} seconds, and not {fade_s!r}.")
    return fade_s
