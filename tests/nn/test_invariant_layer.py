"""`InvariantSSM` as a layer in someone else's model."""

import shutil
import sys

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from mlx.utils import tree_flatten

from continuum_mlx import ContinuumError
from continuum_mlx.data import missing
from continuum_mlx.nn import InvariantSSM
from continuum_mlx.scan import backends


@pytest.fixture
def layer():
    mx.random.seed(0)
    return InvariantSSM(3, 16, interval=0.1)


def signal(length=70, batch=2, share_missing=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(batch, length, 3)).astype(np.float32)
    x[rng.random(x.shape) < share_missing] = np.nan
    return x, rng.uniform(0.01, 0.25, (batch, length)).cumsum(axis=1) + 1.8e9


def run(layer, x, times):
    return np.array(layer(mx.array(np.float32(x)), times)[0])


def test_samples_on_the_path_and_repeats_change_nothing(layer):
    x, times = signal(batch=1)
    times -= 1.8e9
    at = np.sort([*range(70), *range(0, 70, 9), *np.random.default_rng(1).uniform(0, 69, 500)])
    weights = np.maximum(1 - np.abs(at[:, None] - np.arange(70)), 0)
    dense = run(layer, weights @ x, (weights @ times[0])[None])
    np.testing.assert_allclose(
        dense[:, at.searchsorted(range(70))], run(layer, x, times), atol=2e-4
    )


def test_the_origin_and_the_unit_of_time_change_nothing(layer):
    x, times = signal()
    mx.random.seed(0)
    slower = run(InvariantSSM(3, 16, interval=60), x, 600 * (times - times[:, :1]))
    np.testing.assert_allclose(slower, run(layer, x, times), atol=1e-4)


@pytest.mark.parametrize("share_missing", [0, 0.5])
@pytest.mark.parametrize("wait", [4, 128])
def test_pieces_give_the_whole_and_nothing_sees_the_future(layer, share_missing, wait, monkeypatch):
    monkeypatch.setattr(missing, "MAX_WAIT", wait)
    (x, times), state, pieces = signal(share_missing=share_missing), None, []
    if share_missing:
        x[0, :9, 0] = x[1, 20:45, 1] = np.nan
    for part in np.split(np.arange(70), [1, 2, 9, 10, 50]):
        y, state = layer(mx.array(x[:, part]), times[:, part], state)
        mx.eval(y, state)
        pieces.append(y)
    whole = run(layer, x, times)
    np.testing.assert_allclose(np.hstack(pieces), whole, atol=1e-4)
    np.testing.assert_allclose(run(layer, x[1:], times[1:]), whole[1:], atol=1e-4)
    assert np.isfinite(whole).all() and state.frames.shape[1] <= wait + 1


def test_a_missing_value_lies_between_its_own_channels_observations(layer):
    x, times = signal(share_missing=0.5)
    y = run(layer, x, times)
    for k in (8, 33, 69):
        joined = np.empty((2, k + 1, 3))
        for row, channel in np.ndindex(2, 3):
            t, values = times[row, : k + 1], x[row, : k + 1, channel]
            joined[row, :, channel] = np.interp(t, t[~np.isnan(values)], values[~np.isnan(values)])
        np.testing.assert_allclose(y[:, k], run(layer, joined, times[:, : k + 1])[:, k], atol=1e-4)


@pytest.mark.parametrize("share_missing", [0, 0.4])
def test_gradients_reach_the_input_and_every_weight(layer, share_missing):
    x, times = signal(40, share_missing=share_missing)
    mix = mx.random.normal((2, 40, 16))

    def loss(x):
        return (layer(x, times)[0] * mix).sum()

    dx, direction = np.array(mx.grad(loss)(mx.array(x))), np.float32(np.sin(np.arange(x.size)))
    step = 1e-3 * direction.reshape(x.shape)
    change = float(loss(mx.array(x + step)) - loss(mx.array(x - step))) / 2
    assert (dx * step).sum() == pytest.approx(change, rel=0.05) and not dx[np.isnan(x)].any()
    gradients = nn.value_and_grad(layer, loss)(mx.array(x))[1]
    assert all(0 < abs(array).max() < np.inf for _, array in tree_flatten(gradients))


@pytest.mark.skipif(
    sys.platform == "linux" and not shutil.which("g++"), reason="mx.compile needs g++ on a CPU"
)
def test_a_plan_takes_it_through_mx_compile(layer, monkeypatch):
    x, times = signal(8)
    want = run(layer, x, times)
    monkeypatch.setattr(backends, "choose", lambda _: backends.unchecked("reference"))
    compiled = mx.compile(lambda x, plan, state: layer(x, plan, state))
    first, state = compiled(mx.array(x[:, :5]), layer.plan(times[:, :5]), None)
    rest, _ = compiled(mx.array(x[:, 5:]), layer.plan(times[:, 5:], state), state)
    np.testing.assert_allclose(np.hstack([first, rest]), want, atol=1e-4)
    with pytest.raises(ContinuumError, match="plan"):
        mx.compile(lambda x: layer(x, times)[0])(mx.array(x))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda x, t: (np.array(x), t), "mx.array"),
        (lambda x, t: (x[..., :2], t), r"\(batch, length, 3\)"),
        (lambda x, t: (x, t[0]), r"\(batch, length\)"),
        (lambda x, t: (x, t[:, 1:]), "as x does"),
        (lambda x, t: (x, t[:, ::-1]), "backwards"),
        (lambda x, t: (x, mx.array(t)), "float32"),
    ],
)
def test_bad_input_is_refused(layer, edit, message):
    x, times = signal(5)
    with pytest.raises(ContinuumError, match=message):
        layer(*edit(mx.array(x), times))


def test_a_state_refuses_earlier_times(layer):
    x, times = signal(5)
    with pytest.raises(ContinuumError, match="backwards"):
        layer(mx.array(x), times, layer(mx.array(x), times)[1])
