"""`fit`: trains a model on recordings in memory."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import mlx.nn as nn
import numpy as np

from continuum_mlx.data.dataset import Dataset
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.framing import framed
from continuum_mlx.data.front_end import FRONT_ENDS
from continuum_mlx.data.recordings import ClipDataset, Recordings
from continuum_mlx.data.split import split_rows
from continuum_mlx.data.timelines import Labelled, TimelineDataset
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference.model import Model
from continuum_mlx.nn.encoders import OWN_ENCODER
from continuum_mlx.runs.config import Recipe
from continuum_mlx.training.contest import contest
from continuum_mlx.training.in_memory import (
    Given,
    as_footage,
    in_format,
    read_labels,
    read_recordings,
)
from continuum_mlx.training.recipes import configure, make_recipe
from continuum_mlx.training.training import Training
from continuum_mlx.training.video_choice import front_end_format

if TYPE_CHECKING:
    from continuum_mlx.training.video import Fitted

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
        options: `arm`, `fps`, `batch_size`, `learning_rate`, `drop`, `shorten`, `augment`,
            `size`, `crop` and `pretrained`, as for the command, and the sizes `width`, `channels`,
            `n` and `depth`.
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
    pairs, plain = read_recordings(recordings)
    options |= {"task": task, "steps": steps, "seed": seed, "encoder": chosen}
    recipe = make_recipe("", has_points=bool(plain.points), **options)
    numbers = {group: number for number, group in enumerate(() if groups is None else groups)}
    group_of = np.array([-1] * len(pairs) if groups is None else [numbers[g] for g in groups])

    def train() -> Training:
        if recipe.task == "timeline":
            dataset = _timelines(recipe, pairs, plain, labels, group_of)
        else:
            dataset = _clips(recipe, pairs, plain, labels, group_of)
        if dataset.report:
            print(dataset.report, file=sys.stderr)
        training = Training(configure(recipe, dataset, heads, **sizes), dataset, module)
        training.optimize()
        training.finish()
        return training

    # Heads and sizes are those of a network, so to give them is to ask for one.
    may_solve = recipe.task == "clip" and (recipe.encoder in FRONT_ENDS or not (heads or sizes))
    read_out = _read_out(recipe, pairs, plain, labels, group_of) if may_solve else None
    winner = contest(read_out, train)
    if winner.report:
        print(winner.report, file=sys.stderr)
    winner.warn_if_no_use()
    return winner.model


def _read_out(
    recipe: Recipe, pairs: list[Given], plain: FrameFormat, given: Any, groups: np.ndarray
) -> "Fitted | None":
    labels, targets = read_labels(given)
    if not (seen := front_end_format(recipe, plain, labels, len(pairs))):
        return None
    from continuum_mlx.training.video import VideoRows, fit_read_out  # the others need no OpenCV

    numbers, frames = np.arange(len(pairs)), [range(len(times)) for _, times in pairs]
    rows = VideoRows(as_footage(pairs), labels, numbers, frames, targets, groups, numbers < 0)
    return fit_read_out(recipe, seen, rows, {})


def _clips(
    recipe: Recipe, pairs: list[Given], plain: FrameFormat, given: Any, groups: np.ndarray
) -> Dataset:
    labels, targets = read_labels(given)
    clips = in_format(pairs, frames := framed(plain, recipe.size, recipe.crop))
    spans = np.array([(times[0], times[-1]) for _, times in clips])
    classes = targets[:, [bool(label.classes) for label in labels]]
    split = split_rows(np.arange(len(clips)), spans, groups, classes)
    names = [f"recording {number}" for number in range(len(clips))]
    return ClipDataset(Recordings(clips, frames, labels, targets), split, names, {}, recipe.fps)


def _timelines(
    recipe: Recipe, pairs: list[Given], plain: FrameFormat, labels: Any, groups: np.ndarray
) -> Dataset:
    lengths, frames = [len(times) for _, times in pairs], framed(plain, recipe.size, recipe.crop)
    found, targets = read_labels(labels, lengths)
    seen = front_end_format(recipe, plain, found, len(pairs))
    clips = [(np.empty((len(t), 0)), t) for _, t in pairs] if seen else in_format(pairs, frames)
    rows = zip(clips, np.split(targets, np.cumsum(lengths)[:-1]), groups, strict=True)
    recordings = [Labelled(*clip, y, group) for clip, y, group in rows]
    if not seen:
        return TimelineDataset(recordings, frames, found, {}, recipe.fps)
    from continuum_mlx.training.video import VideoTimelines

    return VideoTimelines(recipe, as_footage(pairs), recordings, seen, found, {})
