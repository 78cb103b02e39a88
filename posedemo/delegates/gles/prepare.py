"""Fills a network's input from the frame's texture, so that the frame never comes back to the CPU."""

from __future__ import annotations

from posedemo.delegates.gles.device import Device
from posedemo.delegates.gles.kernels import Step
from posedemo.frame import Frame
from posedemo.geometry import Transform, taken_box
from posedemo.gl.frames import FrameTextures
from posedemo.gl.objects import Buffer, Texture
from posedemo.networks.base import Stage


def prepare_on_gpu(
    device: Device,
    frames: FrameTextures,
    stage: Stage,
    frame: Frame,
    to_input: Transform,
    into: Texture | Buffer,
) -> None:
    left, top, right, bottom = map(float, taken_box(to_input, frame.size))
    parameters = {
        "taken_from": (left, top),
        "taken_to": (right, bottom),
        "frame_size": (float(frame.size.width), float(frame.size.height)),
        "to_frame": to_input.inverse().matrix,
        "range": (float(stage.black), float(stage.white)),
        "smear": int(stage.smear),
    }
    frames.get(frame, hold=True).bind(3)
    if isinstance(into, Buffer):
        device.dispatch(Step("", "prepare", stage.graph.input, (), {"TO_BUFFER": 1}, parameters), None, (), into)
    else:
        device.dispatch(Step("", "prepare", stage.graph.input, (), {}, parameters), into, (), None)
    device.driver.finish()
