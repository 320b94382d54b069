"""What single frames show of tracked points, before their paths are joined and averaged.

Trackers lose points and swap animals most where the animals meet, and a path through such frames
leads where no animal was. These features use real observations alone, and no animal's identity.
"""

from collections.abc import Sequence

import numpy as np

from continuum_mlx.data.missing import MAX_WAIT

MOST_POINTS = 16  # of all the animals, between which nearness is measured
# In links, the usual distance between neighbouring points of a body: a touch, and two speeds an
# interval that are slow and fast.
TOUCH, SLOW, FAST = 0.45, 0.015, 0.15
USUAL_LINK = 0.3  # in spreads of the coordinates, where none has been seen
LINK_FRAMES = MAX_WAIT - 1  # that it is measured over; a stream keeps no more than these


class Sightings:
    """`animals` are the columns of each one's points."""

    def __init__(self, animals: Sequence[Sequence[Sequence[int]]]) -> None:
        self._first_axes = [point[0] for animal in animals for point in animal]
        most = max(map(len, animals))
        # Points of another kind, such as the corners of the arena, are no animal's to swap.
        alike = [animal for animal in animals if len(animal) == most][:MOST_POINTS]
        self._columns = np.transpose(alike, (2, 0, 1))  # (axes, animals, points)
        self._some = np.linspace(0, most - 1, min(most, MOST_POINTS // len(alike))).astype(int)

    def __call__(self, frames: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """From standardised (length, features) with NaN, and the gaps before them in intervals."""
        rows = np.ascontiguousarray(frames.T, np.float32)  # time comes last, which is far quicker
        at = rows[self._columns]
        before = np.concatenate([at[..., :1], at[..., :-1]], axis=-1)
        steps = np.fmin.reduce(_distance(at[:, :, None], before[:, None]), axis=1)
        link = _link(at[:, :, self._some])
        speeds = steps / (link * gaps).astype(np.float32)
        found = [1 - 2 * np.isnan(rows[self._first_axes]), np.log(gaps)[None]]
        found.append(1 - 2 * np.isnan(speeds).mean(axis=0, dtype=np.float32))
        found += [4 * np.fmax(speeds / (speeds + knee), 0).mean(axis=0) for knee in (SLOW, FAST)]
        slowest = np.fmin.reduce(speeds, axis=1)  # one point may jump, but not a whole body
        found.append(8 * np.fmax(slowest / (slowest + 3 * SLOW), 0).mean(axis=0)[None])
        if len(speeds) > 1:
            one, other = (at[:, :, self._some][:, each] for each in np.triu_indices(len(speeds), 1))
            apart = np.fmin.reduce(_distance(one[:, :, :, None], other[:, :, None]), axis=0)
            first, second = np.triu_indices(len(self._some))
            least = np.fmin(apart[first, second], apart[second, first]) / link
            near = np.fmax(np.log1p(2 / (np.square(least) + TOUCH**2)), 0)
            found += [near, near.max(axis=0)[None]]
        return np.concatenate(found, dtype=np.float32).T


def _link(at: np.ndarray) -> np.ndarray:
    """The size of the bodies over the latest frames, from (axes, animals, points, length)."""
    logs = np.log(_distance(at[:, :, 1:], at[:, :, :-1]) + 1e-6)
    seen = ~np.isnan(logs)
    sums = np.stack([np.where(seen, logs, 0).sum(axis=0), seen.sum(axis=0)]).cumsum(2, float)
    sums[..., LINK_FRAMES:] -= sums[..., :-LINK_FRAMES].copy()
    known = sums[1] > 0.5
    total, count = (known * sums[0] / np.maximum(sums[1], 1)).sum(axis=0), known.sum(axis=0)
    return np.where(count, np.exp(total / np.maximum(count, 1)), USUAL_LINK).astype(np.float32)


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(a - b).sum(axis=0))
