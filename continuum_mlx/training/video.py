"""Training on ordinary video, behind a frozen front end that validation chooses."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.front_end import FRONT_ENDS, KERNEL, PRETRAINED, FrontEnd
from continuum_mlx.data.labels import Label
from continuum_mlx.data.scales import DataScales, label_scales, longest_usual, usual
from continuum_mlx.data.thinning import Thinning
from continuum_mlx.data.timelines import Labelled, TimelineDataset
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference import intervals
from continuum_mlx.inference.familiarity import learn_familiar
from continuum_mlx.inference.loading import untrained
from continuum_mlx.inference.model import Model
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.nn.heads import Heads
from continuum_mlx.nn.mobilenet import MobileNet
from continuum_mlx.runs.config import Recipe, RunConfig
from continuum_mlx.training.objective import mean_errors
from continuum_mlx.training.read_out import Solution, Solver, front_end_of
from continuum_mlx.training.video_choice import is_large
from continuum_mlx.training.video_rows import Seen, Segment, VideoRows
from continuum_mlx.video.extractor import narrowed
from continuum_mlx.video.footage import Footage
from continuum_mlx.video.pretrained import load_pretrained
from continuum_mlx.video.tracks import PLAIN, VARIED, Tracker

FEWEST_STEPS = 3  # in a usual clip, for a sparser view to be worth learning from
ROWS_TO_VARY = 5000  # more rows need no other views, and would fill the memory
POOR = 0.5  # of a constant answer's error; past it a network for pixels may do better
ROWS_FOR_A_RIVAL = 100  # of large pictures; on fewer it would win by luck alone
WORDS = {"flow": "motion", "appearance": "appearance", "both": "motion and appearance"}


@dataclass(frozen=True)
class Fitted:
    model: Model
    errors: np.ndarray | None  # as `Objective.errors` gives them
    report: str  # what was chosen, and why
    rows: int

    @property
    def has_rival(self) -> bool:
        """Whether a network for pixels may beat it. They are exact on small, plain pictures."""
        model = self.model
        if model.run.recipe.encoder or self.errors is None:
            return False
        poor = bool((self.errors[0] > POOR * self.errors[1]).any())
        if is_large(model.config.frames):
            return poor and self.rows >= ROWS_FOR_A_RIVAL
        return poor or not all(label.classes for label in model.labels)

    def beats(self, errors: np.ndarray | None) -> bool:
        """Each is judged beside a constant answer on its own validation rows."""
        assert self.errors is not None
        return errors is None or _share(self.errors) < _share(errors)


def _share(errors: np.ndarray) -> float:
    return float(np.ma.masked_invalid((errors[0] + 1e-9) / (errors[1] + 1e-9)).mean())


def _front_end(
    recipe: Recipe, format: FrameFormat, interval: float, duration: float
) -> tuple[FrontEnd, MobileNet | None]:
    """With every part that may be chosen."""
    usual = True, is_large(format) or bool(recipe.pretrained)
    motion, appearance = FRONT_ENDS.get(recipe.encoder or "", usual)
    name = (recipe.pretrained or PRETRAINED) if appearance else ""
    front = FrontEnd.suited_to(format.shape, interval, duration, motion, name)
    return front, load_pretrained(name) if name else None


def _config(format: FrameFormat, rows: VideoRows, interval: float) -> ModelConfig:
    """A read-out's, before anything is chosen."""
    durations = np.diff(rows.spans[~rows.apart])[:, 0]
    scales = DataScales(
        interval, float(durations[usual(durations)].mean()), longest_usual(durations),
        (0.0,), (1.0,), (1.0,), *label_scales(rows.labels, rows.targets[~rows.apart]),
    )  # fmt: skip
    heads = tuple("classes" if label.classes else "absolute" for label in rows.labels)
    return ModelConfig(format, rows.labels, scales, "", "steps", KERNEL, heads, 0, 0, 0, 0)


def _unseen(rows: VideoRows, seen: Seen) -> str | None:
    """A label that has no example to train on."""
    known = np.isfinite(rows.targets[seen.examples.row[seen.examples.trains]]).any(axis=0)
    return None if known.all() else rows.labels[known.argmin()].name


