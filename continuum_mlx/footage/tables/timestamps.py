"""Turns timestamp files and arrays into float64 seconds from the first frame."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.headings import time_heading
from continuum_mlx.footage.tables.roles import ClockColumn, Role, track_roles
from continuum_mlx.footage.tables.stamps import Stamps
from continuum_mlx.footage.tables.table import Table, open_text, read_head
from continuum_mlx.footage.tables.units import check_time_unit

SUBTITLE_SUFFIXES = (".srt", ".vtt")
_MKVMERGE = re.compile(r"#\s*time(?:code|stamp) format v(\d)", re.I)
_CUE = re.compile(r"\s*([\d:.,]+) *--> *[\d:.,]+")


def unit_named(spelling: str) -> str:
    """The spelling, once it is known to be a unit of time."""
    check_time_unit(spelling)
    return spelling


def read_timestamps(
    path: str | Path, time_unit: str | None = None, count: int | None = None
) -> np.ndarray:
    """Read a timestamp file. `count` is the clip's number of frames, where it is known."""
    path = Path(path)
    if path.suffix.lower() == ".npy":
        return array_seconds(_load_array(path), time_unit, str(path))
    if _has_cues(path):
        return _cue_seconds(path)
    table = read_head(path, time_heading)
    if not any(cells.is_value(cell) for row in table.rows for cell in row):
        raise ContinuumError(
            f"{path} holds no times: expected one number a line, or a column named 'time'"
        )
    mkvmerge = _MKVMERGE.search("".join(table.preamble))
    if not mkvmerge:
        return _table_seconds(table, time_unit)
    if mkvmerge[1] != "2":
        raise ContinuumError(f"{path} is in mkvmerge's format v{mkvmerge[1]}; only v2 is read")
    seconds = _table_seconds(table, time_unit or "ms")
    # The format allows one more line: the time at which the last frame ends.
    return seconds[:-1] if len(seconds) - 1 == count else seconds


def holds_only_times(path: Path) -> bool:
    """Whether this file has times, and no column of measurements beside them."""
    if path.suffix.lower() == ".npy":
        with suppress(ContinuumError):
            array = _load_array(path)
            rises = (
                array.ndim == 1 and array.dtype.kind in "iufMm" and (array[1:] >= array[:-1]).all()
            )
            return bool(rises and array.size > 1 and array[-1] > array[0])
        return False
    if _has_cues(path):
        return True
    table = read_head(path, time_heading)
    found = track_roles(table)
    measured = [index for index in found.columns(Role.FEATURE) if any(table.column(index))]
    if table.header and table.width > 1:
        return bool(found.clocks and not measured)
    return bool(table.rows) and measured in ([], [0])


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
        return Stamps(0, (values - values[0]) / np.timedelta64(1, "s"), where, 1.0).seconds()
    values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    return Stamps(float(values[0]), (values - values[0]).astype(np.float64), where).seconds(unit)


def _load_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise ContinuumError(f"{path} cannot be read: {error.strerror}") from error
    except Exception as error:  # a damaged header raises whatever Python's parser does
        raise ContinuumError(f"{path} is not a NumPy array of times, or is cut short") from error


def _has_cues(path: Path) -> bool:
    with open_text(path) as text:
        return any(map(_CUE.match, text.read(4096).splitlines()))


def _cue_seconds(path: Path) -> np.ndarray:
    """Drones and some cameras write a subtitle for each frame, which starts at its time."""
    with open_text(path) as text:
        cues = [(n, cue[1]) for n, line in enumerate(text, 1) if (cue := _CUE.match(line))]
    starts = np.array([cells.parse_clock(start) for _, start in cues], float)
    return Stamps(0, starts - starts[0], lambda i: f"{path}, line {cues[i][0]}", 1.0).seconds()


def _table_seconds(table: Table, unit: str | None) -> np.ndarray:
    # Arrow is imported on use, so that a video or an array does not wait for it.
    from continuum_mlx.footage.tables.clocks import choose_clock
    from continuum_mlx.footage.tables.columns import join_blocks, map_blocks

    found = track_roles(table)
    if not found.clocks and (
        found.roles[0] is Role.COUNTER if table.header else _counts_rows(table)
    ):
        raise ContinuumError(
            f"{table.path}: the first column counts the rows. Name the times 'time' in a header"
        )
    block = join_blocks(table, list(map_blocks(table, lambda block: block)))
    block = block.rows(np.any([block.filled(index) for index in block.columns], axis=0))
    return choose_clock(block, found.clocks or [ClockColumn(0)], unit)[1]


def _counts_rows(table: Table) -> bool:
    """Whether a table with no header starts each row with its index, as in "2,67"."""
    rows = [row if any(row[1:]) else row[0].split(",") for row in table.rows]
    if len(rows) < 3 or any(len(row) == 1 for row in rows):
        return False
    firsts = [row[0] for row in rows]
    return any(firsts == [str(start + n) for n in range(len(rows))] for start in (0, 1))
