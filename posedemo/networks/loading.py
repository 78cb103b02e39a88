"""This module loads the network that --model names.

It finds the files, and recognises the family by their structure.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from mmap import MADV_DONTNEED, mmap
from pathlib import Path

from posedemo.config import InferenceConfig
from posedemo.errors import ModelError
from posedemo.graph import Graph, Npu
from posedemo.graph.reader import graphs_in, read_file
from posedemo.graph.rewrite import channels_last
from posedemo.networks.base import BodyNetwork, Finder, Follower, Network, Role, has_image_input
from posedemo.networks.blazepose import BlazePose
from posedemo.networks.catalogue import Progress, catalogue, fetch_files
from posedemo.networks.detectors import PicoDet, RtmDet
from posedemo.networks.heatmap import HeatmapFollower
from posedemo.networks.movenet import MoveNetMultiPose, MoveNetSinglePose
from posedemo.networks.posenet import PoseNet
from posedemo.networks.simcc import SimCC
from posedemo.networks.yolo import Yolo
from posedemo.system.model_file import ModelFile

FAMILIES: Sequence[Callable[[Sequence[Graph], InferenceConfig], Network | None]] = (
    PoseNet.recognise,
    Yolo.recognise,  # This comes before MultiPose, whose rows have the same length.
    MoveNetSinglePose.recognise,
    MoveNetMultiPose.recognise,
    BlazePose.recognise,
    PicoDet.recognise,
    RtmDet.recognise,
    HeatmapFollower.recognise,
    SimCC.recognise,
)


@dataclass(frozen=True)
class Model:
    """A model is a loaded network, with the name and hash of its files."""

    name: str
    sha256: str  # Several files are hashed one after the other.
    network: Network
    # The graphs' weights lie in these copies of the files. They are needed again only to open another delegate.
    copies: Sequence[bytes | mmap] = ()

    def release_weights(self) -> None:
        """Lets go of the weights' pages, once a delegate has its own copy. The kernel brings back any that is read."""
        for copy in self.copies:
            if isinstance(copy, mmap):  # In a child process it is bytes.
                copy.madvise(MADV_DONTNEED)

    @property
    def npu(self) -> Npu | None:
        """Returns the NPU that the model is compiled for, if any."""
        return next((stage.graph.npu for stage in self.network.stages if stage.graph.npu), None)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.network.family} {self.network.stages[-1].size})"

    @property
    def roles(self) -> frozenset[Role]:
        network = self.network
        has_masks = isinstance(network, Follower) and bool(network.body)
        fills = {
            Role.FINDER: isinstance(network, Finder),
            Role.FOLLOWER: isinstance(network, Follower),
            Role.BODY: isinstance(network, BodyNetwork) or has_masks,
            Role.ALONE: isinstance(network, Finder) and network.gives_joints,
        }
        return frozenset(role for role, filled in fills.items() if filled)

    def for_role(self, role: Role) -> Model:
        """Returns the variant of this model for a role. It raises ModelError if the model cannot fill that role."""
        network = self.network
        roles = self.roles
        if role not in roles:
            raise ModelError(_wrong_role_message(f"{self.name} ({network.family})", role, roles))
        if role is Role.FOLLOWER and isinstance(network, Follower):
            return replace(self, network=network.as_follower())
        if role is Role.BODY and isinstance(network, Follower) and network.body:
            return replace(self, network=network.body)
        return self


def _wrong_role_message(model: str, role: Role, roles: frozenset[Role]) -> str:
    if role is Role.BODY:
        return f"{model} gives no masks. BlazePose does."
    if role is Role.FOLLOWER:
        return (
            f"--follow takes a one-person model, such as MoveNet, TinyPose, RTMPose or BlazePose, and {model} is "
            "none. It can find people, as --model."
        )
    if Role.FINDER in roles:
        return f"{model} finds boxes and no joints, so it needs a follower. Add --follow tinypose, or --follow auto."
    return f"{model} only reads a crop of one person. Give it as --follow, with a finder such as --model posenet."


def model_paths(settings: InferenceConfig, progress: Progress | None = None) -> list[Path]:
    """Returns the files of --model, which is a name in the catalogue, a file or a folder."""
    if settings.model in catalogue():
        return fetch_files(catalogue()[settings.model], settings, progress)
    path = Path(os.path.expanduser(settings.model))
    if not path.exists() and settings.model_dir and (settings.model_dir / path).exists():
        path = settings.model_dir / path
    if path.is_dir():
        files = [file for file in path.iterdir() if file.suffix.lower() == ".tflite" and not file.name.startswith(".")]
        return sorted(files) or [path]
    if not path.exists():
        raise ModelError(
            f"There is no model {settings.model}. Give a file's path, or one of: {', '.join(catalogue())}."
        )
    return [path]


def recognise(graphs: Sequence[Graph], settings: InferenceConfig) -> Network:
    """Returns the network of the first family that matches the graphs, or raises ModelError."""
    graphs = [channels_last(graph) for graph in graphs]
    if all(map(has_image_input, graphs)):
        for family in FAMILIES:
            network = family(graphs, settings)
            if network and len(network.stages) == len(graphs):
                return network
    if len(graphs) > 1:
        raise ModelError(f"{settings.model} holds {len(graphs)} models that are not BlazePose's two. Name one file.")
    raise ModelError(
        f"{settings.model} is not a pose model of a supported family: PoseNet, BodyPix, MoveNet, BlazePose, "
        "YOLO pose, PicoDet, RTMDet, or heatmaps or SimCC with 17 keypoints. `posedemo inspect` lists its tensors."
    )


def load_model(settings: InferenceConfig, progress: Progress | None = None) -> Model:
    graphs = []
    copies = []
    digest = hashlib.sha256()
    for path in model_paths(settings, progress):
        content = read_file(path)
        digest.update(content)
        if copy := ModelFile.of(content):  # The file itself is not mapped, since the user may overwrite it.
            copy.close()
            copies.append(copy.content)
        graphs += [subgraphs[0] for subgraphs in graphs_in(copy.content if copy else content, str(path))]
    return Model(Path(settings.model).name, digest.hexdigest(), recognise(graphs, settings), copies)
