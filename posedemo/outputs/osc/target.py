"""One receiver. Nothing about it can make a frame wait."""

from __future__ import annotations

import logging
import socket
import threading
from collections.abc import Sequence
from typing import Any

log = logging.getLogger(__name__)

_LOOKUP_EVERY_S = 5.0  # a receiver may boot later than we do, or come back under another address


class OscTarget:
    def __init__(self, host: str, port: int) -> None:
        self.looked_up = threading.Event()  # whether or not the name was found
        self._host, self._port = host, port
        self._place: tuple[socket.AddressFamily, Any] | None = None
        self._sockets: dict[socket.AddressFamily, socket.socket] = {}
        self._complaint = ""
        self._closed = threading.Event()
        threading.Thread(target=self._look_up, name="osc-lookup", daemon=True).start()

    def send(self, datagrams: Sequence[bytes]) -> None:
        """Drops what cannot be sent at once."""
        if self._place is None:
            return
        family, address = self._place
        try:
            if family not in self._sockets:
                self._sockets[family] = _open_socket(family)
            for datagram in datagrams:
                self._sockets[family].sendto(datagram, address)
        except OSError as error:
            self._complain(error)

    def close(self) -> None:
        self._closed.set()  # a lookup cannot be interrupted, so its thread is not waited for
        for opened in self._sockets.values():
            opened.close()

    def _look_up(self) -> None:
        while not self._closed.is_set():
            try:
                found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_DGRAM)
                # Most receivers listen on IPv4 alone, and `localhost` often gives ::1 first.
                family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
                self._place = family, address
            except OSError as error:
                if self._place is None:
                    self._complain(error)
            self.looked_up.set()
            self._closed.wait(_LOOKUP_EVERY_S)

    def _complain(self, error: OSError) -> None:
        if str(error) != self._complaint:
            self._complaint = str(error)
            log.warning("Cannot send OSC to %s port %d: %s. Still trying.", self._host, self._port, error.strerror)


def _open_socket(family: socket.AddressFamily) -> socket.socket:
    opened = socket.socket(family, socket.SOCK_DGRAM)
    opened.setblocking(False)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)  # `addr` sends hundreds at a time
    return opened
