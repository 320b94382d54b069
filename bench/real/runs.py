"""Keeps each run's result as it ends, so that a study goes on where it was stopped."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from bench.report.results import commit, result, save

Record = dict[str, Any]


def saved_runs(study: str, folder: Path) -> dict[str, Record]:
    name = f"real_{study}"
    return result(name, folder)["runs"] if (folder / f"{name}.json").exists() else {}


def once(study: str, key: str, folder: Path, run: Callable[[], Record], *libraries: str) -> Record:
    """The saved result with this key, or else that of a new run."""
    if key not in saved_runs(study, folder):
        record = {"commit": commit()} | run()
        runs = saved_runs(study, folder) | {key: record}
        save(f"real_{study}", {"runs": runs}, *libraries, folder=folder)
    return saved_runs(study, folder)[key]


def of_model(runs: dict[str, Record], model: str) -> list[Record]:
    """A record for each of its seeds."""
    return [record for record in runs.values() if record.get("model") == model]


def mean_score(records: Sequence[Record]) -> float:
    """Over the seeds and the rates."""
    return fmean(score for record in records for score in record["scores"].values())