def _solved(
    config: ModelConfig, rows: VideoRows, seen: Seen, wanted: str | None
) -> tuple[Solver, list[Solution], FrontEnd]:
    examples, solutions = seen.examples, []
    if name := _unseen(rows, seen):
        raise ContinuumError(f"no training row with a value for {name!r} lasts a whole step")
    solver, lengths = Solver(examples), np.diff(rows.spans)[examples.row, 0]
    for column, (head, _) in enumerate(Heads(config)):
        values = rows.targets[examples.row, column]
        if head.label.rule == "total":
            values = values * config.scales.duration / lengths
        solutions.append(solver.solve(head, values, rows.folds(column), wanted))
    motion, appearance = np.any([FRONT_ENDS[front_end_of(s.reads)] for s in solutions], axis=0)
    assert config.front_end
    name = config.front_end.pretrained if appearance else ""
    return solver, solutions, replace(config.front_end, motion=bool(motion), pretrained=name)


def _report(labels: Sequence[Label], solutions: Sequence[Solution], wanted: str | None) -> str:
    lines = []
    for label, (reads, fit, errors) in zip(labels, solutions, strict=True):
        chosen = f"For {label.name} it {'uses' if wanted else 'chose'} {WORDS[front_end_of(reads)]}"
        if np.isnan(fit.loss):
            lines.append(f"{chosen}. There were too few rows to validate on.")
            continue
        scores = (
            f"{f'{error:.1%}' if label.classes else f'{error:.3g} {label.unit}'.strip()} with "
            + WORDS[name]
            for name, error in errors.items()
        )
        kind = "share of wrong answers" if label.classes else "error"
        lines.append(f"{chosen} ({', '.join(reads)}). The validated {kind} is {', '.join(scores)}.")
    return "\n".join(lines)


def fit_read_out(
    recipe: Recipe, format: FrameFormat, rows: VideoRows, fingerprints: dict[str, str]
) -> Fitted:
    thinning = Thinning([rows.times(row) for row in np.flatnonzero(~rows.apart).tolist()])
    config = _config(format, rows, 1 / thinning.captures([recipe.fps or thinning.fps])[0].fps)
    scales = config.scales
    front, network = _front_end(recipe, format, scales.interval, scales.duration)
    views, shifts = [PLAIN], all(label.classes for label in rows.labels)  # a number may be a place
    if recipe.augment and len(rows.frames) <= ROWS_TO_VARY:
        most = max(1, scales.duration / front.step / FEWEST_STEPS)
        views += [view._replace(shifts=shifts) for view in VARIED if view.sparser <= most]
    segments = rows.segments()
    seen = rows.seen(front, segments, rows.tracks(Tracker(front, format, network, views), segments))
    solver, solutions, front = _solved(replace(config, front_end=front), rows, seen, recipe.encoder)

    reads = tuple(solution.reads for solution in solutions)
    config = replace(
        config, encoder=front.name, width=len(solver.landmarks), front_end=front, reads=reads
    )
    model = untrained(RunConfig(recipe, config, fingerprints))
    model.pretrained = network if front.pretrained else None
    model.network.summaries = {name: solver.parts[name] for name in model.network.summaries}
    for layer, (_, fit, _) in zip(model.network.layers, solutions, strict=True):
        layer.weight, layer.bias = (mx.array(a, mx.float32) for a in (fit.weight.T, fit.bias))
    errors = _calibrate(model, rows, seen, np.hstack([s.fit.outputs for s in solutions]))
    mx.eval(model.network.state)
    return Fitted(model, errors, _report(rows.labels, solutions, recipe.encoder), len(rows.frames))


def _calibrate(model: Model, rows: VideoRows, seen: Seen, outputs: np.ndarray) -> np.ndarray | None:
    """From the answers that each fold gave for the rows that it held out. Gives their errors."""
    config, heads, examples = model.config, model.network.heads, seen.examples
    truth = rows.targets[examples.row]
    windows = [(*seen.gauges[i], truth[i]) for i in np.flatnonzero(examples.trains)]
    model.calibration = learn_familiar(config, lambda: windows)
    answered = np.isfinite(outputs[:, [part.start for _, part in heads]])
    truth, outputs = np.where(answered, truth, np.nan), np.nan_to_num(outputs)
    if not (held := np.isfinite(truth).any(axis=1)).any():
        return None
    values = heads.decode(heads.estimate(outputs[held]))
    spans = np.array([times[-1] - times[0] for times in seen.times])[held, None]
    totals = [label.rule == "total" for label in model.labels]
    values = np.where(totals, values * spans / config.scales.duration, values)
    truth = np.where(
        totals, truth[held] * spans / np.diff(rows.spans)[examples.row[held]], truth[held]
    )
    terms = np.array([intervals.difficulty(times, config.scales) for times in seen.times])[held]
    count, plain = len(set(examples.row[held])), examples.view[held] == 0
    fitted = [intervals.fit_interval(errors, terms, count) for errors in (values - truth).T]
    model.calibration["interval"] = np.stack(fitted)
    whole = examples.view[held] >= 0
    temperatures = intervals.temperatures(heads, outputs[held][whole], truth[whole], count)
    for layer, (_, part) in zip(model.network.layers, heads, strict=True):
        intervals.cool(layer, temperatures[part])
    return mean_errors(values[plain], truth[plain], config)


