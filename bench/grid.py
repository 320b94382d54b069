"""Trains and tests the studies in studies.py, and writes their raw results and pages.

    python bench/grid.py [STUDY ...]     registered (default), ablations, mixed, pendulum or all

A stopped study continues where it was. Under `mlx.launch`, the processes share out the runs.
"""

import argparse
import hashlib
import io
import json
import os
import subprocess
import sys
from dataclasses import asdict, replace
from fnmatch import fnmatch
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import continuum_mlx  # noqa: F401 (before NumPy, as in the command line)

# isort: split
import numpy as np
import tracker
from grid_pages import write_pages
from interfaces import job as measured
from measure import save
from scores import ball_rows, pendulum_rows
from studies import GRID, STUDIES, Job
from tables import RESULTS
from tqdm import tqdm

from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import atomic_path, data_folder, write_text
from continuum_mlx.models.network import Network
from continuum_mlx.scan.threads import thread_count
from continuum_mlx.training import runs
from continuum_mlx.training.ball_task import BallEpisodes
from continuum_mlx.training.evaluate import predictions
from continuum_mlx.training.loop import train
from continuum_mlx.training.pendulum_task import CELL, Sequences
from continuum_mlx.training.protocol import TRAINING
from continuum_mlx.training.team import Team
from continuum_mlx.training.trainer import compiles

ANSWERS, COMMIT = "answers.npz", "commit.txt"


def commit() -> str:
    def git(*args: str) -> str:
        command = ["git", "-C", Path(__file__).parents[1], *args]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    changed = git("status", "--porcelain", "continuum_mlx", "kernels", "protocol", "bench")
    return (git("rev-parse", "HEAD") or "unknown") + " with changes" * bool(changed)


def protocol_hashes() -> dict[str, str]:
    return {
        name: hashlib.sha256((data_folder("protocol") / name).read_bytes()).hexdigest()
        for name in ("PROTOCOL.md", "settings.toml")
    }


def answers(jobs: list[Job], root: Path) -> list[bytes]:
    """Train and test whichever runs are not done. Gives each one's saved answers and facts."""
    due = [job for job in jobs if not (root / job.key / ANSWERS).exists()]
    facts = {job.key: _train(job, root / job.key) for job in due}
    for key, arrays in _test(due, root).items():
        with atomic_path(root / key / ANSWERS) as scratch:
            np.savez(scratch, facts=json.dumps(facts[key]), **arrays)
    saved = [(root / job.key / ANSWERS).read_bytes() for job in jobs]
    for job, content in zip(jobs, saved, strict=True):
        if json.loads(str(np.load(io.BytesIO(content))["facts"]))["recipe"] != asdict(job.recipe):
            raise ContinuumError(f"{root / job.key} was trained with other settings: move it away")
    return saved


def _train(job: Job, folder: Path) -> dict[str, Any]:
    progress = train(job.recipe, folder, resume=True, model_changes=job.model_changes)
    if not (folder / COMMIT).exists():
        write_text(folder / COMMIT, commit() + "\n")
    return {
        "recipe": asdict(job.recipe),
        "model_changes": job.model_changes,
        "parameters": runs.load(folder).network.parameter_count,
        "best_step": progress.best_step,
        "validation_loss": progress.best_loss,
        "trained_at_commit": (folder / COMMIT).read_text().strip(),
        "tested_at_commit": commit(),
    }


