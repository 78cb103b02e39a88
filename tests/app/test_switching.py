"""Tests the loop with the real worker and networks, on the sample."""

import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from posedemo import Estimator, PosedemoError, sample
from posedemo.app.choices import placement_of
from posedemo.app.inbox import Inbox
from posedemo.app.loop import FrameLoop
from posedemo.app.sinks import Sinks
from posedemo.app.versus import Versus
from posedemo.config import InferenceConfig
from posedemo.delegates.base import DelegateHost
from posedemo.errors import DelegateError, ModelError
from posedemo.frame import Frame
from posedemo.inference.engine_cache import EngineCache
from posedemo.inference.placement import DelegateVerdicts, best_split, requested_placement, resolve_placement
from posedemo.inference.selection.delegate import TimedDelegate
from posedemo.inference.worker import InferenceWorker
from posedemo.networks.base import Role
from posedemo.remote import Action, Change, NextValue, State
from posedemo.sources import open_source
from posedemo.system.gl_queue import GlThreadQueue
from posedemo.system.service import StopRun
from posedemo.update import InferenceOptions
from tests.app.test_loop import screen_for
from tests.configs import config_of
from tests.data import model, published
from tests.servers import wait_for

pytestmark = pytest.mark.gl

PLAIN = ("--precision=fp32", "--threads=1")


def steered(script, *flags, gl=False):
    """Runs the loop on this thread, and `script` on another."""
    config = config_of("sample", "--loop", "--max-fps=10", *PLAIN, *flags)
    inbox, sinks, updates, failures = Inbox(State.at_start(config)), Sinks(), [], []
    sinks.add(SimpleNamespace(write=updates.append, close=bool))

    def fresh():
        count = len(updates)
        wait_for(lambda: len(updates) > count + 1, "more frames")
        return updates[-1]

    def guarded():
        try:
            script(
                SimpleNamespace(
                    inbox=inbox,
                    worker=worker,
                    versus=versus,
                    fresh=fresh,
                    send=lambda command: inbox.put(command).result(120),
                )
            )
        except BaseException as error:
            failures.append(error)
        inbox.quit()

    with ExitStack() as stack:
        host = stack.enter_context(closing(DelegateHost.in_current_context())) if gl else DelegateHost()
        source = stack.enter_context(closing(open_source("sample", config.source)))
        host = replace(host, gl_queue=GlThreadQueue(inbox.wake), progress=lambda what, done: inbox.check())
        worker = stack.enter_context(
            closing(
                InferenceWorker(EngineCache(True), placement_of(config), host, inbox.wake, inbox.publish, batch=False)
            )
        )
        versus = stack.enter_context(closing(Versus(inbox, worker, host)))
        versus.start()
        presenter, pacer, history = screen_for(inbox, sinks)
        loop = FrameLoop(inbox, source, worker, versus, presenter, sinks, pacer, history, bool)
        threading.Thread(target=guarded, daemon=True).start()
        with pytest.raises(StopRun):
            loop.run()
    if failures:
        raise failures[0]


def test_the_config_says_what_runs_after_every_switch():
    def script(run):
        steps = [
            (NextValue("follow"), "none", None),
            (NextValue("follow"), "auto", model("movenet")),
            (Change({"follow": model("blazepose")}), "blazepose", "blazepose"),
        ]
        for command, asked, running in steps:
            run.send(command)
            state = run.inbox.state
            assert (state.config.inference.follow, state.inference.models.get("follower", [None])[0]) == (
                asked,
                running,
            )
            wait_for(
                lambda running=running: (
                    len((update := run.fresh()).people) == 2 and bool(update.result.followed) == bool(running)
                )
            )
        assert run.send(Change({"model": "movenet", "follow": "auto"})) == "Model: movenet"
        assert {running.model for running in run.inbox.state.inference.models.values()} == {"movenet"}

    steered(script, "--delegate=cpu", "--model", model("posenet"), "--input-size=321x241")


def test_a_stalled_finder_holds_up_neither_a_change_nor_a_quit():
    stalled, released = threading.Event(), threading.Event()

    def script(run):
        run.fresh()
        session = run.worker.pipeline.engines[Role.FINDER].sessions[0]
        invoke = session.invoke
        session.invoke = lambda: (stalled.set(), released.wait(200)) and invoke()
        assert stalled.wait(60)
        switch = run.inbox.put(NextValue("follow"))
        wait_for(lambda: run.inbox.state.inference.switching)
        run.send(Change({"mirror": True}))
        assert run.inbox.state.config.look.mirror
        assert not switch.done()
        assert run.inbox.state.config.inference.follow == model("movenet")

    try:
        steered(script, "--delegate=cpu", "--model", model("posenet"), "--follow", model("movenet"))
        assert not released.is_set()
    finally:
        released.set()


