"""Turns timestamp files, columns and arrays into float64 seconds from the first frame."""

import re
from collections.abc import Callable
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from continuum_mlx.data.resample import usual_interval
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.table import Table, read_table

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9, "min": 1 / 60, "h": 1 / 3600}
_UNIT_SPELLINGS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[u\N{GREEK SMALL LETTER MU}](?:s|secs?)|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanoseconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
}
_UNITS = "|".join(_UNIT_SPELLINGS.values())
_TIME_NAME = re.compile(
    r"(?:(?P<clear>(?:(?:frame|capture|elapsed|relative|unix|epoch|pts|date)_?)?"
    r"time(?:_?stamp)?s?|elapsed|seconds)|t|ts|stamp|date)"
    rf"(?:_?(?:in_)?(?P<unit>{_UNITS}))??"
)
_MKVMERGE = re.compile(r"#\s*time(?:code|stamp) format v(\d)", re.I)


class TimeHeading(NamedTuple):
    vague: bool  # "t" may be a temperature, so a column named "time" goes before it
    unit: str | None


def unit_named(spelling: str) -> str:
    for unit, pattern in _UNIT_SPELLINGS.items():
        if re.fullmatch(pattern, spelling.casefold()):
            return unit
    raise ContinuumError(f"{spelling!r} is not a unit of time; use {', '.join(PER_SECOND)}")


def time_heading(heading: str) -> TimeHeading | None:
    """What a heading such as "#timestamp [ns]" or "time_ms" says, if it names a time."""
    name, unit = cells.split_heading(heading)
    match = _TIME_NAME.fullmatch(cells.name_key(name))
    if not match:
        return None
    unit = unit or match["unit"] or match["clear"] or ""
    known = re.fullmatch(_UNITS, unit.casefold())
    return TimeHeading(not match["clear"], unit_named(unit) if known else None)


def time_column(table: Table) -> int:
    """The first column with a time's name or, in a table with no header, the first column."""
    named = [
        (found.vague, i) for i, cell in enumerate(table.header) if (found := time_heading(cell))
    ]
    return min(named)[1] if named else 0


def read_timestamps(
    path: str | Path, time_unit: str | None = None, count: int | None = None
) -> np.ndarray:
    """Read a timestamp file. `count` is the clip's number of frames, where it is known."""
    table = read_table(Path(path), time_heading)
    if not table.rows:
        raise ContinuumError(
            f"{path} holds no times: expected one number a line, or a column named 'time'"
        )
    mkvmerge = _MKVMERGE.search("".join(table.preamble))
    if not mkvmerge:
        return table_seconds(table, time_unit)
    if mkvmerge[1] != "2":
        raise ContinuumError(f"{path} is in mkvmerge's format v{mkvmerge[1]}; only v2 is read")
    seconds = table_seconds(table, time_unit or "ms")
    # The format allows one more line: the time at which the last frame ends.
    return seconds[:-1] if len(seconds) - 1 == count else seconds


def table_seconds(table: Table, unit: str | None) -> np.ndarray:
    """The time column of a table that has rows."""
    index = time_column(table)
    column = table.column(index)
    for row in range(len(column)):
        if surplus := table.surplus(row):
            raise ContinuumError(f"{table.where(row)} {surplus}")
    if re.match(cells.DATE + r"[Tt, ]", column[0]):
        return _seconds(_date_offsets(table, column), 0, "s", table.where)
    if ":" in column[0]:
        values, unit = _parse_all(table, column, cells.parse_clock), "s"
    else:
        values = _parse_all(table, column, table.number)
    if table.header:
        heading = time_heading(table.header[index])
        unit = unit or (heading.unit if heading else None)
    elif len(values) > 2 and _counts_rows(table):
        raise ContinuumError(
            f"{table.path}: the first column counts the rows. Name the times 'time' in a header"
        )
    return _seconds(_offsets(values), float(values[0]), unit, table.where)


