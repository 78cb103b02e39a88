"""This module decides what a view shows, and where the frame lands in the window. It uses no GL.

The content depends on what the source and the network provide. The placement follows --fit, --mirror and --rotate.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Literal, NamedTuple

from posedemo.config import Look
from posedemo.draw.figure import Figure, figures
from posedemo.draw.palette import PersonColours
from posedemo.draw.prominence import carried_opacity
from posedemo.draw.state import RenderState
from posedemo.geometry import Array, Size, Transform, crop
from posedemo.pose import Pose
from posedemo.update import Heatmaps, Update

CYCLE_S = 1.2
_LAG_MS = 300
_TILE_GAP = 0.02  # of a tile's side


def upright(window: Size, rotate_deg: int) -> Size:
    """Returns the size of the canvas, which is the window after rotation."""
    return Size(window.height, window.width) if rotate_deg % 180 else window


@lru_cache(maxsize=16)
def fitted(source: Size, target: Size, fit: str, mirror: bool = False) -> Transform:
    """Returns the transform that centres `source` in `target`, scaled to "cover" it or be contained in it."""
    scale = (max if fit == "cover" else min)(target.width / source.width, target.height / source.height)
    middle = crop((source.width / 2, source.height / 2), scale, target)
    return middle.then(Transform.scaling(-1, 1)).then(Transform.translation(target.width, 0)) if mirror else middle


def to_window(window: Size, rotate_deg: int) -> Transform:
    """Returns the transform from the canvas to the window."""
    canvas = upright(window, rotate_deg)
    return (
        Transform.translation(-canvas.width / 2, -canvas.height / 2)
        .then(Transform(Transform.rotation(math.radians(rotate_deg)).matrix.round()))
        .then(Transform.translation(window.width / 2, window.height / 2))
    )


def visible_fraction(frame: Size, window: Size, look: Look) -> tuple[float, float]:
    """Returns the fractions of the frame's width and height that are visible, about its centre."""
    if look.fit != "cover" or min(window) < 1:
        return 1.0, 1.0
    canvas = upright(window, look.rotate_deg)
    aspect_ratio = canvas.width * frame.height / (canvas.height * frame.width)
    return min(aspect_ratio, 1.0), min(1 / aspect_ratio, 1.0)


def fractions_to_picture(frame: Size, window: Size, look: Look) -> Transform:
    """Returns the transform from fractions of the upright, unmirrored frame to the pixels of the drawn picture.

    It holds in every view but `input`.
    """
    to_canvas = fitted(frame, upright(window, look.rotate_deg), look.fit, look.mirror)
    return Transform.scaling(*frame).then(to_canvas).then(to_window(window, look.rotate_deg))


class Tile(NamedTuple):
    """One input tensor, and its place in the input view."""

    image: Array
    place: Transform  # from the image to the canvas


class ShownHeatmaps(NamedTuple):
    """One network's heatmaps, with the pose that they belong to, as it was then and as it is on screen."""

    heatmaps: Heatmaps
    inferred: Pose | None = None  # Heatmaps of the whole frame have no poses.
    shown: Pose | None = None
    opacity: float = 1.0


class ViewContent(NamedTuple):
    """Describes what a view shows for one frame: the picture behind the people, the poses and a caption."""

    picture: Literal["stage", "video", "heatmap", "input"]
    to_canvas: Transform  # from the frame
    poses: Sequence[Pose]
    caption: str = ""
    joint: str | None = None  # The heatmap shows this joint, or all joints if it is None.
    inset: bool = False
    heatmaps: Sequence[ShownHeatmaps] = ()
    inputs: Mapping[int | None, Tile] = MappingProxyType({})  # These are by id. The finder's input has none.
    # Where people are shown side by side, each id has a transform of its own in place of `to_canvas`.
    tiles: Mapping[int, Transform] = MappingProxyType({})

    def to_canvas_for(self, who: int) -> Transform:
        return self.tiles.get(who, self.to_canvas)

    def figures(self, state: RenderState, colours: Sequence[PersonColours]) -> list[Figure]:
        """Returns the people as they are drawn on the canvas."""
        if not self.tiles:
            return figures(self.poses, state.threshold, self.to_canvas, colours, state.opacities)
        return [
            figure
            for pose in self.poses
            for figure in figures([pose], state.threshold, self.tiles[pose.id], colours, state.opacities)
        ]


def layout_unit_px(window: Size, scale: float) -> float:
    """Returns the size of one layout unit.

    Text follows the desktop's scale while there is room, and grows with large windows, which are read from a distance.
    """
    short_px = min(window)
    return max(short_px / 640, min(scale, short_px / 400), 0.85)


