"""Trains and tests the studies in studies.py, and writes their raw results and pages.

    python bench/grid.py [STUDY ...]     registered (default), ablations, mixed, pendulum or all
    python bench/grid.py --reproduce     trains seed 0 again, to compare with the published grid
    python bench/grid.py --again ARM     trains all its seeds again, and replaces its published rows

A stopped study continues where it was. Under `mlx.launch`, the processes share out the runs.
"""

import argparse
import json
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

import continuum_mlx  # noqa: F401 (before NumPy, as in the command line)

# isort: split
import numpy as np

from bench.report.grid_pages import claims, reproduction, write_pages
from bench.report.results import RESULTS, commit, result, save
from bench.speed.measure import measured
from bench.studies.jobs import GRID, STUDIES, Job
from bench.studies.protocol import TRAINING, protocol_hashes
from bench.studies.runner import shared_out
from bench.studies.scores import ball_rows, pendulum_rows
from bench.studies.tracker import track_episodes
from continuum_mlx.errors import ContinuumError
from continuum_mlx.scan.threads import thread_count
from continuum_mlx.training.distributed import World
from continuum_mlx.training.trainer import compiles


def report(study: str, jobs: list[Job], saved: list[Any]) -> dict[str, Any]:
    by_row: dict[str, list[np.ndarray]] = {}
    for job, arrays in zip(jobs, saved, strict=True):
        for row in job.rows:
            by_row.setdefault(row, []).append(arrays[row])
    if study in ("registered", "reproduction"):
        by_row = {arm: by_row[arm] for arm in TRAINING["arms"]}
    if study == "ablations":
        by_row["classical tracker"] = [track_episodes(jobs[0].episodes, GRID)]
    targets, size = saved[0]["targets"], jobs[0].recipe.batch_size
    costs = {}
    if study == "registered":  # now that the runs have finished and the machine is quiet
        costs = {arm: measured("step", "ours", arm, size / 16, [size])[0] for arm in by_row}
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


def replace_runs(jobs: list[Job], saved: list[Any]) -> None:
    grid, new = result("grid_registered"), report("again", jobs, saved)
    save("grid_registered", grid | {part: grid[part] | new[part] for part in ("runs", "rows")})
    write_pages()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY", help=f"{', '.join(STUDIES)} or all")
    add("--reproduce", action="store_true", help="check the published grid against this code")
    add("--again", metavar="MODEL", help="replace one model's runs in the registered study")
    add("--smoke", action="store_true", help="a few steps and episodes, kept out of results/")
    add("--runs", type=Path, metavar="DIR", help="default: runs/grid, reproduction or smoke")
    add("--workers", type=int, help="runs at a time; default: one on each core, or one on a GPU")
    add("--only", metavar="PATTERN", help="do just the runs such as '*/continuum-0'; write no page")
    args = parser.parse_args()
    studies = list(STUDIES) if args.studies == ["all"] else args.studies or ["registered"]
    if unknown := set(studies) - set(STUDIES):
        parser.error(f"there is no study {unknown.pop()!r}")
    if (args.reproduce or args.again) and args.studies:
        parser.error("--reproduce and --again are for the registered grid, and take no STUDY")
    usual = "reproduction" if args.reproduce or args.again else "grid"
    root = args.runs or Path("runs", "smoke" if args.smoke else usual)
    results, world = root / "results" if args.smoke else RESULTS, World.join()
    workers = args.workers or (1 if compiles() else thread_count())
    if args.again:
        jobs = [job for job in STUDIES["registered"]() if job.name == args.again]
        if not jobs or args.smoke or args.reproduce or args.only:
            parser.error("--again takes an arm that has runs of its own, and no other mode")
        saved = shared_out(jobs, root, workers, world)
        if not world.rank:
            replace_runs(jobs, saved)
        return
    for study in studies:
        jobs = [job for job in STUDIES[study]() if fnmatch(job.key, args.only or "*")]
        if args.smoke or args.reproduce:
            jobs = [job.shrunk() if args.smoke else job for job in jobs if job.recipe.seed == 0]
        saved = shared_out(jobs, root, workers, world)
        if not (args.only or world.rank):
            name = "reproduction" if args.reproduce else study
            save(f"grid_{name}", report(name, jobs, saved), "mlx", folder=results)
            if args.reproduce:
                print(reproduction(results))
            else:
                write_pages(results)
            if name == "registered":
                print(claims(results))


if __name__ == "__main__":
    try:
        main()
    except (ContinuumError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted; the same command continues")
