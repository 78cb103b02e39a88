"""Draws a scene, layer by layer: picture, trails, skeletons, masks, particles, attract scene, text."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from posedemo.draw.attract import Attract
from posedemo.draw.canvas import Canvas, Owner
from posedemo.draw.figure import figures
from posedemo.draw.framing import fitted
from posedemo.draw.inset import LABEL, Inset
from posedemo.draw.lights import Lights
from posedemo.draw.mask import Masks
from posedemo.draw.motion import Motion
from posedemo.draw.overlay import Overlay
from posedemo.draw.picture import Pictures, chosen_joint
from posedemo.draw.scene import Scene
from posedemo.draw.skeleton import Skeletons
from posedemo.geometry import Array, Size, Transform, letterbox
from posedemo.gl.api import gl
from posedemo.gl.driver import Driver
from posedemo.gl.frames import FrameTextures
from posedemo.pose import Pose
from posedemo.update import Update

_IDENTITY = Transform.shift(0, 0)
_MOVING = frozenset({"particles", "trails"})
# Light only shows against the dark, so the video is dimmed behind it.
_BRIGHTNESS_UNDER_LIGHTS = 0.55
_BRIGHTNESS_UNDER_ATTRACT = 0.2


class _View(NamedTuple):
    to_canvas: Transform  # from the frame
    poses: Sequence[Pose]
    caption: str = ""
    fine: bool = False  # thin bones


class Renderer:
    def __init__(self, frames: FrameTextures) -> None:
        self.motion = Motion()
        self._mask: Path | None = None
        self._inset = Inset()
        self._es3 = Driver.current().es >= (3, 0)
        with Owner() as parts:
            self._masks = Masks(None)
            parts.callback(lambda: self._masks.close())
            self._pictures = parts.own(Pictures(frames))
            self._skeletons = parts.own(Skeletons())
            self._lights = parts.own(Lights())
            self._attract = parts.own(Attract(self._lights))
            self._overlay = parts.own(Overlay())
            self._parts = parts.pop_all()

    def follow(self, scene: Scene) -> None:
        """Takes note of a scene that is not drawn, so that a later one has its trails. draw() does it too."""
        frame = scene.frame
        if frame and scene.look.effects & _MOVING:
            people = figures(scene.poses, scene.threshold, _IDENTITY)
            self.motion.add(scene.time_s, people, frame.shot, frame.still)
        else:
            self.motion.wakes.clear()

    def draw(self, scene: Scene, size: Size, scale: float) -> None:
        """Into framebuffer 0, which has `size` pixels, and `scale` of them to one of the desktop's units."""
        self.follow(scene)
        if min(size) < 1:
            return
        look, time_s = scene.look, float(scene.time_s)
        canvas = Canvas(size, scale, look.rotate_deg)
        canvas.begin(self._es3)
        to_canvas, poses, caption, fine = self._draw_view(canvas, scene)
        people = figures(poses, scene.threshold, to_canvas)

        gl.glEnable(gl.GL_BLEND)
        if "trails" in look.effects:
            for wake in self.motion.wakes.values():
                self._lights.trails(canvas, wake, to_canvas, time_s)
        glow, masked = "glow" in look.effects, "mask" in look.effects
        self._skeletons.draw(canvas, people, time_s, glow=glow, fine=fine, face=not masked)
        if masked:
            if look.mask != self._mask:
                masks = Masks(look.mask)
                self._masks.close()
                self._masks, self._mask = masks, look.mask
            self._masks.draw(canvas, people, time_s)
        if "particles" in look.effects:
            for wake in self.motion.wakes.values():
                self._lights.particles(canvas, wake, to_canvas, time_s)
        self._attract.draw(canvas, time_s, scene.attract)
        if scene.update and (inset := self._inset.of(canvas, scene, look)):
            self._draw_inset(canvas, scene, scene.update, *inset)
            caption = LABEL
        self._overlay.draw(canvas, scene, look, people, caption, scene.attract)

    def mark_recording(self, scene: Scene, size: Size, scale: float) -> None:
        """Right after draw(), once the picture has been read back: the mark is not for the recording."""
        self._overlay.mark_recording(Canvas(size, scale, scene.look.rotate_deg), scene.time_s)

    def close(self) -> None:
        self._parts.close()

    def _draw_inset(self, canvas: Canvas, scene: Scene, update: Update, picture: Array, to_canvas: Transform) -> None:
        self._pictures.still(canvas, picture, to_canvas)
        shrunk = letterbox(update.frame.size, Size(*picture.shape[1::-1])).then(to_canvas)
        self._skeletons.draw(
            canvas, figures(update.people, scene.threshold, shrunk), 0, glow=False, fine=False, face=True
        )

    def _draw_view(self, canvas: Canvas, scene: Scene) -> _View:
        look, frame, result = scene.look, scene.frame, scene.result
        if frame is None:
            self._pictures.backdrop(canvas)
            return _View(_IDENTITY, [])
        to_canvas = fitted(frame.size, canvas.size, look.fit, look.mirror)
        caption = ""

        if look.view == "input":
            if scene.update and result and result.network_input is not None and result.to_input:
                size = Size(*result.network_input.shape[1::-1])
                fit = letterbox(size, canvas.size, look.mirror)
                self._pictures.still(canvas, result.network_input, fit)
                # The tensor is older than the frame, so it gets the poses that were found in it.
                return _View(result.to_input.then(fit), scene.update.people, f"Network input, {size}")
            caption = "No network input to show"
        elif look.view == "heatmap":
            caption = "No heatmaps to show"
            if result and result.heatmaps:
                joint = chosen_joint(result.heatmaps, look.joint, scene.time_s)
                name = (joint or "all joints").replace("_", " ")
                if joint is None or joint in result.heatmaps.names:
                    self._pictures.heatmap(canvas, frame, to_canvas, result.heatmaps, joint)
                    return _View(to_canvas, scene.poses, f"Heatmap: {name}", fine=True)
                caption = f"No heatmap of {name}"

        if look.view in ("camera", "heatmap") and frame.image is not None:
            brightness = _BRIGHTNESS_UNDER_LIGHTS if look.effects - {"mask"} else 1.0
            brightness += (_BRIGHTNESS_UNDER_ATTRACT - brightness) * scene.attract
            self._pictures.video(canvas, frame, to_canvas, brightness)
        else:
            self._pictures.backdrop(canvas)
        return _View(to_canvas, scene.poses, caption)