class VideoTimelines(TimelineDataset):
    """The frames of `recordings` and `validation` are not used: `footage` has those of both."""

    def __init__(
        self,
        recipe: Recipe,
        footage: Sequence[Footage],
        recordings: Sequence[Labelled],
        frames: FrameFormat,
        labels: tuple[Label, ...],
        fingerprints: dict[str, str],
        validation: Sequence[Labelled] = (),
    ) -> None:
        plain = TimelineDataset(recordings, frames, labels, {}, None, validation)
        interval = plain.interval
        if recipe.fps:
            interval = 1 / Thinning([r.times for r in recordings]).captures([recipe.fps])[0].fps
        full, network = _front_end(recipe, frames, interval, 2 * plain.shortest)
        rows = _pieces_as_rows(plain, footage)
        segments = [
            Segment(number, range(len(times)), np.flatnonzero(rows.recordings == number).tolist())
            for number, (times, *_) in enumerate(footage)
        ]
        tracks, front = list(rows.tracks(Tracker(full, frames, network, [PLAIN]), segments)), full
        chooses = full.pretrained and not recipe.encoder
        # Labels of single frames give nothing to choose by, and then all the parts stay.
        if chooses and not _unseen(rows, seen := rows.seen(full, segments, tracks)):
            config = replace(_config(frames, rows, interval), front_end=full)
            _, solutions, front = _solved(config, rows, seen, None)
            self.report = _report(labels, solutions, None)
        self._front = replace(front, compact=True)
        looked = [
            each._replace(
                frames=narrowed(vectors, full, self._front),
                times=times,
                targets=each.targets[each.times.searchsorted(times)],
            )
            for each, ((vectors, times),) in zip(plain.recordings, tracks, strict=True)
        ]
        own, others = looked[: len(recordings)], looked[len(recordings) :]
        super().__init__(own, frames, labels, fingerprints, None, others)

    def model_options(self) -> dict[str, Any]:
        return super().model_options() | {"encoder": self._front.name, "front_end": self._front}

    def scales(self) -> DataScales:
        """A part's features share one spread, so that a place where little happens stays quiet."""
        scales, parts = super().scales(), self._front.parts
        mean, spread = np.array(scales.input_mean), np.ones(self._front.size)
        mean[: parts["scene"].stop] = 0
        sample = np.vstack(
            [each.frames[:: 1 + len(each.frames) // 256] for each in self.recordings]
        )
        for part in (parts[name] for name in ("speeds", "places", "look")):
            if part.stop > part.start:
                spread[part] = np.sqrt(sample[:, part].var(axis=0).mean()) or 1
        spreads = tuple(spread.tolist())
        return replace(
            scales, input_mean=(*mean.tolist(),), input_spread=spreads, input_change=spreads
        )


def _pieces_as_rows(dataset: TimelineDataset, footage: Sequence[Footage]) -> VideoRows:
    pieces = dataset.usable + (dataset.held if dataset.validates_apart else [])
    chosen = np.arange(len(pieces))[:: -(-len(pieces) // ROWS_TO_VARY)]
    numbers = np.array([pieces[i].recording for i in chosen])
    frames = [range(pieces[i].start, pieces[i].stop) for i in chosen]
    with warnings.catch_warnings(action="ignore"):  # a piece may lack one of the labels
        targets = [
            np.nanmean(dataset.recordings[n].targets[span.start : span.stop], axis=0, dtype=float)
            for n, span in zip(numbers, frames, strict=True)
        ]
    groups = np.array([each.group for each in dataset.recordings])[numbers]
    apart = chosen >= len(dataset.usable)
    return VideoRows(footage, dataset.labels, numbers, frames, np.array(targets), groups, apart)
