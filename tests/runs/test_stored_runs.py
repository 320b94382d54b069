"""Runs as releases stored them, in a folder for each format. Never remake these."""

import json
import shutil
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest

from continuum_mlx import load
from continuum_mlx.runs import folder as runs

STORED = sorted((Path(__file__).parents[1] / "stored_runs").glob("*/*"))


def probe(model):
    """A clip at uneven times, made without a random stream, which NumPy may change."""
    pixels = np.arange(7 * np.prod(model.frame_shape)).reshape(7, *model.frame_shape)
    return np.sin(pixels**2 % 1009) / 2 + 0.5, [0, 0.1, 0.4, 0.45, 1, 1.2, 2.5]


def test_every_format_has_its_runs():
    assert {int(run.parent.name) for run in STORED} == set(range(1, runs.CONFIG_FILE.version + 1))


@pytest.mark.parametrize("run", STORED, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_stored_run_gives_the_predictions_that_it_gave_then(run):
    model = load(run)
    now = model.predict_each(*probe(model))
    then = json.loads((run / "predictions.json").read_text())
    assert now.keys() == then.keys()
    for name, values in then.items():
        assert now[name].tolist() == pytest.approx(values, abs=1e-4)


@pytest.mark.filterwarnings("ignore:on validation data")
@pytest.mark.parametrize("run", [run for run in STORED if (run / runs.CHECKPOINT).exists()])
def test_a_stored_checkpoint_trains_on(run, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(copy := shutil.copytree(run, tmp_path / "run"))  # its manifest lies there
    before = runs.read_arrays(copy / runs.CHECKPOINT)[1]["step"]
    cli("train", "--resume", "--out", copy)
    after = runs.read_arrays(copy / runs.CHECKPOINT)[1]["step"]
    assert 0 < before < after == runs.read_config(copy).recipe.steps


def test_a_stored_run_gives_the_interval_that_it_gave_then():
    model = load(run := STORED[-1].with_name("invariant-floors"))
    then = json.loads((run / "details.json").read_text())["speed"]
    assert model.predict(*probe(model), details=True)["speed"] == pytest.approx(then, abs=1e-4)


def test_the_moments_of_format_1_go_to_their_own_weights():
    path = STORED[0].with_name("invariant-keypoints") / runs.CHECKPOINT
    then, now = mx.load(str(path)), runs.read_arrays(path)[0]["optimizer"]
    first, last = then["weights.age.weight"], then["weights.norm.weight"]
    assert mx.array_equal(
        now["timing_weight"]["m"].flatten(), then["optimizer.all.m"][: first.size]
    )
    assert mx.array_equal(now["norm"]["weight"]["v"], then["optimizer.all.v"][-last.size :])


def test_a_stored_ball_run_takes_its_first_bounce_from_the_start_of_a_long_clip():
    model, frames = load(STORED[0].with_name("invariant-keypoints")), np.zeros((81, 32, 32))
    frames[range(81), 16, np.arange(81) % 32] = 1
    whole, start = (model.predict(frames[:k], np.arange(k) / 4, details=True) for k in (81, 17))
    assert whole["bounce_time"]["value"] == pytest.approx(start["bounce_time"]["value"], abs=1e-5)
    assert (whole["speed"]["rule"], whole["speed"]["windows"]) == ("mean", 5)
