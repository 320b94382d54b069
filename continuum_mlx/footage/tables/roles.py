"""Gives each column of a track, a timestamp file or a manifest its role."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.headings import Heading, name_key, time_heading
from continuum_mlx.footage.tables.stamps import unix_unit
from continuum_mlx.footage.tables.table import Table
from continuum_mlx.footage.tables.units import SECONDS_IN

ROWS_FOR_EVIDENCE = 8  # fewer values may count or rise by chance
SETTINGS = ("clip", "timestamps", "fps", "time_unit", "time_scale", "annotations")


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_NOTES = _words("note notes comment comments remark remarks")
_NUMBERING = _words("id idx index number num no nr count counter name")
_COUNTED = _words("frame frames frameid framenumber sample samples row line seq sequence packet")
_TIMEKEEPING = _words("year month day weekday hour minute dt delta_t delta_time time_delta")
_COORDINATES = _words("x y z east north easting northing lat lon latitude longitude")
# From the widest to the narrowest, as a subject has several sessions.
_GROUPS = _words(
    "group subject participant person patient individual animal mouse rat fly fish user track "
    "session"
)
_BOOKKEEPING = _words(
    "clip video file filename recording trial bout date annotator observer scorer rater split fold"
)
_EDGES = {
    "start": _words("start starts begin beginning from onset tstart tmin starttime"),
    "end": _words("end ends stop finish to until offset tend tmax endtime stoptime"),
    "duration": _words("duration dur length"),
}
_AROUND_AN_EDGE = _words("time t in at window bout clip segment event frame frames idx index")


class Role(StrEnum):
    """The value is how a role is shown."""

    CLOCK = "the clock"
    CLOCK_PART = "part of the clock"
    COUNTER = "the frame counter"
    FEATURE = "a feature"
    SETTING = "a setting of the clip"
    START = "the window's start"
    END = "the window's end"
    DURATION = "the window's length"
    GROUP = "a group"
    LABEL = "a label"
    KEEPS_TIME = "ignored, as it only keeps time"
    COUNTS = "ignored, as it only counts"
    WORDS = "ignored, as it holds words"
    EMPTY = "ignored, as it is empty"
    IGNORED = "ignored"


@dataclass(frozen=True)
class ClockColumn:
    index: int
    doubtful: bool = False  # whether its heading only hints at time
    date: int | None = None  # the column of its dates, where it has only the time of day
    parts: tuple[int, ...] = ()  # columns of smaller units to add, as nanoseconds to seconds
    features: tuple[int, ...] = ()  # the features between it and the next clock


@dataclass
class TrackRoles:
    roles: list[Role]
    clocks: list[ClockColumn] = field(default_factory=list)  # the likeliest first

    def columns(self, role: Role) -> list[int]:
        return [index for index, other in enumerate(self.roles) if other is role]


class _Column:
    """A heading and the first cells under it."""

    def __init__(self, table: Table, index: int) -> None:
        self.heading, self.index = table.headings[index], index
        self.cells = [cell for cell in table.column(index) if cell and cells.is_filled(cell)]
        self.first = self.cells[0] if self.cells else ""

    @cached_property
    def values(self) -> np.ndarray:
        return np.array([cells.likely_number(cell) for cell in self.cells], float).clip(-1e30, 1e30)

    @cached_property
    def steps(self) -> np.ndarray:
        return np.diff(self.values)

    @cached_property
    def whole(self) -> bool:
        return all(cell.isdigit() for cell in self.cells) or bool((self.values % 1 == 0).all())

    def share(self, steps: np.ndarray) -> float:
        return float(steps.mean()) if len(steps) else 0.0

    @property
    def holds_words(self) -> bool:
        """A number with a unit, or a spreadsheet's #REF!, is no word, and gets a complaint."""
        return bool(self.cells) and not any(
            cell.casefold() in cells.TRUTHS
            or cell[0] == "#"
            or (cells.starts_as_a_number(cell) and not re.search(r"_|\.[a-zA-Z]{2}", cell))
            for cell in self.cells
        )

    @property
    def counts(self) -> bool:
        """A counter may skip, wrap around, or number the rows of several animals."""
        if len(self.cells) < ROWS_FOR_EVIDENCE or not self.whole:
            return False
        moves = self.steps[self.steps != 0]
        steady = self.share(self.steps == 1) >= 0.9
        return steady or (self.index == 0 and len(moves) >= 4 and self.share(moves == 1) >= 0.8)


