"""Grafts as releases stored them, in a folder for each format. Never remake these.

Their language model is a tiny one with random weights.
"""

import json
import shutil
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest
from mlx.utils import tree_flatten

from continuum_mlx.data.batch import Batch
from continuum_mlx.training.trainer import Trainer
from continuum_mlx.vlm import graft

pytest.importorskip("mlx_lm")


@pytest.fixture(params=range(1, graft.CONFIG_FILE.version + 1))
def stored(request):
    return Path(__file__).parents[1] / "stored_grafts" / str(request.param)


def test_a_stored_graft_gives_the_answer_that_it_gave_then(stored):
    opened = graft.load_graft(stored / "graft", str(stored / "language"))
    then = json.loads((stored / "outputs.json").read_text())
    # Made without a random stream, which NumPy may change.
    frames = np.sin(np.arange(7 * 32 * 32).reshape(7, 32, 32, 1) ** 2 % 1009) / 2 + 0.5
    times = [0, 0.1, 0.4, 0.45, 1, 1.2, 2.5]
    states = opened.states(Batch.unpadded(np.float32(frames)[None], np.array([times])))
    np.testing.assert_allclose(opened.projector(states).flatten(), then["soft_tokens"], atol=1e-4)
    assert opened.ask(frames, times, "How fast?") == then["answer"]


def test_a_stored_checkpoint_trains_on(stored, tmp_path, cli, monkeypatch):
    folder, language = shutil.copytree(stored / "unfinished", tmp_path / "g"), stored / "language"
    update, seen = Trainer.update, {}

    def noting(trainer, step, data):
        state = {"projector": trainer.module.parameters(), "optimizer": trainer.optimizer.state}
        seen[step] = {name: np.array(array) for name, array in tree_flatten(state)}
        return update(trainer, step, data)

    monkeypatch.setattr(Trainer, "update", noting)
    cli("graft", folder / graft.RUN, "--out", folder, "--model", language, "--resume")
    assert list(seen) == [4, 5]
    then = mx.load(str(stored / "unfinished" / graft.CHECKPOINT))
    assert seen[4].keys() == then.keys()
    for name in then.keys() - {"optimizer.learning_rate"}:
        np.testing.assert_array_equal(seen[4][name], then[name])
    projector = graft.load_graft(folder, str(language)).projector
    assert 0 < mx.abs(projector.up.weight - then["projector.up.weight"]).max() < 0.01
    assert mx.array_equal(projector.centre, then["projector.centre"])
    assert not (folder / graft.CHECKPOINT).exists()
