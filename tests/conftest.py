import os
import subprocess

import pytest
from hypothesis import settings

from tests.data import MODEL_DIR, ROOT, lacking

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """No test reaches the network, the user's cache or the user's desktop."""
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSEDEMO_OFFLINE", "1")
        patch.setenv("POSEDEMO_MODEL_DIR", str(MODEL_DIR))
        patch.setenv("POSEDEMO_CACHE_DIR", str(cache))
        patch.setenv("XDG_STATE_HOME", str(cache / "state"))
        for name in ("DISPLAY", "WAYLAND_DISPLAY", "NOTIFY_SOCKET", "STATE_DIRECTORY", "POSEDEMO_WEB_TOKEN"):
            patch.delenv(name, raising=False)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A run that ends for want of a published file skips its test. In CI a skip fails, unless it needs hardware."""
    report = yield
    if report.failed and (reason := lacking(f"{report.longrepr}{report.capstderr}")):
        report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1] + 1, reason)
    if report.skipped and os.environ.get("POSEDEMO_NO_SKIPS") and not item.get_closest_marker("hardware"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture
def context():
    """A headless GL context, current on this thread."""
    from posedemo.windows import open_offscreen

    window = open_offscreen()
    yield window
    window.close()


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A PoseNet with random weights, for tests of everything but the poses themselves."""
    from posedemo.graph.writer import write_graph
    from tests.graphs import small_posenet

    path = tmp_path_factory.mktemp("models") / "tiny.tflite"
    path.write_bytes(write_graph(small_posenet("uint8")))
    return path


@pytest.fixture(scope="session")
def fakes(tmp_path_factory):
    """fake_delegate.c as each kind of library, under the names that the real ones have."""
    folder = tmp_path_factory.mktemp("fakes")
    names = {"V2": "libtensorflowlite_gpu_delegate.so", "V1": "libtensorflowlite_gpu_gl.so", "PLUGIN": "libfake.so"}
    for kind, name in names.items():
        source = ROOT / "tests" / "fake_delegate.c"
        subprocess.run(["gcc", "-O1", "-shared", "-fPIC", f"-D{kind}", source, "-o", folder / name], check=True)
    return {kind: folder / name for kind, name in names.items()}
