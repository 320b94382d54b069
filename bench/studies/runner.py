"""Trains and tests a study's jobs, on several cores or machines, and keeps their answers."""

import io
import json
import os
from dataclasses import asdict, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from tqdm import tqdm

from bench.report.results import commit
from bench.studies.jobs import Job
from continuum_mlx import ContinuumError, load
from continuum_mlx.data.ball_dataset import BallEpisodes
from continuum_mlx.data.pendulum_dataset import CAPTURE, Sequences
from continuum_mlx.files import atomic_path, write_text
from continuum_mlx.inference.loading import untrained
from continuum_mlx.inference.model import Model
from continuum_mlx.presets import PRESETS
from continuum_mlx.training.distributed import World
from continuum_mlx.training.evaluate import predictions
from continuum_mlx.training.stored_training import train

ANSWERS, COMMIT = "answers.npz", "commit.txt"


def answers(jobs: list[Job], root: Path) -> list[bytes]:
    """Train and test whichever runs are not done. Gives each one's saved answers and facts."""
    due = [job for job in jobs if not (root / job.key / ANSWERS).exists()]
    facts = {job.key: _train(job, root / job.key) for job in due}
    for key, arrays in _test(due, root).items():
        with atomic_path(root / key / ANSWERS) as scratch:
            np.savez(scratch, facts=json.dumps(facts[key]), **arrays)
    saved = [(root / job.key / ANSWERS).read_bytes() for job in jobs]
    for job, content in zip(jobs, saved, strict=True):
        if not job.matches(json.loads(str(np.load(io.BytesIO(content))["facts"]))["recipe"]):
            raise ContinuumError(f"{root / job.key} was trained with other settings: move it away")
    return saved


def _train(job: Job, folder: Path) -> dict[str, Any]:
    training = train(job.recipe, folder, resume=True, model_changes=job.model_changes)
    if not (folder / COMMIT).exists():
        write_text(folder / COMMIT, commit() + "\n")
    return {
        "recipe": asdict(job.recipe),
        "model_changes": job.model_changes,
        "parameters": training.model.parameter_count,
        "best_step": training.progress.best_step,
        "validation_loss": training.progress.best_loss,
        "trained_at_commit": (folder / COMMIT).read_text().strip(),
        "tested_at_commit": commit(),
    }


def _as_arm(trained: Model, arm: str) -> Model:
    """The same weights, on that arm's clock."""
    config = replace(trained.config, clock=PRESETS[arm].options["clock"])
    model = untrained(replace(trained.run, model=config))
    model.network.update(trained.network.parameters())
    return model


def _test(jobs: list[Job], root: Path) -> dict[str, dict[str, np.ndarray]]:
    """For each run of one study, the targets and each row's answers, (cells, episodes, ...).

    The runs are tested together, so that each episode is rendered once.
    """
    if not jobs:
        return {}
    models = {
        (job.key, row): _as_arm(load(root / job.key), arm)
        for job in jobs
        for row, arm in job.rows.items()
    }
    job = jobs[0]
    if job.study == "pendulum":
        test_set, cells = Sequences(job.episodes), (CAPTURE,)
    else:
        test_set, cells = BallEpisodes(job.episodes), job.cells
    found: dict[tuple[str, str], list[np.ndarray]] = {name: [] for name in models}
    for cell in tqdm(cells, "testing", unit="cell"):
        targets = []
        for examples in test_set.examples(cell):
            targets.append(examples[1])
            for name, model in models.items():
                found[name].append(predictions(model, [examples])[0])
    every = np.concatenate(targets)
    return {
        job.key: {"targets": every}
        | {row: np.concatenate(found[job.key, row]).reshape(-1, *every.shape) for row in job.rows}
        for job in jobs
    }


def work(jobs: list[Job], root: Path, workers: int) -> list[bytes]:
    if (workers := min(workers, len(jobs))) <= 1:
        return answers(jobs, root)
    # One run on each core is quicker than one run at a time on all of them.
    settings = {"CONTINUUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TQDM_MININTERVAL": "30"}
    shares = [jobs[first::workers] for first in range(workers)]
    # Leaving the pool ends its processes, so Ctrl-C stops them all.
    with patch.dict(os.environ, settings), get_context("spawn").Pool(workers) as pool:
        saved = pool.map(partial(answers, root=root), shares)
    return [saved[number % workers][number // workers] for number in range(len(jobs))]


def shared_out(jobs: list[Job], root: Path, workers: int, world: World) -> list[Any]:
    """Each job's saved arrays, whichever process made them."""
    mine = iter(work(jobs[world.rank :: world.size], root, workers))
    rounds = [world.exchange(next(mine, b"")) for _ in range(0, len(jobs), world.size)]
    return [np.load(io.BytesIO(content)) for turn in rounds for content in turn if content]
