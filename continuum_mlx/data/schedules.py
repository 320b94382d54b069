"""When the frames of a synthetic clip are captured. Every schedule includes both ends."""

from collections.abc import Callable

import numpy as np

JITTER = 0.45  # of the gap, so that frames never swap
BURST = (0.2, 0.2, 0.2, 3.4)  # gaps, in units of the mean gap

# Each gives (clips, gaps) positive numbers, which are then scaled to fill the duration.
Gaps = Callable[[np.random.Generator, int, int], np.ndarray]


def _uniform(rng: np.random.Generator, clips: int, gaps: int) -> np.ndarray:
    return np.ones((clips, gaps))


def _jittered(rng: np.random.Generator, clips: int, gaps: int) -> np.ndarray:
    moves = rng.uniform(-JITTER, JITTER, (clips, gaps - 1))
    return 1 + np.diff(moves, prepend=0, append=0)


def _bursty(rng: np.random.Generator, clips: int, gaps: int) -> np.ndarray:
    phases = rng.integers(len(BURST), size=(clips, 1)) + np.arange(gaps)
    return np.take(BURST, phases, mode="wrap") * rng.uniform(0.7, 1.3, (clips, gaps))


def _dropped(rng: np.random.Generator, clips: int, gaps: int) -> np.ndarray:
    """A camera at twice the rate that loses a random half of its frames."""
    kept = rng.random((clips, 2 * gaps - 1)).argsort(axis=1)[:, : gaps - 1] + 1
    return np.diff(np.sort(kept), prepend=0, append=2 * gaps)


def _poisson(rng: np.random.Generator, clips: int, gaps: int) -> np.ndarray:
    return rng.exponential(size=(clips, gaps))


SCHEDULES: dict[str, Gaps] = {
    "uniform": _uniform,
    "jittered": _jittered,
    "bursty": _bursty,
    "dropped": _dropped,
    "poisson": _poisson,
}


def capture_times(
    schedule: str, fps: float, duration: float, clips: int, rng: np.random.Generator
) -> np.ndarray:
    """Seconds from 0 to `duration`, (clips, frames), with a whole number of gaps nearest `fps`."""
    gaps = SCHEDULES[schedule](rng, clips, max(1, round(fps * duration)))
    elapsed = np.pad(gaps.cumsum(axis=1), ((0, 0), (1, 0)))
    return elapsed / elapsed[:, -1:] * duration
