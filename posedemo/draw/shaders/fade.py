"""This module cross-fades between looks when a scene is cued."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from posedemo.config import Look
from posedemo.draw.painter import Painter
from posedemo.draw.shaders.chain import ShaderChain
from posedemo.draw.shaders.library import ShaderLibrary
from posedemo.draw.state import RenderState
from posedemo.draw.target import RenderTarget
from posedemo.geometry import Size
from posedemo.gl.api import gl
from posedemo.gl.objects import Texture

_MAX_LEAVING = 2  # Each look costs a whole draw, so with more of them the faintest is dropped.


@dataclass
class _LeavingLook:
    """A look that is fading out, with the chain that goes on drawing it."""

    look: Look
    chain: ShaderChain
    share: float  # of the picture that showed at the last cue


class CrossFade:
    """Blends the outgoing looks into the incoming one, each drawn by its own shader chain.

    There are several outgoing looks when a cue has interrupted a fade. All of them keep moving.
    """

    def __init__(self, painter: Painter, library: ShaderLibrary) -> None:
        self.chain = ShaderChain(painter, library)
        self._painter = painter
        self._library = library
        self._leaving: list[_LeavingLook] = []
        self._mixed: RenderTarget | None = None
        self._last: tuple[int, Look, float] | None = None  # the last state's cue, look and progress

    @property
    def leaving(self) -> list[Look]:
        return [leaving.look for leaving in self._leaving]

    @property
    def running(self) -> bool:
        return bool(self._leaving)

    def note(self, state: RenderState) -> None:
        """Starts a fade at a new cue, and ends one that is complete."""
        if state.fade >= 1:
            self._end()
        elif self._last and state.cue != self._last[0]:
            self._begin(*self._last[1:])
        self._last = (state.cue, state.look, max(state.fade, 0.0))
        # For privacy the camera's picture goes at once, and only the rest fades.
        for leaving in self._leaving:
            if leaving.look.shows_camera and not state.look.shows_camera:
                leaving.look = replace(leaving.look, view=state.look.view)

    def mixed(self, state: RenderState, size: Size, picture: Callable[[ShaderChain, RenderState], Texture]) -> Texture:
        """Returns the blended picture. The callback `picture` draws a render state on a shader chain."""
        new = picture(self.chain, state)
        if not self._leaving:
            return new
        progress = max(state.fade, 0.0)
        old = [(picture(leaving.chain, replace(state, look=leaving.look)), leaving.share) for leaving in self._leaving]
        self._mixed = self._mixed or RenderTarget(size)
        self._mixed.fit(size)
        self._mixed.clear()
        gl.glBlendFunc(gl.GL_ONE, gl.GL_ONE)
        for texture, share in old:
            self._painter.copy(texture, share * (1 - progress))
        self._painter.copy(new, progress)
        gl.glBlendFunc(gl.GL_ONE, gl.GL_ONE_MINUS_SRC_ALPHA)
        return self._mixed.texture

    def close(self) -> None:
        self._end()
        self.chain.close()

    def _begin(self, look: Look, progress: float) -> None:
        """Makes the look that was coming in one of those that leave, with the share that its fade had reached."""
        for leaving in self._leaving:
            leaving.share *= 1 - progress
        self._leaving.append(_LeavingLook(look, self.chain, progress if self._leaving else 1.0))
        self.chain = ShaderChain(self._painter, self._library)
        self._leaving.sort(key=lambda leaving: leaving.share, reverse=True)
        if len(self._leaving) > _MAX_LEAVING:
            faintest = self._leaving.pop()
            faintest.chain.close()
            for leaving in self._leaving:
                leaving.share /= 1 - faintest.share

    def _end(self) -> None:
        for leaving in self._leaving:
            leaving.chain.close()
        self._leaving = []
        if self._mixed:
            self._mixed.close()
            self._mixed = None
