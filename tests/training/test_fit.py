"""`fit` on arrays in memory, with the package's parts and with a caller's own."""

import json
import warnings

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest

from continuum_mlx import ContinuumError, UnfamiliarInput, fit, load
from continuum_mlx.nn import ENCODERS, HEADS, Encoder, Head, Linear
from continuum_mlx.training.contest import Winner

pytestmark = pytest.mark.filterwarnings("ignore:on validation data")


def waves(count, seed, share_missing=0.0, origin=0.0, fastest=4):
    """A point that circles at its own speed."""
    rng, times, clips = np.random.default_rng(seed), np.arange(41) / 20, []
    speeds = rng.uniform(1, fastest, count)
    for speed in speeds:
        angle = speed * times + rng.uniform(0, 7)
        track = np.c_[np.sin(angle), np.cos(angle)] + origin
        track[rng.random(track.shape) < share_missing] = np.nan
        clips.append((track, times))
    return clips, [{"speed [rad/s]": speed} for speed in speeds]


def blobs(count, seed, side=16):
    """A spot that crosses a dim picture at its own speed."""
    rng, times, clips = np.random.default_rng(seed), np.arange(7) / 5, []
    speeds, places = rng.uniform(1, 6, count), np.arange(side)
    for speed in speeds:
        x, y = rng.uniform(3, 5) + speed * times[:, None, None], rng.uniform(5, 11)
        spot = np.exp(-((places - x) ** 2 + (places[:, None] - y) ** 2) / 8)
        clips.append((np.uint8(20 + 200 * spot + rng.normal(0, 2, spot.shape)), times))
    return clips, [{"speed [px/s]": speed} for speed in speeds]


def error(model, clips, labels):
    """As a share of a constant answer's."""
    truth = np.array([next(iter(row.values())) for row in labels])
    answers = [model.predict(*clip)["speed"] for clip in clips]
    return np.abs(answers - truth).mean() / np.abs(truth - np.median(truth)).mean()


@pytest.fixture(scope="module")
def on_pictures():
    return fit(*blobs(200, 0), steps=250, batch_size=16)


def test_the_default_encoder_for_footage_learns(on_pictures):
    assert on_pictures.config.encoder == "motion" and error(on_pictures, *blobs(30, 1)) < 0.3


@pytest.mark.parametrize(
    ("arm", "encoder"),
    [("invariant", "keypoints"), ("continuum", "patches"), ("continuum", "dense")],
)
def test_the_other_encoders_for_pictures_learn(arm, encoder):
    model = fit(*blobs(200, 0), steps=200, batch_size=16, arm=arm, encoder=encoder, augment=False)
    assert error(model, *blobs(30, 1)) < 0.4


@pytest.mark.parametrize(("share_missing", "origin"), [(0, 0), (0.5, 0), (0, 5.4e8)])
def test_the_vector_encoder_learns_through_gaps_and_far_from_the_origin(share_missing, origin):
    steps = 250 if share_missing else 150
    model = fit(*waves(120, 0, share_missing, origin), steps=steps, batch_size=12)
    assert error(model, *waves(30, 1, share_missing, origin)) < 0.12


