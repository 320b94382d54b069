"""The measurements of bench/interfaces.py that are calls in Python. Each gets its own process."""

import json
import math
import sys
import time
from collections import deque
from functools import partial
from itertools import count, cycle, islice, starmap
from pathlib import Path
from typing import Any

import continuum_mlx

# isort: split
import numpy as np

from bench.speed.measure import median_seconds, peak_megabytes


def scan(contender: str, shape: list[int]) -> dict[str, float]:
    """The first call includes the imports and, for JAX, compiling. Later ones are warm."""
    from bench.speed import scan_contenders

    inputs, start = scan_contenders.make_inputs(shape), time.perf_counter()
    variants = [partial(scan_contenders.ours, "auto")]
    if contender != "ours":
        variants = scan_contenders.JAX_VARIANTS
    variants[0](inputs)[0]()
    first = time.perf_counter() - start
    return {"first": first, "seconds": min(median_seconds(v(inputs)[0]) for v in variants)}


def generate(contender: str, clips: int) -> dict[str, float]:
    from continuum_mlx.training.ball_task import BallTask

    task, rng = BallTask(), np.random.default_rng(0)
    if contender == "ours":
        return {"seconds": median_seconds(lambda: task.sample(clips, rng))}
    shape = task.sample(clips, rng)[0].frames.shape
    return {"seconds": median_seconds(lambda: rng.standard_normal(shape, np.float32))}


def trainer_of(arm: str, clips: int = 32) -> Any:
    from continuum_mlx.training.runs import Recipe

    from continuum_mlx.training.loop import Trainer, configure, open_task

    recipe = Recipe.with_defaults(arm=arm, batch_size=clips)
    task = open_task(recipe)
    return Trainer(configure(recipe, task), task)


def step(contender: str, arm: str, clips: int, budget: float = 1.5) -> dict[str, float]:
    """Forward, backward and the optimiser, on a batch that is ready."""
    if contender == "stock":
        from continuum_mlx.models import layers

        from continuum_mlx.scan import backends

        layers.uses_numpy = lambda: False
        backends.choose = lambda _: backends.unchecked("reference")
    trainer, steps = trainer_of(arm, clips), count()
    data = trainer.draw(0)
    update = lambda: trainer.update(next(steps), data)  # noqa: E731
    if contender in ("pytorch", "jax"):
        from bench.speed import step_peers

        update = getattr(step_peers, contender)(*_for_a_peer(trainer.network(), data))
    return {
        "first_loss": update(),
        "seconds": median_seconds(update, budget),
        "parameters": trainer.network().parameter_count,
    }


def products(arm: str, clips: int) -> dict[str, float]:
    """The matrix products of a step's linear layers, and nothing else, in NumPy."""
    from continuum_mlx.models import numpy_layers
    from continuum_mlx.models.arrays import mapped

    trainer, calls, linear = trainer_of(arm, clips), [], numpy_layers.linear

    def noted(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
        rows = x.reshape(-1, x.shape[-1])
        y = rows @ weight.T
        calls.extend([(rows, weight.T), (y.T, rows), (y, weight)][: 3 if calls else 2])
        return linear(x, weight, bias)

    numpy_layers.linear = noted
    mapped(np.asarray, trainer.network()).run(trainer.draw(0))
    return {"seconds": median_seconds(lambda: deque(starmap(np.matmul, calls), 0), 1.5)}


def _for_a_peer(network: Any, data: dict[str, Any]) -> list[dict[str, np.ndarray]]:
    import mlx.core as mx
    import mlx.nn as nn
    from continuum_mlx.models.encoders import moments
    from mlx.utils import tree_flatten

    config, (stretch,) = network.config, data["stretches"]
    inputs = stretch | {"targets": data["targets"], "moments": moments(16, 16)}
    inputs["mean"], inputs["spread"] = np.float32(
        [config.scales.input_mean, config.scales.input_spread]
    )
    if config.arm == "transformer":
        indices = mx.arange(stretch["dt"].shape[1])
        inputs["positions"] = nn.SinusoidalPositionalEncoding(config.width)(indices)
    trees = dict(tree_flatten(network.parameters())), inputs
    return [{name: np.array(array) for name, array in tree.items()} for tree in trees]


def waiting(arm: str, clips: int) -> dict[str, float]:
    """The share of the training loop that is spent waiting for the next batch."""
    trainer, waits, updates = trainer_of(arm, clips), [], []
    batches = trainer.drawn_ahead(0)
    for number in range(25):
        start = time.perf_counter()
        data = next(batches)
        waits.append(time.perf_counter() - start)
        trainer.update(number, data)
        updates.append(time.perf_counter() - start)
    return {"share": math.fsum(waits[5:]) / math.fsum(updates[5:])}


def push(arm: str, frames: int) -> dict[str, float]:
    """Time does not depend on the weights, so these are untrained."""
    from continuum_mlx.models.model import Model

    model, rng = Model(trainer_of(arm).network()), np.random.default_rng(0)
    feed = zip(cycle(rng.random((50, *model.frame_shape), np.float32)), count(0, 1 / 50))
    stream = model.stream()
    stream.push(*next(feed))
    start = time.perf_counter()
    for picture, t in islice(feed, frames):
        stream.push(picture, t)
    seconds, days = time.perf_counter() - start, count(t + 86_400, 86_400)
    return {"seconds": seconds, "day": median_seconds(lambda: stream.push(picture, next(days)))}


def read(contender: str, clip: str) -> dict[str, float]:
    from bench.speed.video import count, plain_loop

    if contender == "ours":
        return {"seconds": median_seconds(lambda: count(continuum_mlx.read_clip(clip).frames()))}
    frames = lambda: (frame.to_ndarray(format="rgb24") for frame in plain_loop(Path(clip)))  # noqa: E731
    return {"seconds": median_seconds(lambda: count(frames()))}


def clips(folder: str, durations: list[int]) -> dict[str, list[str]]:
    from bench.speed.video import make_clip

    return {"paths": [str(make_clip(Path(folder), 270, 480, seconds)) for seconds in durations]}


if __name__ == "__main__":
    name, *arguments = json.loads(sys.argv[-1])
    print(json.dumps(globals()[name](*arguments) | {"peak_mb": peak_megabytes()}))
