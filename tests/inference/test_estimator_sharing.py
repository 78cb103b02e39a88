"""These tests share an estimator between threads and processes, as programs do."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from posedemo import Estimator, PosedemoError, sample
from tests.data import model

FORKING = """
import multiprocessing, sys
from posedemo import Estimator, PosedemoError, sample

def made():
    return Estimator(sys.argv[1], follow=None, delegate=sys.argv[2], precision="fp32", threads=2)

def count(inherited):
    try:
        with estimator if inherited else made() as own:
            return len(own.estimate(sample.render(1, 2)))
    except PosedemoError as error:
        return "spawn" in str(error) and "spawn"

estimator = made()
estimator.estimate(sample.render(1, 2))
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    print(*pool.map(count, [True, False]), count(True))
"""


def test_threads_that_share_an_estimator_get_the_poses_of_their_own_pictures():
    pictures = [sample.render(time_s, dancers) for time_s, dancers in ((0, 1), (1, 2), (2, 1))]
    with Estimator(model("posenet"), follow=model("movenet"), precision="fp32", threads=1) as estimator:

        def joints(picture):
            return [pose.keypoints.tolist() for pose in estimator.estimate(picture)]

        expected = list(map(joints, pictures))
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(joints, pictures * 8)) == expected * 8
    assert list(map(len, expected)) == [1, 2, 1]


@pytest.mark.parametrize(
    ("delegate", "expected"), [("cpu", "2 2 2"), pytest.param("gles", "spawn spawn 2", marks=pytest.mark.gl)]
)
def test_a_forked_process_gets_poses_or_is_told_what_to_do(delegate, expected):
    command = [sys.executable, "-c", FORKING, model("posenet"), delegate]
    assert subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout.strip() == expected


@pytest.mark.gl
def test_a_gpu_estimator_names_its_rule_to_another_thread(tiny_model):
    with ThreadPoolExecutor(1) as owner:  # This thread has no context, so the estimator makes its own.
        estimator = owner.submit(Estimator, tiny_model, delegate="gles").result()
        with pytest.raises(PosedemoError, match="only from the thread that made it"):
            estimator.estimate(sample.render(0))
        owner.submit(estimator.close).result()
