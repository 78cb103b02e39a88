"""Keys, signals, gestures, the web page, OSC and MIDI all put their wishes in the one inbox."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from posedemo.remote import Act, Reply, State, Wish
from posedemo.system.clock import Clock
from posedemo.system.service import Stop

Sender = Literal["key", "signal", "afar"]


@dataclass(frozen=True)
class Letter:
    wish: Wish
    sender: Sender
    reply: Reply = field(default_factory=Reply)

    @property
    def at_the_keys(self) -> bool:
        """Whether its answer belongs on a window with no HUD. A cue's does not, as an audience is watching."""
        return self.sender == "key" and self.wish not in (Act.GO, Act.BACK)


class Inbox:
    """The Remote. Any thread may put, quit or wake. The loop's thread waits, takes, and sets `state`."""

    def __init__(self, state: State, clock: Clock | None = None) -> None:
        self.state, self.clock = state, clock or Clock()
        self.error: Exception | None = None  # that made it quit
        self._quitting = False  # jumps the queue, since it has to work while something loads
        self._letters: deque[Letter] = deque()
        self._bell = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)

    def put(self, wish: Wish, sender: Sender = "afar") -> Reply:
        letter = Letter(wish, sender)
        letter.reply.set_running_or_notify_cancel()  # whoever stops waiting for it cannot call it back
        self._letters.append(letter)
        self.wake()
        return letter.reply

    def quit(self, error: Exception | None = None) -> None:
        if not self._quitting:
            self.error, self._quitting = error, True
        self.wake()

    def wake(self) -> None:
        os.eventfd_write(self._bell, 1)

    def check(self) -> None:
        if self._quitting:
            raise Stop

    def take(self) -> Iterator[Letter]:
        """Only those that are there now, so that no sender can keep the loop from its frames."""
        for _ in range(len(self._letters)):
            yield self._letters.popleft()

    def wait(self, until_s: float, window: int | None) -> bool:
        """The loop's one wait. Returns whether the window has news."""
        readable = self.clock.wait([self._bell] if window is None else [self._bell, window], until_s)
        if self._bell in readable:
            os.eventfd_read(self._bell)
        return window in readable
