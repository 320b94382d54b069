"""A CSV of clips, windows and labels, checked as a whole before anything is trained on it."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.labels import YES_OR_NO, Label
from continuum_mlx.data.points import Points
from continuum_mlx.data.resample import HALF_A_MILLISECOND, usual_interval
from continuum_mlx.data.split import split_rows
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip, read_clip
from continuum_mlx.footage.fitting import joint_format
from continuum_mlx.footage.manifests.annotations import BEHAVIOUR, NOTHING, bouts_on_clock
from continuum_mlx.footage.manifests.boris_exports import Event, Export
from continuum_mlx.footage.manifests.label_columns import LabelColumn, infer_label, match_label
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.headings import name_key, parse_heading
from continuum_mlx.footage.tables.roles import SETTINGS, Role, counts_frames, manifest_roles
from continuum_mlx.footage.tables.stamps import pair_unit
from continuum_mlx.footage.tables.table import Table, read_head, read_table, with_units
from continuum_mlx.footage.tables.units import check_time_unit

MAX_ROWS = 2_000_000
MAX_LISTED_ROWS = 12
KEPT_BYTES = 2**30  # of tracks that stay in memory, so that each is parsed once
EDGES = (Role.START, Role.END, Role.DURATION)


@dataclass(frozen=True)
class ClipEntry:
    """A clip as a manifest names it."""

    path: Path
    timestamps: Path | None
    fps: float | None
    time_unit: str | None
    time_scale: float | None
    kept: Clip | None = field(default=None, compare=False, repr=False)

    def open(self) -> Clip:
        if self.kept is not None:
            return self.kept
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
    start: float | None = None  # as written, in seconds
    end: float | None = None
    group: str = ""

    @property
    def span(self) -> tuple[float, float]:
        """The times of its first and last frames, or its edges where it has no frame."""
        if len(self.timestamps):
            return self.timestamps[0], self.timestamps[-1]
        return self.start or 0.0, self.end or self.start or 0.0


@dataclass(frozen=True, eq=False)
class Manifest:
    path: Path
    labels: tuple[Label, ...]
    targets: np.ndarray  # (rows, labels): a number, a class's index, or NaN for an empty cell
    rows: tuple[Row, ...]
    feature_names: tuple[str, ...] = ()  # the columns of its tracks, if its clips are tracks
    feature_units: tuple[str, ...] = ()
    roles: tuple[tuple[str, str], ...] = ()  # each column's heading, and how it was taken
    missing_labels: tuple[str, ...] = ()  # a run's labels that it has no column for
    points: Points = ()
    between: str | None = None  # the class of the time outside its rows
    # With annotations: the stretches that were coded. `rows` has these, and then their bouts.
    coded: tuple[Row, ...] = ()
    timestamps: dict[ClipEntry, np.ndarray] = field(default_factory=dict)  # of whole clips

    @cached_property
    def rows_by_file(self) -> dict[Path, list[int]]:
        numbers = defaultdict(list)
        for number, row in enumerate(self.rows):
            numbers[row.clip.path].append(number)
        return numbers

    def check_windows(self) -> None:
        """Refuse rows that are too short to be clips of their own, as a bout may be."""
        if self.coded:
            raise ContinuumError(
                f"{self.path} names annotations, which are bouts, so it needs a timeline. Leave "
                "out --task and --arm when you train"
            )
        problem = "the window needs at least 2 frames at different times"
        short = (row for row in self.rows if len(row.indices) < 2 or row.span[0] == row.span[1])
        _refuse_rows(self.path, {row.line: [problem] for row in short})

    def split(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the training rows and of the validation rows."""
        files = {path: number for number, path in enumerate(self.rows_by_file)}
        groups = {"": -1}
        numbers = [groups.setdefault(name_key(row.group), len(groups)) for row in self.rows]
        return split_rows(
            np.array([files[row.clip.path] for row in self.rows]),
            np.array([row.span for row in self.rows]),
            np.array(numbers),
            self.targets[:, [bool(label.classes) for label in self.labels]],
        )