def _test(jobs: list[Job], root: Path) -> dict[str, dict[str, np.ndarray]]:
    """For each run of one study, the targets and each row's answers, (cells, episodes, ...).

    The runs are tested together, so that each episode is rendered once.
    """
    if not jobs:
        return {}
    networks = {}
    for job in jobs:
        trained = runs.load(root / job.key).network
        for row, arm in job.rows.items():
            networks[job.key, row] = Network(replace(trained.config, arm=arm))
            networks[job.key, row].update(trained.parameters())
    if job.study == "pendulum":
        test_set, cells = Sequences("test", job.episodes), (CELL,)
    else:
        test_set, cells = BallEpisodes(job.episodes), job.cells
    found: dict[tuple[str, str], list[np.ndarray]] = {name: [] for name in networks}
    for cell in tqdm(cells, "testing", unit="cell"):
        targets = []
        for examples in test_set.examples(cell):
            targets.append(examples[1])
            for name, network in networks.items():
                found[name].append(predictions(network, [examples])[0])
    every = np.concatenate(targets)
    return {
        job.key: {"targets": every}
        | {row: np.concatenate(found[job.key, row]).reshape(-1, *every.shape) for row in job.rows}
        for job in jobs
    }


def _tracked(episodes: int) -> np.ndarray:
    test_set = BallEpisodes(episodes)
    return np.stack(
        [np.concatenate([tracker.track(b) for b, _ in test_set.examples(cell)]) for cell in GRID]
    )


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


def shared_out(jobs: list[Job], root: Path, workers: int, team: Team) -> list[Any]:
    """Each job's saved arrays, whichever process made them."""
    mine = iter(work(jobs[team.rank :: team.size], root, workers))
    rounds = [team.exchange(next(mine, b"")) for _ in range(0, len(jobs), team.size)]
    return [np.load(io.BytesIO(content)) for turn in rounds for content in turn if content]


def report(study: str, jobs: list[Job], saved: list[Any]) -> dict[str, Any]:
    by_row: dict[str, list[np.ndarray]] = {}
    for job, arrays in zip(jobs, saved, strict=True):
        for row in job.rows:
            by_row.setdefault(row, []).append(arrays[row])
    if study == "registered":
        by_row = {arm: by_row[arm] for arm in TRAINING["arms"]}
    if study == "ablations":
        by_row["classical tracker"] = [_tracked(jobs[0].episodes)]
    targets, size = saved[0]["targets"], jobs[0].recipe.batch_size
    costs = {}
    if study == "registered":  # now that the runs have finished and the machine is quiet
        costs = {arm: measured("step", "ours", arm, size, size / 16) for arm in by_row}
    return {
        "commit": commit(),
        "protocol_sha256": protocol_hashes(),
        "episodes": len(targets),
        "batch_size": size,
        "costs": costs,
        "runs": {j.key: json.loads(str(a["facts"])) for j, a in zip(jobs, saved, strict=True)},
        "rows": pendulum_rows(by_row, targets)
        if study == "pendulum"
        else ball_rows(by_row, targets, jobs[0].cells),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY", help=f"{', '.join(STUDIES)} or all")
    add("--smoke", action="store_true", help="a few steps and episodes, kept out of results/")
    add("--runs", type=Path, metavar="DIR", help="default runs/grid, or runs/smoke")
    add("--workers", type=int, help="runs at a time; default: one on each core, or one on a GPU")
    add("--only", metavar="PATTERN", help="do just the runs such as '*/continuum-0'; write no page")
    args = parser.parse_args()
    studies = list(STUDIES) if args.studies == ["all"] else args.studies or ["registered"]
    if unknown := set(studies) - set(STUDIES):
        parser.error(f"there is no study {unknown.pop()!r}")
    root = args.runs or Path("runs", "smoke" if args.smoke else "grid")
    results, team = root / "results" if args.smoke else RESULTS, Team.join()
    workers = args.workers or (1 if compiles() else thread_count())
    for study in studies:
        jobs = [job for job in STUDIES[study]() if fnmatch(job.key, args.only or "*")]
        if args.smoke:
            jobs = [job.shrunk() for job in jobs if job.recipe.seed == 0]
        saved = shared_out(jobs, root, workers, team)
        if not (args.only or team.rank):
            save(f"grid_{study}", report(study, jobs, saved), "mlx", folder=results)
            write_pages(results)


if __name__ == "__main__":
    try:
        main()
    except (ContinuumError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command continues")
