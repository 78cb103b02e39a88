"""Messages as datagrams. python-osc's builder is too slow for hundreds a frame, so it only pads the strings."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable, Sequence

from pythonosc.parsing.osc_types import IMMEDIATELY, write_date, write_string

Message = tuple[str, Sequence[int | float | str]]

_TYPE_TAGS = {int: "i", float: "f", str: "s"}
_BUNDLE = write_string("#bundle") + write_date(IMMEDIATELY)


@functools.lru_cache(maxsize=4096)
def _head(address: str, tags: str) -> bytes:
    return write_string(address) + write_string(f",{tags}")


def encoded(address: str, arguments: Sequence[int | float | str]) -> bytes:
    tags = "".join([_TYPE_TAGS[type(argument)] for argument in arguments])
    if "s" not in tags:
        return _head(address, tags) + struct.pack(f">{tags}", *arguments)
    pairs = zip(tags, arguments, strict=True)
    parts = (write_string(value) if isinstance(value, str) else struct.pack(f">{tag}", value) for tag, value in pairs)
    return _head(address, tags) + b"".join(parts)


def bundled(messages: Iterable[Message]) -> bytes:
    datagrams = [encoded(address, arguments) for address, arguments in messages]
    return _BUNDLE + b"".join([len(datagram).to_bytes(4, "big") + datagram for datagram in datagrams])
