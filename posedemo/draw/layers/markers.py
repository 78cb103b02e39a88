"""These layers show what the analysers know: ids, held gestures and zones."""

from __future__ import annotations

import numpy as np

from posedemo.config import Config
from posedemo.draw.figure import Figure
from posedemo.draw.layers.base import DrawContext, Layer
from posedemo.draw.palette import against
from posedemo.draw.prominence import ramp
from posedemo.draw.state import RenderState
from posedemo.draw.text import labels

_BADGE_HEIGHT = 21  # in layout units
_TILE_INSET = 0.12  # of a tile's width


class BadgeLayer(Layer):
    """Draws each tracked person's id above their head."""

    def draw(self, context: DrawContext) -> None:
        if context.state.look.theme.badges and context.state.look.skeleton and context.people:
            batch = self.new_batch(context)
            labels.badges(batch, context.people, [_badge_place(each, context) for each in context.people])
            self.painter.draw_batch(context.canvas, batch)


def _badge_place(figure: Figure, context: DrawContext) -> complex:
    """Returns the point above the head or, in the input view, beside the body, since a crop has no room above."""
    tile = context.view.inputs.get(figure.id)
    if not tile:
        return figure.top(context.masked)
    height, width = tile.image.shape[:2]
    x, y = tile.place.apply((_TILE_INSET * width, height / 2))
    return complex(x, y)


def _deserves_ring(gesture: str, config: Config, state: RenderState) -> bool:
    """Says whether a held gesture gets a progress ring. Unless the theme decides, it has to do something."""
    if state.look.theme.rings is not None:
        return state.look.theme.rings
    outputs = config.outputs
    plays_a_note = outputs.midi and any(rule.gesture == gesture for rule in outputs.midi_map)
    discards_the_photo = state.review is not None and gesture == config.actions.photo_discard
    if gesture in config.actions.on or plays_a_note or discards_the_photo:
        return True
    # OSC and MIDI's default map send every gesture, used or not, so a look with no skeleton stays free of their rings.
    sends_every_gesture = bool(outputs.osc or (outputs.midi and not outputs.midi_map))
    return sends_every_gesture and state.look.skeleton


class HoldRingLayer(Layer):
    """Draws a ring above the head that fills while a gesture is held, and is ticked once it has fired."""

    def draw(self, context: DrawContext) -> None:
        state = context.state
        canvas = context.canvas
        if not (state.update and state.countdown_s is None):
            return
        for figure in context.people:
            hold = state.update.holds.get(figure.id)
            if hold and _deserves_ring(hold.name, state.update.config, state):
                radius_px = min(max(0.06 * figure.height_px, 16 * canvas.unit_px), 34 * canvas.unit_px)
                badge_height = _BADGE_HEIGHT if state.look.theme.badges else 0
                top = figure.top(context.masked) - 1j * canvas.unit_px * (6 + badge_height)
                # As the room above runs out, the ring slides beside the face: to the right, where there is room.
                aside_px = 1.6 * figure.head_radius_px + radius_px
                side = 1 if top.real + aside_px + radius_px <= canvas.size.width else -1
                top += side * ramp(top.imag, (0.5 * radius_px, 1.2 * radius_px), (aside_px, 0))
                x = min(max(top.real, radius_px), canvas.size.width - radius_px)
                y = max(top.imag - radius_px, 1.2 * radius_px)
                colour = figure.colours.left
                self.painter.ring(
                    canvas, complex(x, y), radius_px, hold.progress, colour, against(colour), hold.progress >= 1
                )


class ZoneLayer(Layer):
    """Draws each zone's outline, name and count of people, while the bar or the full HUD is shown."""

    def draw(self, context: DrawContext) -> None:
        state = context.state
        canvas = context.canvas
        palette = context.palette
        if not state.look.shows_zones or context.view.tiles:
            return
        if not (state.frame and state.update and state.update.config.analysis.zones):
            return
        batch = self.new_batch(context)
        for zone in state.update.config.analysis.zones:
            points = context.view.to_canvas.apply(np.array(zone.points) * state.frame.size)
            count = len(state.update.zones.get(zone.name, ()))
            colour = palette.accent if count else palette.muted
            self.painter.strokes.outline(canvas, points, canvas.unit_px * (1.5 if count else 0.9), colour)
            visible = np.clip(points, 0, canvas.size) / canvas.unit_px
            if np.ptp(visible, axis=0).all():  # --fit cover may crop the whole zone away.
                # The label goes on the zone's top edge, clear of most people.
                x, y = visible[visible[:, 1].argsort()[:2]].mean(axis=0)
                labels.zone(batch, zone.name, count, x, y, colour)
        self.painter.draw_batch(canvas, batch)
