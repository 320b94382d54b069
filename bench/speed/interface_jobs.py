"""The measurements of bench/interfaces.py that are calls in Python, for `measure.measured`.

Each takes the size of its input last. It imports only what it times, so its memory is its own.
"""

import json
import math
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

import continuum_mlx
from bench.speed.measure import median_seconds, peak_megabytes
from continuum_mlx.data.batch import Timed

STREAM_FPS, FRAMES_TO_WARM = 50, 250
LAYER = 8, 6, 32  # batch, features and width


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


def make(folder: str, kind: str, size: int) -> dict[str, str]:
    from bench.speed.inputs import made

    return {"path": str(made(Path(folder), kind, size))}


def read_file(contender: str, path: str) -> dict[str, float]:
    def with_pandas() -> object:
        import pandas as pd

        return pd.read_csv(path, header=3 if "deeplabcut" in Path(path).name else 0)

    def with_h5py() -> None:
        import h5py

        arrays = []
        with h5py.File(path) as file:
            file.visititems(lambda _, node: arrays.append(hasattr(node, "dtype") and node[()]))

    def annotations() -> object:
        from continuum_mlx.footage.manifests.boris_exports import Export

        return Export(Path(path)).observation([])

    poses = partial(continuum_mlx.read_clip, path, fps=30)
    ours = annotations if "boris" in Path(path).name else poses
    readers = {"ours": ours, "pandas": with_pandas, "h5py": with_h5py}
    return {"seconds": median_seconds(readers[contender])}


def _recording(path: str) -> Timed:
    clip = continuum_mlx.read_clip(path, fps=30 if "deeplabcut" in Path(path).name else None)
    return clip.vectors(), clip.timestamps


def _loaded(run: str) -> Any:
    """Once it has warned, a model stops checking its input, and would seem faster."""
    warnings.simplefilter("error", continuum_mlx.UnfamiliarInput)
    return continuum_mlx.load(run)


def _one_call(call: Callable[..., object], recording: Timed) -> dict[str, float]:
    """After one on the recording's start, to warm up."""
    call(*(each[:FRAMES_TO_WARM] for each in recording))
    start = time.perf_counter()
    call(*recording)
    return {"seconds": time.perf_counter() - start}


def answer(method: str, run: str, path: str) -> dict[str, float]:
    return _one_call(getattr(_loaded(run), method), _recording(path))


def ask(graft: str, path: str) -> dict[str, float]:
    from continuum_mlx.vlm.graft import load_graft

    asked = partial(load_graft(graft).ask, question="What is the action?")
    return _one_call(asked, _recording(path))


def two_way_gru(path: str) -> dict[str, float]:
    """The peer of docs/REAL_DATA.md, from uneven frames to each one's class."""
    import torch

    from bench.real.gru import TICK, Network
    from bench.speed.inputs import ACTIONS, SENSOR_HZ
    from continuum_mlx.data.paths import path_at

    recording, stride = _recording(path), round(TICK * SENSOR_HZ)
    network = Network(recording[0], stride, len(ACTIONS)).eval()

    @torch.no_grad()
    def classes(frames: np.ndarray, times: np.ndarray) -> np.ndarray:
        grid = np.arange(0, times[-1], 1 / SENSOR_HZ)
        logits = network(torch.from_numpy(path_at(frames, times, grid))[None])[0].numpy()
        return path_at(logits, grid[::stride], times).argmax(axis=1)

    return _one_call(classes, recording)


def follow(run: str, window: float | None, path: str, frames: int) -> dict[str, float]:
    """A new stream, and so many pushes."""
    model, (values, times) = _loaded(run), _recording(path)

    def pushes(*recording: np.ndarray) -> None:
        stream = model.stream(window)
        for frame, t in zip(*recording, strict=True):
            stream.push(frame, t)

    return _one_call(pushes, (values[:frames], times[:frames]))


def fit(task: str, steps: int, path: str) -> dict[str, float]:
    """The labels are those of the manifests that `train` is timed on."""
    from bench.speed.inputs import ACTIONS, CLIP_SECONDS, bouts

    frames, times = _recording(path)
    actions, starts, _ = map(np.array, zip(*bouts(round(times[-1])), strict=True))
    recordings = [(frames, times)]
    labels: list[Any] = [{"action": actions[starts.searchsorted(times, "right") - 1]}]
    if task == "clip":
        edges = times.searchsorted(starts[:-1, None] + [0, CLIP_SECONDS])
        recordings = [(frames[first:stop], times[first:stop]) for first, stop in edges]
        labels = [{"pace": ACTIONS.index(action) + 1} for action in actions[:-1]]
    start = time.perf_counter()
    continuum_mlx.fit(recordings, labels, task, steps)
    return {"seconds": time.perf_counter() - start}


def copy_run(run: str, folder: str) -> dict[str, float]:
    again = lambda: continuum_mlx.load(run).save(folder, overwrite=True)  # noqa: E731
    return {"seconds": median_seconds(again)}


def layer(contender: str, length: int) -> dict[str, float]:
    """Forward and backward through two layers. Only ours reads the times."""
    rng, (batch, features, width) = np.random.default_rng(0), LAYER
    values = rng.standard_normal((batch, length, features), np.float32)
    times = rng.uniform(0.05, 0.15, (batch, length)).cumsum(axis=1)
    if contender == "gru":
        import torch

        gru, given = torch.nn.GRU(features, width, 2, batch_first=True), torch.from_numpy(values)
        return {"seconds": median_seconds(lambda: gru(given)[0].mean().backward())}
    import mlx.core as mx
    import mlx.nn as nn

    from continuum_mlx.nn import InvariantSSM

    model, x = InvariantSSM(features, width), mx.array(values)
    gradient = nn.value_and_grad(model, lambda: model(x, times)[0].mean())
    return {"seconds": median_seconds(lambda: mx.eval(gradient()))}


if __name__ == "__main__":
    name, *arguments, sizes = json.loads(sys.argv[-1])
    found = [globals()[name](*arguments, size) | {"peak_mb": peak_megabytes()} for size in sizes]
    print(json.dumps(found))
