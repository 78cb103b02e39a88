"""The forms that the kernels can take. Which is fastest differs from one GPU to the next."""

from __future__ import annotations

from dataclasses import dataclass

# A tensor's texture is as wide and at most as high as ES 3.1 guarantees.
ROW_BITS = 11
ROW_TEXELS = 1 << ROW_BITS
MOST_TEXELS = ROW_TEXELS * ROW_TEXELS


@dataclass(frozen=True)
class Variant:
    tile_pixels: int
    tile_slices: int
    group: int  # invocations; ES 3.1 guarantees 128
    weights: str  # "image", "texture" or "buffer"; tensors are read as images with the first, else as textures
    unroll: int = 1
    half: bool = False

    @property
    def name(self) -> str:
        return f"{self.tile_pixels}x{self.tile_slices}-{self.group}-{self.weights}"

    @property
    def defines(self) -> dict[str, int]:
        return {
            "GROUP": self.group,
            "HALF": int(self.half),
            "IMAGES": int(self.weights == "image"),
            "WEIGHT_BUFFER": int(self.weights == "buffer"),
            "ROW_BITS": ROW_BITS,
            "ROW_TEXELS": ROW_TEXELS,
        }


# Small tiles first: they compile quickly, and suit GPUs with few registers.
VARIANTS = {
    variant.name: variant
    for variant in (
        Variant(2, 2, 64, "texture"),
        Variant(1, 4, 128, "buffer"),
        Variant(4, 2, 32, "buffer"),
        Variant(4, 4, 64, "texture"),
        Variant(10, 3, 64, "image", unroll=2),
    )
}