def track_roles(table: Table) -> TrackRoles:
    """The roles of a table with a row for each frame, from its headings and its first rows."""
    columns = [_Column(table, index) for index in range(table.width)]
    result = TrackRoles([_role_by_heading(column, bool(table.header)) for column in columns])
    _find_clocks(columns, result)
    clock = columns[result.clocks[0].index] if result.clocks else None
    for index in result.columns(Role.FEATURE):
        role = _role_by_values(columns[index], clock)
        if len(result.columns(Role.FEATURE)) > 1:
            result.roles[index] = role
    counters = result.columns(Role.COUNTER)
    if counters:  # a frame's number goes before a row's
        chosen = max(counters, key=lambda index: "frame" in columns[index].heading.key)
        for index in set(counters) - {chosen}:
            result.roles[index] = Role.COUNTS
    _give_clocks_their_features(result)
    return result


def _names_a_counter(heading: Heading, counted: Collection[str] = _COUNTED) -> bool:
    words = set(heading.words)
    if heading.key == "unnamed:_0" or (heading.text and not heading.name):  # pandas's, and "#"
        return True
    return bool(words) and words != {"count"} and words <= {*_NUMBERING, *counted}


def _group_rank(heading: Heading) -> int | None:
    words = [word for word in heading.words if word not in _NUMBERING or word == "count"]
    if heading.tag == "group":
        return -1
    numbered = re.search(r"\d", heading.name)  # "rat1" is a measurement of one rat
    if len(words) == 1 and words[0] in _GROUPS and not (heading.unit or heading.tag or numbered):
        return _GROUPS.index(words[0])
    return None


def _role_by_heading(column: _Column, has_header: bool) -> Role:
    heading = column.heading
    if heading.tag == "ignore" or heading.key in (*_NOTES, "label", "labels", "class"):
        return Role.IGNORED
    if heading.tag == "number":
        return Role.FEATURE
    if not heading.text and not column.cells:
        return Role.EMPTY
    unnamed_first = has_header and not heading.text and not column.index
    if heading.key == "id" and not column.share(column.steps > 0) > 0.9:
        return Role.GROUP
    if _group_rank(heading) is not None and not column.counts:
        return Role.GROUP if column.holds_words or column.whole else Role.FEATURE
    if (unnamed_first or _names_a_counter(heading)) and column.cells and column.whole:
        return Role.COUNTER
    return Role.WORDS if column.holds_words and not cells.is_time(column.first) else Role.FEATURE


def _clock_rank(column: _Column) -> int | None:
    """How likely a column is the clock: 0 is the likeliest, and None is not at all."""
    named = time_heading(column.heading.text)
    if cells.is_time(column.first):
        return 4 if ":" not in column.first and "T" not in column.first else 0 if named else 1
    if named and not named.vague:
        return 0
    if not column.heading.hints_at_time:
        return None
    if column.heading.key == "date":
        return 4
    rising, falling = column.share(column.steps > 0), column.share(column.steps < 0)
    if named and (named.unit or falling <= rising / 4) and (rising or len(column.cells) < 2):
        return 2
    return 3 if rising >= 0.9 and not falling else None


def _find_clocks(columns: list[_Column], result: TrackRoles) -> None:
    ranks: dict[int, int] = {}
    parts: dict[int, list[int]] = {}
    for column in columns:
        index, heading = column.index, column.heading
        named = time_heading(heading.text)
        candidate = result.roles[index] is Role.FEATURE or (named and not named.vague)
        if not candidate or heading.tag:
            continue
        whole = next((i for i in parts if index == max([i, *parts[i]]) + 1), None)
        if whole is not None and _is_part(column, columns[index - 1]):
            parts[whole].append(index)
            ranks[whole], result.roles[index] = 0, Role.CLOCK_PART
        elif (rank := _clock_rank(column)) is not None:
            ranks[index], parts[index] = rank, []
        elif heading.key in SECONDS_IN and not heading.unit:
            parts[index] = []  # the hour may stand still while the minutes and seconds run
    if 0 in ranks.values():  # beside a clock by name, a "t" needs more evidence
        ranks = {
            index: rank
            for index, rank in ranks.items()
            if rank not in (2, 3) or _keeps_time_too(columns[index])
        }
    dates = [index for index, rank in ranks.items() if rank == 4]
    for index in sorted(ranks, key=ranks.__getitem__):
        first, result.roles[index] = columns[index].first, Role.KEEPS_TIME
        of_day = cells.is_time(first) and first.partition(":")[0].isdigit() and ":" in first
        date = min(dates, key=lambda date: abs(date - index)) if of_day and dates else None
        if ranks[index] < 4 or not result.clocks:
            doubtful = ranks[index] == 3 and not columns[index].heading.names_a_clock
            result.clocks.append(ClockColumn(index, doubtful, date, tuple(parts[index])))
    for clock in result.clocks:
        if clock.date is not None:
            result.roles[clock.date] = Role.CLOCK_PART


