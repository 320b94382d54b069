"""The recordings and labels that a caller gives `fit`, checked and brought to one format."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from continuum_mlx.data.batch import Timed
from continuum_mlx.data.frames import FrameFormat, as_frames, format_of_arrays
from continuum_mlx.data.labels import RULES, Label
from continuum_mlx.data.resample import fit_frames
from continuum_mlx.data.timestamps import as_numbers, checked_timestamps
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip
from continuum_mlx.footage.manifests.label_columns import MAX_CLASSES, named_rule, names_a_class
from continuum_mlx.footage.manifests.windows import format_of_clips
from continuum_mlx.footage.tables.headings import parse_heading
from continuum_mlx.video.footage import Footage

Given = tuple[Clip | np.ndarray, np.ndarray]


def read_recordings(recordings: Sequence[Any]) -> tuple[list[Given], FrameFormat]:
    """From `Clip`s, or pairs of frames and timestamps: such pairs, and their usual format."""
    pairs = []
    for number, recording in enumerate(recordings):
        try:
            pairs.append(_checked(recording))
        except ContinuumError as error:
            raise ContinuumError(f"recording {number}: {error}") from error
    if not pairs:
        raise ContinuumError("there are no recordings")
    kinds = {isinstance(frames, Clip) for frames, _ in pairs}
    if len(kinds) > 1:
        raise ContinuumError("the recordings must be all Clips or all arrays")
    sources = [frames for frames, _ in pairs]
    format = format_of_clips(sources) if True in kinds else format_of_arrays(sources)
    return pairs, format


def as_footage(pairs: Sequence[Given]) -> list[Footage]:
    def read(frames: Any, format: FrameFormat, indices: np.ndarray) -> Iterator[np.ndarray]:
        if isinstance(frames, Clip):
            return frames.for_model(format, indices)
        pictures = as_frames(frames, "it")
        return (fit_frames(pictures[index][None], format)[0] for index in indices)

    return [Footage(times, partial(read, frames)) for frames, times in pairs]


def in_format(pairs: Sequence[Given], format: FrameFormat) -> list[Timed]:
    fitted = [
        np.stack(list(f.for_model(format)))
        if isinstance(f, Clip)
        else fit_frames(as_frames(f, "it"), format)
        for f, _ in pairs
    ]
    if len({frames.dtype == np.uint8 for frames in fitted}) > 1:
        fitted = [f / np.float32(255) if f.dtype == np.uint8 else f for f in fitted]
    return [(frames, times) for frames, (_, times) in zip(fitted, pairs, strict=True)]


def _checked(recording: Any) -> tuple[Any, np.ndarray]:
    if isinstance(recording, Clip):
        recording = recording, recording.timestamps
    if not isinstance(recording, Sequence) or len(recording) != 2:
        raise ContinuumError("expected a Clip, or a pair of frames and timestamps")
    frames, times = recording[0], checked_timestamps(recording[1], None)
    if not isinstance(frames, Clip):
        as_frames(frames := as_numbers(frames, "frames"), "it")  # its shape still tells of points
    if len(frames) != len(times):
        raise ContinuumError(f"there are {len(frames)} frames but {len(times)} timestamps")
    if times[-1] == times[0]:
        raise ContinuumError("it needs at least 2 frames at different times")
    return frames, times


def read_labels(
    labels: Sequence[Mapping[str, Any]], lengths: Sequence[int] | None = None
) -> tuple[tuple[Label, ...], np.ndarray]:
    """The labels and their values, with a row for each recording or, given `lengths`, each frame.

    A key is a heading, as in a manifest. Words and booleans are classes. None, NaN and an empty
    word are missing.
    """
    if not all(isinstance(row, Mapping) for row in labels):
        raise ContinuumError("labels must be a list of dicts, such as {'speed [m/s]': 1.4}")
    keys = list(dict.fromkeys(key for row in labels for key in row))
    if not keys:
        raise ContinuumError("there are no labels")
    found = []
    for key in keys:
        values: list[Any] = []
        for number, row in enumerate(labels):
            shape, value = () if lengths is None else (lengths[number],), row.get(key)
            array = np.full(shape, None) if value is None else np.asarray(value, object)
            if array.shape != shape:
                wanted = f"an array of {shape[0]}, one for each frame" if shape else "one value"
                hint = "" if shape else ". For a label at each frame, pass task='timeline'"
                raise ContinuumError(f"recording {number}: {key!r} must be {wanted}{hint}")
            values += array.ravel().tolist()
        found.append(_label(str(key), values))
    if len({label.name for label, _ in found}) < len(found):
        raise ContinuumError(f"two of the labels have one name: {', '.join(map(str, keys))}")
    return tuple(label for label, _ in found), np.stack([column for _, column in found], axis=1)


def _label(key: str, values: list[Any]) -> tuple[Label, np.ndarray]:
    heading = parse_heading(key)
    known = {value for value in set(values) if value is not None and value == value != ""}
    whole = all(isinstance(value, int | np.integer) for value in known)
    words = [isinstance(value, str | bool | np.bool_) for value in known]
    coded = whole and not (heading.unit or heading.tag) and names_a_class(heading)
    if heading.tag == "class" or coded or (any(words) and not heading.tag):
        if any(words) and not all(words) and heading.tag != "class":
            raise ContinuumError(f"the label {key!r} mixes words and numbers")
        order = sorted(known, key=lambda value: (isinstance(value, str), value))
        if not 2 <= len(order) <= MAX_CLASSES:
            raise ContinuumError(f"{key!r} needs 2 to {MAX_CLASSES} classes, not {len(order)}")
        codes = {value: code for code, value in enumerate(order)}
        label = Label(heading.name, classes=tuple(map(str, order)))
        return label, np.array([codes.get(value, np.nan) for value in values], float)
    try:
        numbers = np.array([value if value in known else np.nan for value in values], float)
    except (ValueError, TypeError) as error:
        raise ContinuumError(f"the label {key!r} must be numbers: {error}") from error
    if (np.abs(numbers) > 1e30).any():
        raise ContinuumError(f"the label {key!r} has a value that is infinite or too large")
    rule = heading.tag if heading.tag in RULES else named_rule(heading) or "mean"
    if rule == "first" and heading.unit not in ("", "s"):
        raise ContinuumError(f"{key!r} is the time of a first event, so it must be in seconds")
    return Label(heading.name, heading.unit, rule=rule), numbers
