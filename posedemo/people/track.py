"""One person over time. A point is the complex number x + iy, in pixels of the frame."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from posedemo.frame import Frame
from posedemo.geometry import Array, Box, Size
from posedemo.networks.base import FOLLOWER_SCALE
from posedemo.people.motion import CameraMotion, ema_weight, move_body
from posedemo.people.observation import JOINTS, SEEN, Observation, with_points
from posedemo.people.parameters import Parameters
from posedemo.people.scenery import MovementDetector
from posedemo.people.smoothing import Smoother
from posedemo.pose import MAX_GAP_S, Mask, Pose
from posedemo.update import TrackSnapshot, TrackState

_MAX_HIDDEN_S = 5.0
_WHOLE_BODY = 0.75  # A pose that is smaller than this share of the track's box may be of a part, such as a skirt.
_ACTIVE_MOTION = 0.3  # While this much moves in its box, a lost track is not given up.
_MOTION_MEMORY_S = 0.25  # A dancer pauses for about this long between two moves.
_MOST_DELAY = 0.6  # This share of the margin is the most that overlap takes from a trusted pose.
_BOX_PULL = 0.3  # What moves is seldom the whole body, so it changes the box's size less than its place.
_AT_EDGE = 0.25  # in sizes of the body
_SHOULDER_DEPTH = 0.2  # The shoulders are this share of a box below its top.
_WALKING_PER_S = 0.12  # in sizes of the body
_NO_FLOW = np.zeros(JOINTS, bool)


class Track:
    """Everything that is known of one person. In each frame it gets `predict`, and then `update` or `miss`."""

    def __init__(self, key: int, first: Observation, time_s: float, parameters: Parameters) -> None:
        self._parameters = parameters
        self.key = key  # never used again, and known only to tracking
        self.id = 0  # given when the person is first reported
        self.last = first
        self.appearance = first.appearance
        self.mask: Mask | None = None
        self.mask_frame: Frame | None = None  # in which the mask's network last looked at them

        # Where they are expected now.
        self.pose = first.pose
        self.points = first.points
        self.box = first.box  # It holds all of them, also while the networks see only a part.
        self.size_px = first.size_px
        self.velocity = 0j  # in pixels a second, without the camera's motion
        self.sway = 0j  # how far the camera's motion has moved them in the picture
        self.flowing = _NO_FLOW  # the joints that optical flow has carried into this frame
        self.travel_px = 0.0  # how far the quickest joint has flowed since the follower last saw them
        self.surprise_px = math.inf  # how far the follower last found a joint from where it was expected
        self._last_points = first.points  # as last observed, and since moved with the camera
        self._smoother = Smoother(first)

        # When they were last known to be there.
        self.time_s = self.born_s = self.seen_since_s = self.seen_s = self.estimated_s = time_s
        self._well_seen_s = self._active_s = self._vouched_s = time_s
        self._step_s = 0.0
        self._observations = 1
        self.seen = True
        self.well_seen = first.confidence >= FOLLOWER_SCALE.false_positive  # The last pose can aim the next crop.
        self.colour_samples = int(self.well_seen)  # how many good poses `appearance` rests on
        self.hidden = False  # They vanished behind somebody.
        self.walked_out = False  # They vanished at an edge of the frame, on their way through it.
        self.leaving = False  # They are at an edge of the frame, on their way through it.
        self._misses = 0

        # Whether they are a person at all.
        self.movement_detector: MovementDetector | None = MovementDetector(first)  # It is dropped once they move.
        self.motion = 0.0  # from 0 to 1: how far moving pixels vouch for someone whom the follower sees poorly
        self.finder_confidence = 0.0
        self.confirmed = False
        self.confidence = 0.0
        self._add_support(self.support(first), parameters.confidence_s)
        if first.covered > parameters.covered_share and not first.trusted:
            self.confirmed = False
            self.confidence = min(self.confidence, parameters.covered_confidence)
        self.finder_confidence = self._finder_after(first)

    @property
    def state(self) -> TrackState:
        if not self.confirmed:
            return TrackState.TENTATIVE
        if not self.has_moved:
            return TrackState.STATIC
        return TrackState.CONFIRMED if self.seen else TrackState.LOST

    @property
    def has_moved(self) -> bool:
        return self.movement_detector is None

    @property
    def is_clearly_seen(self) -> bool:
        """Says whether the follower is sure of a person who is known, so that the pixels need not vouch for them."""
        return self.state is TrackState.CONFIRMED and self.last.confidence >= FOLLOWER_SCALE.confident

    @property
    def stays(self) -> bool:
        """Says whether they sit or stand in one place."""
        return abs(self.velocity) < self._walking_px_per_s

    @property
    def _walking_px_per_s(self) -> float:
        return _WALKING_PER_S * self.size_px

    @property
    def has_left(self) -> bool:
        """Says whether to give the track up. One missed frame is forgiven, however slow inference is."""
        if not self.confirmed:
            return not self.confidence
        if self._misses <= 1:
            return False
        is_glimpse = self._observations == 1 and not self.last.trusted
        longest_wait_s = self._parameters.glimpse_wait_s if is_glimpse else _MAX_HIDDEN_S
        if self.time_s - self.seen_s > longest_wait_s + 1e-6:
            return True
        return not self.hidden and self.time_s - self._active_s > MAX_GAP_S + 1e-6

    @property
    def core_box(self) -> Box:
        """Returns the box that hides whoever is behind them: without the arms, where the pose is good enough to say."""
        if not self.well_seen:
            return self.box
        return self.last.core_box.moved(complex(*self.box.centre) - complex(*self.last.box.centre))

    @property
    def arm_boxes(self) -> list[Box]:
        arms = (self.pose.keypoints[first:11:2].tolist() for first in (5, 6))
        return [Box.from_points(arm).expanded(0.08 * self.size_px) for arm in arms]

    @property
    def spread_px(self) -> float:
        """Says how far from the prediction they may well be. It is wider while the velocity rests on few frames."""
        unsure_s = min(self.time_s - self._well_seen_s, MAX_GAP_S)
        growth = self._parameters.spread_per_s * unsure_s * (1 + 2 / self._observations)
        return self.size_px * (self._parameters.spread + growth)

    def network_support(self, observation: Observation) -> float:
        """Returns how far the two networks vouch for this track, were this its observation."""
        parameters = self._parameters
        if observation.trusted:
            return parameters.confirm_support + parameters.sure_margin + 1e-9
        is_known = self.confirmed and self.confidence > 0 and not observation.in_background
        finder = math.pow(self._finder_after(observation), 1 if is_known else parameters.finder_power)
        return observation.confidence + parameters.finder_weight * finder

    def support(self, observation: Observation) -> float:
        """Returns how far the networks and the pixels vouch for this track, were this its observation."""
        penalty = 0.0 if self.confirmed else self._parameters.overlap_penalty * observation.covered
        if observation.trusted:  # A pose on top of somebody may be a blend of two. It is delayed, but never refused.
            return self.network_support(observation) - min(penalty, _MOST_DELAY * self._parameters.sure_margin)
        return self.network_support(observation) + self._pixel_support(observation) - penalty

    def accepts(self, observation: Observation) -> bool:
        """Says whether an observation is good enough to continue the track. Keeping someone takes little."""
        if self.leaving and observation.confidence < FOLLOWER_SCALE.minimum and not observation.trusted:
            return False  # Whoever fades at the edge has most likely left, and what moves there is the next person.
        if observation.in_background:  # Nobody leaves their id on a coat or a hedge.
            return self.network_support(observation) >= self._parameters.confirm_support
        is_plausible = observation.confidence + self._pixel_support(observation) >= FOLLOWER_SCALE.minimum
        is_sure = self.support(observation) >= self._parameters.recover_support
        return observation.trusted or (is_plausible and (is_sure or self.confidence > 0))

    def _pixel_support(self, observation: Observation) -> float:
        """Motion alone keeps a known person, but only for a while after the networks last vouched for them."""
        parameters = self._parameters
        is_held = self.confirmed and self.time_s - self._vouched_s <= parameters.motion_holds_s
        motion_weight = parameters.held_motion_weight if is_held else parameters.pixel_weight
        return max(parameters.pixel_weight * observation.foreground, motion_weight * self.motion)

    def _finder_after(self, observation: Observation) -> float:
        """Returns the finder's confidence in this track. Each run of the finder that misses it halves that."""
        if observation.finder_confidence is None:
            return self.finder_confidence
        return max(observation.finder_confidence, self.finder_confidence / 2)

    def _add_support(self, support: float, step_s: float) -> None:
        parameters = self._parameters
        level = parameters.keep_support if self.confirmed else parameters.confirm_support
        change = (support - level) / parameters.sure_margin * min(step_s / parameters.confidence_s, 1)
        self.confidence = min(max(self.confidence + change, 0.0), 1.0)
        self.confirmed |= self.confidence == 1

    def _expected_shift(self, camera: CameraMotion, time_s: float) -> complex:
        """Returns how far their velocity and the camera's motion will have moved them by that time."""
        slowing = math.exp(-(self.time_s - self.seen_s) / self._parameters.coast_s)
        return camera.displacement(complex(*self.box.centre)) + self.velocity * slowing * (time_s - self.time_s)

    def predict(self, frame: Frame, camera: CameraMotion, flow: tuple[Array, Array] | None) -> None:
        """Moves the track on to a new frame: by the joints' optical flow where that holds, and else by its velocity."""
        shift = self._expected_shift(camera, frame.time_s)
        camera_shift = camera.displacement(complex(*self.box.centre))
        self._step_s = frame.time_s - self.time_s
        self.time_s = frame.time_s
        self.sway += camera_shift
        self._last_points = self._last_points + camera_shift
        self.flowing = _NO_FLOW
        self.motion *= 1 - ema_weight(self._step_s, _MOTION_MEMORY_S)

        joints = self.points[:JOINTS]
        flowed, reliable = flow or (joints, _NO_FLOW)
        reliable = reliable & (self.last.weights > SEEN**2)
        if self.movement_detector:
            self.movement_detector.add_flow(flowed - joints, reliable, camera_shift, self._step_s)
        body = move_body(joints, flowed, reliable, self.size_px, self._parameters.least_flow_joints)
        if body and self._trusts_flow(abs(body[0] - shift)):
            shift, self.flowing = body
            self.travel_px += float(abs(flowed - joints)[self.flowing].max(initial=0))
        points = self.points + shift
        points[:JOINTS][self.flowing] = flowed[self.flowing]
        self._place(points, self.box.moved(shift))
        self.leaving = self._is_leaving(frame.size)

    def _trusts_flow(self, off_course_px: float) -> bool:
        """Among others, flow follows whoever is in front. That does no harm where both stay in place."""
        return not self.last.crowded or (self.stays and off_course_px < self._walking_px_per_s * self._step_s)

    def follow_motion(self, share: float, moving: Box) -> None:
        """Takes what moves around them as support and, while the follower sees them poorly, as their place."""
        motion = min(share / self._parameters.full_motion, 1.0)
        self.motion = max(self.motion, motion)
        if motion > _ACTIVE_MOTION:
            self._active_s = self.time_s
        if not (self.seen and self.well_seen):
            pull = ema_weight(self._step_s, self._parameters.motion_pull_s) * motion
            shift = (complex(*moving.centre) - complex(*self.box.centre)) * pull
            self._place(self.points + shift, self.box.moved(shift).towards(moving, pull * _BOX_PULL))

    def _place(self, points: Array, box: Box) -> None:
        self.points = points
        self.box = box
        self.pose = with_points(self.last.pose, points)

    def carried(self) -> Observation:
        """Returns the last observation, moved to where they are expected now. It stands in for the follower."""
        return replace(
            self.last, pose=self.pose, finder_confidence=None, track_keys=(self.key,), hint=None, estimated=False
        )

    def update(self, observation: Observation, smooth: float) -> None:
        """Continues the track with this frame's observation. `smooth` is from 0, which changes no joint, to 1."""
        parameters = self._parameters
        gap_s = max(self.time_s - self.seen_s, 1e-3)
        self._add_support(self.support(observation), self._step_s)
        if self.network_support(observation) >= parameters.keep_support:
            self._vouched_s = self.time_s
        self.finder_confidence = self._finder_after(observation)
        self._observations += 1

        weights = self.last.weights * observation.weights
        self._update_velocity(observation, weights, gap_s)

        is_whole = observation.box.extent_px > _WHOLE_BODY * self.box.extent_px
        least = FOLLOWER_SCALE.false_positive if is_whole else FOLLOWER_SCALE.confident
        self.well_seen = observation.confidence >= least
        rate = ema_weight(gap_s, parameters.size_memory_s) * observation.quality
        self.size_px += (observation.size_px - self.size_px) * rate
        self.box = observation.box if self.well_seen else self.box.towards(observation.box, rate)

        if observation.estimated:
            # This is the flow's error, but also the network's own shiver. It tells of a limb that the flow has missed.
            self.surprise_px = float(
                (abs(observation.points - self.points)[:JOINTS] * (weights > SEEN**2 * SEEN**2)).max()
            )
            self.estimated_s = self.time_s
            self.travel_px = 0.0
            if self.well_seen and observation.has_appearance and not observation.crowded:
                self._update_appearance(observation)
        if self.well_seen:
            self._well_seen_s = self.time_s
        if not self.seen:
            self.seen_since_s = self.time_s
        is_poor = not (self.well_seen or observation.trusted)
        self._smoother.add(observation, gap_s, smooth, complex(*self.box.centre), is_poor)
        self.last = observation
        self.pose = observation.pose
        self.points = self._last_points = observation.points
        self.seen_s = self._active_s = self.time_s
        self.seen = True
        self.hidden = False
        self._misses = 0

    def _update_velocity(self, observation: Observation, weights: Array, gap_s: float) -> None:
        """The velocity starts as the mean of the steps, and goes on as a running mean."""
        step = complex((observation.points - self._last_points)[:JOINTS] @ weights / weights.sum())
        # An observation among others may be a blend of two people, so it says less about the course.
        trust = observation.quality * (self._parameters.crowded_trust if observation.crowded else 1)
        rate = max(ema_weight(gap_s, self._parameters.velocity_memory_s) * trust, 1 / (self._observations - 1))
        self.velocity += (step / gap_s - self.velocity) * rate

    def _update_appearance(self, observation: Observation) -> None:
        self.colour_samples += 1
        rate = max(ema_weight(self._step_s, self._parameters.appearance_memory_s), 1 / self.colour_samples)
        self.appearance = self.appearance.blended(observation.appearance, rate * observation.quality)

    def miss(self, searched: bool) -> None:
        """Notes that this frame has no observation of them. `searched` says that the finder missed them too."""
        self.seen = False
        self._misses += 1
        if searched:
            self.finder_confidence /= 2
        self._add_support(0.0, self._step_s)
        self.walked_out |= self._misses > 1 and self.leaving
        self.hidden &= not self.walked_out

    def _is_leaving(self, size: Size) -> bool:
        """Says whether the shoulders are at an edge of the frame, and on their way through it."""
        shoulders = complex(self.points[5:7].mean())
        if not self.well_seen:  # A poor pose may lie on a low part of them, such as a skirt.
            usual_y = self.box.top + _SHOULDER_DEPTH * (self.box.bottom - self.box.top)
            shoulders = complex(shoulders.real, min(shoulders.imag, usual_y))
        near_px = _AT_EDGE * self.size_px
        least_speed = self._walking_px_per_s
        return (
            (shoulders.real < near_px and self.velocity.real < -least_speed)
            or (shoulders.real > size.width - near_px and self.velocity.real > least_speed)
            or (shoulders.imag > size.height - 2 * near_px and self.velocity.imag > least_speed)
            or (shoulders.imag < 0 and self.velocity.imag < -least_speed)
            or not 0 < self.box.centre[0] < size.width
        )

    def set_mask(self, mask: Mask | None, frame: Frame) -> None:
        """Takes a mask that was made in this frame. It is tied to the smoothed joints, so that it does not shiver."""
        self.mask = mask and replace(mask, joints=self._smoother.pose.keypoints[:JOINTS])
        self.mask_frame = frame

    def snapshot(self, least_score: float) -> TrackSnapshot:
        """Returns what the rest of the program may know. Someone whom only the pixels keep scores `least_score`."""
        smoothed = self._smoother.pose
        pose = Pose(smoothed.keypoints, max(smoothed.score, least_score), self.id, smoothed.names, mask=self.mask)
        return TrackSnapshot(pose, self.state, self.seen, self.seen_s, self.velocity, self.sway)
