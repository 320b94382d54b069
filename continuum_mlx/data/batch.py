"""Clips of different lengths side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Clip = tuple[np.ndarray, np.ndarray]  # frames, timestamps


@dataclass(frozen=True)
class Batch:
    """A clip shorter than the longest is padded with its last frame, at that frame's time."""

    frames: np.ndarray  # (clips, length, ...), uint8 or float32
    times: np.ndarray  # (clips, length), float64 seconds from each clip's first frame
    lengths: np.ndarray  # (clips,)

    @staticmethod
    def of(clips: Sequence[Clip]) -> "Batch":
        lengths = np.array([len(times) for _, times in clips])
        kept = np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        frames = np.stack([clip[0][k] for clip, k in zip(clips, kept, strict=True)])
        times = np.stack([clip[1][k] for clip, k in zip(clips, kept, strict=True)])
        return Batch(frames, times - times[:, :1], lengths)

    @staticmethod
    def unpadded(frames: np.ndarray, times: np.ndarray) -> "Batch":
        return Batch(frames, times, np.full(len(times), times.shape[1]))

    def drop_frames(self, most: float, rng: np.random.Generator) -> "Batch":
        """Each clip loses inner frames at its own chance, which is uniform from 0 to `most`."""
        clips = []
        for frames, times, length in zip(self.frames, self.times, self.lengths, strict=True):
            keep = rng.random(length) >= rng.uniform(0, most)
            keep[[0, -1]] = True
            clips.append((frames[:length][keep], times[:length][keep]))
        return Batch.of(clips)

    def add_noise(self, most: float, rng: np.random.Generator) -> "Batch":
        """Half of the clips get Gaussian noise, each of its own strength from 0 to `most`."""
        frames = self.frames / np.float32(255 if self.frames.dtype == np.uint8 else 1)
        for clip in frames[::2]:
            clip += rng.uniform(0, most) * rng.standard_normal(clip.shape, np.float32)
        return Batch(frames, self.times, self.lengths)