def array_seconds(times: ArrayLike, unit: str | None, name: str) -> np.ndarray:
    """Numbers in `unit` (worked out as for a file where it is None), or NumPy date-times."""
    try:
        values = np.atleast_1d(np.squeeze(times))
    except ValueError as error:
        raise ContinuumError(f"{name}: the timestamps are not an array of numbers") from error
    if values.ndim != 1 or not values.size or values.dtype.kind not in "iufMm":
        raise ContinuumError(
            f"{name}: expected one number a frame as timestamps, "
            f"not {values.dtype} of shape {values.shape}"
        )

    def where(index: int) -> str:
        return f"{name}, timestamp {index}"

    if values.dtype.kind in "Mm":
        return _seconds((values - values[0]) / np.timedelta64(1, "s"), 0, "s", where)
    # The origin goes first, while nanoseconds since 1970 are still exact.
    values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    return _seconds((values - values[0]).astype(np.float64), float(values[0]), unit, where)


def _counts_rows(table: Table) -> bool:
    """Whether a table with no header starts each row with its index, as in "2,67"."""
    rows = [row if any(row[1:]) else row[0].split(",") for row in table.rows]
    return all(len(row) > 1 for row in rows) and any(
        all(row[0] == str(number) for number, row in enumerate(rows, first)) for first in (0, 1)
    )


def _parse_all(
    table: Table, column: list[str], parse: Callable[[str], Decimal | None]
) -> list[Decimal]:
    values = []
    for row, cell in enumerate(column):
        try:
            value = parse(cell)
        except ContinuumError as error:
            raise ContinuumError(f"{table.where(row)}: {error}") from error
        if value is None:
            raise ContinuumError(f"{table.where(row)}: {cell[:60]!r} cannot be read as a time")
        values.append(value)
    return values


def _offsets(values: list[Decimal]) -> np.ndarray:
    return np.array([float(value - values[0]) for value in values])


def _date_offsets(table: Table, column: list[str]) -> np.ndarray:
    """Only differences matter, so day and month may come in either order if those agree."""
    readings, failures = [], []
    for day_first in (True,) if column[0][:4].isdigit() else (True, False):
        parsed = [cells.parse_date_time(cell, day_first) for cell in column]
        dates = [date for date in parsed if date]
        if len(dates) < len(parsed):
            failures.append(parsed.index(None))
            continue
        for row, (before, after) in enumerate(pairwise(dates), 1):
            if before[1] != after[1]:
                raise ContinuumError(f"{table.where(row)}: only some times name their zone")
        readings.append(_offsets([seconds for seconds, _ in dates]))
    if not readings:
        row = max(failures)
        raise ContinuumError(f"{table.where(row)}: {column[row][:60]!r} is not a date and time")
    if (differs := readings[0] != readings[-1]).any():
        row = int(differs.argmax())
        raise ContinuumError(
            f"{table.where(row)}: day and month could be either way round in {column[row]!r}. "
            "Write dates as 2024-02-01"
        )
    return readings[0]


def _seconds(
    offsets: np.ndarray, origin: float, unit: str | None, where: Callable[[int], str]
) -> np.ndarray:
    if not (sane := np.abs(offsets) < 1e30).all():
        raise ContinuumError(f"{where(int(sane.argmin()))}: the time is not a finite number")
    if (back := np.diff(offsets) < 0).any():
        raise ContinuumError(f"{where(int(back.argmax()) + 1)}: the time steps backwards")
    if len(offsets) > 1 and not offsets[-1]:
        raise ContinuumError(
            f"{where(len(offsets) - 1)}: all the times are the same. Have they been rounded?"
        )
    step = usual_interval(offsets)
    unit = unit_named(unit) if unit else _evident_unit(origin, step)
    if unit is None:
        raise ContinuumError(
            f"{where(1)}: the times are about {step:g} apart, which could be seconds or a smaller "
            "unit. Give --time-unit (s, ms, us or ns), or a heading such as 'time [ms]'"
        )
    return offsets / PER_SECOND[unit]


def _evident_unit(origin: float, step: float) -> str | None:
    """The unit that makes these Unix times at a camera's pace, or seconds for steps below 1."""
    for unit in ("s", "ms", "us", "ns"):
        if 9e8 < origin / PER_SECOND[unit] < 4e9 and 1e-4 <= step / PER_SECOND[unit] <= 2:
            return unit
    return "s" if step < 0.999 else None