def _keeps_time_too(column: _Column) -> bool:
    heading = column.heading
    if heading.mentions_time or (time_heading(heading.text) and heading.time_unit):
        return True
    return len(column.cells) >= ROWS_FOR_EVIDENCE and column.share(column.steps > 0) >= 0.9


def _is_part(column: _Column, before: _Column) -> bool:
    """Whether this column holds what is left of the one before, as "nanosec" does of "sec"."""
    if not column.cells or not column.heading.words or column.heading.words[-1] not in SECONDS_IN:
        return False
    if cells.is_time(before.first):
        larger = 1.0 if re.search(r":\d\d:\d\d$", before.first) else 0.0
    else:
        larger = SECONDS_IN.get(before.heading.time_unit or "", 0.0) * before.whole
    unit = SECONDS_IN[column.heading.words[-1]]
    return unit < larger and bool(((column.values >= 0) & (column.values * unit < larger)).all())


def _role_by_values(column: _Column, clock: _Column | None) -> Role:
    """A column may count or keep time under any heading but that of a measurement."""
    heading = column.heading
    if heading.tag or len(column.cells) < 2:
        return Role.FEATURE
    if heading.key in _TIMEKEEPING and (not heading.unit or heading.time_unit):
        return Role.KEEPS_TIME
    first, second = (cells.likely_number(cell) or 0.0 for cell in column.cells[:2])
    if second < first:  # most features show at once that they are neither
        return Role.FEATURE
    if heading.mentions_time and (column.steps >= 0).all() and (column.steps.any() or first > 9e8):
        return Role.KEEPS_TIME
    if heading.unit or set(heading.words).intersection(_COORDINATES):
        return Role.FEATURE
    if column.counts:
        return Role.COUNTER if column.index == 0 else Role.COUNTS
    if len(column.cells) < ROWS_FOR_EVIDENCE or not (column.steps >= 0).all():
        return Role.FEATURE
    step = float(np.median(column.steps))
    even = step > 0 and column.share(np.abs(column.steps - step) < 0.2 * step) >= 0.9
    if unix_unit(first, step) or (even and column.index == 0):
        return Role.KEEPS_TIME
    if step and clock and len(clock.cells) == len(column.cells) and clock.steps.any():
        # The clock again, in the same unit or in one that is a power of 1000 from it.
        thousands = np.log10(np.ptp(column.values) / np.ptp(clock.values)) / 3
        ratio = 1000.0 ** np.round(thousands)
        if np.allclose(column.steps, clock.steps * ratio, rtol=0.02, atol=column.whole):
            return Role.KEEPS_TIME
    return Role.FEATURE


def _give_clocks_their_features(result: TrackRoles) -> None:
    features = result.columns(Role.FEATURE)
    starts = sorted(clock.index for clock in result.clocks)
    for place, clock in enumerate(result.clocks):
        stop = next((start for start in starts if start > clock.index), len(result.roles))
        own = tuple(index for index in features if clock.index < index < stop)
        result.clocks[place] = replace(clock, features=own)


