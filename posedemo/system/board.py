"""Facts about the machine."""

from __future__ import annotations

import platform
import re
from functools import cache
from pathlib import Path

THERMAL = Path("/sys/class/thermal")


def _read(path: Path | str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""


@cache
def processor() -> str:
    names = re.findall(r"^(?:model name|CPU part)\s*: (.+)$", _read("/proc/cpuinfo"), re.MULTILINE)
    return " + ".join(dict.fromkeys(names)) or platform.machine()


def board() -> str:
    return _read("/proc/device-tree/model") or _read("/sys/class/dmi/id/product_name") or "unknown"


def system() -> str:
    name = re.search(r'^PRETTY_NAME="?([^"\n]+)', _read("/etc/os-release"), re.MULTILINE)
    return f"{name[1] if name else 'Linux'}, kernel {platform.release()}, {platform.machine()}"


def temperature_c() -> float | None:
    """Of the hottest zone."""
    readings = [_read(zone) for zone in THERMAL.glob("thermal_zone*/temp")]
    degrees = [int(reading) / 1000 for reading in readings if reading.isdigit()]
    # Jetsons have a zone without a sensor, which always reads exactly 100.
    return max((value for value in degrees if value != 100), default=None)


def memory_mb(field: str = "VmHWM") -> float:
    """This process's peak resident memory, or another field of /proc/self/status."""
    match = re.search(rf"^{field}:\s*(\d+)", _read("/proc/self/status"), re.MULTILINE)
    return int(match[1]) * 1024 / 1e6 if match else 0.0
