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
from continuum_mlx.vlm import graft_folder
from continuum_mlx.vlm.graft import load_graft

pytest.importorskip("mlx_lm")

STORED = Path(__file__).parents[1] / "stored_grafts"
LANGUAGE, SENTENCES = str(STORED / "1" / "language"), str(STORED / "2" / "sentences")
# Made without a random stream, which NumPy may change.
FRAMES = np.sin(np.arange(7 * 32 * 32).reshape(7, 32, 32, 1) ** 2 % 1009) / 2 + 0.5
TIMES = [0, 0.1, 0.4, 0.45, 1, 1.2, 2.5]


def test_a_graft_of_format_1_gives_the_answer_that_it_gave_then():
    opened = load_graft(STORED / "1" / "graft", LANGUAGE)
    then = json.loads((STORED / "1" / "outputs.json").read_text())
    states = opened.states(Batch.unpadded(np.float32(FRAMES)[None], np.array([TIMES])))
    np.testing.assert_allclose(
        opened.projector(states)[0].flatten(), then["soft_tokens"], atol=1e-4
    )
    assert opened.ask(FRAMES, TIMES, "How fast?") == then["answer"]


@pytest.mark.filterwarnings("ignore:the language model said")
def test_a_graft_of_format_2_gives_the_answers_that_it_gave_then():
    opened = load_graft(STORED / "2" / "graft", LANGUAGE, SENTENCES)
    then = json.loads((STORED / "2" / "outputs.json").read_text())
    soft = opened.projector([("0", " seconds")])[0]
    np.testing.assert_allclose(soft[0, :, 0], then["soft_tokens"], atol=1e-4)
    assert {q: opened.ask(FRAMES, TIMES, q) for q in then["answers"]} == then["answers"]


@pytest.mark.parametrize("version", range(1, graft_folder.CONFIG_FILE.version + 1))
def test_a_stored_checkpoint_trains_on(version, tmp_path, cli, monkeypatch):
    unfinished = STORED / str(version) / "unfinished"
    folder, update, seen = shutil.copytree(unfinished, tmp_path / "g"), Trainer.update, {}
    name = "projector" if version == 1 else "weights"

    def noting(trainer, step, data):
        state = {name: trainer.module.parameters(), "optimizer": trainer.optimizer.state}
        seen[step] = {key: np.array(array) for key, array in tree_flatten(state)}
        return update(trainer, step, data)

    monkeypatch.setattr(Trainer, "update", noting)
    models = ["--model", LANGUAGE, "--sentence-model", SENTENCES]
    cli("graft", folder / "run", "--out", folder, *models, "--resume")
    assert list(seen) == [4, 5]
    then = mx.load(str(unfinished / graft_folder.CHECKPOINT))
    for key in seen[4].keys() - {"optimizer.learning_rate"}:
        np.testing.assert_array_equal(seen[4][key], then[key])
    now = tree_flatten(load_graft(folder, LANGUAGE, SENTENCES).projector.parameters())
    assert 0 < max(mx.abs(array - then[f"{name}.{key}"]).max() for key, array in now) < 0.05
    assert not (folder / graft_folder.CHECKPOINT).exists()
