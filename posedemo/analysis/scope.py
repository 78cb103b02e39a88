"""Who counts: not those who are off the screen, or outside the zone of `--only-in`."""

from __future__ import annotations

from collections.abc import Callable

from posedemo.analysis.places import MARGIN, footing, off_screen, within
from posedemo.config import Config
from posedemo.geometry import Size
from posedemo.pose import Pose

# A finder's rough pose has to pass wherever the follower's might still count.
_FOLLOWED_MARGIN = 3 * MARGIN


def worth_following(config: Config, size: Size, visible: tuple[float, float]) -> Callable[[Pose], bool]:
    """For `Ask.counts`. It keeps no state, so any thread may call it."""
    zone = next((zone for zone in config.analysis.zones if zone.name == config.analysis.only_in), None)

    def counts(pose: Pose) -> bool:
        if min(visible) < 1 and off_screen(pose, size, visible) > _FOLLOWED_MARGIN:
            return False
        if zone is None:
            return True
        level, point = footing(pose, size)
        if point is None:
            return False
        # The follower may see feet that the finder missed, somewhere below what it did see.
        drops_px = [step * MARGIN * min(size) for step in range(0, 4 * level + 1, 2)]
        return any(within(point + 1j * drop_px, zone, size, _FOLLOWED_MARGIN) for drop_px in drops_px)

    return counts
