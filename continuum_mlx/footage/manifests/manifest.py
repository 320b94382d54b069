"""A CSV of clips, windows and labels, checked as a whole before anything is trained on it."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from continuum_mlx.data.labels import Label
from continuum_mlx.data.resample import HALF_A_MILLISECOND, usual_interval
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip, check_feature_names, read_clip
from continuum_mlx.footage.manifests.label_columns import read_labels
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.table import Table, read_table
from continuum_mlx.footage.tables.timestamps import PER_SECOND, unit_named

SETTINGS = ("clip", "start", "end", "timestamps", "fps", "time_unit", "time_scale")
MAX_ROWS = 2_000_000


@dataclass(frozen=True)
class ClipEntry:
    """A clip as a manifest names it."""

    path: Path
    timestamps: Path | None
    fps: float | None
    time_unit: str | None
    time_scale: float | None

    def open(self) -> Clip:
        return read_clip(
            self.path,
            self.timestamps,
            self.fps,
            time_unit=self.time_unit,
            time_scale=self.time_scale,
        )


@dataclass(frozen=True, eq=False)
class Row:
    line: int
    clip: ClipEntry
    frame_shape: tuple[int, ...]
    indices: range  # of the window's frames in the clip
    timestamps: np.ndarray  # of those frames, in seconds from the clip's first frame


@dataclass(frozen=True, eq=False)
class Manifest:
    path: Path
    labels: tuple[Label, ...]
    targets: np.ndarray  # (rows, labels): a number, a class's index, or NaN for an empty cell
    rows: tuple[Row, ...]
    feature_names: tuple[str, ...] = ()  # the columns of its tracks, if its clips are tracks

    @cached_property
    def rows_by_file(self) -> dict[Path, list[int]]:
        numbers = defaultdict(list)
        for number, row in enumerate(self.rows):
            numbers[row.clip.path].append(number)
        return numbers


def read_manifest(path: str | Path, labels: Sequence[Label] | None = None) -> Manifest:
    """Read a manifest and open each of its clips. One error lists every bad row.

    With `labels`, a trained run's, the targets follow those: a label with no column is NaN
    throughout, and other columns are ignored.
    """
    path = Path(path)
    table = read_table(path, lambda heading: _key(heading) == "clip", MAX_ROWS + 1)
    settings, label_columns = _sort_columns(table)
    problems: defaultdict[int, list[str]] = defaultdict(list)
    found, targets = read_labels(
        table, label_columns, labels, lambda row, problem: problems[row].append(problem)
    )
    reader, rows = _RowReader(table, settings), []
    for row in range(len(table.rows)):
        try:
            rows.append(reader.read(row))
        except ContinuumError as error:
            problems[row].insert(0, str(error))
    if problems:
        listing = "".join(
            f"\n  line {table.lines[row]}: {'; '.join(problems[row])}" for row in sorted(problems)
        )
        raise ContinuumError(
            f"{path} has {len(problems)} bad row{'s' * (len(problems) > 1)}:{listing}"
        )
    return Manifest(path, found, targets, tuple(rows), reader.feature_names)


def _key(heading: str) -> str:
    return cells.name_key(cells.split_heading(heading)[0])


def _sort_columns(table: Table) -> tuple[dict[str, int], list[int]]:
    """The columns of the settings by name, and those of the labels."""
    if not table.header:
        raise ContinuumError(f"{table.path} is not a manifest: it has no column named 'clip'")
    if not 0 < len(table.rows) <= MAX_ROWS:
        raise ContinuumError(f"{table.path} needs 1 to {MAX_ROWS:,} rows under its header")
    columns: dict[str, int] = {}
    for index, heading in enumerate(table.header):
        key = _key(heading)
        if key in columns:
            raise ContinuumError(f"{table.path} has two columns named {heading!r}")
        if key in cells.NOTES:
            continue
        if key not in ("", "unnamed:_0"):
            columns[key] = index
        elif index and any(table.column(index)):  # pandas and R number the rows in the first
            raise ContinuumError(f"{table.path}: column {index + 1} has values but no heading")
    settings = {key: columns.pop(key) for key in SETTINGS if key in columns}
    return settings, list(columns.values())


class _ClipFacts:
    """What the rows need of a clip, so that its file can be closed."""

    def __init__(self, clip: Clip) -> None:
        self.times, self.frame_shape = clip.timestamps, clip.frame_shape
        self.times.flags.writeable = False
        self.cut_short, self.feature_names = clip.cut_short, clip.feature_names
        usual = usual_interval(self.times)
        self.rounding = min(HALF_A_MILLISECOND, usual / 4)
        # People write a clip's length as a player shows it, which includes the last frame.
        self.latest_end = self.times[-1] + max(2 * usual, 0.1)

    @property
    def kind(self) -> str:
        if len(self.frame_shape) == 3:
            return "pictures"
        return f"{self.frame_shape[0]} features"


class _RowReader:
    def __init__(self, table: Table, settings: dict[str, int]) -> None:
        self._table, self._settings = table, settings
        self._clips: dict[ClipEntry, _ClipFacts | str] = {}
        self._paths: dict[str, Path] = {}
        self._first: _ClipFacts | None = None
        self.feature_names: tuple[str, ...] = ()
        self._per_second = {
            name: PER_SECOND[unit_named(cells.split_heading(table.header[column])[1] or "s")]
            for name, column in settings.items()
            if name in ("start", "end")
        }

    def read(self, row: int) -> Row:
        if surplus := self._table.surplus(row):
            raise ContinuumError(f"it {surplus}")
        text = dict.fromkeys(SETTINGS, "")
        for name, column in self._settings.items():
            cell = self._table.rows[row][column]
            text[name] = "" if name != "clip" and cell.casefold() in cells.MISSING else cell
        if not text["clip"]:
            raise ContinuumError("it names no clip")
        start, end = self._time("start", text["start"]), self._time("end", text["end"])
        entry = ClipEntry(
            self._path(text["clip"]),
            self._path(text["timestamps"]) if text["timestamps"] else None,
            self._number("fps", text["fps"]),
            text["time_unit"] or None,
            self._number("time_scale", text["time_scale"]),
        )
        clip = self._facts(entry)
        window = _window(clip, start or 0.0, end)
        times = clip.times[window.start : window.stop]
        return Row(self._table.lines[row], entry, clip.frame_shape, window, times)

    def _path(self, cell: str) -> Path:
        if any(ord(character) < 32 for character in cell):
            raise ContinuumError(f"{cell[:60]!r} is not a file name")
        if cell not in self._paths:
            # One spelling per file, so that a split never takes one clip for two.
            name = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 (never raises)
            self._paths[cell] = Path(os.path.realpath(self._table.path.parent / name))
        return self._paths[cell]

    def _number(self, name: str, cell: str) -> float | None:
        value = self._table.number(cell)
        if cell and (value is None or abs(value) > 1e30):
            raise ContinuumError(f"{name}: {cell[:60]!r} is not a number")
        return None if value is None else float(value)

    def _time(self, name: str, cell: str) -> float | None:
        if (clock := cells.parse_clock(cell)) is not None:
            return float(clock)
        value = self._number(name, cell)
        return None if value is None else value / self._per_second[name]

    def _facts(self, entry: ClipEntry) -> _ClipFacts:
        if entry not in self._clips:
            try:
                self._clips[entry] = _ClipFacts(entry.open())
            except (ContinuumError, OSError) as error:
                # In a manifest, the command line's options are columns.
                self._clips[entry] = _OPTION.sub(_as_column, str(error))
        clip = self._clips[entry]
        if isinstance(clip, str):
            raise ContinuumError(clip)
        first = self._first = self._first or clip
        if clip.kind != first.kind:
            raise ContinuumError(f"its clip holds {clip.kind}, but the first holds {first.kind}")
        self.feature_names = self.feature_names or clip.feature_names
        check_feature_names(entry.path, clip.feature_names, self.feature_names)
        return clip


_OPTION = re.compile(r"(?<= )--(fps|timestamps|time-unit|time-scale)\b")


def _as_column(option: re.Match[str]) -> str:
    return f"the column '{option[1].replace('-', '_')}'"


def _window(clip: _ClipFacts, start: float, end: float | None) -> range:
    """The frames with start <= t <= end."""
    last = float(clip.times[-1])
    if start < 0:
        raise ContinuumError(f"start is {start:g} s, but times count from the clip's first frame")
    if end is not None and end <= start:
        raise ContinuumError(f"end ({end:g} s) is not after start ({start:g} s)")
    if clip.cut_short and (end is None or end > last + clip.rounding):
        raise ContinuumError(f"its clip is truncated; give an end of {last:.3f} s or less")
    if max(start, end or 0) > clip.latest_end:
        raise ContinuumError(f"the window runs past the clip's last frame, at {last:.3f} s")
    first = int(clip.times.searchsorted(start - clip.rounding))
    stop = int(clip.times.searchsorted((last if end is None else end) + clip.rounding, "right"))
    if stop - first < 2 or clip.times[first] == clip.times[stop - 1]:
        raise ContinuumError("the window needs at least 2 frames at different times")
    return range(first, stop)
