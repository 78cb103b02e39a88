"""Draws a dancer around the joints."""

from __future__ import annotations

import cmath
import functools
from collections.abc import Sequence

import numpy as np

from posedemo.geometry import Array
from posedemo.sources.sample.brush import Colour, fill, light, rounded, shadow, symmetric
from posedemo.sources.sample.costume import Costume
from posedemo.sources.sample.dance import SIDES, Body
from posedemo.sources.sample.head import draw_head

# A limb's half thickness at even steps from its start to its end.
_THIGH, _SHIN = (17.5, 18, 16, 13.5, 12), (12, 12.5, 11.5, 9, 7.5)
_UPPER_ARM, _FOREARM = (9.5, 9.8, 9, 8, 7.2), (7.2, 7.8, 7, 5.6, 4.6)
_Segment = tuple[complex, complex, tuple[float, ...]]

# A hand points along x from the wrist. A shoe hangs from the ankle, with its toe toward x.
_HAND = rounded([-2 - 4j, 5 - 6j, 11 - 12j, 14 - 10j, 10 - 5j, 22 - 5j, 25 + 0j, 21 + 5j, 8 + 7j, -2 + 4j])
_SHOE = rounded([-9 - 3j, 0j, 8 - 3j, 11 + 4j, 23 + 9j, 23 + 17j, -10 + 17j, -11 + 9j])
_SOLE = rounded([-11 + 13j, 23 + 13j, 23 + 17j, 20 + 18j, -8 + 18j, -11 + 17j], 1)
_PONYTAIL = rounded([-4 - 4j, 10 - 12j, 25 - 2j, 24 + 20j, 27 + 36j, 16 + 54j, 17 + 36j, 7 + 22j, 8 + 8j])


def draw_dancer(image: Array, body: Body, costume: Costume) -> None:
    joints, scale = body.joints, body.scale
    thickness = scale * costume.build
    if costume.ponytail:
        swung = _PONYTAIL * cmath.rect(1, -0.2 + 0.25 * body.swing)
        fill(image, body.head + (10 - 22j + swung) * body.head_turn, costume.hair)

    legs: list[_Segment] = []
    for name in SIDES:
        hip, knee, ankle = (joints[f"{name}_{part}"] for part in ("hip", "knee", "ankle"))
        legs += [(hip + (body.pelvis - hip) * 0.2, knee, _THIGH), (knee, ankle - 4j, _SHIN)]
    _draw_limb(image, legs, costume.trousers, thickness)
    for name, side in SIDES.items():
        ankle = joints[f"{name}_ankle"]
        toe_down = cmath.rect(scale, (body.floor_px - 15 * scale - ankle.imag) * 0.03)
        for outline, colour in ((_SHOE, costume.shoes), (_SOLE, shadow(costume.shoes, 0.35))):
            turned = outline * toe_down
            fill(image, ankle + (turned if side > 0 else -turned.conj()), colour)

    _draw_torso(image, body, costume)
    draw_head(image, body, costume)
    for name, side in SIDES.items():
        shoulder, elbow, wrist = (joints[f"{name}_{part}"] for part in ("shoulder", "elbow", "wrist"))
        _draw_limb(image, [(shoulder, elbow, _UPPER_ARM), (elbow, wrist, _FOREARM)], costume.skin, thickness)
        hand = _HAND.conj() if side < 0 else _HAND
        fill(image, wrist + hand * cmath.rect(scale, cmath.phase(wrist - elbow)), costume.skin)
        _draw_sleeve(image, shoulder, elbow, body, costume)


def _draw_sleeve(image: Array, shoulder: complex, elbow: complex, body: Body, costume: Costume) -> None:
    along = cmath.rect(body.scale * costume.build, cmath.phase(elbow - shoulder))
    fill(image, shoulder + _CUFF * along, shadow(costume.shirt, 0.2))
    fill(image, shoulder + _CAP * along, costume.shirt)


_CAP = rounded([-12 - 7j, -3 - 12j, 24 - 11j, 24 - 11j, 24 + 11j, 24 + 11j, -3 + 12j, -12 + 7j])
_CUFF = np.array([22 - 11j, 27 - 10.6j, 27 + 10.6j, 22 + 11j])


def _draw_torso(image: Array, body: Body, costume: Costume) -> None:
    joints, waist = body.joints, costume.waist_px
    shoulders = joints["left_shoulder"] - joints["right_shoulder"]
    hips = joints["left_hip"] - joints["right_hip"]
    chest_turn, hip_turn = (cmath.rect(body.scale, cmath.phase(line)) for line in (shoulders, hips))

    def bent(outline: Array) -> Array:
        """From y = 0 at the shoulders to 100 at the hips, turning with each."""
        down = outline.imag / 100
        across = outline.real * (chest_turn + (hip_turn - chest_turn) * down)
        points: Array = body.neck + (body.pelvis - body.neck) * down + across
        return points

    seat, throat, shirt, collar = _torso_outlines(waist)
    fill(image, bent(seat), costume.trousers)
    fill(image, bent(shirt), shadow(costume.shirt, 0.22))
    fill(image, bent(shirt.real * 0.86 - 3.5 + 1j * (shirt.imag * 0.97 - 0.3)), costume.shirt)
    fill(image, bent(collar * 1.2 + 1j), shadow(costume.shirt, 0.22))
    fill(image, bent(collar), costume.skin)
    fill(image, bent(throat), shadow(costume.skin, 0.2))


@functools.cache
def _torso_outlines(waist: float) -> tuple[Array, ...]:
    hem = waist / 2 + 18
    return (
        rounded(symmetric(waist + 70j, hem + 88j, hem + 4 + 104j, 8 + 120j)),
        rounded(symmetric(8.5 - 30j, 8.5 - 14j, 10 - 9j, 4 - 4j)),
        rounded(symmetric(11 - 15j, 36 - 9j, 35 + 6j, 30 + 30j, waist + 60j, hem + 86j, hem + 88j, 12 + 92j)),
        rounded(symmetric(9 - 18j, 15 - 11j, 8 + 2j)),
    )


def _draw_limb(image: Array, segments: Sequence[_Segment], colour: Colour, thickness: float) -> None:
    """Ever narrower coats, each nearer the light. A coat covers all segments, so no seam shows at a joint."""
    for coat, width, offset in (
        (shadow(colour), 1, 0j),
        (colour, 0.76, -1.5 - 0.8j),
        (light(colour, 0.1), 0.3, -3 - 1.5j),
    ):
        for start, end, profile in segments:
            along, across = _capsule(profile)
            turn = cmath.rect(thickness * width, cmath.phase(end - start))
            fill(image, start + offset + along * (end - start) + across * turn, coat)


@functools.cache
def _capsule(profile: tuple[float, ...]) -> tuple[Array, Array]:
    """An outline with round ends: each point's fraction of the limb's length, and its offset from there."""
    steps, radii = np.linspace(0, 1, len(profile)), np.array(profile)
    cap = np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 7)[1:-1])
    along = np.concatenate([steps, np.ones(len(cap)), steps[::-1], np.zeros(len(cap))])
    return along, np.concatenate([-1j * radii, cap * radii[-1], 1j * radii[::-1], -cap * radii[0]])
