"""The training step as a GPU takes it: padded to round shapes, and under `mx.compile`."""

import shutil
import sys

import numpy as np
import pytest
from mlx.utils import tree_flatten
from networks import ARMS, clip, make

from continuum_mlx.data.batch import Batch
from continuum_mlx.nn import invariant
from continuum_mlx.scan import backends
from continuum_mlx.training import training
from continuum_mlx.training.datasets import open_dataset
from continuum_mlx.training.distributed import ALONE
from continuum_mlx.training.recipes import configure, make_recipe

TINY = {"width": 8, "channels": 8, "n": 2, "depth": 1}


def vector(weights):
    return np.concatenate(
        [np.ravel(array) for _, array in sorted(dict(tree_flatten(weights)).items())]
    )


@pytest.mark.skipif(
    sys.platform == "linux" and not shutil.which("g++"), reason="mx.compile needs g++ on a CPU"
)
@pytest.mark.parametrize("arm", ["invariant", "transformer"])
def test_the_compiled_step_learns_what_the_plain_one_does(arm, monkeypatch):
    """A wait for the device inside the step would raise here, since a trace has no values."""
    monkeypatch.setattr(backends, "choose", lambda _: backends.unchecked("reference"))
    recipe = make_recipe(arm=arm, fps=1, steps=10, batch_size=2, drop=0.7)
    dataset, losses, moved = open_dataset(recipe), [], []
    for compiled in (False, True):
        monkeypatch.setattr(training, "compiles", lambda compiled=compiled: compiled)
        each = training.Training(configure(recipe, dataset, **TINY), dataset)
        start = vector(each.model.network.parameters())
        drawn = [each.objective.draw(np.random.default_rng(k), ALONE, compiled) for k in range(3)]
        losses.append([each.trainer.update(*step) for step in enumerate(drawn)])
        saved = each.trainer.checkpoint()
        moved.append([vector(saved[name]) - start for name in ("weights", "averaged")])
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    for want, got in zip(*moved, strict=True):
        assert np.linalg.norm(got - want) < 1e-2 * np.linalg.norm(want)


@pytest.mark.parametrize("each", [False, True])
@pytest.mark.parametrize("arm", ARMS)
def test_padding_to_round_shapes_changes_no_answer(arm, each, monkeypatch):
    monkeypatch.setattr(invariant, "BLOCK", 8)
    network, batch = make(arm).network, Batch.of([clip(17), clip(6, seed=1)])
    padded = batch.padded(20)
    plan = network.plan_batch(padded, padded.every_frame if each else padded.last_frame, None, True)
    got = network.head(network.run(network.standardise(padded.frames), plan)[0])
    want = network.outputs_of(batch, each).reshape(2, -1, 2)
    np.testing.assert_allclose(got[:, : want.shape[1]], want, atol=1e-5)


def test_default_training_meets_few_shapes():
    dataset = open_dataset(recipe := make_recipe())
    objective = training.Training(configure(recipe, dataset), dataset).objective
    drawn = (tree_flatten(objective.draw(np.random.default_rng(k), ALONE, True)) for k in range(60))
    assert len({tuple(getattr(a, "shape", a) for _, a in arrays) for arrays in drawn}) <= 3