def is_manifest(path: Path) -> bool:
    """Whether this text table has a column named "clip" that holds no numbers."""
    table = read_head(path, _names_the_clips)
    columns = (table.column(i) for i, text in enumerate(table.header) if _names_the_clips(text))
    return any(not all(map(cells.is_value, column)) for column in columns)


def read_manifest(
    path: str | Path, labels: Sequence[Label] | None = None, between: str | None = None
) -> Manifest:
    """Read a manifest and open each of its clips. One error tells of all bad rows.

    With `labels`, a trained run's, the targets follow those: a label with no column is NaN
    throughout, and other columns are ignored. `between` is one more class of each class label or,
    where there are annotations, of their label.
    """
    path = Path(path)
    table = read_table(path, _names_the_clips)
    if not any(map(_names_the_clips, table.header)):
        raise ContinuumError(f"{path} is not a manifest: it has no column named 'clip'")
    clips = next(index for index, text in enumerate(table.header) if _names_the_clips(text))
    if table.rows and not any(map(cells.is_filled, table.rows[0])):  # dashes for "no unit"
        table = replace(table, lines=table.lines[1:], rows=table.rows[1:])
    elif table.rows and not cells.is_filled(table.rows[0][clips].strip("[]()")):
        table = with_units(table)
    if not 0 < len(table.rows) <= MAX_ROWS:
        raise ContinuumError(f"{path} needs 1 to {MAX_ROWS:,} rows under its header")
    roles = manifest_roles(table, [label.name for label in labels or ()])
    problems: defaultdict[int, list[str]] = defaultdict(list)

    def complain(row: int, problem: str) -> None:
        problems[table.lines[row]].append(problem)

    reader, rows, durations = _RowReader(table, roles), [], np.full(len(table.rows), np.nan)
    for row in range(len(table.rows)):
        try:
            rows.append(reader.read(row))
            durations[row] = rows[-1].span[1] - rows[-1].span[0]
        except ContinuumError as error:
            complain(row, str(error))
    columns = _label_columns(table, roles, labels, durations, None if reader.coded else between)
    if not reader.coded and all(column.index is None for column in columns):
        raise ContinuumError(_without_labels(table, roles, labels))
    targets = np.array([c.targets(table, complain) for c in columns]).reshape(-1, len(durations)).T
    _refuse_rows(path, problems)
    manifest = Manifest(
        path,
        tuple(column.label for column in columns),
        targets,
        tuple(rows),
        reader.format.feature_names,
        reader.format.feature_units,
        _describe(table, roles, columns, targets),
        tuple(column.label.name for column in columns if column.index is None),
        points=reader.format.points,
        between=between,
        timestamps=reader.timestamps,
    )
    return _with_bouts(manifest, reader.bouts, labels is None) if reader.coded else manifest


def _with_bouts(manifest: Manifest, bouts: list[tuple[Row, Event]], training: bool) -> Manifest:
    """Add a row for each annotated bout, and the label that they give."""
    path, between, labels = manifest.path, manifest.between or NOTHING, list(manifest.labels)
    words = [[event.behaviour] for _, event in bouts]
    table = Table(path, [], [f"{BEHAVIOUR} [class]"], [row.line for row, _ in bouts], words, ",")
    if not bouts:
        raise ContinuumError(f"{path}: its annotations hold no bout within its clips")
    if training:
        if BEHAVIOUR in (name_key(label.name) for label in labels):
            raise ContinuumError(f"{path} has annotations, so rename its column {BEHAVIOUR!r}")
        labels.append(infer_label(table, 0, np.empty(0), between).label)
    place = len(labels) - 1 if training else _annotated_label(manifest)

    def refuse(row: int, problem: str) -> None:
        raise ContinuumError(f"{bouts[row][1].where}: {problem}")

    targets = np.full((len(manifest.rows) + len(bouts), len(labels)), np.nan)
    targets[: len(manifest.rows), : len(manifest.labels)] = manifest.targets
    column = LabelColumn(labels[place], 0)
    targets[len(manifest.rows) :, place] = found = column.targets(table, refuse)
    role = f"{len(bouts):,} bouts, as {column.describe(table, found)}"
    return replace(
        manifest,
        labels=tuple(labels),
        targets=targets,
        rows=(*manifest.rows, *(row for row, _ in bouts)),
        roles=tuple((h, role if name_key(h) == "annotations" else r) for h, r in manifest.roles),
        missing_labels=tuple(n for n in manifest.missing_labels if n != column.label.name),
        between=between,
        coded=manifest.rows,
    )


