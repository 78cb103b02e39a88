"""Messages as datagrams. python-osc's builder is too slow for hundreds a frame, so it only pads the strings."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Iterable, Mapping, Sequence

from pythonosc.parsing.osc_types import IMMEDIATELY, write_date, write_string

Message = tuple[str, Sequence[int | float | str]]

_TYPE_TAGS: dict[type, str] = {int: "i", float: "f", str: "s"}
_BUNDLE = write_string("#bundle") + write_date(IMMEDIATELY)


@functools.lru_cache(maxsize=4096)
def _head(address: str, tags: str) -> bytes:
    return write_string(address) + write_string(f",{tags}")


def _tags(arguments: Iterable[object]) -> str:
    return "".join([_TYPE_TAGS[type(argument)] for argument in arguments])


def encoded(address: str, arguments: Sequence[int | float | str]) -> bytes:
    tags = _tags(arguments)
    if "s" not in tags:
        return _head(address, tags) + struct.pack(f">{tags}", *arguments)
    pairs = zip(tags, arguments, strict=True)
    parts = (write_string(value) if isinstance(value, str) else struct.pack(f">{tag}", value) for tag, value in pairs)
    return _head(address, tags) + b"".join(parts)


@functools.lru_cache(maxsize=256)
def _bundle_shape(prefix: str, names: tuple[str, ...], tags: str) -> tuple[struct.Struct, list[bytes]]:
    """Each message's head, with its size before it, and how heads and values alternate."""
    heads = [_head(prefix + name, tag) for name, tag in zip(names, tags, strict=True)]
    shape = "".join(f"{len(head) + 4}s{tag}" for head, tag in zip(heads, tags, strict=True))
    return struct.Struct(f">{shape}"), [(len(head) + 4).to_bytes(4, "big") + head for head in heads]


def bundled_values(prefix: str, values: Mapping[str, int | float]) -> bytes:
    """A bundle that sends each value to `prefix` and its name."""
    shape, heads = _bundle_shape(prefix, tuple(values), _tags(values.values()))
    return _BUNDLE + shape.pack(*itertools.chain.from_iterable(zip(heads, values.values(), strict=True)))


def bundled(messages: Iterable[Message]) -> bytes:
    datagrams = [encoded(address, arguments) for address, arguments in messages]
    return _BUNDLE + b"".join([len(datagram).to_bytes(4, "big") + datagram for datagram in datagrams])
