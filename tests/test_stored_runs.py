"""Runs and grafts as releases stored them, in a folder for each format. Never remake these."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from continuum_mlx import load
from continuum_mlx.data.batch import Batch
from continuum_mlx.training import runs
from continuum_mlx.vlm import graft

STORED = sorted(Path(__file__).with_name("stored_runs").glob("*/*"))


def probe(model):
    """A clip at uneven times, made without a random stream, which NumPy may change."""
    pixels = np.arange(7 * np.prod(model.frame_shape)).reshape(7, *model.frame_shape)
    return np.sin(pixels**2 % 1009) / 2 + 0.5, [0, 0.1, 0.4, 0.45, 1, 1.2, 2.5]


def test_every_format_has_its_runs():
    assert {int(run.parent.name) for run in STORED} == set(range(1, runs.FORMAT_VERSION + 1))


@pytest.mark.parametrize("run", STORED, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_stored_run_gives_the_predictions_that_it_gave_then(run, either_library):
    model = load(run)
    now = model.predict_each(*probe(model))
    then = json.loads((run / "predictions.json").read_text())
    assert now.keys() == then.keys()
    for name, values in then.items():
        assert now[name].tolist() == pytest.approx(values, abs=1e-4)


@pytest.mark.parametrize("run", [run for run in STORED if (run / runs.CHECKPOINT).exists()])
def test_a_stored_checkpoint_trains_on(run, tmp_path, cli):
    copy = shutil.copytree(run, tmp_path / "run")
    before = runs.read_arrays(copy / runs.CHECKPOINT)[1]["step"]
    cli("train", "--resume", "--out", copy)
    after = runs.read_arrays(copy / runs.CHECKPOINT)[1]["step"]
    assert 0 < before < after == runs.read_config(copy).recipe.steps


@pytest.mark.parametrize("version", range(1, graft.FORMAT_VERSION + 1))
def test_a_stored_graft_gives_the_answer_that_it_gave_then(version):
    """Its language model is a tiny one with random weights."""
    pytest.importorskip("mlx_lm")
    folder = Path(__file__).with_name("stored_grafts") / str(version)
    opened = graft.load_graft(folder / "graft", str(folder / "language"))
    (frames, times), then = probe(opened.run), json.loads((folder / "outputs.json").read_text())
    states = opened.states(Batch.unpadded(np.float32(frames)[None], np.array([times])))
    np.testing.assert_allclose(opened.projector(states).flatten(), then["soft_tokens"], atol=1e-4)
    assert opened.ask(frames, times, "How fast?") == then["answer"]
