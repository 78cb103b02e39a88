"""Keypoint labels in COCO's format, as labelling tools export them, and the pictures that they name."""

from __future__ import annotations

import json
import logging
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np

from posedemo.errors import PosedemoError
from posedemo.geometry import Array
from posedemo.pose import KEYPOINTS
from posedemo.system.names import printable

_LARGEST_MB = 500
_BODY_SHARE = 0.53  # of a person's box, on average in COCO
log = logging.getLogger(__name__)


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class _CocoAnnotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str | None = None
    keypoints: list[float | None] | None = None
    bbox: list[float] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None


class _CocoCategory(msgspec.Struct):
    id: int | str
    name: str = ""
    keypoints: list[str | int] | None = None


class _CocoFile(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation]
    categories: list[_CocoCategory] = []


@dataclass(frozen=True, eq=False)
class LabelledPerson:
    keypoints: Array  # x, y and whether it is labelled, in the order of KEYPOINTS
    box: list[float]  # left, top, width, height
    area: float
    crowd: bool

    @property
    def scored(self) -> bool:
        """Whoever is found in a crowd, or where a person has no labelled joint, counts neither for nor against."""
        return not self.crowd and bool(self.keypoints[:, 2].any())


@dataclass(frozen=True)
class LabelledPicture:
    path: Path
    size: tuple[float, float] | None  # in which its labels were made
    people: list[LabelledPerson]


def read_labels(path: Path, folder: Path) -> tuple[list[LabelledPicture], int]:
    """The pictures that are in `folder`, and how many are not."""
    try:
        coco = _decoded(path)
        people = _people(coco)
    except ValueError as error:
        raise PosedemoError(f"The label file {printable(path)} {error}") from None
    files = _files_by_name(folder)
    pictures, missing = [], []
    for image in coco.images:
        if found := _locate(image.file_name, files):
            size = (image.width, image.height) if image.width and image.height else None
            pictures.append(LabelledPicture(found, size, people[str(image.id)]))
        else:
            missing.append(printable(image.file_name))
    if missing:
        lack = f"{printable(folder)} lacks {len(missing)} of the {len(coco.images)} labelled pictures"
        if not pictures:
            raise PosedemoError(f"{lack}, such as {missing[0]}. Name the folder that holds them.")
        log.warning("%s, such as %s. Only the others are scored.", lack, missing[0])
    if not any(person.scored for picture in pictures for person in picture.people):
        raise PosedemoError(f"Nobody in the pictures of {printable(folder)} has a labelled keypoint.")
    return pictures, len(missing)


def _decoded(path: Path) -> _CocoFile:
    if path.is_dir():
        raise ValueError("is a folder. Give the .json file first, and then the folder of pictures.")
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_MB * 10**6 + 1)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}.") from None
    if len(content) > _LARGEST_MB * 10**6:
        raise ValueError(f"is over the limit of {_LARGEST_MB} MB.")
    try:
        whole = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not JSON: {error}. Export the labels as COCO Keypoints.") from None
    try:
        return msgspec.convert(whole, _CocoFile, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"is not in COCO's format: {error}. Export the labels as COCO Keypoints.") from None


