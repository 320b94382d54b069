"""A manifest, as a task to train on and as a test set. Lower rates come from dropping real frames,
each of which keeps its own timestamp."""

from collections.abc import Iterator, Sequence

import numpy as np

from continuum_mlx.data.batch import Batch
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.resample import held_indices
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.manifests import windows as dataset
from continuum_mlx.footage.manifests.manifest import Manifest
from continuum_mlx.training.task import BATCH_FRAMES, Cell, Examples, batches_of

MAX_TRAINING_FRAMES = 8192  # in one row, all of whose activations the backward pass holds
MAX_VALIDATION_ROWS = 256
SLOWER_BY = (1, 2, 5, 10)


class Footage:
    def __init__(self, manifest: Manifest, shape: tuple[int, ...], trained_fps: float = 0) -> None:
        manifest.check_windows()
        self._manifest, self._trained_fps = manifest, trained_fps
        self._windows = dataset.load_windows(manifest, FrameFormat(shape))
        self._gaps = np.array([len(row.timestamps) - 1 for row in manifest.rows])
        self._durations = np.array([np.ptp(row.timestamps) for row in manifest.rows])
        self.fps = _rounded(self._gaps.sum() / self._durations.sum())

    def cells(self, rates: Sequence[float] | None) -> list[Cell]:
        if rates and max(rates) > 1.01 * self.fps:
            raise ContinuumError(f"the footage has {self.fps:g} fps, so not {max(rates):g}")
        if not rates:
            rates = [self.fps]
            slower = [self._trained_fps, self._trained_fps / 2, *(self.fps / k for k in SLOWER_BY)]
            for fps in slower:
                new = all(abs(fps / other - 1) > 0.05 for other in rates)
                if new and 2 / np.median(self._durations) <= fps < self.fps:
                    rates.append(_rounded(fps))
        uniform = [Cell("uniform", fps) for fps in sorted(rates)]
        return uniform + [Cell("dropped", fps) for _, fps in uniform if fps < self.fps]

    def examples(self, cell: Cell, rows: np.ndarray | None = None) -> Iterator[Examples]:
        rows = np.arange(len(self._windows)) if rows is None else rows
        rng = np.random.default_rng(0)
        for part in batches_of(len(rows), int(self.lengths(cell.fps)[rows].max(initial=1))):
            yield self.capture(rows[part], cell, rng)

    def extra_scores(self, predicted: np.ndarray, targets: np.ndarray) -> dict[str, object]:
        return {}

    def lengths(self, fps: float, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How many frames each row keeps. At the footage's own mean rate, that is all of them."""
        if fps == self.fps:
            return self._gaps[rows] + 1
        return np.round(self._durations[rows] * fps).clip(1, self._gaps[rows]).astype(int) + 1

    def capture(self, rows: np.ndarray, cell: Cell, rng: np.random.Generator) -> Examples:
        clips = []
        for row, length in zip(rows, self.lengths(cell.fps, rows), strict=True):
            frames, times = self._windows[row]
            if length == len(times):
                kept = np.arange(length)
            elif cell.schedule == "uniform":
                kept = np.unique(held_indices(times, np.linspace(times[0], times[-1], length)))
            else:
                inner = 1 + rng.choice(len(times) - 2, length - 2, replace=False)
                kept = np.sort([0, *inner, len(times) - 1])
            clips.append((frames[kept], times[kept]))
        return Batch.of(clips), self._manifest.targets[rows]


class FootageTask:
    def __init__(self, manifest: Manifest, fps: float | None) -> None:
        self.labels, self.frame_shape = manifest.labels, dataset.frame_format(manifest).shape
        self.feature_names = manifest.feature_names
        self.fingerprint = dataset.digest(dataset.fingerprints(manifest))
        self._footage = Footage(manifest, self.frame_shape)
        self._cell = self._footage.cells([fps or self._footage.fps])[0]
        lengths = self._footage.lengths(self._cell.fps)
        if lengths.max() > MAX_TRAINING_FRAMES:
            raise ContinuumError(
                f"line {manifest.rows[lengths.argmax()].line} has {lengths.max()} frames, and "
                f"training takes {MAX_TRAINING_FRAMES} a row. Lower --fps, or set start and end"
            )
        self._most_rows = max(1, BATCH_FRAMES // lengths.max())
        labelled = np.isfinite(manifest.targets).any(axis=1)
        self._train, held = (rows[labelled[rows]] for rows in manifest.split())
        if not self._train.size:
            raise ContinuumError(f"{manifest.path} has no labelled row to train on")
        self._held = held[:: -(-len(held) // MAX_VALIDATION_ROWS) or 1]
        self.targets = manifest.targets[self._train]
        self.label_range = (np.fmax.reduce(self.targets) - np.fmin.reduce(self.targets)).tolist()

    def model_options(self, arm: str) -> dict[str, object]:
        if len(self.frame_shape) == 1:
            return {"encoder": "vector"}
        return {"encoder": "motion" if arm == "invariant" else "patches"}

    def sample(self, size: int, rng: np.random.Generator) -> Examples:
        rows = rng.choice(self._train, min(size, self._most_rows))
        return self._footage.capture(rows, self._cell, rng)

    def validation(self) -> Iterator[Examples]:
        return self._footage.examples(self._cell, self._held)


def _rounded(fps: float) -> float:
    return float(f"{fps:.4g}")
