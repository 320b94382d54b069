"""The training step as a GPU takes it: padded to round shapes, and under `mx.compile`."""

import shutil
import sys

import mlx.core as mx
import numpy as np
import pytest
from mlx.utils import tree_flatten, tree_map

from continuum_mlx.data.batch import Batch
from continuum_mlx.models import backbones, plans
from continuum_mlx.models.config import ARMS
from continuum_mlx.scan import backends
from continuum_mlx.training import trainer
from continuum_mlx.training.descent import joined
from continuum_mlx.training.loop import configure, open_task
from continuum_mlx.training.runs import Recipe

TINY = {"width": 8, "channels": 8, "n": 2, "depth": 1}


@pytest.fixture
def build(monkeypatch):
    def built(arm, compiled=False):
        monkeypatch.setattr(trainer, "compiles", lambda: compiled)
        recipe = Recipe.with_defaults(arm=arm, fps=1, steps=10, batch_size=2, drop=0.7)
        task = open_task(recipe)
        return trainer.Trainer(configure(recipe, task, TINY), task)

    return built


@pytest.mark.skipif(
    sys.platform == "linux" and not shutil.which("g++"), reason="mx.compile needs g++ on a CPU"
)
@pytest.mark.parametrize("arm", ["invariant", "transformer"])
def test_the_compiled_step_learns_what_the_plain_one_does(arm, build, monkeypatch):
    """A wait for the device inside the step would raise here, since a trace has no values."""
    monkeypatch.setattr(backends, "choose", lambda _: backends.unchecked("reference"))
    plain, compiled = build(arm), build(arm, compiled=True)
    backbones.positions.cache_clear()  # so that the trace is the first to ask
    start = joined(plain.network())
    for step in range(3):
        losses = [each.update(step, each.draw(step)) for each in (compiled, plain)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    for averaged in (False, True):
        want, got = (joined(each.network(averaged)) for each in (plain, compiled))
        assert np.linalg.norm(got - want) < 1e-2 * np.linalg.norm(want - start)


@pytest.mark.parametrize("each", [False, True])
@pytest.mark.parametrize("arm", ARMS)
def test_padding_to_round_shapes_changes_no_answer(arm, each, build, monkeypatch):
    monkeypatch.setattr(plans, "STRETCH_STEPS", 8)
    network, rng = build(arm).network(), np.random.default_rng(0)
    batch = Batch.of(
        [(rng.random((n, 32, 32, 1), np.float32), rng.uniform(0, 2, n).cumsum()) for n in (17, 6)]
    )
    plan = network.planner.batch(batch, each=each, few_shapes=True)
    padded = np.array(network.run(tree_map(mx.asarray, plan)))
    want = np.array(network(batch, each)).reshape(2, -1, 2)
    np.testing.assert_allclose(padded[:, : want.shape[1]], want, atol=1e-5)


def test_default_training_meets_few_shapes(monkeypatch):
    monkeypatch.setattr(trainer, "compiles", lambda: True)
    recipe = Recipe.with_defaults()
    task = open_task(recipe)
    default = trainer.Trainer(configure(recipe, task), task)
    drawn = (tree_flatten(default.draw(step)) for step in range(60))
    assert len({tuple(array.shape for _, array in arrays) for arrays in drawn}) <= 3
