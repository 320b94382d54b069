"""A pose tracker's file as a source of frames."""

from pathlib import Path

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.poses.poses import Poses, feature_names
from continuum_mlx.footage.sources.base import MAX_FRAMES, VectorSource


class PoseSource(VectorSource):
    def __init__(self, path: Path, poses: Poses) -> None:
        self._path, self.tracker = path, poses.tracker
        self.no_clock = f"holds poses from {poses.tracker}, with no frame times"
        self.feature_names = feature_names(path, poses.coordinates)
        self.feature_units = ("" if any(n.endswith(".z") for n in self.feature_names) else "px",)
        self.feature_units *= len(self.feature_names)
        values, numbers = poses.values, poses.numbers
        _check_numbers(path, numbers)
        if np.isnan(np.fmax.reduce(values, axis=None, initial=np.nan)):
            raise ContinuumError(f"{path} has no tracked point: all are missing or unlikely")
        # A table that leaves out frames may leave out the last ones too.
        self.may_end_early = not poses.to_the_end or bool((np.diff(numbers) > 1).any())
        if numbers[0]:  # Annotations count from the video's start, even if no animal is there yet.
            values, numbers = np.insert(values, 0, np.nan, axis=0), np.insert(numbers, 0, 0)
        self._features, self._numbers = values, numbers.astype(np.int64)
        self.count, self.frame_shape = len(values), values.shape[1:]

    @property
    def numbers(self) -> np.ndarray:
        return self._numbers

    def times_among(self, times: np.ndarray, origin: str) -> np.ndarray:
        needed = self._numbers[-1] + 1
        if len(times) == needed or (len(times) > needed and self.may_end_early):
            return times[self._numbers]
        if len(times) == self.count:
            return times
        raise ContinuumError(
            f"{self._path} has the frames 0 to {needed - 1}, but there are {len(times)} "
            f"timestamps{origin}. Give those of the video that was tracked"
        )


def _check_numbers(path: Path, numbers: np.ndarray) -> None:
    wrong = ~((np.diff(numbers, prepend=-1) > 0) & (numbers == np.floor(numbers)))
    if wrong.any():
        row = int(wrong.argmax())
        after = f" after {numbers[row - 1]:.10g}" if row else " at first"
        raise ContinuumError(
            f"{path}: the frames' numbers must be whole and rise from 0, but there is "
            f"{numbers[row]:.10g}{after}"
        )
    if len(numbers) and numbers[-1] >= MAX_FRAMES:
        raise ContinuumError(f"{path} numbers a frame past the limit of {MAX_FRAMES:,}")
