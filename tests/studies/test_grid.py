"""bench/grid.py, its scores and its verdicts."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_distributed import launch, output

from bench.report.results import result
from bench.studies import claims, scores, tracker
from bench.studies.jobs import GRID, OFF_GRID, STUDIES
from bench.studies.protocol import TRAINING
from continuum_mlx.data import ball
from continuum_mlx.data.ball_dataset import BallEpisodes
from continuum_mlx.data.dataset import Capture

COMMAND = Path(__file__).parents[2] / "bench" / "grid.py"


def smoke(folder, *studies):
    command = [sys.executable, COMMAND, *studies, "--smoke", "--runs", folder]
    subprocess.run(command, check=True)


def test_the_smoke_run_writes_every_page_then_resumes_and_is_shared_out(tmp_path):
    smoke(tmp_path, "all")
    results = tmp_path / "results"
    assert "no fixed clock" in (results / "RESULTS.md").read_text()
    assert {"RESULTS_mixed.md", "RESULTS_pendulum.md", "rates.png"} < {
        path.name for path in results.iterdir()
    }
    registered, mixed = (result(f"grid_{name}", results) for name in ("registered", "mixed"))
    assert set(registered["rows"]) == set(registered["costs"]) == set(TRAINING["arms"])

    # As after a kill: one run is done, one is trained but not tested, and the rest are to do.
    done, untested, *others = sorted((tmp_path / "mixed").iterdir())
    (untested / "answers.npz").unlink()
    for folder in others:
        shutil.rmtree(folder)
    (results / "grid_mixed.json").unlink()
    stamps = [(folder / "weights.safetensors").stat().st_mtime_ns for folder in (done, untested)]
    printed = output(launch(tmp_path, COMMAND, "mixed", "--smoke", "--runs", tmp_path))
    assert printed.count("Wrote") == 1, printed
    assert result("grid_mixed", results)["rows"] == mixed["rows"]
    assert stamps == [(f / "weights.safetensors").stat().st_mtime_ns for f in (done, untested)]


@pytest.mark.parametrize("study", STUDIES)
def test_the_published_results_are_from_full_runs(study):
    report, jobs = result(f"grid_{study}"), STUDIES[study]()
    assert report["episodes"] == 1000
    assert list(report["runs"]) == [job.key for job in jobs]
    assert all(job.matches(report["runs"][job.key]["recipe"]) for job in jobs)


def test_an_interval_is_as_wide_as_theory_says():
    values = np.random.default_rng(1).normal(5, 2, (3, 1000))
    low, high = scores.summary(values)["interval"]
    assert high - low == pytest.approx(2 * 1.96 * 2 / np.sqrt(3000), rel=0.1) and low < 5 < high


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        (("continuum", "uniform", 4, "speed", 0.02), []),
        (("transformer", "uniform", 4, "speed", 0.11), [1]),
        (("transformer", "uniform", 12, "speed", 0.039), [2]),
        (("dt_feature", "uniform", 24, "speed", 0.039), [3]),
        (("continuum", "uniform", 2, "accuracy", 0.939), [4]),
        (("continuum", "uniform", 60, "accuracy", 0.5), []),
        (("continuum", "bursty", 2, "speed", 0.06), [5]),
        (("resampled", "jittered", 60, "speed", 0.009), [6]),
        (("invariant", "uniform", 7, "speed", 0.016), [7]),
        (("invariant", "bursty", 7, "speed", 0.03), []),
        (("invariant", "bursty", 8, "speed", 0.03), [7]),
        (("invariant", "uniform", 30, "bounce", 0.029), [7]),
    ],
)
def test_each_claim_is_missed_by_its_own_cells_alone(change, missed):
    def cell(arm, schedule, fps):
        speed = {"invariant": 0.01, "continuum": 0.02}.get(arm, 0.05)
        means = {"speed": speed, "accuracy": 0.96, "bounce": 0.02}
        if change[:3] == (arm, schedule, fps):
            means[change[3]] = change[4]
        return {"schedule": schedule, "fps": fps} | {k: {"mean": v} for k, v in means.items()}

    cells = GRID + OFF_GRID
    rows = {arm: [cell(arm, *each) for each in cells] for arm in TRAINING["arms"]}
    assert [claim.number for claim in claims.judge(rows) if not claim.met] == missed


def test_the_tracker_recovers_the_true_motion():
    batch, targets = next(BallEpisodes(50, "validation").batches(Capture("bursty", 4)))
    assert (np.abs(tracker.track(batch) - targets).mean(axis=0) / ball.RANGES < 0.002).all()
