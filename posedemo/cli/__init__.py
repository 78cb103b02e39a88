"""Parses the command line. This file is the entry point, so it imports nothing slow before `main` runs."""

import signal


def main() -> None:
    """Runs the command, and ends the process."""
    # SIGUSR1 asks for a reload, and would kill a process that has no handler yet. It waits until Service has one.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    from posedemo.system.memory import use_one_malloc_arena

    use_one_malloc_arena()  # This has to come before any import starts a thread.
    from posedemo.cli.dispatch import dispatch

    dispatch()
