"""Splits a manifest's rows into those that train and those that validate."""

import numpy as np

from continuum_mlx.footage.manifests.cache import digest
from continuum_mlx.footage.manifests.manifest import Manifest

FRACTION = 0.15  # of the rows
CLIPS_FOR_A_SPLIT_BY_CLIP = 5


def split_rows(manifest: Manifest) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the training rows and of the validation rows, which share no frame.

    Whole clips are held out where there are enough, and otherwise blocks of time. Rows that
    overlap a held-out block are in neither set. Where no split is possible, such as for a single
    row, every row trains and the validation set is empty.
    """
    clips = [np.array(numbers) for numbers in manifest.rows_by_file.values()]
    every_row = np.arange(len(manifest.rows))
    by_clip = _hold_out_clips(clips, FRACTION * len(every_row))
    fair = FRACTION / 2 <= len(by_clip) / len(every_row) <= FRACTION * 2
    if len(clips) < CLIPS_FOR_A_SPLIT_BY_CLIP or not fair:
        splits = [_hold_out_blocks(manifest, numbers) for numbers in clips]
        train, validation = (np.sort(np.concatenate(side)) for side in zip(*splits, strict=True))
        if validation.size:
            return train, validation
    return np.setdiff1d(every_row, by_clip), by_clip


def _hold_out_clips(clips: list[np.ndarray], wanted: float) -> np.ndarray:
    """Clips in a fixed shuffled order, for as long as they bring the count nearer to `wanted`."""
    held: list[int] = []
    largest = max(clips, key=len)
    others = [clips[i] for i in sorted(range(len(clips)), key=digest) if clips[i] is not largest]
    for numbers in others:
        if len(held) + len(numbers) / 2 <= wanted:
            held.extend(numbers)
    if others and not held:
        return min(others, key=len)
    return np.sort(np.array(held, int))


def _hold_out_blocks(manifest: Manifest, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Three blocks spread over a clip represent it better than one, but cost more rows."""
    spans = np.array([(manifest.rows[n].indices[0], manifest.rows[n].indices[-1]) for n in numbers])
    order = np.argsort(spans[:, 0], kind="stable")
    numbers, (firsts, lasts) = numbers[order], spans[order].T
    for blocks, share_to_keep in ((3, 0.8), (1, 0.0)):
        size = max(1, round(FRACTION * len(numbers) / blocks))
        held, touched = np.zeros((2, len(numbers)), bool)
        for stop in np.arange(1, blocks + 1) * len(numbers) // blocks:
            block = slice(max(0, stop - size), max(1, stop))
            held[block] = True
            touched |= (firsts <= lasts[block].max()) & (lasts >= firsts[block].min())
        if (~touched).sum() > share_to_keep * (1 - FRACTION) * len(numbers):
            return numbers[~touched], numbers[held]
    return numbers, numbers[:0]
