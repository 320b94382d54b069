"""`fit`: trains a model on recordings in memory."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import mlx.nn as nn
import numpy as np

from continuum_mlx.data.batch import Timed
from continuum_mlx.data.dataset import Dataset
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.recordings import ClipDataset, Recordings
from continuum_mlx.data.split import split_rows
from continuum_mlx.data.timelines import Labelled, TimelineDataset
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference.model import Model
from continuum_mlx.nn.encoders import OWN_ENCODER
from continuum_mlx.training.in_memory import read_labels, read_recordings
from continuum_mlx.training.recipes import configure, make_recipe
from continuum_mlx.training.training import Training

SIZES = ("width", "channels", "n", "depth")


def fit(
    recordings: Sequence[Any],
    labels: Sequence[Mapping[str, Any]],
    task: str = "clip",
    steps: int | None = None,
    seed: int = 0,
    *,
    encoder: str | nn.Module | None = None,
    heads: Mapping[str, str] | None = None,
    groups: Sequence[Hashable] | None = None,
    **options: Any,
) -> Model:
    """Train a model, as `continuum-mlx train` does on a manifest.

    Args:
        recordings: Each is a `Clip`, or a pair of frames and their timestamps in seconds.
        labels: A dict for each recording, whose keys are headings such as "speed [m/s]".
        task: "clip", for one value of each label a recording, or "timeline", for an array of
            values over its frames.
        encoder: A name, or a module from a batch of standardised frames to a row of features for
            each. That module is trained in place, apart from its frozen weights.
        heads: The name of a head, by the name of a label that is not to have the usual one.
        groups: One for each recording, such as its subject. No group both trains and validates.
        options: `arm`, `fps`, `batch_size`, `learning_rate`, `drop`, `shorten` and `augment`, as
            for the command, and the sizes `width`, `channels`, `n` and `depth`.
    """
    recordings, labels = list(recordings), list(labels)
    for name, given in (("dicts of labels", labels), ("groups", groups)):
        if given is not None and len(given) != len(recordings):
            raise ContinuumError(f"there are {len(recordings)} recordings but {len(given)} {name}")
    module = encoder if isinstance(encoder, nn.Module) else None
    if not isinstance(encoder, str | nn.Module | None):
        raise ContinuumError(f"encoder must be a name or an mlx.nn.Module, not {type(encoder)}")
    chosen = encoder if module is None else OWN_ENCODER
    sizes = {name: options.pop(name) for name in SIZES if name in options}
    recipe = make_recipe("", task=task, steps=steps, seed=seed, encoder=chosen, **options)
    clips, frames = read_recordings(recordings)
    numbers = {group: number for number, group in enumerate(() if groups is None else groups)}
    group_of = np.array([-1] * len(clips) if groups is None else [numbers[g] for g in groups])

    dataset = (_timelines if recipe.task == "timeline" else _clips)(
        clips, frames, labels, group_of, recipe.fps
    )
    training = Training(configure(recipe, dataset, heads, **sizes), dataset, module)
    training.optimize()
    training.finish()
    for shortfall in training.shortfalls():
        warnings.warn(shortfall, stacklevel=2)
    return training.model


def _clips(
    clips: list[Timed], frames: FrameFormat, labels: Any, groups: np.ndarray, fps: float | None
) -> Dataset:
    found, targets = read_labels(labels)
    spans = np.array([(times[0], times[-1]) for _, times in clips])
    classes = targets[:, [bool(label.classes) for label in found]]
    split = split_rows(np.arange(len(clips)), spans, groups, classes)
    names = [f"recording {number}" for number in range(len(clips))]
    return ClipDataset(Recordings(clips, frames, found, targets), split, names, {}, fps)


def _timelines(
    clips: list[Timed], frames: FrameFormat, labels: Any, groups: np.ndarray, fps: float | None
) -> Dataset:
    lengths = [len(times) for _, times in clips]
    found, targets = read_labels(labels, lengths)
    rows = zip(clips, np.split(targets, np.cumsum(lengths)[:-1]), groups, strict=True)
    return TimelineDataset(
        [Labelled(*clip, y, group) for clip, y, group in rows], frames, found, {}, fps
    )
