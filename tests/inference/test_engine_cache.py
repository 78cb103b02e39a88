"""Checks that engines which nothing uses are closed, and that their memory goes back to the system."""

import gc
import re
import weakref
from contextlib import closing
from pathlib import Path

import pytest

from posedemo.delegates.base import DelegateHost
from posedemo.inference.engine_cache import EngineCache
from posedemo.inference.placement import requested_placement
from posedemo.inference.selection.agreement import sample_frame
from posedemo.networks.base import Role
from tests.configs import config_of
from tests.data import model


def switch(cache, host, *flags):
    settings = config_of("sample", "--precision=fp32", "--threads=1", *flags).inference
    engines = cache.open(requested_placement(settings), host)
    cache.close_others(engines)
    return engines


def resident_mb():
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) / 1000


@pytest.mark.gl
def test_the_engine_of_an_earlier_delegate_is_freed(context, tiny_model):
    with closing(DelegateHost.in_current_context()) as host, closing(EngineCache(live=True)) as cache:
        on_gpu = weakref.ref(switch(cache, host, "--model", tiny_model, "--delegate=gles")[Role.FINDER])
        assert on_gpu().name == "gles"
        on_cpu = switch(cache, host, "--model", tiny_model, "--delegate=cpu")
        assert on_gpu() is None
        assert switch(cache, host, "--model", tiny_model, "--delegate=cpu") == on_cpu


def test_a_follower_that_is_switched_off_gives_its_memory_back():
    flags = "--delegate=cpu", "--model", model("posenet"), "--input-size=161x161"
    with closing(EngineCache(live=True)) as cache:
        switch(cache, DelegateHost(), *flags, "--follow", model("movenet"))
        before_mb = resident_mb()
        switch(cache, DelegateHost(), *flags, "--follow=none")
        assert resident_mb() < before_mb - 10


def model_file_mb():
    """Returns how much of the models' nameless files this process holds in memory."""
    mappings = re.findall(r"/cache/\S+ \(deleted\)\n(?:.*\n)+?Rss: +(\d+)", Path("/proc/self/smaps").read_text())
    return [int(size_kb) / 1000 for size_kb in mappings]


def test_rewritten_weights_wait_on_the_disk_and_give_the_same_poses_as_in_memory(tmp_path, monkeypatch):
    flags = "--delegate=cpu", "--model", model("posenet"), "--follow=none"
    (tmp_path / "no folder").touch()
    joints = []
    for folder in ("no folder", "cache"):
        monkeypatch.setenv("POSEDEMO_CACHE_DIR", str(tmp_path / folder))
        gc.collect()
        before = model_file_mb()
        with closing(EngineCache(live=True)) as cache:
            engine = switch(cache, DelegateHost(), *flags)[Role.FINDER]
            joints.append([pose.keypoints.tolist() for pose in engine.run(sample_frame(engine)).poses])
            if folder == "cache":
                assert len(model_file_mb()) >= len(before) + 2  # the original, and the rewritten one
                assert sum(model_file_mb()) - sum(before) < 2.5  # They have 1.3 and 5 MB.
    assert len(joints[0]) == 2
    assert joints[0] == joints[1]
    assert not [path for path in (tmp_path / "cache").iterdir() if path.is_file()]
