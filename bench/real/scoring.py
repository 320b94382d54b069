"""The one scorer, for the peers and for us."""

from collections.abc import Callable, Sequence

import numpy as np

from bench.real.recordings import UNLABELLED, Recording
from bench.real.settings import CALIBRATION_BINS, Rate
from continuum_mlx.data.dataset import STREAMS
from continuum_mlx.nn.heads import confusion, f1_scores
from continuum_mlx.training import timeline_scores

# From the frames shown, their times and the times to answer for, to a class for each of those.
PredictAt = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def shown(length: int, rate: Rate, number: int) -> np.ndarray:
    """The frames of the recording with this number that a model sees."""
    if rate.every:
        return np.arange(0, length, rate.every)
    others = np.random.default_rng([STREAMS["test"], number]).permutation(length - 1) + 1
    return np.sort(np.append(0, others[: (length - 1) // 5]))


def truth(recordings: Sequence[Recording]) -> np.ndarray:
    classes = np.concatenate([recording.classes for recording in recordings])
    return classes[classes != UNLABELLED]


def answers(predict_at: PredictAt, recordings: Sequence[Recording], rate: Rate) -> np.ndarray:
    """One for each entry of `truth`."""
    found = []
    for number, recording in enumerate(recordings):
        kept = shown(len(recording.times), rate, number)
        at = recording.times[recording.classes != UNLABELLED]
        found.append(predict_at(recording.frames[kept], recording.times[kept], at))
    return np.concatenate(found)


def macro_f1(true: np.ndarray, predicted: np.ndarray) -> float:
    classes = max(true.max(), predicted.max()) + 1
    return float(np.nanmean(f1_scores(confusion(true, predicted, classes))))


def scores(
    predict_at: PredictAt, recordings: Sequence[Recording], rates: Sequence[Rate]
) -> dict[str, float]:
    true = truth(recordings)
    return {rate.name: macro_f1(true, answers(predict_at, recordings, rate)) for rate in rates}


def calibration_error(true: np.ndarray, probabilities: np.ndarray) -> float:
    """The expected calibration error of the most probable class."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == true
    return timeline_scores.calibration_error(right, confidence, CALIBRATION_BINS)


def class_weights(true: np.ndarray, classes: int) -> np.ndarray:
    """For a peer's loss. Macro F1 counts a rare class as much as a common one."""
    counts = np.maximum(np.bincount(true, minlength=classes), 1)
    return np.sqrt(counts.mean() / counts).astype(np.float32)
