"""The table of layers, from the back to the front. A new effect is a Layer in draw/layers/, and a line here."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    layer: str  # its class, under posedemo.draw.layers; imported on demand, so --help needs no GL
    key: str = ""  # makes it an effect, which this key switches. The others are always drawn.
    help: str = ""
    light: bool = False  # shows only against the dark, so the video is dimmed behind it
    moving: bool = False  # needs to know where the limbs have been
    face: bool = False  # covers the face, and the skeleton leaves the head to it
    in_photo: bool = True


LAYERS = {
    "view": Entry("view.View"),
    "trails": Entry("trails.Trails", "2", "strands of light behind the limbs", light=True, moving=True),
    "glow": Entry("glow.Glow", "3", "bones as neon tubes", light=True),
    "skeleton": Entry("skeleton.Skeletons"),
    "mask": Entry("mask.Masks", "4", "a fox on each face", face=True),
    "particles": Entry("particles.Particles", "1", "sparks from the wrists", light=True, moving=True),
    "attract": Entry("attract.Attract", in_photo=False),
    "zones": Entry("zones.Zones", in_photo=False),
    "holds": Entry("holds.Holds", in_photo=False),
    "badges": Entry("badges.Badges", in_photo=False),
    "inset": Entry("inset.Inset", in_photo=False),
    "logo": Entry("logo.Logo"),
    "hud": Entry("hud.Hud", in_photo=False),
    "photo": Entry("photo.Photo", in_photo=False),
    "notices": Entry("notices.Notices", in_photo=False),
}
EFFECT_KEYS = dict(sorted((entry.key, name) for name, entry in LAYERS.items() if entry.key))
EFFECTS = tuple(EFFECT_KEYS.values())
EFFECTS_HELP = "; ".join(f"{name}: {LAYERS[name].help}" for name in EFFECTS)
