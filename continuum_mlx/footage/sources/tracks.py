"""A CSV of times and features, such as poses or sensor readings, as a source of frames."""

from collections import Counter
from pathlib import Path

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.sources.base import VectorSource
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.clocks import choose_clock, merge_clocks
from continuum_mlx.footage.tables.columns import distinct
from continuum_mlx.footage.tables.features import read_features
from continuum_mlx.footage.tables.headings import time_heading
from continuum_mlx.footage.tables.roles import ClockColumn, Role, track_roles
from continuum_mlx.footage.tables.stamps import Stamps
from continuum_mlx.footage.tables.table import is_text, read_head


class TrackSource(VectorSource):
    no_clock = "has no column named 'time'"

    def __init__(self, path: Path) -> None:
        table = self._table = read_head(path, time_heading)
        if not table.rows:
            raise ContinuumError(f"{path} has no rows of numbers")
        if len(table.rows) > 1 and is_text(table.rows[0]):
            raise ContinuumError(f"{table.where(0)}: expected numbers under one row of headings")
        found = track_roles(table)
        self._clocks, self._roles = found.clocks, found.roles
        columns, self._counters = found.columns(Role.FEATURE), found.columns(Role.COUNTER)
        if not columns:
            raise ContinuumError(
                f"{path} has no features. If it holds a clip's times, give the clip, "
                "and this file as --timestamps"
            )
        timing = [*self._counters, *found.columns(Role.CLOCK_PART)]
        timing += [clock.index for clock in self._clocks]
        groups = found.columns(Role.GROUP)
        self._features, self._block = read_features(table, columns, timing, groups)
        for index in groups:
            self._check_one_subject(index)
        self._merged: Stamps | None = None
        self._merge_clocks(columns)
        self.count, self.frame_shape = len(self._features), (len(columns),)
        self._describe(self._clocks if self._merged else [])
        if table.header:
            self.feature_names = _unique([table.headings[index].key for index in columns])
            self.feature_units = tuple(table.headings[index].unit for index in columns)

    def clock(self, time_unit: str | None) -> np.ndarray | None:
        if self._merged:
            return self._merged.seconds(time_unit)
        if not self._clocks:
            return None
        chosen, seconds = choose_clock(self._block, self._clocks, time_unit)
        self._describe([chosen])
        for index in self._counters:
            if np.mean(np.diff(seconds, prepend=-1) == 0) >= 0.25:
                self._frame_numbers(index, where=np.diff(seconds) == 0)
        return seconds

    def times_at(self, fps: float) -> np.ndarray:
        if self._merged:
            raise ContinuumError(f"{self._table.path} has several clocks, so it has no one rate")
        self._describe([])
        if not self._counters:
            return super().times_at(fps)
        numbers = self._frame_numbers(self._counters[0])
        return (numbers - numbers[0]) / fps

    def _describe(self, clocks: list[ClockColumn]) -> None:
        """Set `roles`, given the clocks that are in use."""
        used = {clock.index: Role.CLOCK for clock in clocks}
        used |= dict.fromkeys(self._counters if clocks else (), Role.COUNTS)
        roles = (used.get(index, role) for index, role in enumerate(self._roles))
        self.roles = tuple(
            (self._table.title(index), str(Role.IGNORED if role is Role.GROUP else role))
            for index, role in enumerate(roles)
            if role is not Role.EMPTY
        )

    def _frame_numbers(self, index: int, where: np.ndarray | None = None) -> np.ndarray:
        """The counter's values. They have to rise, or else not to repeat at the steps `where`."""
        numbers = self._block.numbers(index)
        steps = np.diff(numbers)
        wrong = ~((steps > 0) & (steps < 1e15)) if where is None else where & (steps == 0)
        if wrong.any():
            row = int(wrong.argmax())
            problem = "repeats" if steps[row] == 0 else "steps back, or is missing,"
            raise ContinuumError(
                f"{self._block.where(row + 1)}: the counter {self._table.title(index)!r} {problem} "
                f"after {numbers[row]:g}. A track has one row for each frame, so put several "
                "animals side by side, or each in a file of its own. If this column does not "
                "number the frames, add [ignore] or [number] to its heading"
            )
        return numbers

    def _check_one_subject(self, index: int) -> None:
        names = list(filter(cells.is_filled, distinct(self._block.columns[index])[0]))
        if len(names) > 1:
            raise ContinuumError(
                f"{self._table.path}: the column {self._table.title(index)!r} tells "
                f"{names[0][:30]!r} from {names[1][:30]!r}, but a track has one row for each "
                "frame. Put them side by side, or each in a file of its own. Or add [ignore] or "
                "[number] to the heading"
            )

    def _merge_clocks(self, columns: list[int]) -> None:
        """Put columns that have their own clocks on the union of those, with NaN in between."""
        headings = self._table.headings
        clocks = [c for c in self._clocks if c.features and headings[c.index].names_a_clock]
        if len(clocks) < 2 or sum(len(clock.features) for clock in clocks) < len(columns):
            return
        if not (merged := merge_clocks(self._block, clocks)):
            return
        (self._merged, places), self._clocks = merged, clocks
        features = np.full((len(self._merged.offsets), len(columns)), np.nan, self._features.dtype)
        for clock, place in zip(clocks, places, strict=True):
            own = np.searchsorted(columns, clock.features)
            values = self._features[:, own]
            if (untimed := (place < 0) & ~np.isnan(values).all(axis=1)).any():
                raise ContinuumError(f"{self._block.where(int(untimed.argmax()))}: a time is empty")
            features[np.ix_(place[place >= 0], own)] = values[place >= 0]
        self._features = features


def _unique(names: list[str]) -> tuple[str, ...]:
    """Features are matched by name, so a second "value" becomes "value_2"."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return tuple(unique)
