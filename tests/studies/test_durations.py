"""bench/other_durations.py and its tables."""

import json
import subprocess
import sys

import numpy as np
import pytest

from bench.report import duration_tables
from bench.report.results import ROOT, result
from bench.studies.durations import DURATIONS, mean_speed


def test_a_ball_run_is_tested_on_every_duration_and_on_odd_clips(tmp_path, cli):
    cli("train", "--steps", 2, "--out", tmp_path / "run")
    options = [tmp_path / "run", "--episodes=4", "--results", tmp_path]
    subprocess.run([sys.executable, ROOT / "bench" / "other_durations.py", *options], check=True)
    report = result("ball_durations", tmp_path)
    assert tuple(row["seconds"] for row in report["durations"]) == DURATIONS
    assert report["odd"]["black"] == report["odd"]["inverted"] == 1
    assert "| 4 fps | 0%: met |" in duration_tables.ball_unfamiliar(tmp_path)
    assert "not calibrated" not in duration_tables.ball_coverage(tmp_path)
    assert "met" not in duration_tables.ball_durations(tmp_path).splitlines()[-1]  # untrained


def test_a_short_clip_has_its_own_goals(tmp_path):
    rows = [
        {"seconds": seconds, "speed": {"mean": 0.018}, "bounce": {"mean": 0.2}, "bouncing": 9}
        for seconds in (3, 4)
    ]
    (tmp_path / "ball_durations.json").write_text(json.dumps({"episodes": 9, "durations": rows}))
    short, usual = duration_tables.ball_durations(tmp_path).splitlines()[2:]
    assert (short.count("met"), short.count("missed"), usual.count("missed")) == (1, 0, 2)


def test_the_true_speed_ignores_what_happens_between_samples():
    times = np.arange(250) / 25
    points = times[:, None, None] * np.array([[3, 4], [0, -1]])
    points[1::5] += 100
    assert mean_speed(times, points, start=1, seconds=2) == pytest.approx(3)


def test_the_true_speed_is_the_label_of_the_manifest(flies):
    tracks = np.loadtxt(flies / "tracks.csv", delimiter=",", skiprows=1)
    rows = np.loadtxt(flies / "test.csv", delimiter=",", skiprows=1, usecols=(1, 3))
    found = [mean_speed(tracks[:, 0], tracks[:, 1:].reshape(-1, 2, 2), s, 2) for s in rows[:, 0]]
    assert found == pytest.approx(rows[:, 1], abs=0.05)
