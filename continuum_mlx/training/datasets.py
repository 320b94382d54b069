"""Opens what `--data` names, to train on or to test on."""

import warnings

import numpy as np

from continuum_mlx.data.builtin import BUILT_IN
from continuum_mlx.data.dataset import Dataset, TestSet
from continuum_mlx.data.recordings import ClipDataset, Recordings
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.manifests import windows
from continuum_mlx.footage.manifests.manifest import Manifest, read_manifest
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.runs.config import Recipe


def open_dataset(recipe: Recipe, manifest: Manifest | None = None) -> Dataset:
    """`manifest` is the recipe's, where it has been read already."""
    if built_in := BUILT_IN.get(recipe.data):
        return built_in.dataset(
            fps=recipe.fps, batch_size=recipe.batch_size, augment=recipe.augment
        )
    manifest = manifest or read_manifest(recipe.data)
    manifest.check_windows()
    frames = windows.frame_format(manifest)
    clips = Recordings(
        windows.load_windows(manifest, frames), frames, manifest.labels, manifest.targets
    )
    names = [f"{manifest.path}, line {row.line}" for row in manifest.rows]
    return ClipDataset(clips, manifest.split(), names, windows.fingerprints(manifest), recipe.fps)


def open_test_set(data: str, config: ModelConfig, episodes: int | None = None) -> TestSet:
    if built_in := BUILT_IN.get(data):
        test_set = built_in.test_set(episodes)
        names = [[label.heading for label in each.labels] for each in (config, test_set)]
        if names[0] != names[1] or config.frames.shape != test_set.frames.shape:
            raise ContinuumError(f"this run was not trained on the {data}; choose other --data")
        return test_set
    manifest = read_manifest(data, config.labels)
    if np.isnan(manifest.targets).all():
        headings = ", ".join(label.heading for label in config.labels)
        raise ContinuumError(f"{data} has no value for any of this run's labels: {headings}")
    if manifest.missing_labels:
        missing = ", ".join(manifest.missing_labels)
        warnings.warn(f"{data} has no column for {missing}, which is not scored", stacklevel=2)
    manifest.check_windows()
    clips = windows.load_windows(manifest, config.frames)
    return Recordings(
        clips, config.frames, config.labels, manifest.targets, 1 / config.scales.interval
    )
