"""The NPUs whose compilers turn a network into custom operators that only their own delegate can run."""

from __future__ import annotations

from typing import NamedTuple


class Npu(NamedTuple):
    name: str
    library: str


NPUS = {  # by that operator's name
    "edgetpu-custom-op": Npu("the Edge TPU", "libedgetpu.so.1"),
    "ethos-u": Npu("Arm's Ethos-U", "libethosu_delegate.so"),
    "NeutronGraph": Npu("NXP's Neutron", "libneutron_delegate.so"),
    "vsi-npu": Npu("VeriSilicon's NPU", "libvx_delegate.so"),
}
