"""Labelled stretches of video, from a manifest or from memory, and their summaries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from continuum_mlx.data.batch import Timed
from continuum_mlx.data.front_end import FrontEnd
from continuum_mlx.data.labels import Label
from continuum_mlx.data.summaries import summaries, weights_of
from continuum_mlx.training.read_out import Examples
from continuum_mlx.training.ridge import Fold, make_folds
from continuum_mlx.video.footage import Footage
from continuum_mlx.video.tracks import Tracker

SHORTENED = -1  # the view of a row's first part, which only calibrates the intervals
SHORTEST = 0.25  # of a row


class Segment(NamedTuple):
    """Frames that a front end runs over in one go, and the rows that lie in them."""

    recording: int
    frames: range
    rows: list[int]


class Seen(NamedTuple):
    """The examples, and for each its frames' times and the gauges of those that were looked at."""

    examples: Examples
    times: list[np.ndarray]
    gauges: list[Timed]


@dataclass(frozen=True)
class VideoRows:
    footage: Sequence[Footage]
    labels: tuple[Label, ...]
    # Each of these has an entry for each row.
    recordings: np.ndarray
    frames: Sequence[range]
    targets: np.ndarray
    groups: np.ndarray  # or -1
    apart: np.ndarray  # whether it only validates

    def times(self, row: int) -> np.ndarray:
        frames = self.frames[row]
        return self.footage[self.recordings[row]].times[frames.start : frames.stop]

    @cached_property
    def spans(self) -> np.ndarray:
        return np.array([self.times(row)[[0, -1]] for row in range(len(self.frames))])

    def folds(self, column: int) -> list[Fold]:
        if self.apart.any():
            return [(~self.apart, self.apart)]
        classes = self.targets[:, column] if self.labels[column].classes else None
        return make_folds(self.recordings, self.spans, self.groups, classes)

    def segments(self) -> list[Segment]:
        """Rows that overlap share one. Neighbours do not, so that neither sees the other."""
        found: list[Segment] = []
        for row in np.lexsort((self.spans[:, 0], self.recordings)).tolist():
            number, frames = int(self.recordings[row]), self.frames[row]
            if found and found[-1].recording == number and frames.start < found[-1].frames.stop - 1:
                _, before, rows = found.pop()
                rows.append(row)
                found.append(
                    Segment(number, range(before.start, max(before.stop, frames.stop)), rows)
                )
            else:
                found.append(Segment(number, frames, [row]))
        return found

    def tracks(self, tracker: Tracker, segments: Sequence[Segment]) -> Iterator[list[Timed]]:
        total = sum(len(segment.frames) for segment in segments)
        with tqdm(total=total, desc="looking", unit=" frames", disable=None, leave=False) as bar:
            for number, frames, _ in segments:
                yield tracker(self.footage[number], frames)
                bar.update(len(frames))

    def seen(
        self, front: FrontEnd, segments: Sequence[Segment], tracks: Iterable[list[Timed]]
    ) -> Seen:
        found, places, times, gauges = defaultdict(list), [], [], []
        rng, has_numbers = np.random.default_rng(0), not all(x.classes for x in self.labels)
        for segment, views in zip(segments, tracks, strict=True):
            for row in segment.rows:
                start, end = self.spans[row]
                ends = [(view, end) for view in range(len(views))]
                ends += [
                    (SHORTENED, start + rng.uniform(SHORTEST, 1) * (end - start))
                ] * has_numbers
                for view, until in ends:
                    vectors, stamps = views[max(view, 0)]
                    part = slice(stamps.searchsorted(start), stamps.searchsorted(until) + 1)
                    vectors, stamps = vectors[part], stamps[part]
                    if not (weights := weights_of(front, vectors, stamps, start, until)).any():
                        continue
                    for name, summary in summaries(front, vectors, weights).items():
                        found[name].append(summary)
                    own = self.times(row)
                    places.append((row, view))
                    times.append(stamps if view > 0 and len(stamps) > 1 else own[own <= until])
                    gauges.append((vectors[:, : front.parts["scene"].stop].astype("f"), stamps))
        rows, numbers = np.reshape(places, (-1, 2)).T.astype(int)
        stacked = {name: np.stack(found.pop(name)) for name in list(found)}
        return Seen(
            Examples(stacked, rows, numbers, ~self.apart[rows] & (numbers >= 0)), times, gauges
        )
