"""The network runs on NumPy's arrays on a CPU and on MLX's on a GPU. Both must give the same."""

from itertools import product

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optimizers
import numpy as np
import pytest
from test_models import SHAPES, clip
from test_training import weights

from continuum_mlx.data.batch import Batch
from continuum_mlx.data.labels import Label
from continuum_mlx.models import plans, shards
from continuum_mlx.models.config import ARMS, ENCODERS, DataScales, model_config
from continuum_mlx.models.network import Network
from continuum_mlx.models.outputs import encode, loss
from continuum_mlx.training import loop, optimiser, trainer
from continuum_mlx.training.descent import MLXDescent, State, joined, parts
from continuum_mlx.training.numpy_descent import NumPyDescent
from continuum_mlx.training.protocol import TRAINING
from continuum_mlx.training.team import ALONE

LABELS = (Label("speed", "m/s"), Label("gait", classes=("walk", "trot", "run")))
SCALES = DataScales(0.25, 4, (0.5,), (0.3,), (0.3,), (0, 0), (1, 1), (1, 1))
SMALL = {"width": 16, "channels": 24, "n": 4, "depth": 2}


def config(arm="invariant", encoder="vector", **rest):
    return model_config(arm, encoder, SHAPES[encoder], labels=LABELS, scales=SCALES, **SMALL | rest)


def after_one_step(arm, encoder, each):
    """The loss, the norm, and each weight's gradient times a factor, on MLX and then on NumPy."""
    mx.random.seed(0)
    network = Network(config(arm, encoder, loss="squared" if each else "absolute"))
    batch = Batch.of([clip(length, encoder, seed=length) for length in (11, 3, 7, 9, 10)])
    targets = np.random.default_rng(0).integers(3, size=(5, 11 if each else 1, 2)).astype(float)
    targets[1, :, 0] = targets[2, :, 1] = np.nan
    data = network.planner.batch(batch, each=each)
    data["targets"], data["weights"] = encode(targets, network.config)
    start = State(*[joined(network)] * 2, *[0 * joined(network)] * 2)
    for descent in (MLXDescent(network, start, ALONE, False), NumPyDescent(network, start, ALONE)):
        figures = descent.step(data, optimiser.factors_at(0, 10, 1e-3))
        yield figures, parts(np.array(descent.state.first_moment), network)


@pytest.mark.parametrize(
    ("arm", "encoder"), [*product(ARMS, ["vector"]), *product(ARMS[:2], ENCODERS[:-1])]
)
@pytest.mark.parametrize("each", [False, True])
def test_losses_and_gradients_agree_across_stretches_and_threads(arm, encoder, each, monkeypatch):
    monkeypatch.setattr(plans, "STRETCH_STEPS", 8)
    monkeypatch.setattr(shards, "thread_count", lambda: 2)
    monkeypatch.setattr(shards, "FEWEST", 1)
    monkeypatch.setattr(shards, "MOST", 20)
    (want, wanted_gradients), (got, gradients) = after_one_step(arm, encoder, each)
    assert got == pytest.approx(want, rel=1e-4)
    for wanted, gradient in zip(wanted_gradients, gradients, strict=True):
        assert np.linalg.norm(gradient - wanted) <= 1e-3 * np.linalg.norm(wanted)


def test_the_loss_is_cross_entropy_plus_the_absolute_error():
    outputs = np.float32(40 * np.random.default_rng(0).normal(size=(6, 4)))
    targets = np.stack([np.linspace(-1, 1, 6), np.arange(6) % 3], axis=1)
    classes = nn.losses.cross_entropy(mx.array(outputs[:, 1:]), mx.arange(6) % 3)
    want = (float(classes.mean()) + np.abs(outputs[:, 0] - targets[:, 0]).mean()) / 2
    assert loss(outputs, *encode(targets, config()), config()) == pytest.approx(want, rel=1e-5)


def test_the_optimiser_is_mlxs_adamw_after_its_clipping():
    rng, steps = np.random.default_rng(0), 30
    theirs = {"all": mx.array(rng.normal(size=50))}
    state = (theirs["all"], theirs["all"], mx.zeros(50), mx.zeros(50))
    adamw = optimizers.AdamW(0, [0.9, 0.98], 1e-8, TRAINING["weight_decay"], bias_correction=True)
    for step in range(steps):
        gradient = mx.array(rng.normal(size=50) * rng.choice([0.01, 10]))
        adamw.learning_rate = 0.1 * min((step + 1) / 3, 1, (1 - step / steps) / 0.7)
        clipped, norm = optimizers.clip_grad_norm({"all": gradient}, TRAINING["gradient_clip"])
        theirs = adamw.apply_gradients(clipped, theirs)
        factors = mx.array(optimiser.factors_at(step, steps, 0.1))
        state = optimiser.moved(*state, gradient * optimiser.clipping(norm), factors, mx.sqrt)
    np.testing.assert_allclose(state[0], theirs["all"], atol=1e-5)


def test_a_run_begun_on_one_library_goes_on_with_the_other(use_library, tmp_path, cli, monkeypatch):
    options, real = ("--steps", 6, "--batch-size", 2, "--fps", 1, "--resume"), loop._finite
    monkeypatch.setattr(loop, "SAVE_EVERY", 0)
    monkeypatch.setattr(trainer.Trainer, "validate", lambda self: None)
    use_library("numpy")
    cli("train", *options, "--out", tmp_path / "unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_finite", lambda v, step, f: real(v if step < 3 else np.nan, step, f))
        cli("train", *options, "--out", tmp_path / "moved", status=1)
    use_library("mlx")
    cli("train", *options, "--out", tmp_path / "moved")
    moved, unbroken = (weights(tmp_path / name) for name in ("moved", "unbroken"))
    for name, want in unbroken.items():
        np.testing.assert_allclose(moved[name], want, atol=1e-4)
