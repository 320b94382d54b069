"""The cells that a timeline network reads."""

import numpy as np
import pytest

from continuum_mlx.data import missing
from continuum_mlx.data.paths import LONGEST_GAP, Grid, Ticker, cell_means

GRID = Grid(tick=0.3, cells=4, interval=0.1)


def recording(share_missing=0.0, length=300):
    rng = np.random.default_rng(0)
    frames = rng.normal(size=(length, 3)).astype(np.float32)
    frames[rng.random(frames.shape) < share_missing] = np.nan
    return frames, np.append(0, rng.uniform(0, 0.25, length - 1).cumsum())


def ticked(frames, times, causal, size):
    ticker = Ticker(GRID, causal)
    pieces = [
        ticker.feed(frames[i : i + size], times[i : i + size]) for i in range(0, len(times), size)
    ]
    pieces.append(None if causal else ticker.feed(frames[:0], times[:0], last=True))
    cells, *rest = zip(*filter(None, pieces), strict=True)
    return np.concatenate([each[GRID.cells :] for each in cells]), *map(np.concatenate, rest)


def test_a_cell_is_the_mean_of_the_path():
    (frames, times), edges = recording(length=20), np.linspace(-0.5, 3.5, 17)
    times[7] = times[6]
    fine = np.linspace(edges[:-1], edges[1:], 20_001)
    want = [np.interp(fine, times, column).mean(axis=0) for column in frames.T]
    np.testing.assert_allclose(cell_means(frames, times, edges).T, want, atol=1e-3)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("share_missing", [0, 0.6])
def test_the_size_of_the_pieces_changes_nothing(causal, share_missing, monkeypatch):
    monkeypatch.setattr(missing, "MAX_WAIT", 12)
    frames, times = recording(share_missing)
    if share_missing:
        frames[:30, 0] = frames[100:200, 1] = np.nan
    times[150:] += 3600
    whole = ticked(frames, times, causal, 300)
    for size in (1, 37):
        for got, want in zip(ticked(frames, times, causal, size), whole, strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4)


def test_a_long_gap_takes_few_ticks_whose_steps_hold_its_real_length():
    frames, times = recording(length=40)
    before = len(ticked(frames, times, False, 40)[1])
    times[20:] += 86_400
    _, ticks, dt = ticked(frames, times, False, 40)
    assert len(ticks) <= before + LONGEST_GAP and ticks[-1] >= times[-1]
    assert dt[1:].sum(dtype=float) * GRID.tick == pytest.approx(ticks[-1] - ticks[0])
