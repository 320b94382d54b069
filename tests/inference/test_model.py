"""What each arm guarantees by construction, on random weights."""

import gc
import tracemalloc

import mlx.core as mx
import numpy as np
import pytest
from mlx.utils import tree_flatten
from networks import ARMS, RECURRENT, SHAPES, clip, make, same

from continuum_mlx import ContinuumError, fit, read_clip, selective_scan
from continuum_mlx.data import ball
from continuum_mlx.data.batch import Batch
from continuum_mlx.inference.loading import untrained
from continuum_mlx.nn import invariant
from continuum_mlx.nn.invariant import FilterClock
from continuum_mlx.training.datasets import open_dataset
from continuum_mlx.training.recipes import configure, make_recipe


def test_the_arms_are_matched_in_size_and_the_twins_in_weights():
    dataset, weights = open_dataset(make_recipe()), {}
    for arm in ARMS:
        mx.random.seed(0)
        built = untrained(configure(make_recipe(arm=arm), dataset))
        weights[arm] = dict(tree_flatten(built.network.parameters()))
        share = built.parameter_count / 549_000
        assert share <= 1 if arm == "invariant" else abs(share - 1) < 0.02
        assert built.config.labels == ball.LABELS and built.config.scales.interval == 0.25
    for twin in ("status_quo", "dt_feature", "resampled"):
        assert all(mx.array_equal(weights[twin][k], v) for k, v in weights["continuum"].items())


@pytest.mark.parametrize("arm", ARMS)
def test_only_the_index_clocked_arms_are_blind_to_the_rate(arm):
    model, (frames, _) = make(arm), clip(12)
    slow, fast = (model.predict(frames, np.arange(12) / fps) for fps in (4, 24))
    assert slow == fast if arm in ("status_quo", "transformer") else not same(slow, fast)


def test_the_twins_agree_at_the_training_rate():
    frames, times = clip(12)[0], np.arange(12) / 4
    want = make("status_quo").predict(frames, times)
    assert same(make("continuum").predict(frames, times), want)
    assert same(make("resampled").predict(frames, times), want)


def test_resampling_holds_the_latest_frame():
    frames, times = clip(6)[0], np.array([0, 0.1, 0.25, 0.3, 0.9, 1.1])
    want = make("status_quo").predict(frames[[0, 2, 3, 3, 4]], np.arange(5))
    assert same(make("resampled").predict(frames, times), want)


@pytest.mark.parametrize("arm", ["continuum", "dt_feature"])
def test_the_first_frame_does_not_leak_the_rate(arm):
    model, (frames, _) = make(arm), clip(5)
    slow, fast = (model.predict_each(frames, np.arange(5) / fps)["speed"] for fps in (2, 60))
    assert slow[0] == fast[0] and slow[1] != fast[1]


@pytest.mark.parametrize("block", [5, 32])
@pytest.mark.parametrize("arm", ARMS)
def test_padding_changes_no_result(arm, block, monkeypatch):
    model, clips = make(arm), [clip(length, seed=length) for length in (1, 7, 23)]
    alone = [list(model.predict(*each).values()) for each in clips]
    monkeypatch.setattr(invariant, "BLOCK", block)
    np.testing.assert_allclose(model.network.outputs_of(Batch.of(clips)), alone, atol=2e-5)


@pytest.mark.parametrize("arm", ARMS)
def test_nothing_depends_on_later_frames(arm):
    model, (frames, times) = make(arm), clip(9)
    each = model.predict_each(frames, times)
    for k in range(9):
        so_far = model.predict(frames[: k + 1], times[: k + 1])
        assert same(so_far, {name: values[k] for name, values in each.items()})


@pytest.mark.parametrize("origin", [-7.3, 1.8e9])
@pytest.mark.parametrize("arm", ARMS)
def test_the_origin_of_time_changes_nothing(arm, origin):
    model, (frames, _) = make(arm), clip(30)
    times = np.arange(30) / 12
    assert same(model.predict(frames, times + origin), model.predict(frames, times))


@pytest.mark.parametrize("interval", [1 / 240, 60])
@pytest.mark.parametrize("arm", RECURRENT)
def test_the_unit_of_time_follows_the_training_data(arm, interval):
    frames, times = clip(12)
    scaled = make(arm, interval=interval).predict(frames, times * interval / 0.25)
    assert same(scaled, make(arm).predict(frames, times))


