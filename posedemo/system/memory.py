"""Gives memory that the process no longer uses back to the system."""

from __future__ import annotations

import ctypes

_M_ARENA_MAX = -8  # from glibc's malloc.h


def use_one_malloc_arena() -> None:
    """Has all threads allocate from one heap, so that each can reuse what another has freed.

    With a heap for each thread, every switch of delegate leaves free pages in other heaps, and memory keeps growing.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # Only glibc has these heaps.
        mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Has the C library return its free pages, which it would otherwise keep. That takes a few milliseconds."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it, and musl needs none.
        trim(0)
