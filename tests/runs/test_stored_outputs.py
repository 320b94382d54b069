"""Files that a release wrote are still known as its own, and replaced. Never remake these."""

import json
import shutil
from pathlib import Path

import numpy as np
from clips import write_video

from continuum_mlx import read_clip

TESTS = Path(__file__).parents[1]


def test_stored_outputs_are_replaced(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(TESTS / "stored_outputs", tmp_path / "outputs"))
    run = TESTS / "stored_runs" / "2" / "two_way-unfinished"
    np.save("new.npy", np.sin(np.arange(20.0)))
    write_video("new.mp4", np.arange(20) / 10)
    clip = "new.npy", "--timestamps", "new.mp4"
    cli("sample", *clip, "--frames", 5, "--out", "samples")
    cli("predict", run, *clip, "--boris", "bouts.boris", "--overlay", "overlay.mp4")
    assert len(np.load("samples/samples.npy")) == 5 and len(read_clip("overlay.mp4")) == 20
    assert list(json.loads(Path("bouts.boris").read_text())["observations"]) == ["new (predicted)"]
