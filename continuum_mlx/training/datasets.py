"""Opens what `--data` names, to train on or to test on."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from continuum_mlx.data.builtin import BUILT_IN
from continuum_mlx.data.dataset import Dataset, TestSet
from continuum_mlx.data.framing import framed
from continuum_mlx.data.labels import Label
from continuum_mlx.data.recordings import ClipDataset, Recordings
from continuum_mlx.data.timelines import Labelled, TimelineDataset
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.manifests import bouts, windows
from continuum_mlx.footage.manifests.manifest import ClipEntry, Manifest, read_manifest
from continuum_mlx.footage.tables.headings import name_key
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.runs.config import Recipe
from continuum_mlx.training.video_choice import front_end_format
from continuum_mlx.video.footage import Footage

if TYPE_CHECKING:
    from continuum_mlx.training.video import Fitted


def open_dataset(recipe: Recipe) -> Dataset:
    if built_in := BUILT_IN.get(recipe.data):
        return built_in.dataset(
            fps=recipe.fps, batch_size=recipe.batch_size, augment=recipe.augment
        )
    return ManifestData(recipe, read_manifest(recipe.data, between=recipe.between)).dataset()


class ManifestData:
    """A recipe's manifests, as a network or a read-out trains on them."""

    def __init__(self, recipe: Recipe, manifest: Manifest) -> None:
        self._recipe, self._manifest = recipe, manifest
        self._both, self._fingerprints = _with_validation(recipe, manifest)
        for each in self._both if recipe.task == "clip" else ():
            each.check_windows()
        plain = windows.frame_format(manifest)
        self._labels = manifest.labels if recipe.task == "clip" else bouts.timeline_labels(manifest)
        self._frames = framed(plain, recipe.size, recipe.crop)
        self._seen = front_end_format(recipe, plain, self._labels, len(manifest.rows))

    def dataset(self) -> Dataset:
        return self._clips() if self._recipe.task == "clip" else self._timelines()

    def _clips(self) -> Dataset:
        both, count = self._both, len(self._manifest.rows)
        clips = [clip for each in both for clip in windows.load_windows(each, self._frames)]
        targets = np.concatenate([each.targets for each in both])
        names = [f"{each.path}, line {row.line}" for each in both for row in each.rows]
        apart = np.arange(count), np.arange(count, len(clips))
        split = apart if self._recipe.validate else self._manifest.split()
        recordings = Recordings(clips, self._frames, self._labels, targets)
        return ClipDataset(recordings, split, names, self._fingerprints, self._recipe.fps)

    def _timelines(self) -> Dataset:
        recipe, frames, seen, labels = self._recipe, self._frames, self._seen, self._labels
        found = [bouts.labelled_recordings(x, None if seen else frames, labels) for x in self._both]
        own, others = [*found[0].values()], [x for each in found[1:] for x in each.values()]
        if not seen:
            return TimelineDataset(own, frames, labels, self._fingerprints, recipe.fps, others)
        from continuum_mlx.training.video import VideoTimelines  # the others need no OpenCV

        footage = [footage for each in self._both for footage in _footage(each).values()]
        return VideoTimelines(recipe, footage, own, seen, labels, self._fingerprints, others)

    def read_out(self) -> "Fitted | None":
        """A finished model for clips of ordinary video, or None where only a network will do."""
        if self._recipe.task != "clip" or not self._seen:
            return None
        from continuum_mlx.training.video import VideoRows, fit_read_out

        footage = {entry: x for each in self._both for entry, x in _footage(each).items()}
        rows, groups = [row for each in self._both for row in each.rows], {"": -1}
        numbers = {entry: number for number, entry in enumerate(footage)}
        video = VideoRows(
            [*footage.values()],
            self._labels,
            np.array([numbers[row.clip] for row in rows]),
            [row.indices for row in rows],
            np.concatenate([each.targets for each in self._both]),
            np.array([groups.setdefault(name_key(row.group), len(groups)) for row in rows]),
            np.arange(len(rows)) >= len(self._manifest.rows),
        )
        return fit_read_out(self._recipe, self._seen, video, self._fingerprints)


def _footage(manifest: Manifest) -> dict[ClipEntry, Footage]:
    return {
        entry: Footage(
            times,
            partial(windows.decode_frames, entry),
            (entry.path, windows.file_state(entry.path)),
        )
        for entry, times in manifest.timestamps.items()
    }


def _with_validation(recipe: Recipe, manifest: Manifest) -> tuple[list[Manifest], dict[str, str]]:
    """The manifest and any that validates, and the fingerprints of both."""
    fingerprints = windows.fingerprints(manifest)
    if not recipe.validate:
        return [manifest], fingerprints
    apart = _test_manifest(recipe.validate, manifest.labels, manifest.between)
    fingerprints |= {f"{name} (validation)": v for name, v in windows.fingerprints(apart).items()}
    if shared := manifest.rows_by_file.keys() & apart.rows_by_file.keys():
        _check_apart(manifest, apart, shared)
    return [manifest, apart], fingerprints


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
