"""What the screen's composer gives the renderer."""

from dataclasses import replace

from posedemo import sample
from posedemo.app.screen import ScreenComposer
from posedemo.config import Config
from posedemo.frame import Frame
from posedemo.remote import RunningModel, SourceStatus, State
from posedemo.timing import TimingHistory
from tests.configs import Analysis


def test_someone_who_is_missed_for_a_moment_does_not_blink_in_a_processed_file():
    state = State(Config(), source=replace(SourceStatus(), live=False))
    composer, analysis = ScreenComposer(state.config, TimingHistory(), lambda: 0.0), Analysis()
    drawn = []
    for number, is_seen in enumerate([True] * 3 + [False] * 2 + [True] + [False] * 9):
        frame = Frame.from_image(sample.render(0), number / 30)
        composer.next_update(analysis(frame, sample.ground_truth(0)[:1] if is_seen else []), state)
        drawn.append(len(composer.compose(state).poses))
    assert drawn[:8] == [1] * 8
    assert drawn[-1] == 0


def test_delegates_times_are_compared_only_for_the_same_networks():
    history = TimingHistory()
    composer = ScreenComposer(Config(), history, lambda: 0.0)

    def times_after(**models):
        history.inference_ms["gles"] = 40.0
        models = {"finder": RunningModel("posenet", "cpu"), **models}
        inference = replace(State(Config()).inference, models=models, facts={"model": str(models)})
        composer.compose(State(Config(), inference=inference, ready=True))
        return history.inference_ms

    times_after(follower=RunningModel("movenet", "gles"))
    assert times_after(follower=RunningModel("movenet", "cpu"))
    assert not times_after()
