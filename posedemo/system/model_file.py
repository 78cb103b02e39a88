"""This module keeps a model on the disk, so that memory holds only the delegate's own copy of its weights."""

from __future__ import annotations

import ctypes
import mmap
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from posedemo.system.cache import cache_dir

_LARGE_BYTES = 1_000_000  # A smaller model is not worth a file.


class _Mapping(mmap.mmap):
    """This mapping is pickled as bytes, so that a model can be sent to the process that tries a delegate."""

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (self[:],)


class ModelFile:
    """A model file holds a model in the cache folder, under no name, so that it is gone however the process ends."""

    def __init__(self, content: bytes) -> None:
        """Writes the file, or raises OSError."""
        cache_dir().mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            self._file = stack.enter_context(tempfile.TemporaryFile(dir=cache_dir()))
            self._file.write(content)
            self._file.flush()
            self.content: mmap.mmap = _Mapping(self._file.fileno(), 0, prot=mmap.PROT_READ)
            stack.pop_all()
        self.path = Path(f"/proc/self/fd/{self._file.fileno()}")

    @staticmethod
    def of(content: bytes) -> ModelFile | None:
        """Returns None for a model that is to stay in memory: it is small, or the cache is full or read-only."""
        try:
            return ModelFile(content) if len(content) > _LARGE_BYTES else None
        except OSError:
            return None

    def release_pages(self) -> None:
        """Lets go of the pages that this process has read. The kernel brings back any that is read again.

        Each interpreter maps the file for itself, and does not say where.
        """
        mapped_name = os.fsencode(os.readlink(self.path))
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            if line.endswith(mapped_name):
                start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
                ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)

    def close(self) -> None:
        """Closes the file. `content` stays readable for as long as anything refers to it."""
        self._file.close()
