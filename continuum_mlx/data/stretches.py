"""Draws the stretches of recordings that a timeline is trained on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from continuum_mlx.data.missing import MAX_WAIT
from continuum_mlx.data.paths import Grid, read_ticks
from continuum_mlx.data.scales import DataScales
from continuum_mlx.data.timelines import Piece, TimelineDataset

THINNED_SHARE = 0.6  # of the stretches
FRAMES_IN_A_BOUT = 2  # that thinning leaves to a usual bout of the briefest class
TEMPO = 0.3  # the logarithm of the most by which a stretch is sped up or slowed down
VARIED_TEMPO_SHARE = 0.5  # the others keep theirs, so that classes may differ in tempo alone


class Stretch(NamedTuple):
    cells: np.ndarray
    dt: np.ndarray
    # (ticks, 2, labels): for the answer that sees both ways, and for the causal one, which is
    # held until the next tick and so is aimed half a tick later.
    targets: np.ndarray
    times: np.ndarray  # of the frames that it was made of


class Stretches:
    """Only the frames of `pieces` have labels. With a `balance` of 1 every class is drawn as often,
    and with 0 every moment is."""

    def __init__(
        self,
        dataset: TimelineDataset,
        pieces: Sequence[Piece],
        scales: DataScales,
        grid: Grid,
        balance: float,
    ) -> None:
        self._dataset, self._pieces, self._scales, self._grid = dataset, pieces, scales, grid
        self._allowed = {n: np.zeros(len(dataset.places[n]), bool) for n, _, _ in pieces}
        for number, start, stop in pieces:
            self._allowed[number][start:stop] = True
        lengths = np.array([stop - start for _, start, stop in pieces], float)
        kinds = np.nan_to_num(dataset.classes_of(pieces), nan=-1).astype(int) + 1
        rarest = np.min([np.bincount(k, lengths)[k] for k in kinds.T] or [1], axis=0)
        self._chances = (lengths / rarest**balance).cumsum()

    def frames(
        self, rng: np.random.Generator, drop: float, ticks: float
    ) -> tuple[int, float, np.ndarray]:
        """A recording, the place at which a stretch of it starts, and the frames that it shows."""
        number, start, stop = self._pieces[
            self._chances.searchsorted(rng.uniform(0, self._chances[-1]))
        ]
        places = self._dataset.places[number]
        first = places[rng.integers(start, stop)] - rng.uniform(0, ticks - 1)
        first = np.clip(first, 0, max(0, places[-1] - ticks + 2)) - rng.random()
        low, high = places.searchsorted([first - 2, first + ticks])
        margin = MAX_WAIT if len(self._dataset.frames.shape) == 1 else 8
        kept = np.arange(max(low - margin, 0), min(high + margin, len(places)))
        most = min(1 / (1 - drop), self._dataset.shortest / FRAMES_IN_A_BOUT / self._grid.interval)
        if most > 1 and rng.random() < THINNED_SHARE:
            every = np.exp(rng.uniform(0, np.log(most)))
            if rng.random() < 0.5:
                fewer = kept[rng.integers(round(every)) :: round(every)]
            else:
                fewer = kept[rng.random(len(kept)) < 1 / every]
            kept = fewer if len(fewer) > 1 else kept
        return number, first, kept

    def draw(
        self,
        rng: np.random.Generator,
        drop: float,
        vary: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None,
    ) -> Stretch:
        """`vary` changes the cells. With it the tempo changes too, unless a label is a number."""
        dataset, tempo = self._dataset, 1.0
        if vary and dataset.is_class.all() and rng.random() < VARIED_TEMPO_SHARE:
            tempo = np.exp(rng.uniform(-TEMPO, TEMPO))
        number, first, kept = self.frames(rng, drop, dataset.stretch * tempo)
        (frames, times, targets, _), places = dataset.recordings[number], dataset.places[number]
        ends = first + tempo * np.arange(-2, dataset.stretch)
        shown = self._scales.standardised(frames[kept])
        if vary and self._grid.describe:
            shown, vary = vary(shown, rng), None
        ticks = read_ticks(shown, times[kept], places[kept], self._grid, ends)

        asked = ends[2:, None] + [0, tempo / 2]
        nearest = np.rint(np.interp(asked, places, np.arange(len(places)))).astype(int)
        known = self._allowed[number][nearest] & (asked < places[-1] + 1)
        values = np.where(known[..., None], targets[nearest], np.nan)
        return Stretch(
            vary(ticks.cells, rng) if vary else ticks.cells, ticks.dt, values, times[kept]
        )
