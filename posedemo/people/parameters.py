"""The tuned numbers of tracking.

Those marked "searched" were varied in searches like that of `scripts/tune-tracking`. They ran on MOT15's TUD-Campus,
ETH-Sunnyday and PETS09-S2L1 with both pairs of networks, on mirrored and re-encoded copies of them, and on the clips
whose number of people is known. The others are set by the reason beside them.

A size is the longer side of the box around a person's joints. Confidences of networks are on the scales of
`networks/base.py`, from 0 to 1.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    """Every number that decides who is there and who is who."""

    # An observation's support is the follower's confidence, plus these shares of the finder's and of the pixels'.
    finder_weight: float = 0.55  # searched
    finder_power: float = 3.0  # searched; coats get up to 0.74 from a finder, so a newcomer needs the top of its scale
    pixel_weight: float = 0.25  # searched
    held_motion_weight: float = 0.5  # searched; in its place, for the motion of a known person
    motion_holds_s: float = 1.5  # for how long that counts without the networks; an acrobat's flip takes about as long
    overlap_penalty: float = 0.14  # searched; taken from a newcomer that lies wholly on a known person

    # A track's confidence rises while its support is above a level, and falls while it is below.
    confirm_support: float = 0.76  # searched; the level for a tentative track
    keep_support: float = 0.47  # searched; the level for a confirmed one
    recover_support: float = 0.56  # searched; what it takes to continue a track whose confidence has run out
    sure_margin: float = 0.18  # searched; this much above the level confirms a newcomer at first sight
    confidence_s: float = 0.15  # searched; in this time, that margin takes the confidence from 0 to 1

    # The cost of giving an observation to a track is their distance in spreads, plus the terms below.
    spread: float = 0.17  # searched; in sizes, for a track that was seen well in the last frame
    spread_per_s: float = 0.35  # searched; in sizes, for each second since then
    unsure_spread: float = 0.8  # searched; the share by which it grows for the poorest poses
    box_share: float = 0.53  # searched; how much of the distance is between boxes, and not between joints
    colour_spread: float = 0.15  # searched; the difference of colour that costs 1, where a whole channel is 1
    colour_power: float = 1.26  # searched; small differences are noise, and large ones are somebody else
    unseen_cost: float = 0.46  # searched; for a track that is lost
    youth_cost: float = 0.57  # searched; for a track that has just begun
    poor_pose_cost: float = 0.42  # searched; for the poorest observation
    crowded_cost: float = 0.33  # searched; for an observation that may be a blend of two people
    own_crop_bonus: float = 0.33  # searched; for the observation that came from the track's own crop
    max_cost: float = 2.6  # searched; no dearer pair is made
    stayed_distance: float = 0.15  # searched; in sizes; so near, a track keeps its own crop's pose in any colours

    # These are the time constants of a track's running means.
    velocity_memory_s: float = 0.62  # searched
    appearance_memory_s: float = 1.0  # searched
    size_memory_s: float = 0.29  # searched
    coast_s: float = 1.5  # searched; a lost track slows down over this time

    # A newcomer who lies on a known person may be a part of them, such as a skirt, so one frame cannot confirm it.
    covered_share: float = 0.7  # of the newcomer's box, beyond which that holds; set on stage-skirt.mp4
    covered_confidence: float = 0.7  # the most that such a track starts with, where 1 confirms it

    # A figure that showed in a single frame was most likely a part of someone, and would later take their pose.
    glimpse_wait_s: float = 0.2  # for how long such a track is waited for

    # These say when two people overlap, as shares of a box.
    crowded_share: float = 0.2  # searched; beyond this, flow and colours may be the other person's
    crowded_trust: float = 0.26  # searched; how much such an observation says about the velocity
    hidden_share: float = 0.5  # searched; someone who vanishes so far behind another is hidden
    drifted_share: float = 0.6  # a newcomer's poor pose that lies so far on someone is theirs; set on stage-skirt.mp4
    duplicate_distance: float = 0.12  # searched; in sizes, between the shoulders and between the hips of one body
    shared_joint_distance: float = 0.05  # in sizes; the follower's own error on pose_1.mp4 is a third of this

    # The pixels.
    foreground_levels: float = 10.0  # searched; grey levels from the background, beyond its own noise
    background_memory_s: float = 4.2  # searched
    full_motion: float = 0.09  # searched; the share of a box that moves when the pixels vouch for it in full
    motion_pull_s: float = 0.1  # searched; the time in which a poorly seen track moves onto what moves
    least_flow_joints: int = 3  # of the head and trunk; fewer give no median
    least_camera_corners: int = 5  # one more than twice the two that fix a similarity
    least_travel: float = 0.015  # in sizes; a figure whose joints have gone this far is no scenery

    # The scheduler. A newcomer has to be found within 0.5 s, which is `search_s` plus `detections_within_s`.
    hurried_search_s: float = 0.11  # between the finder's runs, while someone arrives or is lost
    search_s: float = 0.34  # while someone is hard to see, something unknown moves, or the picture is dim
    calm_search_s: float = 1.0  # at first, while nothing moves but those who are followed well
    longest_search_s: float = 4.0  # once nothing has changed for a while
    dim_levels: float = 30.0  # In a picture whose mean is darker, a newcomer may not differ by `foreground_levels`.
    new_view_share: float = 0.5  # When more pixels differ from those last searched, a fade or a pan may show someone.
    detections_within_s: float = 0.14  # on a file, the finder's answer is waited for after this time
    doubtful_crops: int = 3  # for each run of the finder, spent on its faint detections
    blob_crops: int = 2  # for each run of the finder, spent on foreground that it did not detect

    # Flow stands in for the follower while someone moves slowly.
    rest_s: float = 0.15  # at most; twice this fires a false gesture in group-dance.mp4, and delays the kiosk
    rest_travel: float = 0.05  # in sizes; a joint that has gone further needs the follower
    rest_surprise: float = 0.06  # in sizes; after a larger error of the prediction, the follower does not rest
