"""Spends the networks' time where the tracker is least sure: it times the finder, and picks the follower's crops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from posedemo.geometry import Box, Transform
from posedemo.networks.base import FINDER_SCALE, FOLLOWER_SCALE, Detection, PoseEstimate, Roi
from posedemo.networks.keypoints import with_keypoints
from posedemo.people.association import assign
from posedemo.people.motion import GreyImage, median_point, optical_flow
from posedemo.people.observation import RELATED, Observation, body_box, share_within, similarity
from posedemo.people.track import Track
from posedemo.people.tracker import Tracker
from posedemo.pose import Pose
from posedemo.update import InferenceOptions

Follow = Callable[[Sequence[Roi]], list[PoseEstimate]]  # runs the follower on the tracker's current frame

_MAX_CARRIED_S = 0.5  # For this long, flow may stand in for a follower that has no time for someone.
_EXPLAINED = 0.5  # A detection that is this similar to an observation needs no crop of its own.
_FRESH_S = 0.25  # Of an older detection, only the rough place still holds.
_WIDENING_PER_S = 0.6  # in sizes of the body, on each side
_MAX_WIDENING = 0.6
_UPRIGHT = 0.8  # A blob that is less tall than this share of its width is no walker.
_SAME_BLOB = 0.5  # Two blobs whose boxes have this IoU are the same thing.
_SETTLED_SHARE = 0.5  # With this share, the time between two searches doubles each time.
_ON_TRUNK = np.array([(x, y) for x in (0.35, 0.5, 0.65) for y in (0.2, 0.35, 0.5)])  # as shares of a box


class Scheduler:
    """Turns the networks' answers into one frame's observations, and asks for no more answers than it needs."""

    def __init__(self, tracker: Tracker, names: tuple[str, ...]) -> None:
        """`names` are the follower's keypoints."""
        self._tracker = tracker
        self._parameters = tracker.parameters
        self._names = names
        self._searched_s = -math.inf
        self._checked_s = -math.inf
        self._changed_s = -math.inf  # This is when something new last showed in the picture.
        self._searched_blobs: list[Box] = []  # This foreground was nobody's when the finder last ran.
        self._searched_image: GreyImage | None = None

    def start_search_if_due(self, options: InferenceOptions) -> bool:
        """Says whether the finder is due on the current frame. If so, the caller has to start it."""
        tracker, parameters = self._tracker, self._parameters
        now_s = tracker.frame.time_s
        if tracker.background and tracker.background.is_new:
            self._changed_s = now_s
        # With a clock that stands still, no search would ever be due.
        is_due = tracker.broken or not tracker.step_s
        if not is_due and now_s - self._checked_s < parameters.hurried_search_s:
            return False
        self._checked_s = now_s
        seen = [track.box for track in tracker.tracks if track.seen]
        blobs = tracker.background.blobs(seen) if tracker.background else []
        # A shadow, or the place where someone stood at first, is new only once.
        has_new_blob = any(all(blob.iou(old) < _SAME_BLOB for old in self._searched_blobs) for blob in blobs)
        if has_new_blob or tracker.broken or self._view_has_changed():
            self._changed_s = now_s
        if not is_due and now_s - self._searched_s < self._search_interval_s(bool(blobs), options):
            return False
        self._searched_s = now_s
        self._searched_blobs = blobs
        self._searched_image = tracker.image
        return True

    def _view_has_changed(self) -> bool:
        """Says whether the light or the view has changed since the last search, which makes no foreground."""
        image, searched = self._tracker.image, self._searched_image
        return bool(image and searched and image.share_changed(searched) > self._parameters.new_view_share)

    def _search_interval_s(self, has_blobs: bool, options: InferenceOptions) -> float:
        """Returns how long the finder may rest. A blob is foreground that is none of the known people."""
        parameters = self._parameters
        tracks = [track for track in self._tracker.tracks if options.in_scope(track.pose) and not track.walked_out]
        if any(_needs_finder(track) for track in tracks):
            return parameters.hurried_search_s
        if any(track.hidden or (_is_hard_to_see(track) and not track.stays) for track in tracks):
            return parameters.search_s
        if has_blobs or self._changed_s > self._searched_s:
            least_s = parameters.search_s if tracks else parameters.hurried_search_s
        else:
            least_s = parameters.search_s if any(map(_is_hard_to_see, tracks)) else parameters.calm_search_s
        # The longer nothing has changed, the less likely it is that the finder has overlooked somebody.
        settled_s = self._tracker.frame.time_s - max([self._changed_s, *(track.seen_since_s for track in tracks)])
        image = self._tracker.image
        is_dim = image is not None and image.half.mean() < parameters.dim_levels
        longest_s = parameters.search_s if is_dim else parameters.longest_search_s
        return min(max(settled_s * _SETTLED_SHARE, least_s), longest_s)

    def follow_tracks(self, follow: Follow, budget: int, options: InferenceOptions) -> list[Observation]:
        """Observes each track: by the follower, for `budget` crops at most, or else where the flow has carried it."""
        tracks = [track for track in self._tracker.tracks if not track.walked_out]
        due = [track for track in tracks if not self._may_rest(track, options)]
        chosen = sorted(due, key=_urgency, reverse=True)[:budget]
        estimates = follow([self._roi(track) for track in chosen])
        sure = FOLLOWER_SCALE.confident
        unsure = [track for track, estimate in zip(chosen, estimates, strict=True) if estimate.confidence < sure]
        observations = [
            _observation(estimate, track_keys=(track.key,)) for track, estimate in zip(chosen, estimates, strict=True)
        ]
        for track in tracks:
            if not track.seen or track.time_s - track.estimated_s >= _MAX_CARRIED_S:
                continue
            if track not in chosen:
                observations.append(track.carried())
            elif track in unsure and _finder_vouches_for(track):
                # The follower may fail on someone whom the finder sees well. Any useful answer of its beats this one.
                observations.append(
                    Observation(track.pose, FOLLOWER_SCALE.minimum, None, (track.key,), estimated=False)
                )
        return _believable(observations, options)

    def _may_rest(self, track: Track, options: InferenceOptions) -> bool:
        """Says whether flow will do: for someone who does not count, or has moved slowly since their last crop."""
        if not options.in_scope(track.pose):
            return track.seen and track.time_s - track.estimated_s < _MAX_CARRIED_S
        sure_joints = track.last.weights > FOLLOWER_SCALE.minimum**2
        return (
            options.may_rest
            and track.seen
            and track.confirmed
            and track.well_seen
            and track.time_s - track.estimated_s < self._parameters.rest_s
            and track.travel_px < self._parameters.rest_travel * track.size_px
            and track.surprise_px < self._parameters.rest_surprise * track.size_px
            and bool(track.flowing[sure_joints].all())
        )

    def _roi(self, track: Track) -> Roi:
        """A crop around a poor pose would shrink to a part of the person, so the track's box aims that one."""
        others = [other.pose for other in self._tracker.tracks if other is not track and other.seen]
        if track.seen and track.well_seen:
            return Roi(track.pose, others, track.last.hint, is_stale=True, stays=track.stays)
        return Roi(track.box, others)

    def add_detections(
        self,
        follow: Follow,
        observations: list[Observation],
        detections: Sequence[Detection],
        searched: GreyImage,
        options: InferenceOptions,
    ) -> list[Observation]:
        """Returns the observations with the finder's word on each, and new ones for whomever they do not explain.

        `searched` is the grey image of the frame that the finder had, which may be an earlier one.
        """
        unexplained = self._unexplained(observations, self._carried(detections, searched))
        sure = [each for each in unexplained if each.confidence >= FINDER_SCALE.confident]
        doubtful = [each for each in unexplained if FINDER_SCALE.minimum <= each.confidence < FINDER_SCALE.confident]
        cropped = sure + doubtful[: self._parameters.doubtful_crops]

        known = [each for each in observations if each.confidence >= FOLLOWER_SCALE.false_positive]
        rois = [
            Roi(self._widened(each), [other.pose for other in known if similarity(other.pose, each.place) < RELATED])
            for each in cropped
        ]
        rois += [Roi(blob, [other.pose for other in known]) for blob in self._undetected_blobs(known, sure)]
        added = [_observation(estimate, finder_confidence=0.0) for estimate in follow(rois)]

        followed = []
        for detection, observation in zip(cropped, added, strict=False):
            if similarity(observation.pose, detection.place) >= RELATED or self._age_s > _FRESH_S:
                observation.finder_confidence = _finder_confidence(detection, observation)
                if observation.confidence >= FOLLOWER_SCALE.minimum:
                    followed.append(detection)
        for detection in sure:
            if detection.pose and detection not in followed and detection.score >= options.config.threshold:
                # The finder's joints are rougher than the follower's, so any good answer of the follower beats them.
                confidence = min(detection.score, FOLLOWER_SCALE.false_positive - 0.01)
                added.append(Observation(with_keypoints(detection.pose, self._names), confidence, detection.confidence))
        return observations + _believable(added, options)

    def _unexplained(self, observations: Sequence[Observation], detections: Sequence[Detection]) -> list[Detection]:
        """Gives each observation the confidence of its detection, and returns the detections that need a crop."""
        similarities = np.zeros((len(observations), len(detections)))
        for row, observation in enumerate(observations):
            observation.finder_confidence = 0.0
            similarities[row] = [similarity(observation.pose, detection.place) for detection in detections]
        costs = np.where(similarities >= RELATED, 1 - similarities * [each.confidence for each in detections], np.inf)
        explained = set()
        for row, column in assign(costs, unmatched_cost=1.0):
            observations[row].finder_confidence = _finder_confidence(detections[column], observations[row])
            if similarities[row, column] >= _EXPLAINED or observations[row].confidence >= FOLLOWER_SCALE.confident:
                explained.add(column)
        return [detection for column, detection in enumerate(detections) if column not in explained]

    @property
    def _age_s(self) -> float:
        return self._tracker.frame.time_s - self._searched_s

    def _carried(self, detections: Sequence[Detection], searched: GreyImage) -> list[Detection]:
        """Moves each detection from the frame that was searched to the current one, by the flow on its trunk."""
        image = self._tracker.image
        if not detections or not image or image is searched:
            return list(detections)
        corners = np.array([detection.box for detection in detections]).reshape(-1, 2, 1, 2)
        points = (corners[:, 0] + (corners[:, 1] - corners[:, 0]) * _ON_TRUNK) @ (1, 1j)
        flowed, reliable = optical_flow(searched, image, points)
        carried = []
        for detection, steps, usable in zip(detections, flowed - points, reliable, strict=True):
            shift = median_point(steps[usable]) if np.count_nonzero(usable) >= 2 else 0j
            pose = detection.pose and detection.pose.transformed(Transform.translation(shift.real, shift.imag))
            carried.append(replace(detection, box=detection.box.moved(shift), pose=pose))
        return carried

    def _widened(self, detection: Detection) -> Pose | Box:
        """Returns a place that takes in wherever someone has walked while a slow finder worked."""
        if self._age_s <= _FRESH_S:
            return detection.place
        box = body_box(detection.place)
        return box.expanded(box.extent_px * min(_WIDENING_PER_S * self._age_s, _MAX_WIDENING))

    def _undetected_blobs(self, known: Sequence[Observation], detections: Sequence[Detection]) -> list[Box]:
        """Returns upright foreground that nobody accounts for. A follower sees people too small for the finder."""
        background = self._tracker.background
        blobs = [
            blob
            for blob in (background.blobs([each.box for each in known]) if background else [])
            if blob.bottom - blob.top >= _UPRIGHT * (blob.right - blob.left)
            and all(share_within(blob, body_box(detection.place)) < 0.5 for detection in detections)
        ]
        return blobs[: self._parameters.blob_crops]


