"""GBM: the buffers that EGL draws into and the card shows."""

from __future__ import annotations

from ctypes import byref, c_int, c_uint32, c_uint64, c_void_p

from posedemo.errors import DisplayError
from posedemo.geometry import Size
from posedemo.windows.kms import drm
from posedemo.windows.kms.card import Card, check
from posedemo.windows.libraries import load

XRGB8888 = int.from_bytes(b"XR24", "little")
_SCANOUT_AND_RENDERING = 1 | 4

gbm = load(
    "libgbm.so.1",
    "libgbm1",
    gbm_create_device=(c_void_p, c_int),
    gbm_device_destroy=(None, c_void_p),
    gbm_surface_create=(c_void_p, c_void_p, c_uint32, c_uint32, c_uint32, c_uint32),
    gbm_surface_destroy=(None, c_void_p),
    gbm_surface_lock_front_buffer=(c_void_p, c_void_p),
    gbm_surface_release_buffer=(None, c_void_p, c_void_p),
    gbm_bo_get_handle=(c_uint64, c_void_p),  # a union, of which the low half is set
    gbm_bo_get_stride=(c_uint32, c_void_p),
)


class SwapChain:
    """A GBM surface. A buffer is held from its swap until the next one has taken its place on screen."""

    def __init__(self, card: Card, device: int, size: Size) -> None:
        self.size, self._card = size, card
        self.native: int = gbm.gbm_surface_create(device, *size, XRGB8888, _SCANOUT_AND_RENDERING)
        if not self.native:
            raise DisplayError(f"The driver of {card.path} cannot make buffers of {size.width}x{size.height}.")
        self._numbers: dict[int, int] = {}  # the card's, for each of GBM's few buffers
        self._held: list[int] = []  # the one on screen, then the one on its way

    def hold_newest(self) -> int:
        """After a swap. Returns the card's number for it. Raises OSError."""
        if not (buffer := gbm.gbm_surface_lock_front_buffer(self.native)):
            raise DisplayError(f"The driver of {self._card.path} gave no buffer to show.")
        self._held.append(buffer)
        if buffer not in self._numbers:
            stride, handle, number = gbm.gbm_bo_get_stride(buffer), gbm.gbm_bo_get_handle(buffer), c_uint32()
            check(drm.lib.drmModeAddFB(self._card.descriptor, *self.size, 24, 32, stride, handle, byref(number)))
            self._numbers[buffer] = number.value
        return self._numbers[buffer]

    def settle(self, shown: bool) -> None:
        """Lets go of the buffer that the newest has replaced or, if that was not `shown`, of the newest."""
        if len(self._held) > shown:
            gbm.gbm_surface_release_buffer(self.native, self._held.pop(0 if shown else -1))

    def let_go(self) -> None:
        """Before EGL's surface is destroyed, which takes the buffers with it."""
        while self._held:
            self.settle(shown=False)
        while self._numbers:
            drm.lib.drmModeRmFB(self._card.descriptor, self._numbers.popitem()[1])

    def close(self) -> None:
        gbm.gbm_surface_destroy(self.native)
