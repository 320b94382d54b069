"""Training for timelines: stretches of whole recordings, with a loss wherever there is a label."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from continuum_mlx.data.stretches import Stretch, Stretches
from continuum_mlx.data.timelines import STRETCH, Piece, TimelineDataset
from continuum_mlx.inference import intervals
from continuum_mlx.inference.familiarity import SHORTEST, learn_familiar
from continuum_mlx.inference.timeline import TimelineModel
from continuum_mlx.training.distributed import World
from continuum_mlx.training.objective import Objective, mean_errors, share_of, variation

CAUSAL_WEIGHT = 0.3  # of that answer's loss, beside the two-way one's
BALANCE = 0.5  # see `Stretches`
VALIDATION_STRETCHES, AT_ONCE, FAMILIAR_STRETCHES = 48, 8, 300


class Step(NamedTuple):
    cells: mx.array
    dt: mx.array
    targets: mx.array  # (stretches, ticks, 2, labels)
    weights: mx.array


class TimelineObjective(Objective):
    patience = 500

    def __init__(self, model: TimelineModel, dataset: TimelineDataset) -> None:
        self.model, self.network, self.dataset = model, model.network, dataset
        self.recipe, self._held = model.run.recipe, dataset.held
        self._findings: dict[str, Any] = {}
        self._train = self._stretches(dataset.train, BALANCE)

    def _stretches(self, pieces: Sequence[Piece], balance: float) -> Stretches:
        return Stretches(self.dataset, pieces, self.model.config.scales, self.network.grid, balance)

    def draw(self, rng: np.random.Generator, world: World, padded: bool) -> Step:
        # Shorter stretches come in greater numbers, so that a batch holds as many ticks.
        count = self.recipe.batch_size * STRETCH[1] // self.dataset.stretch
        vary = self._varied if self.recipe.augment else None
        drawn = [self._train.draw(rng, self.recipe.drop, vary) for _ in range(count)]
        cells, dt, values = _stacked(drawn)
        targets, weights = self.network.heads.encode(values)
        weights *= np.array([[1], [CAUSAL_WEIGHT]]) / max(weights[:, :, 0].sum(), 1e-9)
        rows, factor = share_of(len(drawn), world)
        weights *= factor * len(drawn) / len(rows)
        return Step(*(mx.array(array[rows]) for array in (cells, dt, targets, weights)))

    def _varied(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.network.encoder.varied(cells, rng, variation(self.model.labels, rng))

    def _outputs(self, cells: mx.array, dt: mx.array) -> mx.array:
        causal, two_way = self.network(self.network.encoder(cells), dt)
        return mx.stack([two_way, causal], axis=2)

    def loss(self, data: Step) -> mx.array:
        return self.network.heads.loss(
            self._outputs(data.cells, data.dt), data.targets, data.weights
        )

    def _answers(self, stretches: Sequence[Stretch]) -> tuple[np.ndarray, np.ndarray]:
        """The outputs and the targets, each (stretches, ticks, 2, ...)."""
        cells, dt, targets = _stacked(stretches)
        parts = (slice(i, i + AT_ONCE) for i in range(0, len(dt), AT_ONCE))
        outputs = [np.array(self._outputs(mx.array(cells[p]), mx.array(dt[p]))) for p in parts]
        return np.concatenate(outputs), targets

    @cached_property
    def _validation(self) -> list[Stretch]:
        rng, held = np.random.default_rng(0), self._stretches(self._held, BALANCE)
        return [held.draw(rng, self.recipe.drop) for _ in range(VALIDATION_STRETCHES)]

    def validate(self) -> float | None:
        """The Brier score of classes, which unlike their cross-entropy does not rise as a model
        grows surer, and the standardised error of numbers."""
        if not self._held:
            return None
        outputs, targets = (array[:, :, 0] for array in self._answers(self._validation))
        estimates, losses = self.network.heads.estimate(outputs), []
        for i, (head, part) in enumerate(self.network.heads):
            if (known := np.isfinite(targets[..., i])).any():
                found, truth = estimates[known][:, part], targets[..., i][known]
                if head.label.classes:
                    losses.append(
                        np.square(found - np.eye(head.size)[truth.astype(int)]).sum(1).mean()
                    )
                else:
                    losses.append(np.abs(head.decode(found) - truth).mean() / head.spread)
        return float(np.mean(losses)) if losses else None

    def findings(self) -> dict[str, Any]:
        if not self._held:
            return {}
        rng, held = np.random.default_rng(1), self._stretches(self._held, balance=0)
        drawn = [held.draw(rng, self.recipe.drop) for _ in range(2 * VALIDATION_STRETCHES)]
        (outputs, targets), heads, rows = self._answers(drawn), self.network.heads, len(self._held)
        terms = np.stack([intervals.difficulty(s.times, self.model.config.scales) for s in drawn])
        terms = (terms * [1, 1, 1, 0]).repeat(outputs.shape[1], axis=0)
        found: dict[str, Any] = {}
        for way, prefix in enumerate(("two_way_", "")):
            given, truth = (a[:, :, way].reshape(len(terms), -1) for a in (outputs, targets))
            values = heads.decode(heads.estimate(given))
            fitted = [intervals.fit_interval(errors, terms, rows) for errors in (values - truth).T]
            found[f"{prefix}interval"] = np.stack(fitted).tolist()
            found[f"{prefix}temperatures"] = intervals.temperatures(
                heads, given, truth, rows
            ).tolist()
            found.setdefault("errors", mean_errors(values, truth, self.model.config).tolist())
        return found

    def settle(self, findings: dict[str, Any]) -> None:
        self._findings = findings
        if not self.dataset.validates_apart:
            self._train, self._held = self._stretches(self.dataset.usable, BALANCE), []

    def errors(self) -> np.ndarray | None:
        return np.array(self._findings["errors"]) if self._findings else None

    def calibrate(self) -> None:
        found = self._findings = self.findings() or self._findings
        self.model.calibration = learn_familiar(self.model.config, self._training_windows)
        for prefix, layer in (("two_way_", self.network.head), ("", self.network.causal_head)):
            if found:
                intervals.cool(layer, np.array(found[f"{prefix}temperatures"]))
                self.model.calibration[f"{prefix}interval"] = np.array(found[f"{prefix}interval"])

    def _training_windows(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Of several lengths, since a short recording is judged by the same bounds."""
        rng, scales = np.random.default_rng(0), self.model.config.scales
        for _ in range(FAMILIAR_STRETCHES):
            ticks = self.dataset.stretch * rng.uniform(SHORTEST, 1)
            number, first, kept = self._train.frames(rng, self.recipe.drop, ticks)
            places, (frames, times, _, _) = (
                self.dataset.places[number],
                self.dataset.recordings[number],
            )
            kept = kept[(places[kept] >= first) & (places[kept] <= first + ticks)]
            if len(kept) > 2:
                yield scales.standardised(frames[kept]), times[kept], np.zeros(0)


def _stacked(stretches: Sequence[Stretch]) -> list[np.ndarray]:
    return [np.stack([stretch[field] for stretch in stretches]) for field in range(3)]
