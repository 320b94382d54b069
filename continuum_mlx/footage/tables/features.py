"""Reads a table's columns of numbers into one array."""

from dataclasses import dataclass, replace

import numpy as np

from continuum_mlx.data.frames import vector_type
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables.columns import Block, join_blocks, read_blocks
from continuum_mlx.footage.tables.table import Table


@dataclass(frozen=True)
class Scores:
    """A value is missing where its score is under `least`."""

    columns: dict[int, int]  # for a column of values, that of their scores
    least: float


def read_features(
    table: Table,
    columns: list[int],
    timing: list[int],
    others: list[int],
    scores: Scores | None = None,
) -> tuple[np.ndarray, Block]:
    """The `columns` as an array of (rows, features), and the `timing` and `others` as text.

    A row of empty cells is a frame, unless there are `timing` columns, which would give its time.
    """
    features, kept = np.empty((0, len(columns)), np.float32), []
    judged = np.zeros(len(columns))
    scored = scores.columns if scores else {}
    for block in read_blocks(table, {*columns, *scored.values()}):
        if timing and block.columns[timing[0]].null_count:
            block = block.rows(np.any([block.filled(i) for i in timing + columns], axis=0))
        if not len(block.lines):
            continue
        values = np.array([block.numbers(index) for index in columns]).T
        if scores:
            unlikely = {i: block.numbers(i) < scores.least for i in set(scored.values())}
            for place, index in enumerate(columns):
                if index in scored:
                    values[unlikely[scored[index]], place] = np.nan
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        sizes = np.fmax(-low, high)
        if (sizes > np.finfo(np.float32).max).any():
            row, column = np.argwhere(np.abs(values) > np.finfo(np.float32).max)[0]
            title = table.title(columns[column])
            raise ContinuumError(f"{block.where(row)}: the value of {title!r} is too large")
        # Rounding grows with a value's size, so a column is judged again once that has doubled.
        grown = (sizes > 2 * judged) & (high > low)
        judged[grown] = sizes[grown]
        if grown.any() and vector_type(values[:, grown]) is np.float64:
            features = features.astype(np.float64, copy=False)
        # Growing in place keeps the peak of memory near the array's own size.
        features.resize((len(features) + len(values), len(columns)), refcheck=False)
        features[-len(values) :] = values
        kept.append(replace(block, columns={i: block.columns[i] for i in timing + others}))
    if not (scores and kept) and np.isnan(np.fmax.reduce(features, axis=None, initial=np.nan)):
        raise ContinuumError(f"{table.path}: the columns of features are empty")
    if table.width == 1:
        features = _without_spacing(features)
    return features, join_blocks(table, kept)


def _without_spacing(features: np.ndarray) -> np.ndarray:
    """In a single column a blank line is an empty cell, unless it ends or spaces out the file."""
    filled = np.flatnonzero(~np.isnan(features[:, 0]))
    spaced = len(filled) > 1 and (np.diff(filled) == 2).all()
    return features[filled] if spaced else features[: filled[-1] + 1]
