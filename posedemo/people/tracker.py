"""Keeps one track for each person. Each frame takes three steps: predict, associate and update."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from posedemo.frame import Frame
from posedemo.geometry import Array, Box, Size
from posedemo.networks.base import FOLLOWER_SCALE
from posedemo.people.association import associate
from posedemo.people.background import BackgroundModel
from posedemo.people.limbs import without_shared_joints
from posedemo.people.motion import CameraMotion, CameraTracker, GreyImage, grey_image, optical_flow
from posedemo.people.observation import JOINTS, Observation, share_within, without_duplicates
from posedemo.people.parameters import Parameters
from posedemo.people.scenery import MovementDetector
from posedemo.people.track import Track
from posedemo.pose import MAX_GAP_S, Pose
from posedemo.update import InferenceOptions, InferenceResult, amended

_MAX_STEP_S = 5.0  # A longer gap between two frames ends every track.
_MAX_LOST = 32  # Outputs spend work on each lost track in every frame.
_SPARE_TRACKS = 8  # So many more people are tracked than reported, so that they take no reported person's id.
_ALONE_SHARE = 0.1  # When more of a track's box lies on another's, what moves there may be the other person.
_SCENERY_S = 2.0  # A figure that has not moved for this long gives up its place to a visitor.
_LEAST_TRAVEL_GREY_PX = 0.8  # Optical flow cannot vouch for less.
_KIOSK_SEEN_S = 0.1
_KIOSK_SIZE = 0.22  # of the frame's shorter side


class Tracker:
    """Decides who is there and who is who, for a video, a replay or a run of pictures, with or without a follower."""

    def __init__(self, parameters: Parameters | None = None) -> None:
        self.parameters = parameters or Parameters()
        self.frame = Frame(Size(0, 0), None, -math.inf)
        self.step_s = 0.0  # since the last frame
        self.broken = True  # This frame does not follow from the last, so everybody has left.
        self._keys = itertools.count()
        self._ids = itertools.count(1)
        self._start_anew()

    def _start_anew(self) -> None:
        self.tracks: list[Track] = []
        self.image: GreyImage | None = None
        self.background: BackgroundModel | None = None
        self._camera = CameraTracker(self.parameters.least_camera_corners)
        self._camera_motion = CameraMotion()  # since the last frame

    def track(self, frame: Frame, poses: Sequence[Pose], options: InferenceOptions) -> None:
        """Takes all three steps for poses that need no second opinion: a replay's, or those of one network alone."""
        self.predict(frame)
        self.update([Observation(pose, pose.score, trusted=True) for pose in poses if _is_finite(pose)], options)

    def predict(self, frame: Frame) -> None:
        """Reads the new frame's pixels, and moves each track on to it."""
        self.step_s = frame.time_s - self.frame.time_s
        time_runs_on = _has_ids(frame) or 0 <= self.step_s <= _MAX_STEP_S
        self.broken = frame.shot != self.frame.shot or not time_runs_on
        if self.broken or frame.is_still:
            self._start_anew()
        self.frame = frame
        before = self.image
        self.image = None if frame.image is None or frame.is_still else grey_image(frame)

        flows = self._measure_flow(before, self.image) if before and self.image else {}
        for track in self.tracks:
            track.predict(frame, self._camera_motion, flows.get(track))
        if self.image and self.background:
            self.background.move(self._camera_motion)
            if self.background.is_stale(frame.time_s) or not all(track.is_clearly_seen for track in self.tracks):
                self.background.subtract(self.image, [track.box for track in self.tracks if track.seen])
                self._follow_motion(self.background)
        elif self.image:
            self.background = BackgroundModel(self.image, self.parameters)

    def _measure_flow(self, before: GreyImage, after: GreyImage) -> dict[Track, tuple[Array, Array]]:
        """Measures the camera's motion, and returns the flow of the joints of those seen in the last frame."""
        if not self.tracks and not after.share_changed(before):
            self._camera_motion = CameraMotion()
            return {}
        seen = (track for track in self.tracks if track.seen)
        tracks = [track for track in seen if track.stays or not track.has_moved or not track.last.crowded]
        corners = self._camera.corners
        joints = [track.points[:JOINTS] for track in tracks]
        guesses = [track.points[:JOINTS] + track.velocity * self.step_s for track in tracks]
        flowed, reliable = optical_flow(before, after, np.hstack([corners, *joints]), np.hstack([corners, *guesses]))
        first = len(corners)
        self._camera_motion = self._camera.motion(flowed[:first], reliable[:first], after.scale)
        flows = zip(flowed[first:].reshape(-1, JOINTS), reliable[first:].reshape(-1, JOINTS), strict=True)
        return dict(zip(tracks, flows, strict=True))

    def _follow_motion(self, background: BackgroundModel) -> None:
        """Lets moving pixels speak for each person who is alone, and of whom the follower is unsure."""
        for track in self.tracks:
            if track.hidden or track.walked_out or (track.seen and track.last.confidence >= FOLLOWER_SCALE.confident):
                continue
            # A younger track of low confidence is most likely a part of this person, so its motion stays theirs.
            others = [
                other.box
                for other in self.tracks
                if other is not track
                and other.seen
                and other.confirmed
                and (other.last.confidence >= FOLLOWER_SCALE.false_positive or other.key < track.key)
            ]
            if all(share_within(track.box, other) <= _ALONE_SHARE for other in others):
                track.follow_motion(*background.motion_in(track.box, others))

    def expect_keypoints(self, names: tuple[str, ...]) -> None:
        """Gives up every track if the coming poses have other keypoints, as after a change of model."""
        if self.tracks and self.tracks[0].pose.names != names:
            self.tracks = []

    def update(self, observations: Sequence[Observation], options: InferenceOptions, searched: bool = False) -> None:
        """Gives the frame's observations to the tracks, and starts a track for each newcomer.

        `searched` says that the observations include an answer of the finder.
        """
        if _has_ids(self.frame):
            self._update_by_id(observations)
        else:
            self._update_by_cost(observations, options, searched)
        self._note_hidden()
        self.tracks = [track for track in self.tracks if not track.has_left]
        lost = sorted(
            (track for track in self.tracks if not track.seen), key=lambda track: (track.confirmed, track.seen_s)
        )
        for track in lost[:-_MAX_LOST]:
            self.tracks.remove(track)
        if not _has_ids(self.frame):
            self._give_ids(options)
        if self.image and self.background:
            self._learn(self.image, self.background)

    def _update_by_id(self, observations: Sequence[Observation]) -> None:
        """A replay brings its own ids, and a picture's people are numbered. Neither is smoothed, or has scenery."""
        unseen = {track.id: track for track in self.tracks}
        seen = []
        for number, observation in enumerate(observations, 1):
            who = number if self.frame.poses is None else observation.pose.id
            track = unseen.pop(who, None)
            if track and track.pose.names == observation.pose.names:
                track.update(observation, smooth=0)
            else:
                track = Track(next(self._keys), observation, self.frame.time_s, self.parameters)
            track.id = who
            track.confirmed = True
            track.movement_detector = None
            track.sway = self.frame.sway.get(who, 0j)
            seen.append(track)
        for track in unseen.values():
            track.miss(searched=True)
        self.tracks = [*unseen.values(), *seen]

    def _update_by_cost(self, observations: Sequence[Observation], options: InferenceOptions, searched: bool) -> None:
        if observations:
            self.expect_keypoints(observations[0].pose.names)
        observations = without_duplicates(observations, self.parameters)
        self._describe(observations)
        continuing = [track for track in self.tracks if not track.walked_out]
        matches = associate(continuing, observations, self.parameters)

        missed = [track.core_box for track in continuing if track.confirmed and track not in matches]
        unmatched = (each for each in observations if each not in matches.values())
        candidates = [each for each in unmatched if not self._may_be_blend(each, missed)]
        for each in candidates:
            each.foreground = max(each.foreground, self._motion_of(each))
        newcomers = [Track(next(self._keys), each, self.frame.time_s, self.parameters) for each in candidates]
        newcomers = [track for track in newcomers if track.confidence]
        people = without_shared_joints([*matches.values(), *(track.last for track in newcomers)], self.parameters)

        for track, observation in zip(matches, people, strict=False):
            track.update(observation, options.smooth)
        for track in self.tracks:
            if track not in matches:
                track.miss(searched)
        for observation in people[len(matches) :]:
            if self._has_room_for(observation, options):
                self.tracks.append(Track(next(self._keys), observation, self.frame.time_s, self.parameters))
        self._detect_movement()

    def _may_be_blend(self, observation: Observation, people: Sequence[Box]) -> bool:
        """Says whether an observation lies on two of these people. A network sees two who overlap as one."""
        return sum(share_within(observation.core_box, box) > self.parameters.crowded_share for box in people) > 1

    def _has_room_for(self, newcomer: Observation, options: InferenceOptions) -> bool:
        """Scenery and people out of scope have a limit of their own, so that they never keep a visitor out."""
        counts = options.in_scope(newcomer.pose)
        seen = (track for track in self.tracks if track.seen)
        rivals = sum((options.in_scope(track.pose) and not self._is_scenery(track)) == counts for track in seen)
        return rivals < options.config.max_poses + _SPARE_TRACKS

    def _motion_of(self, newcomer: Observation) -> float:
        """Returns how far moving pixels vouch for a newcomer, whose first pose may be too poor to lie on them."""
        if not (self.background and newcomer.finder_confidence) or newcomer.covered > _ALONE_SHARE:
            return 0.0
        share, _ = self.background.motion_in(newcomer.box, [track.box for track in self.tracks if track.seen])
        return min(share / self.parameters.full_motion, 1.0)

    def _describe(self, observations: Sequence[Observation]) -> None:
        """Adds what the pixels say of each observation, and how it lies among the others."""
        people = [each for each in observations if each.confidence >= FOLLOWER_SCALE.minimum]
        known = [track for track in self.tracks if track.confirmed and not track.walked_out]
        boxes = [track.core_box for track in known]
        visible = [box for box, track in zip(boxes, known, strict=True) if not track.hidden]
        for observation in observations:
            if self.background and self.frame.image is not None and not observation.has_appearance:
                observation.foreground = self.background.foreground_share(observation.probes)
                is_unsure = observation.confidence < FOLLOWER_SCALE.confident and not observation.trusted
                observation.in_background = is_unsure and self.background.is_background(observation.probes)
                observation.read_appearance(self.frame.image, self.frame.reduction)
            observation.covered = max((share_within(observation.core_box, box) for box in visible), default=0.0)
            others = (other.core_box for other in people if other is not observation)
            overlaps = any(share_within(observation.core_box, box) > self.parameters.crowded_share for box in others)
            observation.crowded = overlaps or self._may_be_blend(observation, boxes)

    def _note_hidden(self) -> None:
        in_front = [track for track in self.tracks if track.seen and track.confirmed]
        for track in self.tracks:
            just_lost = (
                not (track.seen or track.walked_out)
                and track.seen_s >= self.frame.time_s - max(MAX_GAP_S / 2, self.step_s) - 1e-6
            )
            track.hidden |= just_lost and any(
                share_within(track.core_box, other.box) >= self.parameters.hidden_share and other.born_s <= track.seen_s
                for other in in_front
            )

    def _detect_movement(self) -> None:
        """Finds out which of the figures that have never moved are people. Without pixels, all are."""
        for track in self.tracks:
            if not (self.image and self.background):
                track.movement_detector = None
            elif track.movement_detector and track.seen and self.background.is_new:
                track.movement_detector = MovementDetector(track.last)
            elif track.movement_detector and track.seen and track.last.estimated:
                least_px = max(self.parameters.least_travel * track.size_px, _LEAST_TRAVEL_GREY_PX * self.image.scale)
                passing = [other for other in self.tracks if other is not track and not self._is_scenery(other)]
                others = [box for other in passing for box in (other.core_box, *other.arm_boxes)]
                if track.movement_detector.has_moved(track.last, least_px, self.background, others, self.step_s):
                    track.movement_detector = None

    def _is_scenery(self, track: Track) -> bool:
        return not track.has_moved and self.frame.time_s - track.born_s > _SCENERY_S

    def _give_ids(self, options: InferenceOptions) -> None:
        """Numbers the reported people. Whoever has one of the --max-poses places keeps it, unless they are scenery."""
        eligible = [track for track in self.tracks if track.id or self._may_be_reported(track, options)]
        most = options.config.max_poses
        rivals = [track for track in eligible if options.in_scope(track.pose)] if len(eligible) > most else []
        # Those who have an id come first, then newcomers who move, then scenery, and last newcomers who keep still.
        rivals.sort(key=lambda track: (self._gives_way(track), not track.id))
        for track in eligible:
            track.id = 0 if track in rivals[most:] else track.id or next(self._ids)

    def _gives_way(self, track: Track) -> bool:
        return self._is_scenery(track) or not (track.id or track.has_moved)

    def _may_be_reported(self, track: Track, options: InferenceOptions) -> bool:
        """A kiosk ignores scenery, small figures in the distance, and whatever shows for only a moment."""
        if not (track.confirmed and track.seen):
            return False
        settled = self.frame.time_s - track.seen_since_s >= _KIOSK_SEEN_S - 1e-6
        is_visitor = settled and track.has_moved and track.size_px >= _KIOSK_SIZE * min(self.frame.size)
        return is_visitor or not options.kiosk

    def _learn(self, image: GreyImage, background: BackgroundModel) -> None:
        seen = [track for track in self.tracks if track.seen]
        if background.is_stale(self.frame.time_s):
            sure = [track.box for track in seen if track.network_support(track.last) >= self.parameters.recover_support]
            background.learn(sure, [track.box for track in self.tracks], self.frame.time_s)
        self._camera.renew(image, [track.box for track in seen], self.frame.time_s)

    def report(self, result: InferenceResult, options: InferenceOptions) -> InferenceResult:
        """Returns the result with everybody who is present. In a video, whoever has been known longest comes first."""
        if _has_ids(self.frame):
            tracks = {track.id: track.snapshot(0.0) for track in self.tracks}
        else:
            reported = sorted((track for track in self.tracks if track.id), key=lambda track: track.id)
            tracks = {track.id: track.snapshot(options.config.threshold) for track in reported}
        poses = [track.pose for track in tracks.values() if track.seen]
        return amended(result, poses=poses, tracks=tracks, broken=self.broken)


def _has_ids(frame: Frame) -> bool:
    """Says whether the frame's people are numbered already: it is a replay's, or a picture that stands alone."""
    return frame.poses is not None or frame.is_still


def _is_finite(pose: Pose) -> bool:
    return math.isfinite(pose.keypoints.sum())
