"""What every kind of clip provides: frames, and a clock if it has one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from continuum_mlx.errors import ContinuumError

MAX_FRAMES = 20_000_000
MAX_PIXELS = 80_000_000


class FootageWarning(UserWarning):
    """Part of a clip is missing or damaged, and the rest was read."""


class Source(ABC):
    count: int
    frame_shape: tuple[int, ...]
    no_clock = "has no frame times"  # why `clock` is None
    stated_fps: float | None = None  # the header's rate, which index / fps would use
    capture_fps: float | None = None
    cut_short = False
    feature_names: tuple[str, ...] = ()
    feature_units: tuple[str, ...] = ()  # "" for a feature that names none
    roles: tuple[tuple[str, str], ...] = ()  # each column of a table: its heading, and its use

    def clock(self, time_unit: str | None) -> np.ndarray | None:
        """The file's own times, in seconds from its first frame."""
        return None

    def times_at(self, fps: float) -> np.ndarray:
        """The frames' times at a constant rate. A source that numbers its frames may skip some."""
        return np.arange(self.count) / fps

    @abstractmethod
    def read(self, indices: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        """Yield the frames at `indices`, at `shape`. The caller has checked both."""


def check_size(name: object, count: int, pixels: int = 0) -> None:
    if count > MAX_FRAMES:
        raise ContinuumError(f"{name} has more than the limit of {MAX_FRAMES:,} frames")
    if pixels > MAX_PIXELS:
        raise ContinuumError(f"{name} has {pixels:,} pixels a frame; the limit is {MAX_PIXELS:,}")
