"""Gives observations to tracks: one cost for each pair, and one optimal assignment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import lap
import numpy as np

from posedemo.geometry import Array
from posedemo.networks.base import FOLLOWER_SCALE
from posedemo.people.observation import JOINTS, Observation, share_within
from posedemo.people.parameters import Parameters
from posedemo.people.track import Track

_FIRST_COLOUR_TRUST = 0.7  # Colours that were read under a poor pose are partly the background's.
_LAST_RESORT = 0.96  # A pair that costs this share of `max_cost` is made only if the track has no better one.
_GROWN_S = 1.5  # A track pays `youth_cost` at first, and nothing from this age.


def assign(costs: Array, unmatched_cost: float) -> list[tuple[int, int]]:
    """Returns the pairs of row and column with the least total cost. An infinite cost forbids a pair.

    Each pair that is not made costs `unmatched_cost`, so a cheap pair gives way where two others can be made instead.
    """
    if not costs.size:
        return []
    _, columns, _ = lap.lapjv(np.minimum(costs, 2 * unmatched_cost), extend_cost=True, cost_limit=unmatched_cost)
    return [(row, column) for row, column in enumerate(columns.tolist()) if column >= 0]


def associate(
    tracks: Sequence[Track], observations: Sequence[Observation], parameters: Parameters
) -> dict[Track, Observation]:
    """Returns the observation that continues each track, for those tracks that have one."""
    if not tracks or not any(each.estimated for each in observations):  # Flow has carried each person by themselves.
        carried = {each.track_keys[0]: each for each in observations if each.track_keys}
        return {track: own for track in tracks if (own := carried.get(track.key)) and track.accepts(own)}
    costs = _costs(tracks, observations, parameters)
    for row, column in np.argwhere(costs <= parameters.max_cost).tolist():
        track, observation = tracks[row], observations[column]
        if not track.accepts(observation) or _has_drifted(track, observation, tracks, parameters):
            costs[row, column] = np.inf
    costs[costs > parameters.max_cost] = np.inf
    return {tracks[row]: observations[column] for row, column in assign(costs, parameters.max_cost)}


def _has_drifted(track: Track, observation: Observation, tracks: Sequence[Track], parameters: Parameters) -> bool:
    """Says whether a young track's poor pose lies on someone who was there before it.

    A crop that is aimed at a faint bystander drifts onto the clearer person beside them, who would then have two ids.
    """
    is_poor = observation.confidence < FOLLOWER_SCALE.false_positive and not observation.trusted
    if not is_poor or track.time_s - track.born_s >= _GROWN_S:
        return False
    older = (other for other in tracks if other.confirmed and not other.hidden and other.born_s < track.born_s)
    return any(share_within(observation.core_box, other.box) > parameters.drifted_share for other in older)


def _costs(tracks: Sequence[Track], observations: Sequence[Observation], parameters: Parameters) -> Array:
    """Returns how unlike each track each observation is, with a row for each track."""
    quality = np.array([observation.quality for observation in observations])
    poorer = np.minimum(_rows([track.last.quality for track in tracks]), quality)
    spread_px = _rows([track.spread_px for track in tracks]) * (1 + parameters.unsure_spread * (1 - poorer))
    unseen = _rows([not track.seen for track in tracks])
    # A young track on an old one's body is most likely a part of it, or a blend, and must not take its observation.
    youth = _rows([max(1 - (track.seen_s - track.born_s) / _GROWN_S, 0) for track in tracks])
    own_crop = np.array([[track.seen and track.key in each.track_keys for each in observations] for track in tracks])
    distances_px = _distances_px(tracks, observations, parameters.box_share)
    colours = (_colour_differences(tracks, observations) / parameters.colour_spread) ** parameters.colour_power
    colours *= _rows([1 if track.colour_samples else _FIRST_COLOUR_TRUST for track in tracks])
    costs: Array = (
        distances_px / spread_px
        + colours
        + parameters.unseen_cost * unseen
        + parameters.youth_cost * youth
        + parameters.poor_pose_cost * (1 - quality)
        + parameters.crowded_cost * np.array([observation.crowded for observation in observations])
        - parameters.own_crop_bonus * own_crop
    )
    # Someone who is just where they were has turned or stepped into shade, unless the pose fits another track better.
    has_stayed = own_crop & (distances_px < parameters.stayed_distance * _rows([track.size_px for track in tracks]))
    costs[has_stayed] = np.minimum(costs[has_stayed], _LAST_RESORT * parameters.max_cost)
    return costs


def _distances_px(tracks: Sequence[Track], observations: Sequence[Observation], box_share: float) -> Array:
    """Mixes the mean distance between the joints that both have seen with that between the boxes' corners."""
    weights = _rows([track.last.weights for track in tracks]) * [each.weights for each in observations]
    apart_px = abs(_rows([track.points[:JOINTS] for track in tracks]) - [each.points[:JOINTS] for each in observations])
    joints_px = (apart_px * weights).sum(axis=2) / weights.sum(axis=2)
    sides_px = _rows([track.box for track in tracks]).astype(float) - [each.box for each in observations]
    corners_px = abs(sides_px.view(complex)).sum(axis=2) / 2
    distances_px: Array = joints_px + (corners_px - joints_px) * box_share
    return distances_px


def _colour_differences(tracks: Sequence[Track], observations: Sequence[Observation]) -> Array:
    """Returns the mean difference of colour over the parts of the body that both have shown."""
    known = [track.appearance for track in tracks]
    seen = [observation.appearance for observation in observations]
    weights = _rows([each.weights for each in known]) * [each.weights for each in seen]
    differences = abs(_rows([each.colours for each in known]) - [each.colours for each in seen]).max(axis=3)
    means: Array = (differences * weights).sum(axis=2) / weights.sum(axis=2)
    return means


def _rows(values: Sequence[Any]) -> Array:
    """Puts each track's value on a row of its own, so that it broadcasts over the observations."""
    return np.array(values)[:, None]