def _annotated_label(manifest: Manifest) -> int:
    """Which of a run's labels the annotations give, though it may have another name."""
    places = [
        place
        for place, label in enumerate(manifest.labels)
        if label.name in manifest.missing_labels and label.classes not in ((), YES_OR_NO)
    ]
    places = [p for p in places if name_key(manifest.labels[p].name) == BEHAVIOUR] or places
    if len(places) != 1:
        raise ContinuumError(
            f"{manifest.path} names annotations, but the model has no label {BEHAVIOUR!r}, nor "
            "one other label whose classes they could be"
        )
    return places[0]


def _names_the_clips(heading: str) -> bool:
    return parse_heading(heading).key == "clip"


def _refuse_rows(path: Path, problems: dict[int, list[str]]) -> None:
    if not problems:
        return
    lines = sorted(problems)
    listing = [f"line {line}: {'; '.join(problems[line])}" for line in lines[:MAX_LISTED_ROWS]]
    if len(lines) > len(listing):
        listing.append(f"and {len(lines) - len(listing):,} more")
    count = f"{len(lines):,} bad row{'s' * (len(lines) > 1)}"
    raise ContinuumError("\n  ".join([f"{path} has {count}:", *listing]))


def _label_columns(
    table: Table,
    roles: list[Role],
    known: Sequence[Label] | None,
    durations: np.ndarray,
    between: str | None,
) -> list[LabelColumn]:
    indices = [index for index, role in enumerate(roles) if role is Role.LABEL]
    if known is not None:
        return [match_label(table, indices, label) for label in known]
    filled = [index for index in indices if any(map(cells.is_filled, table.column(index)))]
    return [infer_label(table, index, durations, between) for index in filled]


def _without_labels(table: Table, roles: list[Role], known: Sequence[Label] | None) -> str:
    if known is not None:
        headings = ", ".join(label.heading for label in known)
        return f"{table.path} has none of the model's labels: {headings}"
    advice = "Add a column such as 'speed [px/s]' and fill it in"
    for role in (Role.GROUP, Role.DURATION, Role.IGNORED):
        if role in roles:
            advice += (
                f". If {table.title(roles.index(role))!r} is one, add [class] or [number] to it"
            )
            break
    return f"{table.path} has no labels. {advice}"


def _describe(
    table: Table, roles: list[Role], columns: list[LabelColumn], targets: np.ndarray
) -> tuple[tuple[str, str], ...]:
    uses = {index: str(role) for index, role in enumerate(roles)}
    for index, (role, heading) in enumerate(zip(roles, table.headings, strict=True)):
        if role is Role.LABEL:
            filled = any(map(cells.is_filled, table.column(index)))
            uses[index] = "ignored, as the model has no such label" if filled else str(Role.EMPTY)
        elif role is Role.SETTING and heading.key == "clip":
            uses[index] = "the clip"
        elif role is Role.GROUP:
            uses[index] += ", whose rows stay on one side of the validation split"
        elif role in EDGES and counts_frames(heading):
            uses[index] += ", in frames" + " from 0" * (role is not Role.DURATION)
        elif not heading.text and role is Role.EMPTY:
            del uses[index]
    for column, values in zip(columns, targets.T, strict=True):
        if column.index is not None:
            uses[column.index] = column.describe(table, values)
    return tuple((table.title(index), use) for index, use in uses.items())