@pytest.mark.parametrize("encoder", ["vector", "motion"])  # their features are linear in the frame
def test_invariant_ignores_frames_on_the_line_between_their_neighbours(encoder):
    model, (frames, times) = make("invariant", encoder), clip(9, encoder)
    at = np.sort([*range(9), *np.random.default_rng(1).uniform(0, 8, 300)])
    weights = np.maximum(1 - np.abs(at[:, None] - np.arange(9)), 0)
    dense = model.predict(np.tensordot(weights, frames, 1), weights @ times)
    assert same(dense, model.predict(frames, times))


@pytest.mark.parametrize("encoder", SHAPES)
def test_invariant_ignores_a_repeated_frame_and_survives_a_different_one(encoder):
    model, (frames, times) = make("invariant", encoder), clip(9, encoder)
    twice = [0, 0, 1, 2, 3, 3, 3, 4, 5, 6, 7, 8, 8]
    assert same(model.predict(frames[twice], times[twice]), model.predict(frames, times))
    others = clip(13, encoder, seed=1)[0]
    jump = model.predict(others, times[twice])
    assert same(jump, model.predict(others, times[twice] + np.arange(13) * 1e-9))


def test_the_filters_are_the_scan_run_on_the_slope():
    (z, times), taus = clip(9), (0.25, 1.0, 4.0)
    times = times[None] - times[0]
    clock = FilterClock(0.5, taus, 16)
    steps = clock.plan(np.hstack([[[np.nan]], times]), np.arange(9)[None])
    taps = np.array(clock(mx.array(z[None]), steps, None)[0][0, steps.answers[0]])

    dt = mx.array(np.diff(times).astype(np.float32))
    slope, ones = mx.array(np.diff(z, axis=0))[None] / dt[..., None], mx.ones((1, 8, 1))
    unit_delta = mx.full(slope.shape, np.log(np.e - 1))
    lags = [
        np.array(selective_scan(slope, unit_delta, dt, mx.full((3, 1), -1 / tau), ones, ones)[0][0])
        for tau in taus
    ]
    want = [z[1:] - lags[0], (lags[1] - lags[0]) / 0.75, (lags[2] - lags[1]) / 3]
    np.testing.assert_allclose(taps[1:], np.stack(want, axis=1), atol=1e-5)


@pytest.mark.parametrize("arm", RECURRENT)
@pytest.mark.parametrize("longest", [4.25, 1e9])
def test_a_stream_equals_predict_through_repeats_and_a_gap_of_a_day(arm, longest):
    model, (frames, times) = make(arm, longest=longest), clip(300)
    times[5], times[150:] = times[4], times[150:] + 86_400
    stream, each = model.stream(), model.predict_each(frames, times + 1.8e9)
    pushed = [
        stream.push(frame, t)["speed"] for frame, t in zip(frames, times + 1.8e9, strict=True)
    ]
    np.testing.assert_allclose(pushed, each["speed"], atol=1e-4)
    assert model.predict(frames, times + 1.8e9)["speed"] == pytest.approx(pushed[-1], abs=1e-4)


@pytest.mark.parametrize("encoder", SHAPES)
def test_a_stream_equals_predict_with_every_encoder(encoder):
    model, (frames, times) = make("invariant", encoder), clip(9, encoder)
    stream = model.stream()
    pushed = [stream.push(frame, t) for frame, t in zip(frames, times, strict=True)]
    assert same(pushed[-1], model.predict(frames, times))


@pytest.mark.parametrize("arm", RECURRENT)
@pytest.mark.parametrize("window", [None, 3])
def test_a_stream_keeps_constant_memory(arm, window):
    stream, used = make(arm, longest=4.25).stream(window), np.zeros(144)
    tracemalloc.start()
    for k, frame in enumerate(clip(144)[0]):
        stream.push(frame, k / 4)
        mx.synchronize()
        if k % 48 == 47:
            gc.collect()
            used[k] = mx.get_active_memory() + tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert used[143] - used[95] < 48 * 256  # keeping anything of each push takes more


def test_a_gap_of_years_takes_a_bounded_number_of_steps():
    steps = make("invariant").network.clock.plan(np.array([[np.nan, 0, 1e9]]), np.array([[1]]))
    assert steps.dt.shape[1] <= 257 and np.array(steps.dt, float).sum() == pytest.approx(
        1e9, rel=1e-6
    )


def test_a_refused_frame_leaves_the_stream_as_it_was():
    model, (frames, times) = make("invariant"), clip(2)
    stream = model.stream()
    stream.push(frames[0], times[0])
    for frame, t, why in [
        (frames[1], -1, "backwards"),
        (frames[1] * np.inf, 9, "infinite"),
        (frames[1] + 3e37, 9, "overflows"),
    ]:
        with pytest.raises(ContinuumError, match=why):
            stream.push(frame, t)
    assert same(stream.push(frames[1], times[1]), model.predict(frames, times))