def test_unfamiliar_pictures_get_a_warning_and_ordinary_ones_do_not(on_pictures):
    clips, rng = blobs(40, 1)[0], np.random.default_rng(0)
    with warnings.catch_warnings(action="error"):
        for frames, times in clips:
            on_pictures.predict(frames, times)
            on_pictures.predict(frames[::2], times[::2])
    frames, times = clips[0]
    noise = rng.integers(0, 256, frames.shape, np.uint8)
    elsewhere = np.uint8(frames // 2 + np.arange(-4, 12).clip(0) * 10)
    for odd in (frames[:1].repeat(7, 0), 0 * frames, 255 - frames, noise, elsewhere):
        with pytest.warns(UnfamiliarInput):
            on_pictures.predict(odd, times)
    with pytest.warns(UnfamiliarInput, match="faster|higher"):
        on_pictures.predict(max(clips, key=lambda c: c[0].std(0).mean())[0], times / 5)
    stream = on_pictures.stream()
    with pytest.warns(UnfamiliarInput):
        for k in range(30):
            stream.push(0 * frames[0], k / 5)


def test_the_interval_covers_about_nine_in_ten(on_pictures):
    clips, labels = blobs(150, 2)
    answers = [on_pictures.predict(*clip, details=True)["speed"] for clip in clips]
    inside = [
        a["low"] <= row["speed [px/s]"] <= a["high"] for a, row in zip(answers, labels, strict=True)
    ]
    assert 0.8 <= np.mean(inside) < 1


def test_the_interval_covers_bursts_whose_gaps_hide_the_motion():
    model = fit(*waves(200, 0, fastest=16), steps=80, batch_size=8, width=16, channels=16, depth=1)
    clips, labels = waves(60, 1, fastest=16)
    kept = [0, 1, 10, 11, 20, 21, 30, 31, 40]
    answers = [model.predict(f[kept], t[kept], details=True)["speed"] for f, t in clips]
    low, high = ([answer[end] for answer in answers] for end in ("low", "high"))
    truth = np.array([row["speed [rad/s]"] for row in labels])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.85
    whole = model.predict(*clips[0], details=True)["speed"]
    assert whole["high"] - whole["low"] < (high[0] - low[0]) / 2


def test_a_model_without_errors_is_not_called_useless(on_pictures):
    with warnings.catch_warnings(action="error"):  # as where the validation rows have one class
        Winner(on_pictures, "", np.zeros((2, len(on_pictures.labels))), None).warn_if_no_use()
    with pytest.warns(UserWarning, match="constant answer"):
        Winner(on_pictures, "", np.ones((2, len(on_pictures.labels))), None).warn_if_no_use()


def own_encoder():
    return nn.Sequential(nn.Conv2d(1, 4, 4, stride=4), nn.Dropout(0.1), nn.Conv2d(4, 3, 2))


def test_a_callers_encoder_trains_but_for_its_frozen_weights_and_is_saved(tmp_path, cli):
    encoder, (clips, labels) = own_encoder(), blobs(12, 0)
    encoder.layers[0].freeze()
    before = [np.array(encoder.layers[i].weight) for i in (0, 2)]
    model = fit(clips, labels, steps=5, batch_size=4, encoder=encoder)
    assert np.array_equal(encoder.layers[0].weight, before[0])
    assert not np.allclose(encoder.layers[2].weight, before[1])

    model.save(tmp_path / "run")
    load(tmp_path / "run").save(tmp_path / "again")
    frames, times = np.tile(clips[0][0], (10, 1, 1)), np.arange(70) / 60
    want = pytest.approx(model.predict(frames, times), abs=1e-5)
    for opened in (load(tmp_path / "again"), load(tmp_path / "run", encoder=own_encoder())):
        assert opened.predict(frames, times) == want
    np.savez(tmp_path / "clip.npz", frames=frames, timestamps=times)
    assert json.loads(cli("predict", tmp_path / "run", tmp_path / "clip.npz", "--json").out) == want
    with pytest.raises(ContinuumError, match="overwrite=True"):
        model.save(tmp_path / "run")
    model.save(tmp_path / "run", overwrite=True)


def test_gradients_flow_through_a_trained_network(on_pictures):
    network, (frames, times) = on_pictures.network, blobs(1, 0)[0][0]
    x = network.standardise(frames[None, ..., None])
    gradients = nn.value_and_grad(network, lambda: network(x, times[None])[0].sum())()[1]
    assert abs(gradients["encoder"]["motion"]["weight"]).max() > 0
    assert abs(mx.grad(lambda x: network(x, times[None])[0].sum())(x)).max() > 0


def test_a_new_encoder_and_a_new_head_take_one_registration_each(monkeypatch, tmp_path):
    class Plain(Encoder):
        def __init__(self, config, taps):
            super().__init__()
            self.mix = Linear(taps * config.frames.shape[0], config.width)

        def embed(self, taps):
            return self.mix(taps.flatten(2))

    class Upper(Head):
        def loss(self, outputs, targets):
            return mx.maximum(0.95 * (short := targets - outputs[..., 0]), -0.05 * short)

    monkeypatch.setitem(ENCODERS, "plain", Plain)
    monkeypatch.setitem(HEADS, "upper", Upper)
    clips = waves(60, 0)[0]
    unrelated = [{"speed": value} for value in np.random.default_rng(1).random(60)]
    model = fit(clips, unrelated, steps=40, batch_size=8, encoder="plain", heads={"speed": "upper"})
    model.save(tmp_path)
    assert load(tmp_path).predict(*clips[0])["speed"] > 0.75
    monkeypatch.undo()
    with pytest.raises(ContinuumError, match="no encoder named 'plain'"):
        load(tmp_path)


def test_labels_are_read_by_their_type_and_heading():
    rows = [
        {"gait": "walk", "on": True, "kind": 2, "steps [total]": 3, "speed [m/s]": 1},
        {"gait": "run", "on": False, "kind": 10, "steps [total]": 4, "speed [m/s]": None},
    ]
    labels = fit(waves(4, 0)[0], rows * 2, steps=1).labels
    assert [(x.heading, x.classes, x.rule) for x in labels] == [
        ("gait", ("run", "walk"), "mean"),
        ("on", ("False", "True"), "mean"),
        ("kind", ("2", "10"), "mean"),
        ("steps", (), "total"),
        ("speed [m/s]", (), "mean"),
    ]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c, y: (c, y[1:]), "3 recordings but 2"),
        (lambda c, y: ([], []), "no recordings"),
        (lambda c, y: ([f for f, _ in c], y), "recording 0: expected"),
        (lambda c, y: ([*c[:2], (c[2][0], c[2][1][::-1])], y), "recording 2: timestamps run back"),
        (lambda c, y: ([*c[:2], (c[2][0][:, :1], c[2][1])], y), "same features"),
        (lambda c, y: (c, [1, 2, 3]), "list of dicts"),
        (lambda c, y: (c, [{"a": np.zeros(41)}] * 3), "timeline"),
        (lambda c, y: (c, [{"a": 1.0}, {"a": "b"}, {"a": 2.0}]), "mixes"),
        (lambda c, y: (c, y, "clips"), "task"),
        (lambda c, y: (c, y, "clip", 0), "steps"),
    ],
)
def test_bad_input_is_refused(edit, message):
    with pytest.raises(ContinuumError, match=message):
        fit(*edit(*waves(3, 0)))
