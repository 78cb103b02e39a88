"""Whatever wants a change, be it a key, a signal, a gesture or the web page, puts a command in the one inbox."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from enum import Enum, auto

from posedemo.config import Values
from posedemo.system.clock import Clock
from posedemo.system.service import Stop


@dataclass(frozen=True)
class Change:
    values: Values  # of live settings


@dataclass(frozen=True)
class Next:
    key: str  # a live setting that goes round its values


@dataclass(frozen=True)
class Toggle:
    effect: str


@dataclass(frozen=True)
class Switch:
    """Needs another engine, so it waits until the one in use is idle."""

    key: str  # "delegate", "model" or "follow"
    name: str | None = None  # None for the next


@dataclass(frozen=True)
class Quit:
    error: Exception | None = None


class Act(Enum):
    PAUSE = auto()
    HELP = auto()
    SCREENSHOT = auto()
    RECORD = auto()
    RELOAD = auto()


Command = Change | Next | Toggle | Switch | Quit | Act
Answer = Future[str]  # what the user is told, or the PosedemoError that refused it


class Inbox:
    """Any thread may put or wake. The loop's thread waits and takes."""

    def __init__(self, clock: Clock | None = None) -> None:
        self.clock = clock or Clock()
        self.quit: Quit | None = None  # jumps the queue, since it has to work while something loads
        self._commands: deque[tuple[Command, Answer]] = deque()
        self._bell = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)

    def put(self, command: Command) -> Answer:
        answer = Answer()
        answer.set_running_or_notify_cancel()  # whoever stops waiting for it cannot call it back
        if isinstance(command, Quit):
            self.quit = self.quit or command
        else:
            self._commands.append((command, answer))
        self.wake()
        return answer

    def wake(self) -> None:
        os.eventfd_write(self._bell, 1)

    def check(self) -> None:
        if self.quit:
            raise Stop

    def take(self) -> Iterator[tuple[Command, Answer]]:
        while self._commands:
            yield self._commands.popleft()

    def wait(self, until_s: float, window: int | None) -> bool:
        """The loop's one wait. Returns whether the window has news."""
        readable = self.clock.wait([self._bell] if window is None else [self._bell, window], until_s)
        if self._bell in readable:
            os.eventfd_read(self._bell)
        return window in readable
