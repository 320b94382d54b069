"""Real clips with a row of labels each, as data to train on and as a test set."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from continuum_mlx.data.batch import Batch, Timed
from continuum_mlx.data.dataset import (
    BATCH_FRAMES,
    Capture,
    ClipSource,
    Examples,
    TestExamples,
    TestSet,
    batches_by_length,
)
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.labels import Label
from continuum_mlx.data.scales import ODD, DataScales, longest_usual, measure_scales
from continuum_mlx.data.thinning import Thinning
from continuum_mlx.errors import ContinuumError

MAX_TRAINING_FRAMES = 8192  # in one row, all of whose activations the backward pass holds
MAX_VALIDATION_ROWS = ROWS_TO_MEASURE = 256


class Recordings(Thinning, TestSet):
    """`targets` has a row for each clip."""

    def __init__(
        self,
        clips: Sequence[Timed],
        frames: FrameFormat,
        labels: tuple[Label, ...],
        targets: np.ndarray,
        trained_fps: float = 0,
    ) -> None:
        super().__init__([times for _, times in clips], trained_fps)
        self.clips, self.frames, self.labels, self.targets = clips, frames, labels, targets

    def examples(self, capture: Capture) -> Iterator[TestExamples]:
        rng, scored = np.random.default_rng(0), np.flatnonzero(self.labelled)
        for some in batches_by_length(self.lengths(capture.fps)[scored]):
            kept = [(self.clips[row], self.kept(row, capture, rng)) for row in scored[some]]
            clips = [(map(frames.__getitem__, k), times[k]) for (frames, times), k in kept]
            yield clips, self.targets[scored[some]]

    @property
    def labelled(self) -> np.ndarray:
        return np.isfinite(self.targets).any(axis=1)


class ClipDataset(ClipSource):
    """`split` is the rows that train and those that validate. `names` has one for each row."""

    def __init__(
        self,
        recordings: Recordings,
        split: tuple[np.ndarray, np.ndarray],
        names: Sequence[str],
        fingerprints: dict[str, str],
        fps: float | None = None,
    ) -> None:
        self.labels, self.frames = recordings.labels, recordings.frames
        self._recordings, self.fingerprints = recordings, fingerprints
        self._capture = recordings.captures([fps or recordings.fps])[0]
        self._lengths = lengths = recordings.lengths(self._capture.fps)
        self._names = names
        self.check_length(MAX_TRAINING_FRAMES)
        self._train, held = (rows[recordings.labelled[rows]] for rows in split)
        if not self._train.size:
            raise ContinuumError("there is no labelled row to train on")
        self._longest = longest_usual(recordings.durations[self._train])
        whole = held[recordings.durations[held] <= ODD * self._longest]
        held = whole if whole.size else held
        self._held = held[:: -(-len(held) // MAX_VALIDATION_ROWS) or 1]
        # A batch is padded to its longest row, so the few that are far longer go with their like.
        sizes = np.stack([lengths, recordings.durations], axis=1)[self._train]
        longer = (sizes / np.quantile(sizes, 0.75, axis=0)).max(axis=1)
        self._bucket = np.log2(longer).clip(0).astype(int)

    def check_length(self, most: int) -> None:
        if self._lengths[row := int(self._lengths.argmax())] > most:
            raise ContinuumError(
                f"{self._names[row]} has {self._lengths[row]} frames, and this model trains on at "
                f"most {most} a row. Lower --fps, or cut the row with a start and an end"
            )

    def _clips(self, rows: np.ndarray, rng: np.random.Generator) -> Iterator[Timed]:
        for row in rows:
            frames, times = self._recordings.clips[row]
            kept = self._recordings.kept(row, self._capture, rng)
            yield frames[kept], times[kept]

    def _examples(self, rows: np.ndarray, rng: np.random.Generator) -> Examples:
        return Batch.of(list(self._clips(rows, rng))), self._recordings.targets[rows]

    def scales(self) -> DataScales:
        rng = np.random.default_rng(0)
        clips = self._clips(rng.permutation(self._train)[:ROWS_TO_MEASURE], rng)
        scales = measure_scales(clips, self.labels, self._recordings.targets[self._train])
        return replace(scales, longest=self._longest)

    def sample(self, size: int, rng: np.random.Generator) -> Examples:
        alike = self._train[self._bucket == rng.choice(self._bucket)]
        size = min(size, max(1, BATCH_FRAMES // self._lengths[alike].max()))
        return self._examples(rng.choice(alike, size), rng)

    def validation(self) -> Iterator[Examples]:
        rng = np.random.default_rng(0)
        for some in batches_by_length(self._lengths[self._held]):
            yield self._examples(self._held[some], rng)
