"""What each layout sends for a stored recording: addresses, type tags, values and order."""

import json
import re
from xml.etree import ElementTree

import pytest

from tests.release.user import KEYPOINTS, VIDEO_V1, osc_receiver, records, run

PARTS = [re.sub("_(.)", lambda match: match[1].upper(), name) for name in KEYPOINTS]
RELEASED = re.compile(
    r"/posedemo/(enter|leave|count|ids)|/videoWidth|/videoHeight|/nPoses"
    rf"|/poses/(arr|xml|json|\d+/score|\d+/keypoints/({'|'.join(PARTS)})/(x|y|score))"
)
# Person 1 comes, 2 joins, both are missed, and 2 is back. At exit both leave, in a last frame with nobody.
PEOPLE = [*(frame["poses"] for frame in records(VIDEO_V1.read_text())), []]
EVENTS = [[("enter", 1, 0)], [("enter", 2, 1)], [], [], [("leave", 1, 0), ("leave", 2, 1)]]


def sent(folder, *flags):
    with osc_receiver() as (port, messages), osc_receiver() as (other_port, others):
        targets = ["--osc", f"127.0.0.1:{port}", "--osc", f"127.0.0.1:{other_port}"]
        run(folder, VIDEO_V1, "--headless", "--delegate", "cpu", *targets, *flags)
    released = [message for message in messages if RELEASED.fullmatch(message[0])]
    assert released == [message for message in others if RELEASED.fullmatch(message[0])]
    return released


def ints(address, *values):
    return address, "i" * len(values), list(values)


def heading(number, ids=None):
    people = PEOPLE[number]
    return [
        *(ints(f"/posedemo/{event}", *values) for event, *values in EVENTS[number]),
        ints("/posedemo/count", len(people)),
        ints("/posedemo/ids", *(ids or [pose["id"] for pose in people])),
    ]


def test_arr_is_the_default(tmp_path):
    expected = []
    for number, people in enumerate(PEOPLE):
        floats = [v for pose in people for row in ([pose["score"]], *pose["keypoints"].values()) for v in row]
        values = pytest.approx([640, 480, len(people), *floats])
        expected += [*heading(number), ("/poses/arr", "iii" + "f" * 52 * len(people), values)]
    assert sent(tmp_path) == expected


def test_addr(tmp_path):
    def person(index, pose):
        values = [("score", pose["score"] if isinstance(pose, dict) else 0)]
        for name, part in zip(KEYPOINTS, PARTS, strict=True):
            row = pose["keypoints"][name] if isinstance(pose, dict) else [0, 0, 0]
            fields = list(zip(("x", "y", "score"), row, strict=True))
            values += [(f"keypoints/{part}/{field}", value) for field, value in fields[2 if pose == "missed" else 0 :]]
        return [(f"/poses/{index}/{address}", "f", pytest.approx([value])) for address, value in values]

    frames = [  # the ids, and who is at each index
        ([1], PEOPLE[0]),
        ([1, 2], PEOPLE[1]),
        ([], ["missed", "missed"]),
        ([0, 2], ["missed", *PEOPLE[3]]),
        ([], ["left", "left"]),
    ]
    expected = []
    for number, (ids, people) in enumerate(frames):
        expected += heading(number, ids)
        expected += [ints("/videoWidth", 640), ints("/videoHeight", 480), ints("/nPoses", len(ids))]
        expected += [message for index, pose in enumerate(people) for message in person(index, pose)]
    assert sent(tmp_path, "--osc-layout", "addr") == expected


def texts(folder, layout):
    messages = sent(folder, "--osc-layout", layout)
    found = [values[0] for address, _, values in messages if address == f"/poses/{layout}"]
    assert messages == [m for n, text in enumerate(found) for m in (*heading(n), (f"/poses/{layout}", "s", [text]))]
    return zip(found, PEOPLE, strict=True)


def rows(pose):
    return [(part, *row) for part, row in zip(PARTS, pose["keypoints"].values(), strict=True)]


def test_xml(tmp_path):
    for text, people in texts(tmp_path, "xml"):
        root = ElementTree.fromstring(text)
        assert root.tag == "poses"
        assert [root.get(name) for name in ("videoWidth", "videoHeight", "nPoses")] == ["640", "480", str(len(people))]
        for element, pose in zip(root.findall("pose"), people, strict=True):
            assert element.get("score") == f"{pose['score']:.2f}"
            points = [[each.get(name) for name in ("part", "x", "y", "score")] for each in element.findall("keypoint")]
            assert points == [[part, *(f"{value:.2f}" for value in row)] for part, *row in rows(pose)]


def test_json(tmp_path):
    for text, people in texts(tmp_path, "json"):
        for item, pose in zip(json.loads(text), people, strict=True):
            assert item["score"] == pose["score"]
            points = [(p["part"], p["position"]["x"], p["position"]["y"], p["score"]) for p in item["keypoints"]]
            assert points == rows(pose)
