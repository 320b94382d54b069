"""The second peer: convolutions and a two-way GRU in PyTorch, behind linear resampling."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from bench.real.features import Features
from bench.real.recordings import UNLABELLED, Recording, TrainingSet
from bench.real.scoring import PredictAt, answers, class_weights, macro_f1, truth
from bench.real.settings import Rate
from continuum_mlx.data.paths import path_at
from continuum_mlx.data.resample import held_indices, usual_interval

TICK, STRETCH = 0.2, 16  # seconds
WIDTH, BATCH, LEARNING_RATE, AVERAGING = 64, 12, 0.003, 0.98
MOST_STEPS, VALIDATE_EVERY, PATIENCE = 1400, 200, 400


class Network(nn.Module):
    def __init__(self, sample: np.ndarray, stride: int, classes: int) -> None:
        """`sample` is some training input, which gives the shape and the scales."""
        super().__init__()
        pictures, values = sample.ndim == 3, torch.from_numpy(sample)
        axes = None if pictures else 0
        self.centre, self.spread = values.mean(axes), values.std(axes) + 1e-3
        self.spread = self.spread.where(self.spread > 2e-3, 1)  # the gap is constant until thinned
        self.pictures = pictures and nn.Sequential(
            nn.Conv2d(1, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()
        )
        self.convolutions = nn.Sequential(
            nn.Conv1d(64 if pictures else sample.shape[1], WIDTH, 2 * stride + 1, stride, stride),
            nn.BatchNorm1d(WIDTH),
            nn.ReLU(),
            nn.Conv1d(WIDTH, WIDTH, 5, padding=2),
            nn.BatchNorm1d(WIDTH),
            nn.ReLU(),
            nn.Dropout(0.1),
        )
        self.gru = nn.GRU(WIDTH, WIDTH, 2, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * WIDTH, classes))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """From (batch, frames, ...) to logits at every `stride`-th frame."""
        x = (x - self.centre) / self.spread
        if self.pictures:
            maps = self.pictures(x.flatten(0, 1)[:, None]).flatten(2)
            x = torch.cat([maps.max(2).values, maps.mean(2)], 1).unflatten(0, x.shape[:2])
        return self.head(self.gru(self.convolutions(x.mT).mT)[0])


def thinned(length: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """The frames to keep: as few as one in `most`, evenly or at random."""
    every = most ** rng.uniform(-0.25, 1)
    if rng.random() < 0.5:
        return np.arange(0, length, max(1, round(every)))
    return np.flatnonzero(np.append(True, rng.random(length - 1) < 1 / every))


class Peer:
    """It trains and validates on the given rates: either the full one, or all that are tested."""

    def __init__(self, data: TrainingSet, features: Features, rates: Sequence[Rate]) -> None:
        self.data, self.features, self.rates = data, features, rates
        self.interval = usual_interval(data.every[0].times)
        self.stride, classes = max(1, round(TICK / self.interval)), len(data.label.classes)
        self.weights = torch.from_numpy(class_weights(truth(data.training), classes))
        sample = [self.inputs(r.frames, r.times)[0][:: self.stride] for r in data.training]
        self.network = Network(np.concatenate(sample), self.stride, classes)
        self.optimizer = torch.optim.AdamW(self.network.parameters(), weight_decay=0.05)
        average = get_ema_multi_avg_fn(AVERAGING)
        self.averaged = AveragedModel(self.network, multi_avg_fn=average, use_buffers=True).eval()

    def inputs(self, frames: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        even, grid = self.features.evenly(frames, times, self.interval)
        return self.features.described(even), grid[:: self.stride]

    @torch.no_grad()
    def predict_at(self, frames: np.ndarray, times: np.ndarray, at: np.ndarray) -> np.ndarray:
        inputs, ticks = self.inputs(frames, times)
        logits = self.averaged(torch.from_numpy(inputs)[None])[0].numpy()
        return path_at(logits, ticks, at).argmax(axis=1)

    def batches(
        self, recordings: list[Recording], rng: np.random.Generator
    ) -> Iterator[list[torch.Tensor]]:
        cleaned = [self.features.cleaned(r.frames, r.times) for r in recordings]
        labelled = [r.times[r.classes != UNLABELLED] for r in recordings]
        sizes = np.array([len(times) for times in labelled])
        most = max(rate.every or 1 for rate in self.rates)

        def stretch(number: int) -> tuple[np.ndarray, np.ndarray]:
            times = recordings[number].times
            start = rng.choice(labelled[number]) - rng.uniform(0, STRETCH)
            grid = start + np.arange(round(STRETCH / self.interval)) * self.interval
            first, last = held_indices(times, grid[[0, -1]])
            kept = first + thinned(min(last + 2, len(times)) - first, most, rng)
            filled = self.features.filled(cleaned[number][kept], times[kept])
            frames = path_at(self.features.varied(filled, rng), times[kept], grid)
            ticks = grid[:: self.stride]
            true = recordings[number].classes[held_indices(times, ticks + self.interval / 2)]
            inside = (ticks >= times[0]) & (ticks <= times[-1])
            return self.features.described(frames), np.where(inside, true, UNLABELLED)

        while True:
            drawn = map(stretch, rng.choice(len(sizes), BATCH, p=sizes / sizes.sum()))
            yield [torch.from_numpy(np.stack(part)) for part in zip(*drawn, strict=True)]

    def train(self, batches: Iterator[list[torch.Tensor]], learning_rates: np.ndarray) -> None:
        for rate, (inputs, true) in zip(learning_rates, batches, strict=False):
            self.optimizer.param_groups[0]["lr"] = float(rate)
            self.optimizer.zero_grad()
            logits = self.network(inputs).mT
            nn.functional.cross_entropy(
                logits, true, self.weights, ignore_index=UNLABELLED
            ).backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 1)
            self.optimizer.step()
            self.averaged.update_parameters(self.network)

    def validate(self) -> float:
        """The recordings take turns with the rates, so that one pass is enough."""
        held, count = self.data.validation, len(self.rates)
        parts = [
            (truth(held[turn::count]), answers(self.predict_at, held[turn::count], rate))
            for turn, rate in enumerate(self.rates[: len(held)])
        ]
        return macro_f1(*map(np.concatenate, zip(*parts, strict=True)))


def train_gru(
    data: TrainingSet, features: Features, seed: int, rates: Sequence[Rate]
) -> tuple[PredictAt, dict[str, Any]]:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    peer, rng = Peer(data, features, rates), np.random.default_rng(seed)
    batches, curve, weights = peer.batches(data.training, rng), {}, {}
    for step in range(VALIDATE_EVERY, MOST_STEPS + 1, VALIDATE_EVERY):
        peer.train(batches, np.full(VALIDATE_EVERY, LEARNING_RATE))
        curve[step] = peer.validate()
        weights[step] = copy.deepcopy(peer.averaged.module.state_dict())
        if step - (best := max(curve, key=curve.__getitem__)) >= PATIENCE:
            break
    for network in (peer.network, peer.averaged.module):
        network.load_state_dict(weights[best])
    last = step // 2  # on all the rows
    peer.train(peer.batches(data.every, rng), np.linspace(LEARNING_RATE, 0, last))
    return peer.predict_at, {"steps": step + last, "validation": curve[best], "curve": curve}
