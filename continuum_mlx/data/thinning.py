"""Shows real recordings at lower rates, by dropping frames. Each keeps its own timestamp."""

from collections.abc import Sequence

import numpy as np

from continuum_mlx.data.dataset import Capture
from continuum_mlx.data.resample import held_indices
from continuum_mlx.data.scales import usual
from continuum_mlx.errors import ContinuumError

SLOWER_BY = (1, 2, 5, 10)


class Thinning:
    """`times` are those of each recording. `trained_fps` is among the rates that are tested."""

    def __init__(self, times: Sequence[np.ndarray], trained_fps: float = 0) -> None:
        self._times, self._trained_fps = times, trained_fps
        self._gaps = np.array([len(each) - 1 for each in times])
        self.durations = np.array([each[-1] - each[0] for each in times])
        steady = usual(self.durations / self._gaps)
        self.fps = _rounded(self._gaps[steady].sum() / self.durations[steady].sum())

    def captures(self, rates: Sequence[float] | None) -> list[Capture]:
        if rates and max(rates) > 1.01 * self.fps:
            raise ContinuumError(f"the footage has {self.fps:g} fps, so not {max(rates):g}")
        if not rates:
            rates = [self.fps]
            slower = [self._trained_fps, self._trained_fps / 2, *(self.fps / k for k in SLOWER_BY)]
            for fps in slower:
                new = all(abs(fps / other - 1) > 0.05 for other in rates)
                if new and 2 / np.median(self.durations) <= fps < self.fps:
                    rates.append(_rounded(fps))
        uniform = [Capture("uniform", fps) for fps in sorted(rates)]
        return uniform + [Capture("dropped", fps) for _, fps in uniform if fps < self.fps]

    def lengths(self, fps: float, rows: int | slice = slice(None)) -> np.ndarray:
        """How many frames each row keeps. At the footage's own mean rate, that is all of them."""
        if fps >= self.fps:
            return self._gaps[rows] + 1
        return np.round(self.durations[rows] * fps).clip(1, self._gaps[rows]).astype(int) + 1

    def kept(self, row: int, capture: Capture, rng: np.random.Generator) -> np.ndarray:
        """The indices of a row's frames in this capture."""
        times, length = self._times[row], int(self.lengths(capture.fps, row))
        if length == len(times):
            return np.arange(length)
        if capture.schedule == "uniform":
            return np.unique(held_indices(times, np.linspace(times[0], times[-1], length)))
        inner = 1 + rng.choice(len(times) - 2, length - 2, replace=False)
        return np.sort([0, *inner, len(times) - 1])


def _rounded(fps: float) -> float:
    return float(f"{fps:.4g}")
