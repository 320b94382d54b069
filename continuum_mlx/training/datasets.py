"""Opens what `--data` names, to train on or to test on."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from continuum_mlx.data.builtin import BUILT_IN
from continuum_mlx.data.dataset import Dataset, TestSet
from continuum_mlx.data.labels import Label
from continuum_mlx.data.recordings import ClipDataset, Recordings
from continuum_mlx.data.timelines import Labelled, TimelineDataset
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.manifests import bouts, windows
from continuum_mlx.footage.manifests.manifest import ClipEntry, Manifest, read_manifest
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.runs.config import Recipe


def open_dataset(recipe: Recipe, manifest: Manifest | None = None) -> Dataset:
    """`manifest` is the recipe's, where it has been read already."""
    if built_in := BUILT_IN.get(recipe.data):
        return built_in.dataset(
            fps=recipe.fps, batch_size=recipe.batch_size, augment=recipe.augment
        )
    manifest = manifest or read_manifest(recipe.data, between=recipe.between)
    frames, fingerprints = windows.frame_format(manifest), windows.fingerprints(manifest)
    apart = None
    if recipe.validate:
        apart = _test_manifest(recipe.validate, manifest.labels, manifest.between)
        fingerprints |= {
            f"{name} (validation)": v for name, v in windows.fingerprints(apart).items()
        }
        if shared := manifest.rows_by_file.keys() & apart.rows_by_file.keys():
            _check_apart(manifest, apart, shared)
    if recipe.task == "timeline":
        labels = bouts.timeline_labels(manifest)
        own, others = (
            [*bouts.labelled_recordings(each, frames, labels).values()] if each else []
            for each in (manifest, apart)
        )
        return TimelineDataset(own, frames, labels, fingerprints, recipe.fps, others)
    both = [each for each in (manifest, apart) if each]
    clips: list[windows.Recording] = []
    for each in both:
        each.check_windows()
        clips += windows.load_windows(each, frames)
    targets, count = np.concatenate([each.targets for each in both]), len(manifest.rows)
    names = [f"{each.path}, line {row.line}" for each in both for row in each.rows]
    split = (np.arange(count), np.arange(count, len(clips))) if apart else manifest.split()
    recordings = Recordings(clips, frames, manifest.labels, targets)
    return ClipDataset(recordings, split, names, fingerprints, recipe.fps)


def _check_apart(manifest: Manifest, validation: Manifest, shared: set[Path]) -> None:
    for path in shared:
        mine, theirs = (
            [each.rows[n] for n in each.rows_by_file[path]] for each in (manifest, validation)
        )
        trained = np.zeros(max(row.indices.stop for row in mine + theirs), bool)
        for row in mine:
            trained[row.indices.start : row.indices.stop] = True
        for row in theirs:  # two neighbours may share the frame on their edge
            if trained[row.indices.start + 1 : row.indices.stop - 1].any():
                raise ContinuumError(
                    f"{validation.path}, line {row.line}: these frames of {path.name} are trained "
                    "on, so they cannot validate"
                )


def open_test_set(data: str, config: ModelConfig, episodes: int | None = None) -> TestSet:
    if built_in := BUILT_IN.get(data):
        test_set = built_in.test_set(episodes)
        names = [[label.heading for label in each.labels] for each in (config, test_set)]
        if names[0] != names[1] or config.frames.shape != test_set.frames.shape:
            raise ContinuumError(f"this run was not trained on the {data}; choose other --data")
        return test_set
    manifest = _test_manifest(data, config.labels)
    manifest.check_windows()
    clips = windows.load_windows(manifest, config.frames)
    return Recordings(
        clips, config.frames, config.labels, manifest.targets, 1 / config.scales.interval
    )


def open_test_recordings(
    data: str, config: ModelConfig, between: str | None
) -> dict[ClipEntry, Labelled]:
    """For a timeline."""
    if data in BUILT_IN:
        raise ContinuumError(f"this run was not trained on the {data}; choose other --data")
    manifest = _test_manifest(data, bouts.column_labels(config.labels, between), between)
    return bouts.labelled_recordings(manifest, config.frames, config.labels)


def _test_manifest(path: str, labels: Sequence[Label], between: str | None = None) -> Manifest:
    manifest = read_manifest(path, labels, between)
    if np.isnan(manifest.targets).all():
        headings = ", ".join(label.heading for label in labels)
        raise ContinuumError(f"{path} has no value for any of the run's labels: {headings}")
    absent, columns = set(manifest.missing_labels), {label.overlaps_in for label in labels}
    missing = [
        label.name
        for label in labels
        if label.name in absent - columns and (not label.overlaps_in or label.overlaps_in in absent)
    ]
    if missing:
        message = f"{path} has no column for {', '.join(missing)}, which is not scored"
        warnings.warn(message, stacklevel=3)
    return manifest
