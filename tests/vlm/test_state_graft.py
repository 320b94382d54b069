"""A graft of format 1 on clips longer than the training clips.

The run and the language model are stand-ins with known answers: a frame's brightness is the speed,
a white corner is a bounce, and the words are those of the state's own numbers.
"""

import json
import tracemalloc
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest

from continuum_mlx import ContinuumError, UnfamiliarInput, read_clip
from continuum_mlx.data import ball
from continuum_mlx.inference.familiarity import learn_familiar
from continuum_mlx.nn.network import Network
from continuum_mlx.vlm import graft as module

pytest.importorskip("mlx_lm")

STORED = Path(__file__).parents[1] / "stored_grafts" / "1"


@pytest.fixture
def graft(monkeypatch):
    opened = module.load_graft(STORED / "graft", str(STORED / "language"))
    scales = opened.run.config.scales

    def features_of(_, batch):
        frames = batch.frames[..., 0] * scales.input_spread[0] + scales.input_mean[0]
        bounces = np.where(frames[:, :, 0, 0] > 0.99, batch.times, 4).min(axis=1)
        return mx.array(np.stack([np.median(frames, axis=(1, 2, 3)), bounces], axis=1))

    def say(states, question, *_):
        speed, bounce = states[0]
        word = ball.SPEED_CLASSES[ball.speed_class(speed)]
        return [f"{bounce:.1f} seconds" if "when" in question[0] else word]

    monkeypatch.setattr(Network, "features_of", features_of)
    centre, spread = mx.array(scales.label_centre), mx.array(scales.label_spread)
    opened.run.network.head = lambda features: (features - centre) / spread
    opened.references = np.stack([np.linspace(0.25, 1, 76), np.ones(76)], axis=1)
    opened.read, opened.say = list, say
    monkeypatch.setattr(module, "load_graft", lambda *_: opened)
    return opened


def film(seconds, speed, bounces):
    times = np.arange(4 * seconds + 1) / 4

    def frames():
        for t in times:
            frame = np.full((32, 32), speed(t), np.float32)
            frame[0, 0] = t in bounces
            yield frame

    return frames(), times


def test_the_speed_is_the_mean_though_no_window_has_it(graft):
    clip = film(40, lambda t: 0.3 if t < 16 else 0.95, [1])
    reply = graft.reply(*clip, "how fast?")
    assert (reply.answer, reply.rule, reply.windows) == ("brisk", "mean", 10)


@pytest.mark.parametrize("first", [0.5, 3.5, 4, 7.5, 21.5, 29])
def test_the_time_is_the_first_bounce_since_the_start(graft, first):
    frames, times = film(30, lambda _: 0.5, [first, first + 2, 29.5])
    assert graft.ask(frames, times + 1e6, "when?") == f"{first:.1f} seconds"


def test_a_short_clip_is_read_whole(graft):
    reply = graft.reply(*film(4, lambda _: 0.9, [1]), "how fast?")
    assert (reply.answer, reply.rule, reply.windows) == ("fast", None, 1)


def test_a_question_that_is_read_in_two_ways_is_refused(graft):
    said = iter(["slow", "1.0 seconds"])
    graft.say = lambda *_: [next(said)]
    with pytest.raises(ContinuumError, match="other words"):
        graft.ask(*film(9, lambda _: 0.5, [1]), "speed?")


def test_memory_does_not_grow_with_the_clip(graft):
    peaks = []
    for seconds in (1000, 3000):
        tracemalloc.start()
        graft.ask(*film(seconds, lambda _: 0.5, [1]), "how fast?")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_the_command_says_what_it_did_and_warns_as_predict_does(graft, cli, tmp_path):
    frames, times = film(4, lambda _: 0.3, [1])
    window = graft.run.config.scales.standardised(np.stack(list(frames))[..., None])
    graft.run.calibration = learn_familiar(
        graft.run.config, lambda: [(window, times, np.array([0.3, 1]))]
    )
    np.save(path := tmp_path / "clip.npy", np.stack(list(film(12, lambda _: 0.9, [9])[0])))
    with pytest.warns(UnfamiliarInput, match="brighter"):
        assert graft.ask(read_clip(path, fps=4), "when?") == "9.0 seconds"
    printed = cli("ask", path, "how fast?", "--fps", 4, "--graft", "g", "--json")
    assert "mean over 3 windows" in printed.err and "warning: the input is unlike" in printed.err
    wanted = {"answer": "fast", "rule": "mean", "windows": 3}
    assert json.loads(printed.out).items() > wanted.items()
