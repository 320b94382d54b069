"""The default networks as a GPU computes them: on the Metal kernels, and with TF32's products."""

import mlx.core as mx
import numpy as np
import pytest
from mlx.utils import tree_flatten, tree_map

from continuum_mlx import fit
from continuum_mlx.nn import ops
from continuum_mlx.nn.invariant import FilterClock
from continuum_mlx.scan import backends
from continuum_mlx.training.distributed import ALONE
from continuum_mlx.training.training import Training

FRAMES = {"pictures": (16, 16, 1), "features": (3,), "points": (2, 3, 2)}
OVER_TIME = (0, 1, 4, 5, 8)  # the places of x, delta, B, C and gate


class BuiltError(Exception):
    pass


def default_training(task, kind):
    """What `fit` is about to train on random recordings."""
    rng, times = np.random.default_rng(0), np.arange(40) / 10
    recordings = [(rng.random((40, *FRAMES[kind]), np.float32), times) for _ in range(6)]
    actions = np.where(times % 2 < 1, "walk", "run")
    labels = [{"speed": i / 2} if task == "clip" else {"action": actions} for i in range(6)]

    def stop(training):
        raise BuiltError(training)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(BuiltError) as built:
        patch.setattr(Training, "optimize", stop)
        fit(recordings, labels, task, steps=10, batch_size=2)
    training = built.value.args[0]
    assert bool(training.model.config.frames.points) == (kind == "points")
    network = training.model.network  # a layer that starts at zero would hide those before it
    network.update(
        tree_map(lambda p: p + 0.02 * mx.random.normal(p.shape), network.trainable_parameters())
    )
    return training


def one_step(task, kind, backend, dtype=mx.float32):
    """The loss, and the gradient that the optimizer got, from a batch padded as on a GPU."""
    scan, seen = backends.unchecked(backend).scan, {}

    def narrowed(*args):
        seen["scan"] = True
        y, state = scan(*(v.astype(dtype) if i in OVER_TIME else v for i, v in enumerate(args)))
        return y.astype(mx.float32), state

    with pytest.MonkeyPatch.context() as patch:
        # Named so that the step is not compiled: the emulator has no values in a trace.
        patch.setattr(backends, "choose", lambda _: backends.Backend("eager", narrowed))
        training = default_training(task, kind)
        trainer, move = training.trainer, training.trainer._move
        trainer._move = lambda gradient, share: move(seen.setdefault("gradient", gradient), share)
        loss = trainer.update(0, training.objective.draw(np.random.default_rng(0), ALONE, True))
    assert seen["scan"] and np.isfinite(loss)
    return loss, {name: np.array(array) for name, array in tree_flatten(seen["gradient"])}


def assert_same_step(got, want, tolerance, floor=0.01):
    """Each weight's gradient, relative to its own norm or to the `floor` share of the largest."""
    least = floor * max(map(np.linalg.norm, want[1].values()))
    assert got[0] == pytest.approx(want[0], rel=tolerance)
    assert any("log_rates" in name and array.any() for name, array in want[1].items())
    for name, array in want[1].items():
        assert np.linalg.norm(got[1][name] - array) <= tolerance * max(
            np.linalg.norm(array), least
        ), name


@pytest.mark.metal
@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("task", ["clip", "timeline"])
def test_a_step_on_the_metal_kernels_is_the_cpus(task, kind, as_if_on_a_mac):
    assert_same_step(one_step(task, kind, "metal"), one_step(task, kind, "cpu"), 1e-4)


@pytest.mark.metal
@pytest.mark.parametrize("task", ["clip", "timeline"])
def test_a_step_with_the_scans_inputs_in_bfloat16(task, as_if_on_a_mac):
    narrow = one_step(task, "features", "metal", mx.bfloat16)
    assert_same_step(narrow, one_step(task, "features", "cpu", mx.bfloat16), 0.03, floor=1)
    assert_same_step(narrow, one_step(task, "features", "cpu"), 0.1, floor=1)


@pytest.fixture
def cut_products(monkeypatch):
    """Call it, and from then on products see 10 bits of each operand's fraction, as in TF32."""

    def cut(x):
        bits = mx.stop_gradient(x).view(mx.uint32) & mx.array(0xFFFFE000, mx.uint32)
        return x + mx.stop_gradient(bits.view(mx.float32) - x)

    def start():
        monkeypatch.setattr(ops, "uses_numpy", lambda: False)
        monkeypatch.setattr(mx.array, "__matmul__", lambda a, b: mx.matmul(cut(a), cut(b)))
        assert ops.matmul(mx.array([[1 + 2**-11]]), mx.ones((1, 1))).item() == 1

    return start


@pytest.mark.parametrize("frames", [20, 100], ids=["one block", "several"])
def test_the_clock_keeps_a_small_velocity_far_from_zero_under_tf32(frames, cut_products):
    """At 100, ten bits resolve 0.06, and the input moves by 0.01 in an interval."""
    cut_products()
    times = np.cumsum(np.random.default_rng(0).uniform(0.3, 1.5, (1, frames)), axis=1)
    times -= times[0, 0]
    clock, z = FilterClock(0.5, (0.35, 0.5), 16), mx.array(100 + 0.01 * times)[..., None]
    steps = clock.plan(np.hstack([[[np.nan]], times]), np.array([[frames - 1]]))
    taps, _ = clock(z, steps, None)
    np.testing.assert_allclose(taps[0, 12:, 1], 0.01, rtol=0.01)


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("task", ["clip", "timeline"])
def test_a_step_under_tf32_is_off_by_no_more_than_its_rounding(task, kind, cut_products):
    want = one_step(task, kind, "cpu")
    cut_products()
    assert_same_step(one_step(task, kind, "cpu"), want, 0.1, floor=1)
