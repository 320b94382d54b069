"""Scores a timeline over the labelled frames of whole recordings, with no bout's edges given."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from continuum_mlx.data.dataset import Capture
from continuum_mlx.data.paths import path_at
from continuum_mlx.data.thinning import Thinning
from continuum_mlx.data.timelines import Labelled, runs_of
from continuum_mlx.inference.timeline import TimelineModel
from continuum_mlx.nn.heads import confusion, f1_scores
from continuum_mlx.training.scores import score

MATCH = 0.5  # the least intersection over union of a found bout and a true one
CONFIDENCE_BINS = 10


def timeline_cell(
    model: TimelineModel, recordings: Sequence[Labelled], thinning: Thinning, capture: Capture
) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The scores where the model is shown some of the frames, and its values at all of them."""
    rng, heads = np.random.default_rng(0), model.network.heads
    two_way, causal, halves = [], [], []
    for number, (frames, times, _, _) in enumerate(recordings):
        kept = thinning.kept(number, capture, rng)
        seconds, at, follow = times[kept] - times[0], times - times[0], model.follower(None)
        held: list[np.ndarray] = []

        def followed(chunk: Any, follow: Any = follow, held: Any = held) -> Any:
            held.append(follow(*chunk))
            return chunk

        shown = frames[kept] if frames.ndim == 2 else map(frames.__getitem__, kept)
        ticks, outputs = model.two_way(map(followed, model.chunks(shown, seconds)), None)
        two_way.append(heads.estimate(path_at(outputs, ticks, at)))
        causal.append(heads.decode(np.concatenate(held))[seconds.searchsorted(at, "right") - 1])
        halves.append(np.tile(model.half_widths(seconds, "two_way_interval"), (len(at), 1)))
    values, truths = list(map(heads.decode, two_way)), [each.targets for each in recordings]
    estimates, found, truth = map(np.concatenate, (two_way, values, truths))
    cell = score(found, truth, model, np.concatenate(halves))
    cell |= {"f1": {}, "bout_f1": {}, "confusion": {}, "calibration_error": {}}
    for i, (head, part) in enumerate(heads):
        known, label = np.isfinite(truth[:, i]), head.label
        if label.classes and known.any():
            counts = confusion(truth[known, i], found[known, i], head.size)
            by_class = (None if np.isnan(f1) else f1 for f1 in f1_scores(counts).tolist())
            cell["f1"][label.name] = dict(zip(label.classes, by_class, strict=True))
            cell["confusion"][label.name] = counts.tolist()
            pairs = [(v[:, i], t[:, i]) for v, t in zip(values, truths, strict=True)]
            cell["bout_f1"][label.name] = bout_f1(pairs, only=1 if label.overlaps_in else None)
            right, confidence = (found == truth)[known, i], estimates[known][:, part].max(axis=1)
            cell["calibration_error"][label.name] = calibration_error(right, confidence)
    constant = np.broadcast_to(model.config.scales.label_centre, truth.shape)
    others = {"causal": np.concatenate(causal), "constant": constant}
    cell |= {name: score(answers, truth, model) for name, answers in others.items()}
    return {"n": int(np.isfinite(truth).any(axis=1).sum())} | cell, values


def bout_f1(
    recordings: Sequence[tuple[np.ndarray, np.ndarray]], only: int | None = None
) -> float | None:
    """From each recording's found and true classes, over its labelled frames.

    `only` is the one class that has bouts, where the other is their absence.
    """
    matches = bouts = 0
    for found, truth in recordings:
        found = np.where(np.isnan(truth), np.nan, found)
        if only is not None:
            found, truth = (np.where(values == only, only, np.nan) for values in (found, truth))
        ids = []
        for values in (found, truth):
            runs = runs_of(values)
            bouts += int(np.isfinite(values[runs[:, 0]]).sum())
            ids.append((np.repeat(np.arange(len(runs)), np.diff(runs)[:, 0]), np.diff(runs)[:, 0]))
        (mine, my_sizes), (theirs, their_sizes) = ids
        pairs, shared = np.unique(np.c_[mine, theirs][found == truth], axis=0, return_counts=True)
        union = my_sizes[pairs[:, 0]] + their_sizes[pairs[:, 1]] - shared
        matches += int((shared > MATCH * union).sum())
    return 2 * matches / bouts if bouts else None


def calibration_error(
    right: np.ndarray, confidence: np.ndarray, count: int = CONFIDENCE_BINS
) -> float:
    """The expected one: how far, on average, a confidence lies from the accuracy that it gets."""
    bins = np.minimum(confidence * count, count - 1).astype(int)
    return float(np.abs(np.bincount(bins, right - confidence)).sum() / len(right))
