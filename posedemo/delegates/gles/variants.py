"""The forms that the kernels can take, and which of them suit which GPUs."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

# A texture is as wide and at most as high as ES 3.1 guarantees.
ROW_BITS = 11
ROW_TEXELS = 1 << ROW_BITS
MOST_TEXELS = ROW_TEXELS * ROW_TEXELS


class Tile(NamedTuple):
    """What one invocation computes."""

    pixels: int
    slices: int


@dataclass(frozen=True)
class Variant:
    tile: Tile  # of a pointwise convolution
    window_tile: Tile  # of any other, whose addresses take registers too
    group: int  # invocations; ES 3.1 guarantees 128
    weights: str  # "image", "texture" or "buffer"; tensors are read as images with the first, else as textures
    software: bool = False  # with the tricks that speed llvmpipe up, and cost a GPU registers
    fused: bool = False  # a depthwise convolution shares a dispatch with the pointwise one behind it
    half: bool = False

    @property
    def name(self) -> str:
        return f"{self.tile.pixels}x{self.tile.slices}-{self.group}-{self.weights}" + "-fused" * self.fused

    @property
    def defines(self) -> dict[str, int]:
        return {
            "GROUP": self.group,
            "HALF": int(self.half),
            "SOFTWARE": int(self.software),
            "IMAGES": int(self.weights == "image"),
            "WEIGHT_BUFFER": int(self.weights == "buffer"),
            "ROW_BITS": ROW_BITS,
            "ROW_TEXELS": ROW_TEXELS,
        }


_SOFTWARE = Variant(Tile(10, 3), Tile(10, 3), 64, "image", software=True)
_FOR_GPUS = (
    Variant(Tile(2, 2), Tile(2, 2), 64, "texture"),
    Variant(Tile(1, 4), Tile(1, 4), 128, "buffer"),
    Variant(Tile(2, 3), Tile(1, 4), 64, "buffer"),
    Variant(Tile(4, 2), Tile(2, 2), 32, "buffer"),
    Variant(Tile(4, 2), Tile(2, 2), 64, "texture"),
    Variant(Tile(4, 4), Tile(2, 4), 64, "texture"),
)
VARIANTS = {variant.name: variant for variant in (*_FOR_GPUS, *(replace(v, fused=True) for v in _FOR_GPUS), _SOFTWARE)}

# By GL_RENDERER, the likeliest winner first. scripts/check-drivers holds these to the drivers' statistics.
_FAMILIES = {
    "V3D": ("2x3-64-buffer",),
    "Mali-T": ("2x2-64-texture",),
    r"Mali-G(31|51|52|71|72|76)\b": ("4x2-64-texture", "4x2-32-buffer"),  # Bifrost
    "Mali": ("4x2-32-buffer",),
    r"Adreno|^FD\d": ("4x2-64-texture", "2x2-64-texture"),
    "": ("4x2-32-buffer", "2x2-64-texture", "1x4-128-buffer", "4x4-64-texture"),
}


def offered(renderer: str, software: bool, half: bool) -> list[Variant]:
    """Those worth timing. A tile that overflows a GPU's registers cannot win, and may take minutes to compile."""
    family = next(names for pattern, names in _FAMILIES.items() if re.search(pattern, renderer))
    return [replace(VARIANTS[name], half=half) for name in ((_SOFTWARE.name,) if software else family)]
