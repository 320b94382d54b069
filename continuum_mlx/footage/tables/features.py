"""Reads a table's columns of numbers into one array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from continuum_mlx.data.frames import vector_type
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables.columns import (
    Block,
    count_lines,
    from_floats,
    join_blocks,
    map_blocks,
)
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
    numeric: Sequence[int] = (),
) -> tuple[np.ndarray, Block]:
    """The `columns` as an array of (rows, features), and the `timing` and `others` as a block.

    Those stay text, unless they are `numeric`. A row of empty cells is a frame, unless there are
    `timing` columns, which would give its time.
    """
    scored = scores.columns if scores else {}
    wanted = [*columns, *sorted(set(scored.values()) - set(columns))]
    places = [place for place, index in enumerate(columns) if index in scored]
    score_places = [wanted.index(scored[columns[place]]) for place in places]

    def convert(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray, Block] | None:
        if timing and block.columns[timing[0]].null_count:
            block = block.rows(np.any([block.filled(i) for i in timing + columns], axis=0))
        if not len(block.lines):
            return None
        found = block.matrix(wanted)
        values = found[: len(columns)]
        if scores and places:
            unlikely = np.zeros(values.shape, bool)
            unlikely[places] = (found < scores.least)[score_places]
            values = np.where(unlikely, np.nan, values)
        rest = {
            i: from_floats(block.numbers(i)) if i in numeric else block.columns[i]
            for i in timing + others
        }
        ends = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        return values.T, *ends, replace(block, columns=rest)

    # Allocated once, since an array that grows may be copied, which doubles the memory.
    features: np.ndarray = np.empty((count_lines(table), len(columns)), np.float32)
    count, kept, judged, filled = 0, [], np.zeros(len(columns)), False
    for values, low, high, block in filter(None, map_blocks(table, convert, {*wanted, *numeric})):
        sizes = np.fmax(-low, high)
        filled = filled or not np.isnan(sizes).all()
        if (sizes > np.finfo(np.float32).max).any():
            row, column = np.argwhere(np.abs(values) > np.finfo(np.float32).max)[0]
            title = table.title(columns[column])
            raise ContinuumError(f"{block.where(row)}: the value of {title!r} is too large")
        # Rounding grows with a value's size, so a column is judged again once that has doubled.
        grown = (sizes > 2 * judged) & (high > low)
        judged[grown] = sizes[grown]
        if features.itemsize < 8 and grown.any() and vector_type(values[:, grown]) is np.float64:
            features, narrow = np.empty(features.shape), features
            features[:count] = narrow[:count]
            del narrow
        if count + len(values) > len(features):
            raise ContinuumError(f"{table.path} grew while it was read. Wait until it is written")
        features[count : count + len(values)] = values
        count += len(values)
        kept.append(block)
    features = features[:count]
    if not (filled or (scores and kept)):
        raise ContinuumError(f"{table.path}: the columns of features are empty")
    if table.width == 1:
        features = _without_spacing(features)
    return features, join_blocks(table, kept)


def _without_spacing(features: np.ndarray) -> np.ndarray:
    """In a single column a blank line is an empty cell, unless it ends or spaces out the file."""
    filled = np.flatnonzero(~np.isnan(features[:, 0]))
    spaced = len(filled) > 1 and (np.diff(filled) == 2).all()
    return features[filled] if spaced else features[: filled[-1] + 1]
