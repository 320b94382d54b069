"""What every kind of clip provides: frames, and a clock if it has one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from continuum_mlx.data.pictures import FootageWarning as FootageWarning
from continuum_mlx.data.points import Points, points_of_names
from continuum_mlx.errors import ContinuumError

MAX_FRAMES = 20_000_000
MAX_PIXELS = 80_000_000


class Source(ABC):
    count: int
    frame_shape: tuple[int, ...]
    no_clock = "has no frame times"  # why `clock` is None
    stated_fps: float | None = None  # the header's rate, which index / fps would use
    capture_fps: float | None = None
    cut_short = False
    is_video = False
    tracker = ""  # the pose tracker that wrote it, whose frames are a video's
    may_end_early = False  # whether it stops at the last frame in which an animal was found
    feature_names: tuple[str, ...] = ()
    feature_units: tuple[str, ...] = ()  # "" for a feature that names none
    roles: tuple[tuple[str, str], ...] = ()  # each column of a table: its heading, and its use

    @cached_property
    def points(self) -> Points:
        return points_of_names(self.feature_names, self.feature_units)

    @property
    def numbers(self) -> np.ndarray:
        """Each frame's number in the video that it comes from."""
        return np.arange(self.count)

    def clock(self, time_unit: str | None) -> np.ndarray | None:
        """The file's own times, in seconds from its first frame."""
        return None

    def times_at(self, fps: float) -> np.ndarray:
        """The frames' times at a constant rate. A source that numbers its frames may skip some."""
        return self.numbers / fps

    def times_among(self, times: np.ndarray, origin: str) -> np.ndarray:
        """Its frames' times, given those of a whole video, of which it may leave frames out."""
        return times

    def vectors(self, indices: np.ndarray | slice) -> np.ndarray:
        """The feature vectors at `indices`. A slice may give a view."""
        raise NotImplementedError

    @abstractmethod
    def read(self, indices: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        """Yield the frames at `indices`, at `shape`. The caller has checked both."""


class VectorSource(Source):
    """Feature vectors that are held in memory."""

    _features: np.ndarray

    def vectors(self, indices: np.ndarray | slice) -> np.ndarray:
        return self._features[indices]

    def read(self, indices: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        return (self._features[index].copy() for index in indices)


class PictureSource(Source):
    raw = False  # whether its levels lie in wider integers, which do not say what white is

    @cached_property
    def bits(self) -> int:
        """The depth of its pictures. For raw levels, finding it may take a pass over them all."""
        return self._find_bits()

    def read(self, indices: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        return self.pictures(indices, shape, self.bits, deep=False)

    @abstractmethod
    def _find_bits(self) -> int: ...

    @abstractmethod
    def pictures(
        self, indices: np.ndarray, shape: tuple[int, ...], bits: int, deep: bool
    ) -> Iterator[np.ndarray]:
        """Yield the pictures at `indices`, as `Scaler(shape, bits, deep)` gives them."""


def check_size(name: object, count: int, pixels: int = 0) -> None:
    if count > MAX_FRAMES:
        raise ContinuumError(f"{name} has more than the limit of {MAX_FRAMES:,} frames")
    if pixels > MAX_PIXELS:
        raise ContinuumError(f"{name} has {pixels:,} pixels a frame; the limit is {MAX_PIXELS:,}")