def view_content(state: RenderState, canvas: Size) -> ViewContent:
    """Returns what the look's view shows. A view that lacks its data gets a caption that says so."""
    look = state.look
    frame = state.frame
    if frame is None:
        return ViewContent("stage", Transform.translation(0, 0), ())
    to_canvas = fitted(frame.size, canvas, look.fit, look.mirror)
    shows_video = look.view in ("camera", "heatmap") and frame.image is not None
    plain = ViewContent("video" if shows_video else "stage", to_canvas, state.poses)

    if look.view == "input":
        inputs = state.update and _input_content(state.update, state.poses, canvas, look.mirror)
        return inputs or plain._replace(caption="No network input to show")
    if look.view == "heatmap":
        heatmaps = _shown_heatmaps(state)
        if not heatmaps:
            return plain._replace(caption="No heatmaps to show")
        names = heatmaps[0].heatmaps.names
        joint = names[int(state.time_s / CYCLE_S) % len(names)] if look.joint == "cycle" else look.joint
        name = (joint or "all joints").replace("_", " ")
        if joint and joint not in names:
            return plain._replace(caption=f"No heatmap of {name}")
        return plain._replace(picture="heatmap", caption=f"Heatmap: {name}", joint=joint, heatmaps=heatmaps)
    if look.view == "camera" and look.hud == "full" and _lags(state):
        return plain._replace(caption="Last inferred frame", inset=True)
    return plain


def _shown_heatmaps(state: RenderState) -> list[ShownHeatmaps]:
    """Returns the follower's heatmaps of everybody on screen or, where there are none, the finder's."""
    result = state.result
    if not result:
        return []
    on_screen = {pose.id: pose for pose in state.poses}
    shown = []
    for who, seen in result.last_crops.items():
        pose = on_screen.get(who)
        if seen.heatmaps:  # Someone who is missed still counts, or the finder's heatmaps would flash up.
            shown.append(ShownHeatmaps(seen.heatmaps, seen.pose, pose, carried_opacity(pose, state) if pose else 0.0))
    if not shown and result.heatmaps:
        return [ShownHeatmaps(result.heatmaps)]
    return shown


def _input_content(update: Update, on_screen: Sequence[Pose], canvas: Size, mirror: bool) -> ViewContent | None:
    """Lays out the follower's crop of each person side by side. While nobody is followed, it shows the finder's input.

    A tensor is older than the frame on screen, so it gets the poses that were found in it.
    """
    result = update.result
    shown = {pose.id for pose in (*on_screen, *update.people)} & update.tracks.keys()
    crops = {who: crop for who, crop in sorted(result.last_crops.items()) if who in shown}
    images = {who: crop.image for who, crop in crops.items() if crop.image is not None}
    if images:
        size = Size(*next(iter(images.values())).shape[1::-1])
        places = dict(zip(images, _tile_places(size, len(images), canvas, mirror), strict=True))
        inputs: dict[int | None, Tile] = {who: Tile(images[who], place) for who, place in places.items()}
        tiles = {who: crops[who].to_input.then(place) for who, place in places.items()}
        poses = [crops[who].pose for who in tiles if update.tracks[who].seen]
        to_canvas = next(iter(tiles.values()))
        return ViewContent("input", to_canvas, poses, f"Network input, {size}", inputs=inputs, tiles=tiles)
    if result.network_input is None or not result.to_input:
        return None
    size = Size(*result.network_input.shape[1::-1])
    place = fitted(size, canvas, "contain", mirror)
    inputs = {None: Tile(result.network_input, place)}
    return ViewContent("input", result.to_input.then(place), update.people, f"Network input, {size}", inputs=inputs)


def _tile_places(tile: Size, count: int, canvas: Size, mirror: bool) -> list[Transform]:
    """Returns the transform from each tile to the canvas, in the grid that shows them largest."""
    step_x = round(tile.width * (1 + _TILE_GAP))
    step_y = round(tile.height * (1 + _TILE_GAP))

    def grid_size(columns: int) -> Size:
        return Size((columns - 1) * step_x + tile.width, (math.ceil(count / columns) - 1) * step_y + tile.height)

    columns = max(range(1, count + 1), key=lambda columns: fitted(grid_size(columns), canvas, "contain").scale)
    to_canvas = fitted(grid_size(columns), canvas, "contain", mirror)
    cells = (divmod(index, columns) for index in range(count))
    return [Transform.translation(column * step_x, row * step_y).then(to_canvas) for row, column in cells]


def _lags(state: RenderState) -> bool:
    """Says whether inference is so far behind the video that its last frame is shown as an inset."""
    recent = state.history.recent
    inferred = state.result.frame if state.result else None
    slow = len(recent) > 1 and min(recent[-1].pose_age_ms, recent[-2].pose_age_ms) > _LAG_MS
    return bool(
        slow and inferred and inferred is not state.frame and inferred.image is not None and not inferred.is_still
    )