def _finder_vouches_for(track: Track) -> bool:
    """Says whether the finder is sure of someone, and the flow has carried them from where it saw them."""
    return track.finder_confidence >= FINDER_SCALE.confident and bool(track.flowing.any()) and not track.leaving


def _needs_finder(track: Track) -> bool:
    """Says whether someone is arriving, is lost in the open, or moves while the follower can hardly see them."""
    is_faint = not track.well_seen and track.has_moved
    return not track.confirmed or (not track.hidden and (is_faint or not track.seen))


def _is_hard_to_see(track: Track) -> bool:
    return track.last.crowded or track.last.confidence < FOLLOWER_SCALE.confident


def _urgency(track: Track) -> tuple[bool, bool, float]:
    """Ranks tracks for the follower: those who are seen, then those who are reported, then by the likely error."""
    if not track.seen:
        return False, bool(track.id), track.seen_s
    error_px = (track.time_s - track.estimated_s) * track.size_px * (1 if track.flowing.any() else 2)
    return True, bool(track.id) or not track.confirmed, error_px


def _finder_confidence(detection: Detection, observation: Observation) -> float:
    """A detector of boxes may be sure of a dog, so its word counts in full only where the follower sees joints."""
    if detection.pose:
        return detection.confidence
    return detection.confidence * min(observation.confidence / FOLLOWER_SCALE.false_positive, 1) ** 2


def _observation(
    estimate: PoseEstimate, track_keys: tuple[int, ...] = (), finder_confidence: float | None = None
) -> Observation:
    """A pose scores what the follower's confidence is, so that head and shoulders count as much as a whole body."""
    pose = Pose(estimate.pose.keypoints, estimate.confidence, names=estimate.pose.names)
    return Observation(pose, estimate.confidence, finder_confidence, track_keys, estimate.hint)


def _believable(observations: list[Observation], options: InferenceOptions) -> list[Observation]:
    """Drops poses that are not finite. A --threshold above the follower's minimum also drops poses that score less."""
    threshold = options.config.threshold
    least = threshold if threshold > FOLLOWER_SCALE.minimum else 0.0
    return [each for each in observations if each.pose.score >= least and math.isfinite(each.pose.keypoints.sum())]
