"""Recordings that are longer than the training clips."""

import tracemalloc

import numpy as np
import pytest
from networks import ARMS, clip, make, same

from continuum_mlx import fit
from continuum_mlx.data.labels import Label

RULED = (Label("speed"), Label("distance", rule="total"), Label("gait", classes=("a", "b", "c")))


@pytest.mark.parametrize("arm", ARMS)
def test_each_rule_joins_the_windows_answers(arm):
    model, frames, times = make(arm, longest=4.25, labels=RULED), clip(57)[0], np.arange(57) / 4
    parts = [slice(0, 17), slice(16, 33), slice(32, 49), slice(40, 57)]
    windows = [model.predict(frames[part], times[part], details=True) for part in parts]
    shares, whole = np.array([1, 1, 1, 0.5]), model.predict(frames, times, details=True)
    speeds, distances = (
        [each[name]["value"] for each in windows] for name in ("speed", "distance")
    )
    assert same(whole["speed"]["value"], np.average(speeds, weights=shares))
    assert same(whole["distance"]["value"], shares @ distances)
    odds = np.average([each["gait"]["probabilities"]["b"] for each in windows], weights=shares)
    assert same(whole["gait"]["probabilities"]["b"], odds) and whole["gait"]["windows"] == 4


def test_a_pause_counts_for_nothing():
    model, frames, times = make("invariant", longest=4.25), clip(34)[0], np.arange(17) / 4
    halves = [model.predict(part, times)["speed"] for part in (frames[:17], frames[17:])]
    assert same(model.predict(frames, np.r_[times, times + 36_000])["speed"], np.mean(halves))


def test_a_first_event_is_found_in_whichever_window_it_lies():
    rng, times = np.random.default_rng(0), np.arange(21) / 10

    def switched(at, times):
        return (np.clip((times - at) * 5 + 0.5, 0, 1) + rng.normal(0, 0.01, len(times)))[:, None]

    onsets = rng.uniform(0.1, 2.8, 150)
    labels = [{"onset [s] [first]": min(at, 2.0)} for at in onsets]
    model, times = (
        fit([(switched(at, times), times) for at in onsets], labels, steps=250),
        np.arange(301) / 10,
    )
    for at in (0.7, 2.05, 17.3):
        frames = switched(at, times)
        assert model.predict(frames, times)["onset"] == pytest.approx(at, abs=0.15)
        assert model.predict_each(frames, times)["onset"][-1] == pytest.approx(at, abs=0.15)


def test_a_streams_window_answers_for_the_recent_past():
    model, frames, times = make("invariant", longest=4.25), clip(60)[0], np.arange(60) / 10 + 1e9
    stream = model.stream(window=2)
    pushed = [stream.push(frame, t) for frame, t in zip(frames, times, strict=True)]
    for k in (5, 33, 59):
        recent = slice(max(0, k - 20), k + 1)
        assert same(pushed[k], model.predict(frames[recent], times[recent]))


def test_memory_does_not_grow_with_an_iterators_length():
    model, frames, peaks = make("continuum", "patches", longest=4.25), clip(50, "patches")[0], []
    for count in (6000, 18_000):
        tracemalloc.start()
        model.predict((frames[k % 50] for k in range(count)), np.arange(count) / 4)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_total_counts_the_frames_since_the_last_window():
    model = make("continuum", longest=4.25, labels=RULED)
    frames, times = np.full((60, 3), 0.7), np.arange(60) / 4  # so every window has one answer
    a_second = model.predict(frames[:17], times[:17])["distance"] / 4
    assert same(model.predict_each(frames, times)["distance"][18:], a_second * times[18:])
    assert same(model.predict(frames, times)["distance"], a_second * times[-1])


def test_clips_that_share_a_batch_get_their_own_answers(monkeypatch):
    monkeypatch.setattr("continuum_mlx.inference.windows.FRAMES_AT_ONCE", 20)
    model = make("invariant", longest=4.25, labels=RULED)
    clips = [clip(length, seed=length) for length in (9, 4, 11, 40, 7)]  # one is read in windows
    clips[1][0][-1, 0] = np.nan
    for found, own in zip(model.predict_all(clips), clips, strict=True):
        alone = model.predict(*own, details=True)
        assert same(found["distance"], alone["distance"])
        assert same(found["gait"]["probabilities"], alone["gait"]["probabilities"])
