"""Whole recordings with labels over time, as data to train a timeline on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from continuum_mlx.data.dataset import Dataset
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.labels import Label
from continuum_mlx.data.paths import squeezed
from continuum_mlx.data.resample import usual_interval
from continuum_mlx.data.scales import DataScales, measure_scales
from continuum_mlx.data.split import split_rows
from continuum_mlx.data.thinning import Thinning
from continuum_mlx.errors import ContinuumError

TICKS_IN_A_BOUT = 6  # of the class whose bouts are the shortest
LONGEST_TICK = 32  # intervals
BOUTS_IN_A_STRETCH = 4  # of the class whose bouts are the longest
STRETCH = (96, 192)  # the fewest and the most ticks that are trained on at once
SHORTEST_STRETCH = 16  # where the recordings are shorter than that
PIECES_TO_MEASURE, FRAMES_TO_MEASURE = 256, 256


class Labelled(NamedTuple):
    frames: np.ndarray
    times: np.ndarray
    targets: np.ndarray  # (length, labels), with NaN where a frame has no value
    group: int = -1


class Piece(NamedTuple):
    """Labelled frames of one recording, over which no class changes."""

    recording: int
    start: int
    stop: int


def runs_of(values: np.ndarray, breaks: np.ndarray | bool = False) -> np.ndarray:
    """(runs, 2): the start and stop of each stretch over which the rows of `values` stay the same.

    `breaks` is true between two rows that belong to different runs all the same.
    """
    rows = np.nan_to_num(values.reshape(len(values), -1), nan=-1)
    edges = np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1) | breaks) + 1
    return np.stack([np.append(0, edges), np.append(edges, len(rows))], axis=1)


class TimelineDataset(Dataset):
    """`validation` are recordings that only validate. Without them, some of the others do."""

    def __init__(
        self,
        recordings: Sequence[Labelled],
        frames: FrameFormat,
        labels: tuple[Label, ...],
        fingerprints: dict[str, str],
        fps: float | None = None,
        validation: Sequence[Labelled] = (),
    ) -> None:
        self.frames, self.fingerprints = frames, fingerprints
        self.labels = tuple(replace(label, rule="latest") for label in labels)
        self.recordings = [*recordings, *validation]
        self.is_class = np.array([bool(label.classes) for label in labels])
        if fps:
            self._thin(fps)
        own = self.recordings[: len(recordings)]
        self.interval = float(np.median([usual_interval(each.times) for each in own]))
        usual = [
            s for i, label in enumerate(labels) for s in _time_scales(own, i, label, self.interval)
        ]
        self.shortest = min(usual)
        self.tick = np.clip(self.shortest / TICKS_IN_A_BOUT / self.interval, 1, LONGEST_TICK).item()
        self.places = [squeezed(each.times, self.tick * self.interval) for each in self.recordings]
        lengths = [places[-1] for places in self.places[: len(own)]]
        wanted = np.clip(BOUTS_IN_A_STRETCH * max(usual) / self.tick / self.interval, *STRETCH)
        self.stretch = int(np.clip(np.quantile(lengths, 0.75), SHORTEST_STRETCH, wanted))

        pieces = [piece for number in range(len(self.recordings)) for piece in self._pieces(number)]
        self.usable = [piece for piece in pieces if piece.recording < len(own)]
        self.train, self.held = self.usable, pieces[len(self.usable) :]
        self.validates_apart = bool(validation)
        if not validation:
            self.train, self.held = ([pieces[i] for i in side] for side in self._split(pieces))

    def _thin(self, fps: float) -> None:
        thinning, rng = Thinning([each.times for each in self.recordings]), np.random.default_rng(0)
        capture = thinning.captures([fps])[0]
        for number, (frames, times, targets, group) in enumerate(self.recordings):
            kept = thinning.kept(number, capture, rng)
            self.recordings[number] = Labelled(frames[kept], times[kept], targets[kept], group)

    def _pieces(self, number: int) -> Iterator[Piece]:
        """A long bout is cut up, so that a part of it can validate."""
        targets = self.recordings[number].targets
        labelled = np.isfinite(targets).any(axis=1)
        cuts = np.diff(self.places[number] // (self.stretch / 2)) > 0
        for start, stop in runs_of(np.c_[targets[:, self.is_class], labelled], cuts).tolist():
            if labelled[start]:
                yield Piece(number, start, stop)

    def classes_of(self, pieces: Sequence[Piece]) -> np.ndarray:
        return np.array(
            [self.recordings[n].targets[start, self.is_class] for n, start, _ in pieces]
        )

    def _split(self, pieces: list[Piece]) -> tuple[np.ndarray, np.ndarray]:
        numbers = np.array([piece.recording for piece in pieces])
        spans = np.array([self.recordings[n].times[[start, stop - 1]] for n, start, stop in pieces])
        groups = np.array([each.group for each in self.recordings])[numbers]
        return split_rows(numbers, spans, groups, self.classes_of(pieces))

    def model_options(self) -> dict[str, float]:
        return {"tick": self.tick}

    def scales(self) -> DataScales:
        rng, clips = np.random.default_rng(0), []
        chances = np.array([stop - start for _, start, stop in self.train], float)
        for index in rng.choice(len(self.train), PIECES_TO_MEASURE, p=chances / chances.sum()):
            number, start, stop = self.train[index]
            frames, times = self.recordings[number][:2]
            size = FRAMES_TO_MEASURE if frames.ndim == 2 else FRAMES_TO_MEASURE // 16
            first = max(0, min(rng.integers(start, stop), len(times) - size))
            count = len(times[first : first + size])
            clips.append((frames[first : first + size], np.arange(count) * self.interval))
        targets = np.concatenate([self.recordings[n].targets[a:b] for n, a, b in self.train])
        scales = measure_scales(clips, self.labels, targets)
        seconds = self.stretch * self.tick * self.interval
        return replace(scales, interval=self.interval, duration=seconds, longest=seconds)


def _time_scales(
    recordings: Sequence[Labelled], column: int, label: Label, interval: float
) -> list[float]:
    """Seconds: the median bout of each class, or how long a number takes to change."""
    values = [each.targets[:, column] for each in recordings]
    known = np.concatenate([each[np.isfinite(each)] for each in values])
    if not known.size:
        raise ContinuumError(f"no training frame has a value for {label.name!r}")
    if not label.classes:
        spread = np.abs(known - np.median(known)).mean()
        for lag in 2 ** np.arange(8):
            changes = np.concatenate([np.abs(each[lag:] - each[:-lag]) for each in values])
            if not np.isfinite(changes).any() or np.nanmean(changes) > spread / 2:
                break
        return [float(lag * interval)]
    classes, seconds = [], []
    for each, recording in zip(values, recordings, strict=True):
        start, stop = runs_of(each).T
        classes.append(each[start])
        seconds.append(recording.times[stop - 1] - recording.times[start] + interval)
    kinds, lengths = np.concatenate(classes), np.concatenate(seconds)
    return [float(np.median(lengths[kinds == kind])) for kind in np.unique(known)]
