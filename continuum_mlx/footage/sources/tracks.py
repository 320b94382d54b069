"""A CSV of times and features, such as poses or sensor readings, as a source of frames."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.sources.base import FootageWarning, Source
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.table import Table, read_table
from continuum_mlx.footage.tables.timestamps import table_seconds, time_column, time_heading

# A model that sees a row's number is back on an index clock.
COUNTERS = {"", "index", "frame", "frame_idx", "frame_index", "frame_number", "unnamed:_0"}


class TrackSource(Source):
    no_clock = "has no column named 'time'"

    def __init__(self, path: Path) -> None:
        table = read_table(path, time_heading)
        if not table.header:
            table = read_table(path, lambda cell: cell[:1].isalpha() and not _is_missing(cell))
        if not table.rows:
            raise ContinuumError(f"{path} has no rows of numbers")
        for row in range(len(table.rows)):
            if surplus := table.surplus(row):
                raise ContinuumError(f"{table.where(row)} {surplus}")
        self._table, self.count = table, len(table.rows)
        self._timed = any(map(time_heading, table.header))
        columns = _feature_columns(table)
        if not columns:
            raise ContinuumError(
                f"{path} has times but no features. If they belong to a clip, give the clip, "
                "and this file as --timestamps"
            )
        self._features = np.stack([_feature(table, column) for column in columns], axis=1)
        self._hold_over_gaps()
        self.frame_shape = (len(columns),)
        if table.header:
            names = (cells.split_heading(table.header[column])[0] for column in columns)
            self.feature_names = tuple(map(cells.name_key, names))

    def _hold_over_gaps(self) -> None:
        """An empty cell takes its column's latest value, as the model does between frames."""
        known = ~np.isnan(self._features)
        if known.all():
            return
        rows = np.where(known, np.arange(self.count)[:, None], known.argmax(axis=0))
        self._features = np.take_along_axis(self._features, np.maximum.accumulate(rows), axis=0)
        message = f"{self._table.path}: each empty cell holds its column's last value"
        message += f" ({(~known).sum()} in all)"
        warnings.warn(message, FootageWarning, stacklevel=2)

    def clock(self, time_unit: str | None) -> np.ndarray | None:
        return table_seconds(self._table, time_unit) if self._timed else None

    def read(self, indices: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        return (self._features[index].copy() for index in indices)


def holds_only_times(path: Path) -> bool:
    """Whether this is a timestamp file: it has times, and no column of numbers beside them."""
    table = read_table(path, time_heading, max_rows=20)
    if not table.rows:
        return False
    others = _feature_columns(table) if table.header else range(1, len(table.rows[0]))
    return not any(cells.is_number(cell) for index in others for cell in table.column(index))


def _is_missing(cell: str) -> bool:
    return cell.casefold() in cells.MISSING


def _feature_columns(table: Table) -> list[int]:
    if not table.header:
        return [index for index in range(len(table.rows[0])) if any(table.column(index))]
    clock, columns = time_column(table), []
    for index, heading in enumerate(table.header):
        time, name = time_heading(heading), cells.name_key(heading)
        is_clock = time and (index == clock or not time.vague or name == "date")
        if not is_clock and name not in COUNTERS | cells.NOTES:
            columns.append(index)
    return columns


def _feature(table: Table, index: int) -> np.ndarray:
    """float32, with NaN for an empty cell."""
    column, values = table.column(index), None
    name = repr(table.header[index]) if table.header else index + 1
    if table.decimal_mark == ".":
        with suppress(ValueError):  # plain numbers, at many times the speed
            values = np.array([cell or "nan" for cell in column], np.float64)
    if values is None:
        values = np.array([_number(table, row, cell, name) for row, cell in enumerate(column)])
    if (huge := np.abs(values) > np.finfo(np.float32).max).any():
        raise ContinuumError(f"{table.where(int(huge.argmax()))}: column {name} is too large")
    if np.isnan(values).all():
        raise ContinuumError(f"{table.path}: column {name} is empty")
    return values.astype(np.float32)


def _number(table: Table, row: int, cell: str, column: object) -> float:
    if _is_missing(cell):
        return np.nan
    try:
        value = table.number(cell)
    except ContinuumError as error:
        raise ContinuumError(f"{table.where(row)}: {error}") from error
    if value is None:
        raise ContinuumError(f"{table.where(row)}: {cell[:60]!r} in column {column} is no number")
    return float(value)
