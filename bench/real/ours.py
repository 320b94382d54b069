"""Trains our model on one set as a user would, and tests it."""

import resource
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.real.long_recordings import file_to_bouts, timeline_costs
from bench.real.recordings import Recording, read_test_set, read_training_set
from bench.real.runs import Record, mean_score, of_model, once, saved_runs
from bench.real.scoring import PredictAt, answers, calibration_error, macro_f1, scores, truth
from bench.real.settings import ABLATION_STEPS, LADDER, RATES, SEEDS, Rate
from bench.studies.command import command
from continuum_mlx import ContinuumError, UnfamiliarInput, fit, load
from continuum_mlx.data.resample import held_indices
from continuum_mlx.inference.model import Model
from continuum_mlx.runs import folder as run_folder
from continuum_mlx.scan.threads import thread_count


def two_way(model: Model) -> PredictAt:
    def predict_at(frames: np.ndarray, times: np.ndarray, at: np.ndarray) -> np.ndarray:
        return _probabilities(model, frames, times, at).argmax(axis=1)

    return predict_at


def causal(model: Model) -> PredictAt:
    label = model.labels[0]

    def predict_at(frames: np.ndarray, times: np.ndarray, at: np.ndarray) -> np.ndarray:
        words = model.predict_each(frames, times)[label.name][held_indices(times, at)]
        return (words[:, None] == np.array(label.classes)).argmax(axis=1)

    return predict_at


def counting_frames(predict_at: PredictAt, interval: float) -> PredictAt:
    """The same model with evenly spaced stamps, asked about the same places among its frames."""

    def without_real_time(frames: np.ndarray, times: np.ndarray, at: np.ndarray) -> np.ndarray:
        even = np.arange(len(times)) * interval
        return predict_at(frames, even, np.interp(at, times, even))

    return without_real_time


def _probabilities(
    model: Model, frames: np.ndarray, times: np.ndarray, at: np.ndarray
) -> np.ndarray:
    return model.timeline(frames, times, at=at).probabilities[model.labels[0].name]


def examine(model: Model, recordings: Sequence[Recording], rates: Sequence[Rate]) -> Record:
    """The scores of `timeline`, how well it knows its limits, and the causal scores."""
    true, found = truth(recordings), {"scores": {}, "calibration_error": {}, "unfamiliar": {}}
    for rate in rates:
        # A call warns at most once, so the warnings count recordings.
        with warnings.catch_warnings(record=True, action="always") as caught:
            probabilities = answers(partial(_probabilities, model), recordings, rate)
        share = sum(each.category is UnfamiliarInput for each in caught) / len(recordings)
        found["scores"][rate.name] = macro_f1(true, probabilities.argmax(axis=1))
        found["calibration_error"][rate.name] = calibration_error(true, probabilities)
        found["unfamiliar"][rate.name] = share if "familiar" in model.calibration else None
    return found | {"causal": scores(causal(model), recordings, rates)}


@dataclass(frozen=True)
class Study:
    name: str  # of the set
    folder: Path
    runs: Path
    results: Path
    steps: int | None = None  # in place of the registered budgets, for a brief trial

    def ours(self, seeds: Sequence[int]) -> None:
        def default_run(seed: int) -> Record:
            costs = self._train(f"ours-{seed}", seed, None)
            model = load(self.runs / f"ours-{seed}")
            test = read_test_set(self.folder, model.labels[0])
            return {"model": "ours"} | costs | examine(model, test, RATES[self.name])

        for seed in seeds:
            self._once("ours", f"ours-{seed}", partial(default_run, seed))
        measure = {"phones": timeline_costs, "rats": file_to_bouts}.get(self.name)
        if measure and SEEDS[0] in seeds:
            self._once("ours", "long", partial(measure, self.runs / "ours-0", self.folder))

    def ablations(self) -> None:
        def default() -> Record:
            record, model = self._scored("default", ABLATION_STEPS), load(self.runs / "default")
            predict_at = counting_frames(two_way(model), model.config.scales.interval)
            return record | {"without_real_time": self._scores(model, predict_at)}

        self._once("ablations", "default", default)
        for key, option in (("no_thinning", "--drop=0"), ("no_augmentation", "--no-augment")):
            self._once("ablations", key, partial(self._scored, key, ABLATION_STEPS, option))
        self._once("ablations", "no_scan", self._without_scan)

    def time_to_score(self) -> None:
        peer = of_model(saved_runs(f"peers_{self.name}", self.results), "gru_thinned")
        if len(peer) < len(SEEDS):
            raise ContinuumError(f"the thinned GRU's score is the goal: run `peers {self.name}`")
        for steps in LADDER:
            run = partial(self._scored, f"steps-{steps}", steps)
            if mean_score([self._once("time", str(steps), run)]) >= mean_score(peer):
                break

    def _once(self, study: str, key: str, run: Callable[[], Record]) -> Record:
        with warnings.catch_warnings(action="ignore", category=UnfamiliarInput):
            return once(f"{study}_{self.name}", key, self.results, run, "mlx")

    def _train(self, key: str, seed: int, steps: int | None, *options: str) -> Record:
        run, steps = self.runs / key, self.steps or steps
        wall, cpu = time.perf_counter(), _commands_cpu_seconds()
        command(
            "train", "--data", self.folder / "train.csv", "--seed", seed, "--out", run,
            "--overwrite", *options, *(["--steps", steps] if steps else []),
        )  # fmt: skip
        return {
            "seed": seed,
            "seconds": time.perf_counter() - wall,
            "cpu_seconds": _commands_cpu_seconds() - cpu,
            "threads": thread_count(),
            "steps": run_folder.read_arrays(run / run_folder.WEIGHTS)[1]["step"],
        }

    def _scores(self, model: Model, predict_at: PredictAt) -> dict[str, float]:
        return scores(predict_at, read_test_set(self.folder, model.labels[0]), RATES[self.name])

    def _scored(self, key: str, steps: int, *options: str) -> Record:
        costs, model = self._train(key, SEEDS[0], steps, *options), load(self.runs / key)
        return costs | {"scores": self._scores(model, two_way(model))}

    def _without_scan(self) -> Record:
        data = read_training_set(self.folder)
        words = np.array([*data.label.classes, None])  # the last is for unlabelled frames
        groups = [recording.group for recording in data.every]
        model = fit(
            [recording.clip for recording in data.every],
            [{data.label.name: words[recording.classes]} for recording in data.every],
            "timeline", self.steps or ABLATION_STEPS, SEEDS[0],
            groups=groups if any(groups) else None, depth=0,
        )  # fmt: skip
        return {"scores": self._scores(model, two_way(model))}


def _commands_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
