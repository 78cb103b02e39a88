"""The user's own files that a look names."""

from __future__ import annotations

from posedemo.config import Look


def check_assets(look: Look) -> None:
    """Raises PosedemoError now, and not at the first picture."""
    if look.mask:
        from posedemo.draw.mask import read_mask

        read_mask(look.mask)