class _ClipFacts:
    """What the rows need of a clip, so that its file can be closed."""

    def __init__(self, entry: ClipEntry, clip: Clip) -> None:
        self.entry = entry
        self.times, self.frame_shape = clip.timestamps, clip.frame_shape
        self.times.flags.writeable = False
        self.cut_short = clip.cut_short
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
    def __init__(self, table: Table, roles: list[Role]) -> None:
        self._table = table
        self._columns: dict[str, int] = {
            table.headings[index].key if role is Role.SETTING else role: index
            for index, role in enumerate(roles)
            if role in (Role.SETTING, Role.GROUP, *EDGES)
        }
        edges = {role: table.headings[self._columns[role]] for role in EDGES if role in roles}
        self._in_frames = {role for role, heading in edges.items() if counts_frames(heading)}
        # The seconds in a plain number, and in the last part of one such as 1:30.
        self._units = {
            role: (
                check_time_unit(
                    heading.time_unit or (":" not in heading.unit and heading.unit) or "s"
                ),
                pair_unit(heading.unit) or 1.0,
            )
            for role, heading in edges.items()
            if role not in self._in_frames
        }
        self._clips: dict[ClipEntry, _ClipFacts | str] = {}
        self._paths: dict[str, Path] = {}
        self._first: _ClipFacts | None = None
        self._latest: tuple[ClipEntry, Clip] | None = None
        self._room, self._export = KEPT_BYTES, cache(Export)
        self.format = FrameFormat(())  # what its tracks have shown so far
        self.timestamps: dict[ClipEntry, np.ndarray] = {}
        self.bouts: list[tuple[Row, Event]] = []
        annotations = self._columns.get("annotations")
        self.coded = annotations is not None and any(table.column(annotations))

    def read(self, row: int) -> Row:
        if surplus := self._table.surplus(self._table.rows[row]):
            raise ContinuumError(f"it {surplus}")
        text: dict[str, str] = dict.fromkeys((*SETTINGS, *EDGES, Role.GROUP), "")
        for name, column in self._columns.items():
            cell = self._table.rows[row][column]
            text[name] = cell if name in ("clip", Role.GROUP) or cells.is_filled(cell) else ""
        if not text["clip"]:
            raise ContinuumError("it names no clip")
        edges = {role: self._edge(role, text[role]) for role in EDGES if text[role]}
        entry = ClipEntry(
            self._path(text["clip"]),
            self._path(text["timestamps"]) if text["timestamps"] else None,
            self._number("fps", text["fps"]) if text["fps"] else None,
            text["time_unit"] or None,
            self._number("time_scale", text["time_scale"]) if text["time_scale"] else None,
        )
        clip = self._facts(entry)
        start, end = self._seconds(entry, clip, edges)
        window = _window(clip, start or 0.0, end)
        times = clip.times[window.start : window.stop]
        line = self._table.lines[row]
        found = Row(line, clip.entry, clip.frame_shape, window, times, start, end, text[Role.GROUP])
        if self.coded:
            self._read_bouts(found, clip, text["annotations"])
        return found

    def _read_bouts(self, row: Row, facts: _ClipFacts, cell: str) -> None:
        if not cell:
            raise ContinuumError("it names no annotations, though other rows do")
        files = [path for path in (row.clip.path, row.clip.timestamps) if path]
        observation = self._export(self._path(cell)).observation(files)
        clip = self._latest[1] if self._latest and self._latest[0] == row.clip else row.clip.open()
        for bout in bouts_on_clock(observation, clip, in_part=row.end is not None):
            own = _window(facts, bout.start, bout.end)
            first, stop = max(own.start, row.indices.start), min(own.stop, row.indices.stop)
            if first < stop:
                part = replace(row, indices=range(first, stop), timestamps=facts.times[first:stop])
                self.bouts.append((replace(part, start=bout.start, end=bout.end), bout))

    def _path(self, cell: str) -> Path:
        if any(ord(character) < 32 for character in cell):
            raise ContinuumError(f"{cell[:60]!r} is not a file name")
        if cell not in self._paths:
            # One spelling per file, so that a split never takes one clip for two.
            name = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 (never raises)
            self._paths[cell] = Path(os.path.realpath(self._table.path.parent / name))
        return self._paths[cell]

    def _number(self, name: str, cell: str) -> float:
        value = self._table.number(cell)
        if value is None or abs(value) > 1e30:
            raise ContinuumError(f"{name}: {cell[:60]!r} is not a number")
        return value

    def _edge(self, role: Role, cell: str) -> float:
        """Seconds, or frames where the heading says so."""
        if role in self._in_frames:
            return self._number(role.name.lower(), cell)
        unit, last_part = self._units[role]
        if (clock := cells.parse_clock(cell)) is not None:
            return clock * (last_part if cell.count(":") == 1 else 1.0)
        return round(self._number(role.name.lower(), cell) * unit, 12)

    def _seconds(
        self, entry: ClipEntry, clip: _ClipFacts, edges: dict[Role, float]
    ) -> tuple[float | None, float | None]:
        """The window's start and end."""
        if Role.DURATION in edges:
            in_frames = Role.DURATION in self._in_frames
            if in_frames != (Role.START in self._in_frames):
                raise ContinuumError("give the start and the duration both in frames or in time")
            edges[Role.END] = edges.get(Role.START, 0.0) + edges[Role.DURATION] - in_frames
        for role in edges.keys() & {Role.START, Role.END}:
            written = role if role in self._columns else Role.DURATION
            if written in self._in_frames:
                edges[role] = _frame_time(entry, clip, edges[role])
        return edges.get(Role.START), edges.get(Role.END)

    def _facts(self, entry: ClipEntry) -> _ClipFacts:
        if entry not in self._clips:
            try:
                self._clips[entry] = self._open(entry)
            except (ContinuumError, OSError) as error:
                # In a manifest, the command line's options are columns.
                self._clips[entry] = _OPTION.sub(_as_column, str(error))
        if isinstance(clip := self._clips[entry], str):
            raise ContinuumError(clip)
        return clip

    def _open(self, entry: ClipEntry) -> _ClipFacts:
        clip = entry.open()
        if clip.in_memory and (size := clip.vectors(copy=False).nbytes) <= self._room:
            entry, self._room = replace(entry, kept=clip), self._room - size
        facts, self._latest = _ClipFacts(entry, clip), (entry, clip)
        self.timestamps[entry] = facts.times
        first = self._first = self._first or facts
        self.format = joint_format(self.format, clip)
        if facts.kind != first.kind:
            raise ContinuumError(f"its clip holds {facts.kind}, but the first holds {first.kind}")
        return facts


