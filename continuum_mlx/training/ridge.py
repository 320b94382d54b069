"""Ridge regression, with its penalty chosen by cross-validation."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from continuum_mlx.data.split import overlapping

PENALTIES = np.geomspace(1e-6, 1e-1, 11)  # beside the mean squared error
FOLDS, BLOCKS_OF_NUMBERS = 5, 15

Fold = tuple[np.ndarray, np.ndarray]  # masks of the rows that train, and of those that validate


class Ridge(NamedTuple):
    weight: np.ndarray  # (features, outputs)
    bias: np.ndarray
    outputs: np.ndarray  # for each row, from the fit that held it out; NaN if none did
    loss: float  # of those; NaN where there are none


def ridge(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    folds: Sequence[Fold],
    loss: Callable[[np.ndarray], float],
) -> Ridge:
    """From (rows, features) to (rows, outputs). A row of weight 0 is only answered."""
    x = np.c_[x, np.ones(len(x))]
    roots = np.sqrt(weights)[:, None]

    def products(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a = x[rows] * roots[rows]
        return a.T @ a, a.T @ (y[rows] * roots[rows])

    gram, moments = products(weights > 0)
    outputs = np.full((len(PENALTIES), *y.shape), np.nan)
    for train, held in folds:
        if weights[train].any():
            without = products(~train & (weights > 0))
            outputs[:, held] = x[held] @ _solutions(gram - without[0], moments - without[1])
    losses = np.array([loss(each) for each in outputs])
    best = len(PENALTIES) // 2 if np.isnan(losses).all() else int(np.nanargmin(losses))
    solution = _solutions(gram, moments)[best]
    return Ridge(solution[:-1], solution[-1], outputs[best], float(losses[best]))


def _solutions(gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """One for each penalty. The last feature is 1, and its weight is free."""
    mean, level = gram[-1, :-1] / gram[-1, -1], moments[-1] / gram[-1, -1]
    values, vectors = np.linalg.eigh(gram[:-1, :-1] / gram[-1, -1] - np.outer(mean, mean))
    along = vectors.T @ (moments[:-1] / gram[-1, -1] - np.outer(mean, level))
    found = vectors @ (along / (values.clip(0) + PENALTIES[:, None])[..., None])
    return np.concatenate([found, (level - mean @ found)[:, None]], axis=1)


def make_folds(
    recordings: np.ndarray, spans: np.ndarray, groups: np.ndarray, classes: np.ndarray | None
) -> list[Fold]:
    """The arguments are as for `split_rows`, but `classes` is one label's, or None for a number.

    Whole groups are held out if there are several. Otherwise neighbours in the table are held out
    together, since they tend to be alike. No row trains that overlaps one that is held out.
    """
    order = np.lexsort((spans[:, 0], recordings))
    if len(set(groups[groups >= 0])) > 1:
        fold_of = np.unique(np.where(groups >= 0, groups, -1 - recordings), return_inverse=True)[1]
    else:
        fold_of, kinds = (
            np.zeros(len(order), int),
            np.nan_to_num(0 * order if classes is None else classes, nan=-1),
        )
        blocks = BLOCKS_OF_NUMBERS if classes is None else FOLDS
        for number, kind in enumerate(np.unique(kinds)):
            rows = order[kinds[order] == kind]
            places = np.arange(len(rows)) * min(blocks, len(rows)) // len(rows)
            fold_of[rows] = places + (number if len(rows) < blocks else 0)
    folds = [fold_of % FOLDS == number for number in range(FOLDS)]
    return [(~overlapping(recordings, spans, held), held) for held in folds if held.any()]