def test_a_change_whose_placement_does_not_open_is_refused_whole(tiny_model):
    def script(run):
        with pytest.raises(DelegateError, match="context"):
            run.send(Change({"delegate": "gles", "mirror": True}))
        config = run.inbox.state.config
        assert (config.inference.delegate, config.look.mirror, run.fresh().timing.delegate) == ("cpu", False, "cpu")

    steered(script, "--delegate=cpu", "--model", tiny_model)


def held_open(monkeypatch):
    """Makes every later `EngineCache.open` wait for the event that it returns."""
    released = threading.Event()
    original = EngineCache.open
    monkeypatch.setattr(EngineCache, "open", lambda *arguments: released.wait(60) and original(*arguments))
    return released


def test_a_model_is_published_once_open_and_later_changes_keep_their_order(tiny_model, monkeypatch):
    def script(run):
        released = held_open(monkeypatch)
        there = run.inbox.put(Change({"model": model("movenet"), "follow": "none", "hud": "full"}))
        back = run.inbox.put(Change({"model": str(tiny_model)}))
        run.send(Change({"mirror": True}))
        config = run.inbox.state.config
        assert (config.inference.model, config.look.hud, config.look.mirror) == (str(tiny_model), "bar", True)
        released.set()
        assert (there.result(120), back.result(120)) == ("Model: movenet", f"Model: {tiny_model.name}")
        config = run.inbox.state.config
        assert (config.inference.model, config.look.hud, config.look.mirror) == (str(tiny_model), "full", True)

    steered(script, "--delegate=cpu", "--model", tiny_model)


def test_a_reload_hides_the_camera_without_waiting_for_its_model(tiny_model, tmp_path, monkeypatch):
    path = tmp_path / "show.toml"
    path.write_text("delegate = 'cpu'")

    def script(run):
        released = held_open(monkeypatch)
        path.write_text("delegate = 'gles'\nview = 'skeleton'")
        reload = run.inbox.put(Action.RELOAD, "signal")
        wait_for(lambda: run.inbox.state.config.look.view == "skeleton")
        released.set()
        assert isinstance(reload.exception(120), DelegateError)
        state = run.inbox.state
        assert (state.private, state.config.look.view, state.config.inference.delegate) == (True, "skeleton", "cpu")

    steered(script, "--config", path, "--model", tiny_model)


def test_a_file_loses_no_frame_when_its_delegate_fails(context, tiny_model):
    def hangs():
        raise DelegateError("The GPU did not answer.")

    settings = InferenceConfig("gles", model=str(tiny_model), precision="fp32", threads=1)
    frames = [Frame.from_image(sample.render(0), number) for number in range(5)]
    statuses = []
    results = []
    with ExitStack() as stack:
        host = stack.enter_context(closing(DelegateHost.in_current_context()))
        host = replace(host, gl_queue=GlThreadQueue(bool))
        worker = InferenceWorker(EngineCache(False), requested_placement(settings), host, bool, statuses.append, True)
        stack.callback(worker.close)
        worker.placement = requested_placement(replace(settings, delegate="auto"))  # as if auto had chosen gles

        def turn():
            if result := worker.collect():
                results.append(result.frame.time_s)
                if len(results) == 1:
                    worker.pipeline.engines[Role.FINDER].sessions[0].invoke = hangs
            worker.advance_switch()
            if frames and worker.has_room:
                worker.submit(frames.pop(0), InferenceOptions(settings))
            worker.run_gl_work()
            return not (frames or worker.busy)

        wait_for(turn, "the last frame")
    assert results == [0, 1, 2, 3, 4]
    assert (statuses[0].delegate, statuses[-1].delegate) == ("gles", "cpu")


def test_under_auto_a_delegate_that_fails_in_use_gives_way_to_the_cpu(context, tiny_model, monkeypatch):
    def hangs():
        raise DelegateError("The GPU did not answer.")

    def script(run):
        assert run.send(NextValue("delegate")) == "Delegate: gles"
        assert run.fresh().timing.delegate == "gles"
        # As if auto had chosen it, which it never does on a software renderer.
        run.worker.placement = placement_of(run.inbox.state.config.with_values({"delegate": "auto"}))
        run.worker.pipeline.engines[Role.FINDER].sessions[0].invoke = hangs
        wait_for(lambda: run.fresh().timing.delegate == "cpu")
        wait_for(lambda: run.inbox.state.inference.models["finder"].delegate == "cpu")

    steered(script, "--model", tiny_model, "--delegate-option=variant=2x2-64-texture", gl=True)


