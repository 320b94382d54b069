"""The scorer and the layouts of the studies on real recordings."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from bench.real.layouts import make_layout
from bench.real.recordings import UNLABELLED, Recording
from bench.real.scoring import calibration_error, scores
from bench.real.settings import Rate
from continuum_mlx import read_clip

RECORDINGS = Path(__file__).parents[3] / "shared" / "recordings"


def test_every_labelled_frame_is_scored_whichever_are_shown():
    classes = np.array([0, 0, 0, 1, 1, 1, UNLABELLED, UNLABELLED])
    recording = Recording(classes.clip(0)[:, None], np.arange(8.0), classes)

    def latest_shown(frames, times, at):
        return frames[times.searchsorted(at, "right") - 1, 0]

    found = scores(latest_shown, [recording], [Rate("all", 1), Rate("half", 2)])
    assert found == pytest.approx({"all": 1, "half": (6 / 7 + 4 / 5) / 2})


def test_the_calibration_error_is_the_gap_between_confidence_and_accuracy():
    probabilities = np.array([[0.9, 0.1]] * 4 + [[0.45, 0.55]] * 2)
    error = calibration_error(np.array([0, 0, 1, 1, 1, 1]), probabilities)
    assert error == pytest.approx((4 * 0.4 + 2 * 0.45) / 6)


def rows_of(folder):
    manifests = (folder / f"{part}.csv" for part in ("train", "test"))
    return [r for m in manifests if m.exists() for r in csv.DictReader(m.read_text().splitlines())]


@pytest.mark.parametrize("name", ["phones", "thermal", "rats"])
def test_a_download_becomes_the_clips_and_bouts_that_were_studied(name, tmp_path):
    if not (original := RECORDINGS / name / "original").is_dir():
        pytest.skip("the recordings are not beside this checkout")
    download = shutil.copytree(original, tmp_path / "download")
    if name == "rats":  # only its annotations are there as they were published
        shutil.copy(RECORDINGS / name / "clips" / "rats05.csv", download / "5DLC_tracked.csv")
    make_layout(name, download, tmp_path)
    made, studied = rows_of(tmp_path), rows_of(RECORDINGS / name)
    clips = {row["clip"] for row in made}
    for ours, theirs in zip(made, (row for row in studied if row["clip"] in clips), strict=True):
        for edge in ("start", "end"):
            assert float(ours.pop(edge)) == pytest.approx(float(theirs.pop(edge)), abs=1e-3)
        assert ours == theirs
    fps = {"phones": 50, "rats": 30}.get(name)
    both = (read_clip(folder / min(clips), fps=fps) for folder in (tmp_path, RECORDINGS / name))
    np.testing.assert_array_equal(*(np.stack(list(clip)) for clip in both))
