"""The scales of the training data, so that no unit of time, input or label needs tuning."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from continuum_mlx.data.batch import Timed
from continuum_mlx.data.labels import Label
from continuum_mlx.errors import ContinuumError

ODD = 5  # a row that is this many times off the median sets no scale
ODD_VALUES = 100  # and one whose values are


@dataclass(frozen=True)
class DataScales:
    interval: float  # usual seconds between frames
    duration: float  # usual seconds of a clip
    longest: float  # seconds of the longest clip that is read whole
    # One value for pictures, and one for each feature of a vector.
    input_mean: tuple[float, ...]
    input_spread: tuple[float, ...]
    input_change: tuple[float, ...]  # root mean square change from one frame to the next
    # One value a label. The centre is the best constant answer: the median or the commonest class.
    label_centre: tuple[float, ...]
    label_spread: tuple[float, ...]
    label_range: tuple[float, ...]

    @property
    def duration_in_intervals(self) -> float:
        return self.duration / self.interval

    def shared_by(self, animals: Sequence[Sequence[Sequence[int]]]) -> "DataScales":
        """With one scale for all the coordinates of tracked points, which keeps their geometry."""
        if not animals:
            return self
        columns = np.array([point for animal in animals for point in animal])
        mean, spread, change = map(
            np.array, (self.input_mean, self.input_spread, self.input_change)
        )
        mean[columns] = np.median(mean[columns], axis=0)
        spread[columns], change[columns] = np.median(spread[columns]), np.median(change[columns])
        mean, spread, change = mean.tolist(), spread.tolist(), change.tolist()
        return replace(self, input_mean=(*mean,), input_spread=(*spread,), input_change=(*change,))

    @cached_property
    def _input(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.input_mean), 1 / np.array(self.input_spread)

    def standardised(self, frames: np.ndarray) -> np.ndarray:
        """Float32. Float64 is centred first, which keeps the steps of large coordinates."""
        mean, gain = self._input
        if frames.dtype == np.uint8:
            mean, gain = mean * 255, gain / 255
        if frames.dtype != np.float64:
            mean, gain = mean.astype(np.float32), gain.astype(np.float32)
        with np.errstate(over="ignore"):
            values = frames - mean
            values *= gain
            return values.astype(np.float32, copy=False)


def usual(values: np.ndarray, factor: float = ODD) -> np.ndarray:
    """Which values lie within a factor of the median."""
    median = np.quantile(values, 0.5, method="lower")
    return (values <= factor * median) & (values >= median / factor)


def longest_usual(durations: np.ndarray) -> float:
    """With a margin, for a clip that has a frame more than the others."""
    return 17 / 16 * float(durations[durations <= 2 * np.quantile(durations, 0.9)].max())


def measure_scales(
    clips: Iterable[Timed],
    labels: Sequence[Label],
    targets: np.ndarray,
    label_range: Sequence[float] | None = None,
) -> DataScales:
    """From a sample of the training clips, and the targets (rows, labels) of all or of many."""
    spans, moments = [], []
    for frames, times in clips:
        spans.append((times[-1] - times[0], len(times) - 1))
        moments.append(_moments(frames))
    durations, gaps = np.transpose(spans)
    steady = usual(durations / gaps)
    mean, spread, change = _input_scales(*np.stack(moments, axis=1))
    centres, spreads, ranges = label_scales(labels, targets, label_range)
    return DataScales(
        interval=float(durations[steady].sum() / gaps[steady].sum()),
        duration=float(durations[usual(durations)].mean()),
        longest=longest_usual(durations),
        input_mean=tuple(mean.tolist()),
        input_spread=tuple(spread.tolist()),
        input_change=tuple(change.tolist()),
        label_centre=centres,
        label_spread=spreads,
        label_range=ranges,
    )


def label_scales(
    labels: Sequence[Label], targets: np.ndarray, label_range: Sequence[float] | None = None
) -> tuple[tuple[float, ...], ...]:
    """The centres, the spreads and the ranges."""
    centres, spreads = np.transpose(list(map(_label_scale, labels, targets.T)))
    ranges = np.array(label_range or np.fmax.reduce(targets) - np.fmin.reduce(targets))
    found = centres, _nonzero(spreads, centres), _nonzero(ranges, centres)
    return tuple(tuple(each.tolist()) for each in found)


def _moments(frames: np.ndarray) -> np.ndarray:
    """(3, values): the mean, the variance and the mean square change; NaN if never observed."""
    if frames.ndim > 2:
        values = frames / np.float32(255 if frames.dtype == np.uint8 else 1)
        found = values.mean(dtype=float), values.var(), np.square(np.diff(values, axis=0)).mean()
        return np.array(found)[:, None]
    moments = np.full((3, frames.shape[1]), np.nan)
    for i, column in enumerate(frames.T.astype(float)):
        at = np.flatnonzero(~np.isnan(column))
        if len(at) > 1:
            change = np.diff(column[at]) / np.diff(at)
            moments[:, i] = column[at].mean(), column[at].var(), np.square(change).mean()
    return moments


def _input_scales(means: np.ndarray, variances: np.ndarray, changes: np.ndarray) -> np.ndarray:
    scales: list[tuple[float, float, float]] = []
    for mean, variance, change in zip(means.T, variances.T, changes.T, strict=True):
        if not (seen := ~np.isnan(mean)).any():
            scales.append((0, 1, 1))
            continue
        # A sensor's fault code, such as -9999, must not set the scale of its column.
        size = np.sqrt(variance + np.square(mean - np.median(mean[seen])))
        seen &= size <= (ODD_VALUES * np.quantile(size[seen], 0.9, method="lower") or np.inf)
        centre = mean[seen].mean()
        spread = float(_nonzero(np.sqrt(variance[seen].mean() + mean[seen].var()), centre))
        step = np.sqrt(change[seen].mean())
        scales.append((centre, spread, max(step, spread / 1e5) if step else spread))
    return np.transpose(scales)


def _label_scale(label: Label, column: np.ndarray) -> tuple[float, float]:
    known = column[np.isfinite(column)]
    if not known.size:
        raise ContinuumError(f"no training row has a value for {label.name!r}")
    if label.classes:
        return float(np.bincount(known.astype(int)).argmax()), 1.0
    errors = np.abs(known - np.median(known))
    most = ODD_VALUES * np.quantile(errors, 0.9, method="lower") or np.inf
    return float(np.median(known)), float(errors[errors <= most].mean())


def _nonzero(spread: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """A constant has no spread to divide by, apart from rounding."""
    return np.where(spread > 1e-12 * np.abs(centre), spread, 1)
