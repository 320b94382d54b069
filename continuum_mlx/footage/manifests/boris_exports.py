"""Reads the bouts in BORIS's tabular and aggregated exports."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.headings import name_key
from continuum_mlx.footage.tables.table import read_table_under, read_top


@dataclass(frozen=True)
class Event:
    behaviour: str
    start: float  # in seconds of the video
    end: float | None  # None for a point event
    where: str


@dataclass(frozen=True)
class Observation:
    path: Path
    events: list[Event]
    fps: float | None = None  # of the video that was coded
    length: float | None = None  # its seconds


class Export:
    """An export holds one observation or, if it is aggregated, perhaps several."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() in (".boris", ".xlsx", ".xls", ".ods"):
            raise ContinuumError(f"{path} is not read. Export its events from BORIS as CSV or TSV")
        if not (top := read_top(path, _is_header)):
            raise ContinuumError(
                f"{path} is not a BORIS export: it needs the column 'Behavior', with 'Start (s)' "
                "and 'Stop (s)', or with 'Time' and 'Status' or 'Behavior type'"
            )
        above = next(place for place, row in enumerate(top.rows) if _is_header(row))
        table = self._table = read_table_under(
            path, top.lines[above], top.rows[above], top.delimiter
        )
        # The columns of a project's own variables come first, and may have any name.
        self._columns = {name_key(heading): index for index, heading in enumerate(table.header)}
        self._modifiers = [i for key, i in self._columns.items() if key.startswith("modifier")]
        # Before version 8, a tabular export has these facts above its header.
        self._facts = {name_key(row[0]): row[1] for row in top.rows[:above] if len(row) > 1}
        self._observations: defaultdict[str, list[int]] = defaultdict(list)
        for row, values in enumerate(table.rows):
            if surplus := table.surplus(values):
                raise ContinuumError(f"{table.where(row)} {surplus}")
            self._observations[self._cell(row, "observation_id")].append(row)

    def observation(self, files: Sequence[Path]) -> Observation:
        """The only observation, or the one whose name or video starts the name of a file."""
        if not self._observations:
            return Observation(self._table.path, [])
        rows = self._observations[self._choose(files)]
        media = self._media(rows)
        if len(media) > 1 and any(_shared_start(name, file) for name in media for file in files):
            raise ContinuumError(
                f"{self._table.path} has events in several videos that play one after another "
                f"({', '.join(sorted(media)[:3])}), and {files[0].name} is of one alone. Code each "
                "video as an observation of its own"
            )
        fps, length = (
            cells.likely_number(self._cell(rows[0], *keys)) or None
            for keys in (("fps", "fps_(frame/s)"), ("media_duration_(s)", "total_length"))
        )
        events = self._bouts(rows) if "start_(s)" in self._columns else self._paired(rows)
        return Observation(self._table.path, sorted(events, key=lambda e: e.start), fps, length)

    def _choose(self, files: Sequence[Path]) -> str:
        if len(self._observations) == 1:
            return next(iter(self._observations))
        fits = {
            name: max(
                _shared_start(own, file) for own in (name, *self._media(rows[:1])) for file in files
            )
            for name, rows in self._observations.items()
        }
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
        if len(best) > 1:
            which = "several are" if fits[best[0]] else "none is"
            raise ContinuumError(
                f"{self._table.path} has {len(fits)} observations, and {which} named as the start "
                f"of {files[0].name!r} ({', '.join(best[:4])}). Export each to a file of its own"
            )
        return best[0]

    def _media(self, rows: list[int]) -> set[str]:
        paths = {
            self._cell(row, "media_file_name", "media_file_path", "media_file") for row in rows
        }
        return {PureWindowsPath(p).stem for p in paths if cells.is_filled(p) and p != "Not found"}

    def _bouts(self, rows: list[int]) -> Iterator[Event]:
        for row in rows:
            start, where = self._time(row, "start_(s)"), self._table.where(row)
            point = self._cell(row, "behavior_type").upper() == "POINT"
            end = start if point else self._time(row, "stop_(s)")
            if end < start:
                raise ContinuumError(f"{where}: the bout stops before it starts")
            yield Event(self._behaviour(row), start, end if end > start else None, where)

    def _paired(self, rows: list[int]) -> Iterator[Event]:
        begun: dict[tuple[str, ...], tuple[float, str]] = {}
        for time, row in sorted((self._time(row, "time"), row) for row in rows):
            behaviour, where = self._behaviour(row), self._table.where(row)
            modifiers = (self._table.rows[row][index] for index in self._modifiers)
            key = tuple(map(name_key, (behaviour, self._cell(row, "subject"), *modifiers)))
            status = self._cell(row, "status" if self._has_status else "behavior_type").upper()
            if status == "POINT":
                yield Event(behaviour, time, None, where)
            elif status == "START" and key not in begun:
                begun[key] = time, where
            elif status == "STOP" and key in begun:
                start, where = begun.pop(key)
                yield Event(behaviour, start, time, where)
            elif status in ("START", "STOP"):
                problem = (
                    "starts again before it stops" if key in begun else "stops without a start"
                )
                raise ContinuumError(f"{where}: {behaviour[:60]!r} {problem}")
            else:
                raise ContinuumError(f"{where}: expected START, STOP or POINT, not {status[:60]!r}")
        for (behaviour, *_), (_, where) in begun.items():
            raise ContinuumError(
                f"{where}: {behaviour[:60]!r} starts and never stops. Use BORIS's \"Fix unpaired "
                'events", and export again'
            )

    @property
    def _has_status(self) -> bool:
        return self._columns.get("status", -1) > self._columns.get("behavior_type", -1)

    def _cell(self, row: int, *keys: str) -> str:
        for key in keys:
            if key in self._columns:
                return self._table.rows[row][self._columns[key]]
        return self._facts.get(keys[0], "")

    def _behaviour(self, row: int) -> str:
        if not (behaviour := self._cell(row, "behavior", "behaviour")):
            raise ContinuumError(f"{self._table.where(row)}: the behaviour is empty")
        return behaviour

    def _time(self, row: int, key: str) -> float:
        """BORIS adds the observation's offset to the video's time."""
        offset = self._cell(row, "time_offset_(s)")
        seconds = self._seconds(row, self._cell(row, key))
        return round(seconds - (self._seconds(row, offset) if cells.is_filled(offset) else 0), 9)

    def _seconds(self, row: int, cell: str) -> float:
        # BORIS writes three decimals and never groups digits, so 1,800 is 1.8.
        value = cells.parse_clock(cell) if ":" in cell else cells.likely_number(cell)
        if value is None or abs(value) > 1e12:
            raise ContinuumError(
                f"{self._table.where(row)}: {cell[:60]!r} is not a time in seconds"
            )
        return value


def _is_header(row: list[str]) -> bool:
    keys = set(map(name_key, row))
    tabular = "time" in keys and not keys.isdisjoint(("status", "behavior_type"))
    return not keys.isdisjoint(("behavior", "behaviour")) and (
        tabular or keys >= {"start_(s)", "stop_(s)"}
    )


def _shared_start(name: str, file: Path) -> int:
    """The name's length if the file's starts with it. "rat1" does not start "rat12"."""
    key = name_key(name)
    return len(key) if re.match(rf"{re.escape(key)}(?!\d)", name_key(file.name)) else 0