def manifest_roles(table: Table, known_labels: Collection[str] = ()) -> list[Role]:
    """The roles of a manifest's columns. A column named as one of `known_labels` is a label."""
    known, seen = set(map(name_key, known_labels)), set()
    columns = [_Column(table, index) for index in range(table.width)]
    for heading in table.headings:
        if heading.key and heading.key in seen and heading.tag != "ignore":
            raise ContinuumError(f"{table.path} has two columns named {heading.name!r}")
        seen.add(heading.key if heading.tag != "ignore" else "")
    roles = [_manifest_role(table, column) for column in columns]
    _find_edges(table, columns, roles)
    for column in columns:
        names = {column.heading.key, name_key(column.heading.text)}
        free = roles[column.index] not in (Role.SETTING, Role.START, Role.END, Role.DURATION)
        if free and names & known and column.heading.tag not in ("group", "ignore"):
            roles[column.index] = Role.LABEL
    groups = [index for index, role in enumerate(roles) if role is Role.GROUP]
    for index in sorted(groups, key=lambda index: _group_rank(table.headings[index]) or 0)[1:]:
        roles[index] = Role.IGNORED
    return roles


def _manifest_role(table: Table, column: _Column) -> Role:
    heading = column.heading
    if heading.tag:
        return {"ignore": Role.IGNORED, "group": Role.GROUP}.get(heading.tag, Role.LABEL)
    if heading.key in SETTINGS:
        return Role.SETTING
    if not column.cells:
        return Role.EMPTY
    if not heading.text and column.index:  # pandas and R number the rows in the first
        raise ContinuumError(f"{table.path}: column {column.index + 1} has values but no heading")
    if _group_rank(heading) is not None:
        return Role.GROUP
    if heading.key in _NOTES or (heading.key == "confidence" and not heading.unit):
        return Role.IGNORED  # `predict --csv` writes a confidence beside each bout
    if heading.unit:
        return Role.LABEL
    counted = (*_BOOKKEEPING, "row", "line", "sample")
    if "count" not in heading.words and _names_a_counter(heading, counted):
        return Role.LABEL if heading.key in ("number", "num", "name") else Role.IGNORED
    first = not column.index and column.counts and (column.steps == 1).all()
    return Role.COUNTS if first or not heading.text else Role.LABEL


def counts_frames(heading: Heading) -> bool:
    """Whether a window's edge is given as a frame's number."""
    return not {"frame", "frames", "idx", "index"}.isdisjoint(
        (*heading.words, heading.unit.lower())
    )


def _find_edges(table: Table, columns: list[_Column], roles: list[Role]) -> None:
    found: dict[str, list[_Column]] = {edge: [] for edge in _EDGES}
    for column in columns:
        heading = column.heading
        words = [w for w in heading.words if w not in _AROUND_AN_EDGE and w not in SECONDS_IN]
        for edge, names in _EDGES.items():
            if len(words) != 1 or words[0] not in names or heading.tag:
                continue
            timed = heading.time_unit or ":" in heading.unit or counts_frames(heading)
            if heading.key in ("start", "end") or (
                not (column.holds_words or column.first.casefold() in cells.TRUTHS)
                and (timed or not heading.unit)
            ):
                found[edge].append(column)
    # An onset is a label where another column is the start, or where nothing ends it.
    for edge, word, has_partner in (
        ("start", "onset", found["end"] or found["duration"]),
        ("end", "offset", found["start"]),
    ):
        others = [column for column in found[edge] if word not in column.heading.words]
        found[edge] = others if others or not has_partner else found[edge]
    if found["start"] and found["end"]:
        for column in found["duration"]:
            if _is_the_difference(column, found["start"][0], found["end"][0]):
                roles[column.index] = Role.IGNORED
    if found["end"] or not found["start"]:
        found["duration"] = []
    for edge, candidates in found.items():
        in_time = [column for column in candidates if not counts_frames(column.heading)]
        for column in candidates:
            roles[column.index] = Role.IGNORED
        if not (candidates := in_time or candidates):
            continue
        heading = candidates[0].heading
        if len(candidates) > 1:
            titles = " and ".join(repr(column.heading.text) for column in candidates)
            raise ContinuumError(
                f"{table.path}: {titles} could each be the window's {edge}. Add [ignore] to the "
                "heading of one, or [number] to make it a label"
            )
        if heading.key == "length" and not heading.unit:
            raise ContinuumError(
                f"{table.path}: {heading.text!r} could be the window's length or a label. Write "
                "'length [s]' or 'length [number]'"
            )
        roles[candidates[0].index] = Role[edge.upper()]


def _is_the_difference(duration: _Column, start: _Column, end: _Column) -> bool:
    if not len(duration.cells) == len(start.cells) == len(end.cells):
        return False
    lengths = end.values - start.values
    return bool(np.isnan(lengths).any() or np.allclose(duration.values, lengths, 0.02, 0.05))
