"""Training for labels of whole clips, or of each of their frames."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from continuum_mlx.data.batch import Batch
from continuum_mlx.data.dataset import ClipSource, Examples
from continuum_mlx.inference import intervals
from continuum_mlx.inference.clips import ClipModel
from continuum_mlx.inference.familiarity import learn_familiar
from continuum_mlx.nn.clocks import round_size
from continuum_mlx.nn.sequence import Plan
from continuum_mlx.training.distributed import World
from continuum_mlx.training.objective import Objective, mean_errors, share_of, variation

EARLY_WEIGHT = 0.5  # of an early answer, beside the last
FAMILIAR_BATCHES = 24
CALIBRATION_DROPS, CALIBRATION_SHORTENING = (0, 0.5, 0.75), 0.75


class Step(NamedTuple):
    frames: mx.array
    plan: Plan
    targets: mx.array  # (clips, answers, labels)
    weights: mx.array


class ClipObjective(Objective):
    def __init__(self, model: ClipModel, dataset: ClipSource) -> None:
        self.model, self.network, self.dataset = model, model.network, dataset
        if most := self.network.backbone.max_frames:
            dataset.check_length(most)
        self.recipe, self.scales = model.run.recipe, model.config.scales

    def draw(self, rng: np.random.Generator, world: World, padded: bool) -> Step:
        batch, targets = self._augmented(*self.dataset.sample(self.recipe.batch_size, rng), rng)
        count = len(targets)
        rows, factor = share_of(count, world)
        clock = self.network.clock.varied(rng, count, rows)
        if padded:
            batch = batch.padded(round_size(batch.times.shape[1]))
        asked, targets, emphasis = self._questions(batch, targets, rng)
        frames = self.scales.standardised(batch.frames)
        if self.recipe.augment:
            vary, labels = self.network.encoder.varied, self.model.labels
            frames = np.stack([vary(clip, rng, variation(labels, rng)) for clip in frames])
        batch = replace(batch, frames=frames)
        if world.size > 1:
            batch, asked, targets = batch.of_clips(rows), asked[rows], targets[rows]
        encoded, weights = self.network.heads.encode(targets)
        plan = self.network.plan_batch(batch, asked, clock, padded)
        weights *= factor * emphasis
        return Step(mx.array(batch.frames), plan, mx.array(encoded), mx.array(weights))

    def _augmented(self, batch: Batch, targets: np.ndarray, rng: np.random.Generator) -> Examples:
        """None of this changes a label."""
        drop = self.recipe.drop
        if drop and batch.frames.ndim == 3 and (missing := np.isnan(batch.frames).mean()):
            drop = 1 - (1 - drop) / max(1 - missing, 1 - drop)  # those count as dropped already
        if drop:
            batch, targets = _thinned(batch, targets, drop, rng)
        if self.recipe.augment and (noise := self.network.encoder.training_noise):
            batch = batch.add_noise(noise * self.scales.input_spread[0], rng)
        return batch, targets

    def _questions(
        self, batch: Batch, targets: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The frames to answer at, the targets there, and each answer's weight."""
        if targets.ndim == 3:
            length, padded = targets.shape[1], batch.times.shape[1]
            targets = np.pad(
                targets, [(0, 0), (0, padded - length), (0, 0)], constant_values=np.nan
            )
            return batch.every_frame, targets, np.full((1, 1), padded / length)
        if not self.recipe.shorten:
            return batch.last_frame, targets[:, None], np.ones((1, 1))
        early, early_targets = self._early(batch, targets, self.recipe.shorten, rng)
        emphasis = np.array([[EARLY_WEIGHT], [1]]) * 2 / (1 + EARLY_WEIGHT)
        return np.hstack([early, batch.last_frame]), np.stack([early_targets, targets], 1), emphasis

    def _early(
        self, batch: Batch, targets: np.ndarray, most: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A frame before each clip's end, and the labels of the clip up to it, so that a shorter
        clip is answered well too. A mean stays, a total shrinks, and an event must have been."""
        wanted = batch.times[:, -1:] * rng.uniform(1 - most, 1, (len(targets), 1))
        early = np.minimum((batch.times < wanted).sum(axis=1, keepdims=True), batch.last_frame)
        seconds = np.take_along_axis(batch.times, early, axis=1)
        rules = np.array([label.rule for label in self.model.labels])
        targets = np.where(rules == "total", targets * seconds / batch.times[:, -1:], targets)
        return early, np.where((rules == "first") & (targets > seconds), np.nan, targets)

    def loss(self, data: Step) -> mx.array:
        outputs = self.network.head(self.network.run(data.frames, data.plan)[0])
        return self.network.heads.loss(outputs, data.targets, data.weights)

    def validate(self) -> float | None:
        heads, losses, counts = self.network.heads, [], []
        for batch, targets in self.dataset.validation():
            outputs = self.network.outputs_of(batch, each=targets.ndim == 3)
            losses.append(float(heads.loss(outputs, *map(mx.array, heads.encode(targets)))))
            counts.append(len(targets))
        return float(np.average(losses, weights=counts)) if losses else None

    def errors(self) -> np.ndarray | None:
        heads, count, found = self.network.heads, len(self.model.labels), []
        for batch, targets in self.dataset.validation():
            values = heads.decode(heads.estimate(self.network.outputs_of(batch, targets.ndim == 3)))
            found.append(np.reshape([values, targets], (2, -1, count)))
        if not found:
            return None
        values, truth = np.hstack(found)
        return mean_errors(values, truth, self.model.config)

    def calibrate(self) -> None:
        calibration, seen = {}, list(self._validation_answers())
        if seen:
            outputs, targets, terms = map(np.concatenate, zip(*seen, strict=True))
            rows, heads = max(1, len(targets) // (len(CALIBRATION_DROPS) + 1)), self.network.heads
            errors = heads.decode(heads.estimate(outputs)) - targets
            calibration["interval"] = np.stack(
                [intervals.fit_interval(e, terms, rows) for e in errors.T]
            )
            calibration["interval_floors"] = intervals.fit_floors(
                [np.vstack([*self._errors_at(stride)]) for stride in intervals.STRIDES]
            )
            intervals.cool(self.network.head, intervals.temperatures(heads, outputs, targets, rows))
        if self.model.longest < np.inf:
            calibration |= learn_familiar(self.model.config, self._training_windows)
        self.model.calibration = calibration

    def _validation_clips(self) -> Iterator[Examples]:
        """With the labels of their last frames."""
        for batch, targets in self.dataset.validation():
            if targets.ndim == 3:
                targets = targets[np.arange(len(targets)), batch.lengths - 1]
            yield batch, targets

    def _errors_at(self, stride: int) -> Iterator[np.ndarray]:
        """Of the validation clips with one frame in `stride`, and their last."""
        heads = self.network.heads
        for batch, targets in self._validation_clips():
            kept = (np.r_[0 : length - 1 : stride, length - 1] for length in batch.lengths)
            clips = [(f[k], t[k]) for (f, t), k in zip(batch.clips(), kept, strict=True)]
            yield heads.decode(heads.estimate(self.network.outputs_of(Batch.of(clips)))) - targets

    def _validation_answers(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Outputs, targets and difficulties: of the clips as they are, thinned and shortened."""
        rng = np.random.default_rng(0)
        for whole, targets in self._validation_clips():
            views = [(whole.drop_frames(most, rng, most)[0], targets) for most in CALIBRATION_DROPS]
            if self.model.longest < np.inf:
                early, early_targets = self._early(whole, targets, CALIBRATION_SHORTENING, rng)
                clips = [
                    (f[: k + 1], t[: k + 1])
                    for (f, t), (k,) in zip(whole.clips(), early, strict=True)
                ]
                views.append((Batch.of(clips), early_targets))
            for batch, truth in views:
                terms = [intervals.difficulty(times, self.scales) for _, times in batch.clips()]
                yield np.array(self.network.outputs_of(batch)), truth, np.stack(terms)

    def _training_windows(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """With the labels' true values. Half are as they come, and half as training sees them."""
        rng = np.random.default_rng(0)
        for number in range(FAMILIAR_BATCHES):
            batch, targets = self.dataset.sample(32, rng)
            if number % 2:
                batch, targets = self._augmented(batch, targets, rng)
            for (frames, times), values in zip(batch.clips(), targets, strict=True):
                yield self.scales.standardised(frames), times, values


def _thinned(batch: Batch, targets: np.ndarray, most: float, rng: np.random.Generator) -> Examples:
    batch, kept = batch.drop_frames(most, rng)
    if targets.ndim == 3:
        kept = kept[..., None]
        targets = np.where(kept < 0, np.nan, np.take_along_axis(targets, kept, axis=1))
    return batch, targets
