"""Clips of different lengths side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Timed = tuple[np.ndarray, np.ndarray]  # frames, and their timestamps


@dataclass(frozen=True)
class Batch:
    """A clip shorter than the longest is padded with its last frame, at that frame's time."""

    frames: np.ndarray  # (clips, length, ...), uint8 or float
    times: np.ndarray  # (clips, length), float64 seconds from each clip's first frame
    lengths: np.ndarray  # (clips,)

    @staticmethod
    def of(clips: Sequence[Timed]) -> "Batch":
        lengths = np.array([len(times) for _, times in clips])
        kept = np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        first, dtype = clips[0][0], np.result_type(*{frames.dtype for frames, _ in clips})
        frames = np.empty((*kept.shape, *first.shape[1:]), dtype)
        for row, (own, _), length in zip(frames, clips, lengths, strict=True):
            row[:length], row[length:] = own[:length], own[length - 1]
        times = np.stack([clip[1][k] for clip, k in zip(clips, kept, strict=True)])
        return Batch(frames, times - times[:, :1], lengths)

    @staticmethod
    def unpadded(frames: np.ndarray, times: np.ndarray) -> "Batch":
        return Batch(frames, times, np.full(len(times), times.shape[1]))

    @property
    def last_frame(self) -> np.ndarray:
        return self.lengths[:, None] - 1

    @property
    def every_frame(self) -> np.ndarray:
        return np.indices(self.times.shape)[1]

    def clips(self) -> list[Timed]:
        rows = zip(self.frames, self.times, self.lengths, strict=True)
        return [(frames[:length], times[:length]) for frames, times, length in rows]

    def of_clips(self, rows: np.ndarray | slice) -> "Batch":
        return Batch(self.frames[rows], self.times[rows], self.lengths[rows])

    def padded(self, length: int) -> "Batch":
        kept = np.arange(length).clip(max=self.times.shape[1] - 1)
        return Batch(self.frames[:, kept], self.times[:, kept], self.lengths)

    def drop_frames(
        self, most: float, rng: np.random.Generator, least: float = 0
    ) -> tuple["Batch", np.ndarray]:
        """Each clip loses inner frames at its own chance, which is uniform from `least` to `most`.

        Also gives the former index of each frame, (clips, length), which is -1 for padding.
        """
        kept = np.full(self.times.shape, -1)
        for row, length in zip(kept, self.lengths, strict=True):
            keep = rng.random(length) >= rng.uniform(least, most)
            keep[[0, -1]] = True
            row[: keep.sum()] = np.flatnonzero(keep)
        lengths = (kept >= 0).sum(axis=1)
        kept = kept[:, : lengths.max()]
        index = np.arange(len(kept))[:, None], np.maximum.accumulate(kept, axis=1)
        return Batch(self.frames[index], self.times[index], lengths), kept

    def add_noise(self, most: float, rng: np.random.Generator) -> "Batch":
        """Half of the clips get Gaussian noise, each of its own strength from 0 to `most`."""
        frames = self.frames / np.float32(255 if self.frames.dtype == np.uint8 else 1)
        for clip in frames[::2]:
            clip += rng.uniform(0, most) * rng.standard_normal(clip.shape, np.float32)
        return Batch(frames, self.times, self.lengths)
