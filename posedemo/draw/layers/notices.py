"""This layer draws the messages that the viewer sees."""

from __future__ import annotations

import math

from posedemo.draw.layers.base import DrawContext, Layer
from posedemo.draw.painter import TextSprite
from posedemo.draw.text import labels
from posedemo.draw.text.banner import Banner, bar


class NoticeLayer(Layer):
    """Draws the splash screen, a notice or the theme's hint, and the captions in the corner."""

    def open(self) -> None:
        self._name = self.own(TextSprite(self.painter))
        self._banner = self.own(Banner(self.painter))

    def draw(self, context: DrawContext) -> None:
        state = context.state
        if state.frame is None:
            self._draw_splash(context)
        elif state.notice or state.progress is not None:
            self._banner.show(context, state.notice, state.progress)
        elif state.look.theme.hint and state.hinting and state.countdown_s is None and not state.review:
            self._banner.show(context, state.look.theme.hint, opacity=1 - state.attract)
        if state.remark or context.view.caption:
            batch = self.new_batch(context)
            labels.corner(batch, [state.remark, context.view.caption], state.look.hud != "off")
            self.painter.draw_batch(context.canvas, batch)

    def _draw_splash(self, context: DrawContext) -> None:
        state = context.state
        canvas = context.canvas
        palette = context.palette
        batch = self.new_batch(context)
        width, height = canvas.size
        unit_px = canvas.unit_px
        theme = state.look.theme
        size = min(54, batch.height / 6, batch.width / 7)
        if not theme.logo:
            self._name.set(context.typeface, theme.name, size * unit_px, complex(0.8 * width, 0.3 * height))
            self._name.draw(canvas, complex(width / 2, 0.48 * height - self._name.height_px / 2), palette.ink)
        y = 0.48 * batch.height + 0.5 * size
        dot = round(size / 5)
        if state.progress is not None:
            bar(batch, y, size * 4.2, state.progress)
        spinner_dots = 5 if state.progress is None else 0
        for index in range(spinner_dots):
            hop = max(math.sin(state.time_s * 4 - index * 0.7), 0) * dot
            x = batch.width / 2 + (index * 2 - 4.5) * dot
            batch.panel(x, y - hop, dot, dot, dot, palette.person(index).middle, 1)
        self.painter.draw_batch(canvas, batch)
        font = max(size / (2.3 if state.notice in theme.wording else 3.6), 10)
        self._banner.set(context.typeface, state.notice, font * unit_px, complex(0.88 * width, 0.3 * height))
        middle = complex(width / 2, (y + 0.55 * size) * unit_px + self._banner.height_px / 2)
        self._banner.draw(canvas, middle, palette.muted)
