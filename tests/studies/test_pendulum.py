"""The pendulum generator, against statistics measured on the original benchmark's training set."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

from continuum_mlx import load
from continuum_mlx.data import pendulum
from continuum_mlx.data.pendulum_dataset import Sequences


@pytest.fixture(scope="module")
def swings():
    return pendulum.draw_swings(500, np.random.default_rng(0))


def test_the_statistics_are_those_of_the_original(swings):
    rng, f = np.random.default_rng(1), swings.clarity
    gaps = np.diff(swings.thinned(rng).times).round(9) * 100
    for found, original, tolerance in [
        (swings.clean_frames().mean() / 255, 0.0274, 0.0005),
        (swings.render(rng).mean() / 255, 0.249, 0.015),
        (swings.velocity.std(), 4.67, 0.26),
        (f.mean(), 0.527, 0.032),
        ((f == 0).mean(), 0.158, 0.025),
        ((f == 1).mean(), 0.214, 0.023),
        (np.abs(np.diff(f[:, 5:])).mean(), 0.0889, 0.003),
        (swings.targets.var(axis=(0, 1)).mean(), 0.429, 0.032),
        (np.cos(swings.angle).mean(), 0.376, 0.09),
        (gaps.mean(), 1.98, 0.02),
        ((gaps == 1).mean(), 0.50, 0.02),
    ]:
        assert found == pytest.approx(original, abs=tolerance)


def test_shared_pictures_equal_those_drawn_at_the_exact_angle(swings):
    for angle, frame in zip(swings.angle[:200, 7], swings.clean_frames()[:200, 7], strict=True):
        canvas = Image.new("F", (128, 128))
        tip = (64 + 55 * np.sin(angle), 64 + 55 * np.cos(angle))
        ImageDraw.Draw(canvas).line([(64, 64), tip], 1.0, 8)
        exact = np.asarray(canvas.resize((24, 24), Image.Resampling.LANCZOS)).clip(0, 1) * 255
        assert (frame[..., 0] == exact.astype(np.uint8)).all()


def test_eval_reports_the_error_of_predict_each(tmp_path, cli):
    cli("train", "--data", "pendulum", "--steps", 60, "--batch-size", 8, "--out", tmp_path)
    (cell,) = json.loads(cli("eval", tmp_path, "--episodes", 20, "--json").out)["cells"]
    batch, targets = next(Sequences(20).batches())
    model = load(tmp_path)
    each = [model.predict_each(*clip) for clip in zip(batch.frames, batch.times + 7, strict=True)]
    predicted = np.array([[clip["sin"], clip["cos"]] for clip in each]).swapaxes(1, 2)
    assert cell["n"] == 20 and predicted.shape == (20, 50, 2)
    assert cell["mse"] == pytest.approx(np.square(predicted - targets).mean(), rel=1e-4)
    assert cell["mse"] < 0.5 * cell["constant"]["mse"]
    assert "mean squared error" in cli("eval", tmp_path, "--episodes", 2).out
