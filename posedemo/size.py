"""A size in pixels. Apart from geometry.py, so that the config needs no NumPy."""

from typing import NamedTuple


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"
