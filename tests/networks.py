"""Untrained models and random clips, for the tests of what holds by construction."""

import mlx.core as mx
import numpy as np
import pytest

from continuum_mlx.data.dataset import Dataset
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.labels import Label
from continuum_mlx.data.scales import DataScales
from continuum_mlx.inference.loading import untrained
from continuum_mlx.nn import ENCODERS
from continuum_mlx.runs.folder import WEIGHTS
from continuum_mlx.training.recipes import configure, make_recipe

ARMS = ("invariant", "continuum", "status_quo", "dt_feature", "transformer", "resampled")
RECURRENT = [arm for arm in ARMS if arm != "transformer"]
LABELS = (Label("speed", "m/s"), Label("height", "m"))
SHAPES = dict.fromkeys(("patches", "keypoints", "motion", "dense"), (16, 24, 3)) | {"vector": (3,)}
QUICK = ("--steps", 4, "--batch-size", 4)


class Described(Dataset):
    """Only what a model is built from."""

    def __init__(self, shape, labels, scales):
        self.frames, self.labels, self.fingerprints = FrameFormat(shape), labels, {}
        self._scales = scales

    def scales(self):
        return self._scales


def make(arm, encoder="vector", interval=0.25, longest=1e9, labels=LABELS):
    """Its training clips lasted 16 intervals, and it reads up to `longest` seconds whole."""
    assert encoder in ENCODERS
    size, zeros, ones = (
        (0.3,) * (3 if encoder == "vector" else 1),
        (0,) * len(labels),
        (1,) * len(labels),
    )
    scales = DataScales(interval, 16 * interval, longest, (0.5,), size, size, zeros, ones, ones)
    mx.random.seed(0)
    recipe = make_recipe("", arm, encoder=encoder)
    return untrained(configure(recipe, Described(SHAPES[encoder], labels, scales)))


def clip(length, encoder="vector", seed=0):
    rng = np.random.default_rng(seed)
    frames = rng.random((length, *SHAPES[encoder]), np.float32)
    return frames, np.cumsum(rng.uniform(0.02, 0.6, length))


def same(a, b):
    return a == pytest.approx(b, abs=2e-5)


def weights(folder, name=WEIGHTS):
    return {key: value.tobytes() for key, value in _arrays(folder / name).items()}


def _arrays(path):
    return {key: np.array(value) for key, value in mx.load(str(path)).items()}