_OPTION = re.compile(r"(?<= )--(fps|timestamps|time-unit|time-scale)\b")


def _as_column(option: re.Match[str]) -> str:
    return f"the column '{option[1].replace('-', '_')}'"


def _frame_time(entry: ClipEntry, clip: _ClipFacts, number: float) -> float:
    """The time of the frame with this number. One past the last frame counts as the last."""
    if entry.fps:  # a track may leave frames out
        return number / entry.fps * (entry.time_scale or 1.0)
    if not number.is_integer() or not 0 <= number <= len(clip.times):
        raise ContinuumError(f"its clip has the frames 0 to {len(clip.times) - 1}, not {number:g}")
    return float(clip.times[min(int(number), len(clip.times) - 1)])


def _window(clip: _ClipFacts, start: float, end: float | None) -> range:
    """The frames with start <= t <= end."""
    last = float(clip.times[-1])
    if start < 0:
        raise ContinuumError(f"start is {start:g} s, but times count from the clip's first frame")
    if end is not None and end < start:
        raise ContinuumError(f"end ({end:g} s) is not after start ({start:g} s)")
    if clip.cut_short and (end is None or end > last + clip.rounding):
        raise ContinuumError(f"its clip is truncated; give an end of {last:.3f} s or less")
    if max(start, end or 0) > clip.latest_end:
        raise ContinuumError(f"the window runs past the clip's last frame, at {last:.3f} s")
    first = int(clip.times.searchsorted(start - clip.rounding))
    stop = int(clip.times.searchsorted((last if end is None else end) + clip.rounding, "right"))
    return range(first, stop)
