"""Reads the clock columns of a table, and chooses among them."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from continuum_mlx.data.resample import usual_interval
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.columns import Block, to_floats
from continuum_mlx.footage.tables.headings import Heading
from continuum_mlx.footage.tables.roles import ClockColumn
from continuum_mlx.footage.tables.stamps import Stamps, pair_unit
from continuum_mlx.footage.tables.units import check_time_unit


def read_stamps(block: Block, clock: ClockColumn) -> Stamps:
    """One clock, from a block that holds all of the table's rows."""
    column, heading = block.columns[clock.index], block.table.headings[clock.index]
    first = column[0].as_py() or ""
    if clock.date is not None:
        column = pc.binary_join_element_wise(block.columns[clock.date], column, " ")
    if clock.date is not None or cells.is_date(first) or _holds_compact_dates(column, heading):
        from continuum_mlx.footage.tables.dates import date_seconds

        stamps = Stamps(*date_seconds(column, block.where), block.where, 1.0, "times")
    elif ":" in first:
        values = block.parse(clock.index, _clock_time)
        stamps = Stamps(values[0], values - values[0], block.where, 1.0, "times")
        if pc.all(pc.match_substring_regex(column, r"^\d+:\d+$")).as_py():
            stamps = replace(stamps, unit=pair_unit(heading.unit), written_as="pairs")
    else:
        unit = check_time_unit(heading.time_unit) if heading.time_unit else None
        stamps = Stamps(
            *_numbers(block, clock.index), block.where, unit, unknown_unit=heading.unit * (not unit)
        )
    for index in clock.parts:
        unit = check_time_unit(block.table.headings[index].time_unit or "s")
        part = _numbers(block, index)[1] * unit / (stamps.unit or 1.0)
        stamps = replace(stamps, offsets=stamps.offsets + part)
    return stamps


def _holds_compact_dates(column: pa.Array, heading: Heading) -> bool:
    """Whether the cells are all like 20240305091510, or like 20240305 under "date"."""
    pattern = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d[0-5]\d)"
    pattern += "?$" if heading.key == "date" else "$"
    if heading.time_unit or not re.match(pattern, column[0].as_py() or ""):
        return False
    return pc.all(pc.match_substring_regex(column, pattern)).as_py()


def _clock_time(cell: str) -> float:
    if (seconds := cells.parse_clock(cell)) is None:
        raise ContinuumError(f"{cell[:60]!r} cannot be read as a time")
    return seconds


def _numbers(block: Block, index: int) -> tuple[float, np.ndarray]:
    column, values = block.columns[index], block.numbers(index)
    if (bad := ~np.isfinite(values)).any():
        row = int(bad.argmax())
        raise ContinuumError(f"{block.where(row)}: {column[row].as_py() or ''!r} is not a time")
    if values[0] > 1e6:  # float64 has too few digits for Unix times, so they are taken apart
        with suppress(pa.ArrowInvalid):
            whole = pc.replace_substring_regex(column, r"[.,]\d*$", "").cast(pa.int64())
            rest = to_floats(pc.replace_substring_regex(column, r"^\d+[.,]?", "0."))
            wholes = np.from_dlpack(whole)
            exact = (wholes - wholes[0]) + (rest - rest[0])
            if np.allclose(exact, values - values[0], rtol=0, atol=1e-12 * values[0]):
                return values[0], exact
    return values[0], values - values[0]


def choose_clock(
    block: Block, clocks: list[ClockColumn], time_unit: str | None
) -> tuple[ClockColumn, np.ndarray]:
    """The clock to use, and its seconds.

    That is the first, unless another is finer, or needs no unit where the first does.
    """
    first = read_stamps(block, clocks[0])
    readings = []
    if first.known_unit(time_unit) or len(clocks) == 1:
        readings.append((clocks[0], first.seconds(time_unit)))
    for clock in clocks[1:]:
        rows = block.filled(clock.index)
        if not rows.any() or (clock.doubtful and readings):
            continue
        with suppress(ContinuumError):
            stamps = read_stamps(block.rows(rows), clock)
            alike = not (stamps.known_unit() or first.known_unit())
            readings.append((clock, stamps.seconds(time_unit if alike else None)))
    complete = [reading for reading in readings if len(reading[1]) == len(block.lines)]
    if not complete:
        return clocks[0], first.seconds(time_unit)
    (chosen, seconds), title = readings[0], block.table.title
    for clock, other in readings[1:]:
        if not same_pace(seconds, other):
            raise ContinuumError(
                f"{block.table.path} has two clocks that disagree: {title(chosen.index)!r} runs "
                f"for {seconds[-1]:g} s and {title(clock.index)!r} for {other[-1]:g} s. Add "
                "[ignore] to the heading of one, or put each just before the columns that it times"
            )
    return min(complete, key=lambda reading: np.count_nonzero(np.diff(reading[1]) == 0))


def same_pace(seconds: np.ndarray, other: np.ndarray) -> bool:
    """Whether two clocks time the same rows, apart from drift, delays and rounding."""
    slack = 0.05 * seconds[-1] + 2 * max(usual_interval(seconds), usual_interval(other))
    return bool(abs(seconds[-1] - other[-1]) <= slack)


def merge_clocks(block: Block, clocks: list[ClockColumn]) -> tuple[Stamps, list[np.ndarray]] | None:
    """The union of clocks that each time their own columns, and each row's place in it, or -1.

    The result is None where the clocks all time the same moments.
    """
    filled = [block.filled(clock.index) for clock in clocks]
    if not all(rows.any() for rows in filled):
        return None
    stamps = [read_stamps(block.rows(rows), c) for c, rows in zip(clocks, filled, strict=True)]
    in_step = all((rows == filled[0]).all() for rows in filled)
    known = [each.known_unit() for each in stamps]
    titles = ", ".join(repr(block.table.title(clock.index)) for clock in clocks)
    if any(known) and not all(known):
        raise ContinuumError(
            f"{block.table.path} has the clocks {titles}. Give each its unit, as in 'time [ms]', "
            "or add [ignore] to the headings of all but one"
        )
    origins = np.array(
        [each.origin * (unit or 1) for each, unit in zip(stamps, known, strict=True)]
    )
    offsets = [each.seconds(None if all(known) else "s") for each in stamps]
    times = [start + each for start, each in zip(origins - origins.min(), offsets, strict=True)]
    overlap = max(each[0] for each in times) <= min(each[-1] for each in times)
    if in_step and all(same_pace(offsets[0], each) for each in offsets):
        step = usual_interval(offsets[0])
        if not overlap or all(np.abs(each - times[0]).max() <= step / 100 for each in times):
            return None
    if not overlap:
        raise ContinuumError(
            f"{block.table.path} has the clocks {titles}, which cover different times. Give "
            "them one origin, or add [ignore] to the headings of all but one"
        )
    times = [each.round(6 if origins.max() > 1e6 else 9) for each in times]
    union, places = np.unique(np.concatenate(times)), []
    for each, rows, stamp in zip(times, filled, stamps, strict=True):
        if (repeats := np.diff(each) == 0).any():
            where = stamp.where(int(repeats.argmax()) + 1)
            raise ContinuumError(f"{where}: a time repeats, so the clocks cannot be merged")
        places.append(np.full(len(rows), -1))
        places[-1][rows] = union.searchsorted(each)
    if all(known):
        return Stamps(0.0, union, lambda _: str(block.table.path), 1.0, "times"), places
    return Stamps(origins.min(), union, lambda _: str(block.table.path)), places
