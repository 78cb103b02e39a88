"""Holds the numbers that tell waves, squats and jumps from other movements.

scripts/tune-gestures fits them on labelled clips and motion capture, which docs/measurements.md lists. Lengths are in
body sizes, and a height is above the arm's own shoulder.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class WaveParameters:
    """These say when an arm is in position to wave, and which swings count."""

    least_score: float = 0.32  # A wrist that is barely sure wanders along the forearm.
    least_best_score: float = 0.48  # The wrist has to score this once in a wave, or it is only a guess.
    least_upright: float = 0.81  # the cosine of the torso's lean
    least_shoulder_width: float = 0.3  # Seen from the side, a punch goes to and fro too.
    lowest_wrist: float = -0.26
    least_forearm_rise: float = 0.1  # The wrist is this far above the elbow, unless the arm is stretched out.
    stretched_reach: float = 0.59
    least_hand_gap: float = 0.6  # Hands clap if they come closer than this...
    highest_clap: float = 0.3  # ...below this height.
    least_reach: float = -0.033  # A swing starts or ends this far outside the shoulder, so not at the face.
    steepest: float = 1.15  # a swing's rise over its width
    least_evenness: float = 0.35  # a swing's width over that of the one before it
    most_height_change: float = 0.24  # A wave comes back along its own path, and a circle does not.
    least_swing: float = 0.14
    shortest_swing_s: float = 0.118  # Jitter turns round sooner.
    wide_swing: float = 0.42  # A wave takes three swings of this width, and more of narrower ones.
    narrow_credit: float = 0.75  # This is what the narrowest swing counts for, where a wide one counts for 1.
    pause_s: float = 0.39  # The next swing has to follow within this time...
    pause_s_per_width: float = 2.12  # ...and this much more, since only a wide wave may be slow.
    # The rest are for the hand's own swings.
    upright_forearm_rise: float = 0.17
    least_head_gap: float = 0.4  # A hand that stays nearer than this to the nose touches the face or the hair.
    least_hand_swing: float = 0.044
    longest_hand_swing_s: float = 0.5
    hand_credit: float = 0.75  # So it takes four swings.
    most_wrist_drift: float = 0.38  # to the side
    most_wrist_rise: float = 0.24  # up or down
    most_elbow_drift: float = 0.17  # An elbow that pumps shakes a hand that lies on the chest.


@dataclass(frozen=True)
class SquatParameters:
    """These say what standing is, and how far someone has to sink from there."""

    least_torso_rise: float = 0.52  # The shoulders of someone who stands are this far above their hips...
    least_thigh_rise: float = 0.45  # ...and their hips this far above their knees.
    least_sink: float = 0.38  # of both shoulders and hips
    most_foot_drop: float = 0.35
    most_knee_drop: float = 0.58
    # These two are shares of the hips' height when standing, which depends on the camera's angle.
    bent_thigh: float = 0.74  # above the knees
    bent_leg: float = 0.77  # above the ankles


@dataclass(frozen=True)
class JumpParameters:
    """These say how far each part of the body has to rise and fall."""

    least_score: float = 0.51  # A doubtful pose bobs about by itself.
    least_torso_rise: float = 0.56  # In the air, the shoulders are this far above the hips.
    most_stride: float = 0.25  # In the air, one foot is no more than this above the other. A runner's is.
    rise: float = 0.25  # This is the height that the manual promises, so it is not fitted.
    knee_rise: float = 0.19
    foot_rise: float = 0.19
    push: float = 0.13  # The legs straighten by this much.
    # In a jump of this height the feet need to rise less. With no feet in view, no lower jump counts.
    high_rise: float = 0.38
    high_knee_rise: float = 0.23
    high_foot_rise: float = 0.085
    fall: float = 0.2
    knee_fall: float = 0.1