def test_frames_may_come_in_any_usual_form():
    model, (frames, times) = make("continuum", "patches"), clip(5, "patches")
    whole = (frames * 255).astype(np.uint8)
    want = model.predict(whole, times)
    for form in (whole / 255, mx.array(whole), list(whole), iter(whole), iter(mx.array(whole))):
        assert same(model.predict(form, times.tolist()), want)
    larger = whole.repeat(4, axis=1).repeat(4, axis=2)
    assert model.predict(larger, mx.array(times)) == pytest.approx(want, abs=0.02)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda f, t: (f, t[::-1]), "run backwards: timestamp 1"),
        (lambda f, t: (f, t * np.nan), "not finite"),
        (lambda f, t: (f, t[:3]), "5 frames but 3 timestamps"),
        (lambda f, t: (iter(f), t[:3]), "5 frames but 3 timestamps"),
        (lambda f, t: (iter(f[:2]), t), "2 frames but 5 timestamps"),
        (lambda f, t: (f[:0], t[:0]), "shape"),
        (lambda f, t: (f, mx.array(t + 1.8e9)), "float32"),
        (lambda f, t: (f, t * 1e18), "in seconds"),
        (lambda f, t: (f * 255, t), "must lie in 0..1"),
        (lambda f, t: (f[:, 0, 0], t), "expected pictures"),
    ],
)
def test_bad_clips_are_refused(edit, message):
    with pytest.raises(ContinuumError, match=message):
        make("invariant", "motion").predict(*edit(*clip(5, "motion")))


def test_an_iterator_may_reuse_one_buffer():
    model, (frames, times) = make("continuum"), clip(20)
    buffer = np.empty(3, np.float32)
    refilled = (np.add(frame, 0, out=buffer) for frame in frames)
    assert same(model.predict(refilled, times), model.predict(frames, times))


def test_a_clip_stands_for_its_frames(tmp_path):
    model, (frames, times) = make("invariant", "motion"), clip(40, "motion")
    np.save(tmp_path / "clip.npy", larger := (frames * 255).astype(np.uint8).repeat(3, axis=1))
    with pytest.warns(UserWarning, match="aspect"):
        found = model.predict(read_clip(tmp_path / "clip.npy", times), times)
    assert same(found, model.predict(larger, times))


@pytest.mark.parametrize("fps", [4, 120])
def test_timestamps_in_milliseconds_are_refused(fps):
    model, frames, times = make("continuum", longest=4.25), clip(5)[0], np.arange(5) * 1000 / fps
    with pytest.raises(ContinuumError, match="in seconds"):
        model.predict(frames, times)
    stream = model.stream()
    for frame, t in zip(frames[:4], times, strict=False):
        stream.push(frame, t)
    with pytest.raises(ContinuumError, match="in seconds"):
        stream.push(frames[4], times[4])


@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.parametrize("longest", [4.25, 1e9])
def test_missing_values_give_one_answer_through_every_call(arm, longest):
    model, (frames, times) = make(arm, longest=longest), clip(40)
    frames[np.random.default_rng(0).random(frames.shape) < 0.5] = np.nan
    stream, each = model.stream(), model.predict_each(frames, times)["speed"]
    pushed = [stream.push(frame, t)["speed"] for frame, t in zip(frames, times, strict=True)]
    np.testing.assert_allclose(pushed, each, atol=1e-4)
    for k in (0, 3, 11, 39):
        so_far = model.predict(frames[: k + 1], times[: k + 1])
        assert so_far["speed"] == pytest.approx(each[k], abs=1e-4)


def test_a_track_is_matched_by_name_and_unit_or_refused(tmp_path):
    rng = np.random.default_rng(0)
    times, track = np.arange(12) / 10, rng.normal(size=(12, 2))

    def written(heading, columns):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        np.savetxt(path, np.c_[times, columns], delimiter=",", header=heading, comments="")
        return read_clip(path)

    metres = written("time [s],x [m],y [m]", track)
    model = fit([metres], [{"speed": 1.0}], steps=2)
    swapped = written("time [s],y [ft],x [m]", track[:, ::-1] / [0.3048, 1])
    assert same(model.predict(swapped, times), model.predict(track, times))
    with pytest.raises(ContinuumError, match="z"):
        model.predict(written("time [s],x [m],z [m]", track), times)
