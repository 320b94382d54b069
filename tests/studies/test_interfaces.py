"""bench/interfaces.py, without its timing."""

import json
from importlib.util import find_spec

import numpy as np
import pytest

from bench import interfaces
from bench.report.results import hardware, result
from bench.speed.interface_rows import ARMS_WITH_PEERS, ROWS, Sizes, in_turns
from bench.speed.measure import measured
from continuum_mlx import read_clip

needs_peers = pytest.mark.skipif(
    not all(map(find_spec, ("jax", "optax", "torch", "mambapy"))), reason="needs the bench extra"
)


@needs_peers
@pytest.mark.parametrize("arm", ARMS_WITH_PEERS)
def test_the_peers_give_our_loss(arm):
    ours, *peers = (
        measured("step", who, arm, 0, [2])[0]["first_loss"] for who in ("ours", "pytorch", "jax")
    )
    assert peers == pytest.approx([ours, ours], rel=1e-4)


@needs_peers
def test_timing_some_rows_keeps_the_others_unless_they_are_from_another_machine(tmp_path):
    rows = [{"name": name, "commit": "earlier"} for name in ("--help", "scan")]
    saved = tmp_path / "interfaces.json"
    saved.write_text(json.dumps({"hardware": hardware(), "rows": rows}))
    interfaces.time_rows(["--help"], tmp_path, tmp_path)
    timed, kept = result("interfaces", tmp_path)["rows"]
    assert timed["commit"] != "earlier" and timed["contenders"]["ours"] and kept == rows[1]

    saved.write_text(json.dumps({"hardware": "another", "rows": rows}))
    with pytest.raises(SystemExit, match="from another"):
        interfaces.time_rows(["--help"], tmp_path, tmp_path)


def test_a_row_makes_its_own_inputs_at_each_size(tmp_path):
    row = ROWS["read SLEAP .csv"]._replace(sizes=Sizes((1, 2)), peers={}, rounds=1)
    assert len(in_turns(row, tmp_path)["contenders"]["ours"]) == 2
    for minutes in (1, 2):
        poses = read_clip(tmp_path / f"sleap_csv-{minutes}.csv", fps=30).vectors()
        assert poses.shape == (1800 * minutes, 48)
        assert np.isnan(poses).mean() == pytest.approx(0.05, abs=0.01)