def _people(coco: _CocoFile) -> dict[str, list[LabelledPerson]]:
    """By the id of their picture."""
    people: dict[str, list[LabelledPerson]] = {str(image.id): [] for image in coco.images}
    if len(people) < len(coco.images):
        raise ValueError("gives several pictures the same id, so it is not clear whose the labels are.")
    with_joints = {str(each.category_id): len(each.keypoints) // 3 for each in coco.annotations if each.keypoints}
    if not with_joints:
        raise ValueError("has no keypoints. Export the labels as COCO Keypoints; COCO's own are person_keypoints_*.")
    names = {str(each.id): [str(name) for name in each.keypoints or ()] for each in coco.categories}
    orders = _orders({key: names.get(key) or [""] * count for key, count in with_joints.items()}, coco.categories)
    for at, each in enumerate(coco.annotations):
        if order := orders.get(str(each.category_id)):
            try:
                person = _person(each, order)
            except ValueError as error:
                raise ValueError(f"has a fault at `$.annotations[{at}]`: {error}") from None
            if person and str(each.image_id) in people:  # a subset is often made by cutting `images` alone
                people[str(each.image_id)].append(person)
    return people


def _orders(names: dict[str, list[str]], categories: list[_CocoCategory]) -> dict[str, list[int | None]]:
    """For each category of people, which of KEYPOINTS each of its joints is."""
    called = {str(each.id): each.name.lower() for each in categories}
    # Animals have shoulders and knees too.
    human = [key for key in names if re.search("person|people|human|pedestrian", called.get(key, ""))]
    orders = {key: _order(names[key]) for key in human or names}
    orders = {key: order for key, order in orders.items() if any(at is not None for at in order)}
    if not orders:
        joints = next(iter(names.values()))
        raise ValueError(
            f"has {len(joints)} keypoints a person, and none is named as in COCO. "
            f"In `categories`, name those that it has: {', '.join(KEYPOINTS)}."
        )
    for key, order in orders.items():
        if len({*order} - {None}) < len(KEYPOINTS) and None in order:
            unknown = [printable(name) for name, at in zip(names[key], order, strict=True) if at is None]
            log.warning("These keypoints are not COCO's, and are not scored: %s.", ", ".join(unknown[:20]))
    return orders


def _order(names: list[str]) -> list[int | None]:
    plain = [re.sub("[^a-z]", "", name.lower()) for name in names]
    if len(names) == len(KEYPOINTS) and len({*plain}) == 1:  # they have only numbers
        log.warning("The keypoints have no names, so they are taken to be in COCO's order.")
        return list(range(len(KEYPOINTS)))
    spellings: dict[str, int] = {}
    for at, name in enumerate(KEYPOINTS):
        side, _, part = name.rpartition("_")
        spellings |= dict.fromkeys((side + part, part + side, side[:1] + part, part + side[:1]), at)
    return [spellings.get(name) for name in plain]


def _person(given: _CocoAnnotation, order: list[int | None]) -> LabelledPerson | None:
    keypoints = np.zeros((len(KEYPOINTS), 3))
    if given.keypoints:
        if len(given.keypoints) != 3 * len(order):
            raise ValueError(f"{len(order)} keypoints take {3 * len(order)} numbers, not {len(given.keypoints)}.")
        for at, point in zip(order, np.array(given.keypoints, float).reshape(-1, 3), strict=True):
            if at is not None and np.isfinite(point).all() and point[2] > 0:
                keypoints[at] = point
    joints = keypoints[keypoints[:, 2] > 0, :2]
    if len(joints) > 1 and joints.max() <= 1:
        raise ValueError("its keypoints are fractions of the picture. COCO's are in pixels.")
    box: list[Any] | None = given.bbox
    if not (box and len(box) == 4 and np.isfinite(box).all() and min(box[2:]) > 0):
        if not len(joints):
            return None
        box = [*joints.min(0), *np.ptp(joints, axis=0)]
    area = given.area if given.area and 0 < given.area < np.inf else box[2] * box[3] * _BODY_SHARE
    return LabelledPerson(keypoints, box, area, bool(given.iscrowd))


def _files_by_name(folder: Path) -> dict[str, list[Path]]:
    if not folder.is_dir():
        raise PosedemoError(f"{printable(folder)} is not a folder. Name the folder that holds the pictures.")
    files = defaultdict(list)
    for path in folder.rglob("*"):
        files[path.name.lower()].append(path)
    return files


def _locate(name: str, files: dict[str, list[Path]]) -> Path | None:
    """Tools write paths of the machine where the labels were made. The file that shares most of one is meant."""
    for spelling in (name, unquote(name)):
        parts = re.split(r"[/\\]+", spelling)

        def likeness(path: Path, parts: list[str] = parts) -> tuple[list[bool], int]:
            same = [a == b for a, b in zip(reversed(path.parts), reversed(parts), strict=False)]
            return same, -len(path.parts)

        if found := sorted(files.get(parts[-1].lower(), ()), key=likeness, reverse=True):
            if found[1:] and likeness(found[0]) == likeness(found[1]):
                raise PosedemoError(
                    f"{printable(name)} may be {printable(found[0])} or {printable(found[1])}. Name one's folder."
                )
            return found[0]
    return None
