"""The measurements of bench/interfaces.py that are calls in Python, for `measure.measured`.

Each takes the size of its input last. It imports only what it times, so its memory is its own.
"""

import json
import math
import sys
import time
import warnings
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

import continuum_mlx
from bench.speed.measure import median_seconds, peak_megabytes

STREAM_FPS = 50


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
    from continuum_mlx.data.ball_dataset import BallDataset

    dataset, rng = BallDataset(), np.random.default_rng(0)
    if contender == "ours":
        return {"seconds": median_seconds(lambda: dataset.sample(clips, rng))}
    shape = dataset.sample(clips, rng)[0].frames.shape
    return {"seconds": median_seconds(lambda: rng.standard_normal(shape, np.float32))}


def training_of(arm: str, clips: int) -> Any:
    from continuum_mlx.training.datasets import open_dataset
    from continuum_mlx.training.recipes import configure, make_recipe
    from continuum_mlx.training.training import Training

    recipe = make_recipe(arm=arm, batch_size=clips)
    dataset = open_dataset(recipe)
    return Training(configure(recipe, dataset), dataset)


def step(contender: str, arm: str, budget: float, clips: int) -> dict[str, float]:
    """Forward, backward and the optimiser, on a batch that is ready."""
    training, steps = training_of(arm, clips), count()
    trainer = training.trainer
    data = training.objective.draw(np.random.default_rng(0), trainer.world, trainer.compiled)
    update = lambda: trainer.update(next(steps), data)  # noqa: E731
    if contender != "ours":
        from bench.speed import step_peers

        update = getattr(step_peers, contender)(*_for_a_peer(training.model.network, data))
    return {
        "first_loss": update(),
        "seconds": median_seconds(update, budget),
        "parameters": training.model.parameter_count,
    }


def _for_a_peer(network: Any, data: Any) -> list[dict[str, np.ndarray]]:
    import mlx.core as mx
    import mlx.nn as nn
    from mlx.utils import tree_flatten

    from continuum_mlx.nn.encoders import moments

    config, steps = network.config, data.plan.steps
    inputs = {"frames": data.frames, "targets": data.targets, "weights": data.weights}
    inputs |= {"dt": steps.dt, "answers": steps.answers}
    if config.clock == "filter":
        (filters,) = steps.reading.weights
        inputs |= {"filters": filters, "timing": steps.timing, "moments": moments(16, 16)}
    if config.backbone == "transformer":
        indices = mx.arange(steps.dt.shape[1])
        inputs["positions"] = nn.SinusoidalPositionalEncoding(config.width)(indices)
    trees = dict(tree_flatten(network.parameters())), inputs
    return [{name: np.array(array) for name, array in tree.items()} for tree in trees]


def waiting(arm: str, clips: int) -> dict[str, float]:
    """The share of the training loop that is spent waiting for the next batch."""
    from continuum_mlx.training.loop import drawn_ahead

    training, waits, updates = training_of(arm, clips), [], []
    batches = drawn_ahead(training.trainer, training.objective, seed=0, first=0)
    for number in range(25):
        start = time.perf_counter()
        data = next(batches)
        waits.append(time.perf_counter() - start)
        training.trainer.update(number, data)
        updates.append(time.perf_counter() - start)
    return {"share": math.fsum(waits[5:]) / math.fsum(updates[5:])}


def push(run: str, frames: int) -> dict[str, float]:
    """`opening` is the time for a frame while the network's state serves, and `seconds` that for
    so many later frames, which windows answer. A ball is familiar, so its check runs throughout."""
    from continuum_mlx.data import ball

    warnings.simplefilter("error", continuum_mlx.UnfamiliarInput)
    model, rng = continuum_mlx.load(run), np.random.default_rng(0)
    early = int(model.config.scales.longest * STREAM_FPS) + 1
    pictures = ball.draw_episodes(1, rng).render(np.arange(early)[None] / STREAM_FPS, rng)[0]

    def opened() -> tuple[Any, Any]:
        stream = model.stream()
        feed = zip(cycle([*pictures, *pictures[::-1]]), count(0, 1 / STREAM_FPS))
        for picture, t in islice(feed, early):
            stream.push(picture, t)
        return stream, feed

    opening, (stream, feed) = median_seconds(opened) / early, opened()
    start = time.perf_counter()
    for picture, t in islice(feed, frames):
        stream.push(picture, t)
    seconds, days = time.perf_counter() - start, count(t + 86_400, 86_400)
    with warnings.catch_warnings(action="ignore"):
        day = median_seconds(lambda: stream.push(picture, next(days)), 0.1)
    return {"opening": opening, "seconds": seconds, "day": day}


def read(contender: str, clip: str) -> dict[str, float]:
    from bench.speed.video import count, plain_loop

    if contender == "ours":
        return {"seconds": median_seconds(lambda: count(continuum_mlx.read_clip(clip).frames()))}
    frames = lambda: (frame.to_ndarray(format="rgb24") for frame in plain_loop(Path(clip)))  # noqa: E731
    return {"seconds": median_seconds(lambda: count(frames()))}


def clip(folder: str, seconds: int) -> dict[str, str]:
    from bench.speed.video import make_clip

    return {"path": str(make_clip(Path(folder), 270, 480, seconds))}


if __name__ == "__main__":
    name, *arguments, sizes = json.loads(sys.argv[-1])
    found = [globals()[name](*arguments, size) | {"peak_mb": peak_megabytes()} for size in sizes]
    print(json.dumps(found))