@pytest.mark.parametrize(
    ("given", "follower"),
    [
        ({}, "movenet"),
        ({"model": "blazepose"}, "blazepose"),
        ({"model": "picodet"}, "tinypose"),
        ({"model": "movenet-multipose"}, None),
        ({"model": "own.tflite"}, None),
        ({"model": "own.tflite", "follow": "movenet"}, "movenet"),
        ({"follow": "none"}, None),
    ],
)
def test_auto_follows_with_what_suits_the_model(given, follower):
    settings = requested_placement(InferenceConfig(**given)).by_role.get(Role.FOLLOWER)
    assert (settings and settings.model) == follower


def test_a_follower_that_nobody_named_may_be_missing_which_is_said_once(tmp_path, caplog):
    posenet = published("models/posenet_mobilenet_v1_075_353_481_quant_decoder.tflite")
    (tmp_path / posenet.name).symlink_to(posenet.absolute())
    with Estimator(model_dir=tmp_path, precision="fp32") as estimator:
        assert estimator.follow_delegate is None
    assert caplog.text.count("movenet is not at hand") == 1
    with pytest.raises(ModelError, match="movenet is not at hand"):
        Estimator(model_dir=tmp_path, follow="movenet")


def test_a_follower_has_to_be_a_one_person_model():
    with pytest.raises(PosedemoError, match="one-person model"):
        Estimator(follow=model("posenet"))


def test_a_failure_is_one_more_verdict():
    placement = requested_placement(InferenceConfig())
    timed = {
        role: {name: TimedDelegate(replace(settings, delegate=name), ms) for name, ms in (("gles", 5), ("cpu", 300))}
        for role, settings in placement.by_role.items()
    }
    for failed, expected in (((), ["gles", "gles"]), ([("movenet", "gles")], ["gles", "cpu"])):
        assert [
            settings.delegate
            for settings in resolve_placement(placement, DelegateVerdicts(timed, failed), True).by_role.values()
        ] == expected


@pytest.mark.parametrize(
    ("find_ms", "follow_ms", "live", "expected"),
    [
        ({"cpu": 100, "gles": 200}, {"cpu": 20, "gles": 60}, True, ("gles", "cpu")),
        ({"cpu": 60, "gles": 200}, {"cpu": 10, "gles": 60}, False, ("cpu", "cpu")),
        ({"cpu": 100, "gles": 900}, {"cpu": 20, "gles": 200}, True, ("cpu", "cpu")),
        ({"cpu": 100, "gles": 20}, {"cpu": 20, "gles": 5}, True, ("cpu", "gles")),
        ({"cpu": 900, "gles": 400}, {"cpu": 200, "gles": 90}, True, ("gles", "gles")),
    ],
)
def test_auto_weighs_the_split(find_ms, follow_ms, live, expected):
    assert best_split(find_ms, follow_ms, live) == expected


def test_the_bodys_network_opens_for_the_first_look_that_needs_it_and_rests_without_one():
    def masked(run):
        return [bool(pose.mask) for pose in run.fresh().people]

    def script(run):
        assert "body" not in run.inbox.state.inference.models
        run.send(Change({"view": "silhouette"}))
        wait_for(lambda: any(masked(run)))
        run.send(Change({"view": "skeleton"}))
        wait_for(lambda: masked(run) == [False, False])

    model("blazepose"), model("movenet")
    steered(script, "--delegate=cpu", "--model", model("posenet"))


def test_an_estimator_gives_each_pose_its_mask():
    model("blazepose"), model("movenet")
    with Estimator(model("posenet"), masks=True, precision="fp32", threads=1) as estimator:
        poses = estimator.estimate(sample.render(0))
    assert len(poses) == 2
    trunks = [pose.keypoints[[5, 6, 11, 12], :2].mean(axis=0).astype(int) for pose in poses]
    assert [[pose.cover((640, 480))[y, x] > 128 for x, y in trunks] for pose in poses] == [[True, False], [False, True]]


@pytest.mark.gl
def test_a_replay_says_whether_it_is_drawn_in_software(context):
    statuses = []
    with closing(DelegateHost.in_current_context()) as host:
        InferenceWorker(EngineCache(True), None, host, bool, statuses.append, batch=False).close()
    (status,) = statuses
    assert status.facts == {"delegate": "none (replay)", "renderer": host.driver.label}
    assert ("renderer" in status.software) == host.driver.software
