"""A manifest whose rows are bouts, as a label for each frame of whole recordings."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.labels import YES_OR_NO, Label
from continuum_mlx.data.resample import usual_interval
from continuum_mlx.data.timelines import Labelled
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.manifests.label_columns import class_index
from continuum_mlx.footage.manifests.manifest import ClipEntry, Manifest
from continuum_mlx.footage.manifests.windows import load_recordings
from continuum_mlx.footage.tables.headings import name_key

ALIKE = 0.8  # of the rows; if that many are equally long, they are windows and not bouts
OVERLAPPED = 0.5  # of a bout; less than that is a slip at its edge
SLIP = 0.25  # seconds, the same for annotations, whose tools end a bout that another excludes


def holds_bouts(manifest: Manifest) -> bool:
    """Whether its rows are of many lengths, and divide recordings among classes."""
    if manifest.between:
        return True
    is_class = [bool(label.classes) for label in manifest.labels]
    if not any(is_class) or any(label.rule != "mean" for label in manifest.labels):
        return False
    if any(row.end is None for row in manifest.rows):
        return False
    seconds = np.array([(row.end or 0) - (row.start or 0) for row in manifest.rows])
    if np.isclose(seconds, np.median(seconds), rtol=0.05).mean() >= ALIKE:
        return False
    return any(
        len(set(column[np.isfinite(column)])) > 1
        for rows in manifest.rows_by_file.values()
        for column in manifest.targets[rows].T[is_class]
    )


def timeline_labels(manifest: Manifest) -> tuple[Label, ...]:
    """A column whose classes overlap in time becomes a yes-or-no label for each class."""
    labels = []
    for column, label in enumerate(manifest.labels):
        if label.rule != "mean":
            raise ContinuumError(
                f"{manifest.path}: a timeline has a value at each moment, and {label.name!r} is "
                "one for a whole window. Add [mean] to its heading, or use --task clip"
            )
        if label.classes and _overlaps(manifest, column):
            idle = class_index(label, manifest.between or "")
            words = (word for index, word in enumerate(label.classes) if index != idle)
            labels += [Label(word, classes=YES_OR_NO, overlaps_in=label.name) for word in words]
        else:
            labels.append(label)
    if len({name_key(label.name) for label in labels}) < len(labels):
        raise ContinuumError(f"{manifest.path}: a behaviour has the name of a column. Rename one")
    if manifest.between and not any(label.classes for label in labels):
        raise ContinuumError(f"--between names a class, and {manifest.path} has only numbers")
    return tuple(labels)


def column_labels(labels: Sequence[Label], between: str | None) -> list[Label]:
    """The reverse of `timeline_labels`, with the yes-or-no labels too: a manifest has either."""
    words = defaultdict(list)
    for label in labels:
        if label.overlaps_in:
            words[label.overlaps_in].append(label.name)
    idle = [between] if between else []
    return [*labels, *(Label(name, classes=(*found, *idle)) for name, found in words.items())]


def _overlaps(manifest: Manifest, column: int) -> bool:
    idle = class_index(manifest.labels[column], manifest.between or "")
    for numbers in manifest.rows_by_file.values():
        values = manifest.targets[numbers, column]
        rows = [manifest.rows[n].indices for n in numbers]
        bouts = [(row, v) for row, v in zip(rows, values, strict=True) if v >= 0 and v != idle]
        lowest, highest = np.full((2, max(row.stop for row in rows)), np.nan)
        for row, value in bouts:
            part = slice(row.start, row.stop)
            lowest[part], highest[part] = (
                np.fmin(lowest[part], value),
                np.fmax(highest[part], value),
            )
        shared = np.append(0, (lowest < highest).cumsum())
        usual = usual_interval(manifest.timestamps[manifest.rows[numbers[0]].clip])
        slip = SLIP / usual if manifest.coded and usual else np.inf
        # Two neighbours may share the frame on their edge.
        if any(
            shared[r.stop] - shared[r.start] > max(2, min(slip, OVERLAPPED * len(r)))
            for r, _ in bouts
        ):
            return True
    return False


def labelled_recordings(
    manifest: Manifest, frames: FrameFormat | None, labels: Sequence[Label]
) -> dict[ClipEntry, Labelled]:
    """Where rows overlap, the one that starts later counts. With no format, frames are empty."""
    unread = {entry: (np.empty((len(t), 0)), t) for entry, t in manifest.timestamps.items()}
    recordings = load_recordings(manifest, frames) if frames else unread
    groups, found = {"": -1}, {}
    sources = [_source(manifest, label) for label in labels]
    idle = [value for _, value in sources]
    for entry, (pictures, times) in recordings.items():
        if times[-1] == times[0]:
            raise ContinuumError(f"{entry.path} needs at least 2 frames at different times")
        targets = np.full((len(times), len(labels)), np.nan if manifest.coded else idle, np.float32)
        found[entry] = Labelled(pictures, times, targets)
    for row in manifest.coded:
        found[row.clip].targets[row.indices.start : row.indices.stop] = idle
    for number in sorted(range(len(manifest.rows)), key=lambda n: manifest.rows[n].indices.start):
        row = manifest.rows[number]
        group = groups.setdefault(name_key(row.group), len(groups))
        recording = found[row.clip] = found[row.clip]._replace(group=group)
        first = min(row.indices.start, len(recording.times) - 1)
        span = recording.targets[first : max(row.indices.stop, first + 1)]
        for i, (label, (values, _)) in enumerate(zip(labels, sources, strict=True)):
            if np.isfinite(value := values[number]):
                span[:, i] = np.fmax(span[:, i], value) if label.overlaps_in else value
    return found


def _source(manifest: Manifest, label: Label) -> tuple[np.ndarray, float]:
    """A label's value in each row, and outside all rows."""
    columns = {
        each.name: (each, values)
        for each, values in zip(manifest.labels, manifest.targets.T, strict=True)
        if each.name not in manifest.missing_labels
    }
    if label.name in columns:
        values = columns[label.name][1]
    elif label.overlaps_in in columns:
        column, values = columns[label.overlaps_in]
        values = np.where(np.isnan(values), np.nan, values == class_index(column, label.name))
    else:
        return np.full(len(manifest.rows), np.nan), np.nan
    if not manifest.between:
        return values, np.nan
    return values, 0 if label.overlaps_in else class_index(label, manifest.between)
