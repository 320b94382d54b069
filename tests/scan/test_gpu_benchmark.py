"""Rehearses bench/gpu_cuda.py, whole, with the stand-ins in no_card/."""

import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import mlx.core as mx
import pytest
from metal_cpu.harness import executes_metal  # noqa: F401

from bench import gpu_cuda, scan_speed
from bench.cuda.shapes import Case
from bench.cuda.supervisor import run_tasks
from bench.report import gpu_tables
from bench.speed.scan_contenders import Contender, memory_meter

pytestmark = pytest.mark.metal
TESTS = Path(__file__).parents[1]
CARD, PROFILER = (TESTS / "scan" / "no_card" / name for name in ("card", "profiler"))
ONE_ROW, TWO_ROWS = (1, 9, 9, 3), (2, 9, 9, 3)
TASKS = [["time", shape, "forward"] for shape in (TWO_ROWS, ONE_ROW, TWO_ROWS)]


@pytest.fixture(autouse=True)
def no_card(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (CARD, PROFILER, TESTS))))
    monkeypatch.setattr(gpu_cuda, "SHAPES", (ONE_ROW,))
    monkeypatch.setattr(gpu_cuda, "UNTUNED", (TWO_ROWS,))
    monkeypatch.setattr(gpu_cuda, "SMALL", (Case(TWO_ROWS, padding=0.3),))
    monkeypatch.setattr(gpu_cuda, "LARGE", ())


def test_a_run_outlives_its_peers_and_is_saved_after_each_result(tmp_path, monkeypatch):
    names = ("crashing", "misspelt", "greedy", "steady")
    peers = {name: ("numpy", f"pretenders:{name}") for name in names}
    monkeypatch.setattr(gpu_cuda, "PEERS", peers | {"absent": ("not-a-package", "")})
    monkeypatch.setattr(gpu_cuda, "LARGE", (Case((1, 130, 9, 3), resets=0.02, euler=True),))
    saved, write = [], gpu_cuda.write_text
    monkeypatch.setattr(gpu_cuda, "write_text", lambda *args: saved.append(write(*args) or args[1]))
    gpu_cuda.main(["--json", str(file := tmp_path / "run.json")])

    assert len(set(saved)) == 1 + 4 + 3 + 4 * len(names)
    early = json.loads(saved[4])["shapes"][-1]
    assert early["ours"]["both"]["gpu"] > 0 and not early["peers"]
    report = json.loads(file.read_text())
    assert report["not_installed"] == ["absent"]
    assert [check["faults"] for check in report["checks"][:2]] == [[], []]
    troubled, calm = (row["peers"] for row in report["shapes"])
    assert "illegal memory access" in troubled["crashing"]["forward"]["stopped"]
    assert "the card is full" in troubled["greedy"]["forward"]["stopped"]
    assert "has no attribute 'misspelt'" in calm["misspelt"]["both"]["stopped"]
    for name in ("crashing", "greedy", "steady"):
        times = [troubled[name]["both"], *calm[name].values()]
        assert [found["gpu"] for found in times] == pytest.approx([10] * 3)

    monkeypatch.setattr(gpu_tables, "result", lambda _: report)
    assert "| 1, 9, 9, 3 | none / 10000.000 | none / none |" in gpu_tables.peers()
    assert "imaginary card" in gpu_tables.gpu_shapes() and "float32 | 2" in gpu_tables.gpu_errors()
    report["shapes"][0]["peers"] = {}
    assert "met; " in gpu_tables.gpu_targets() and "no figure for 1" in gpu_tables.gpu_targets()


def test_a_peer_that_hangs_ends_with_its_share_of_the_time():
    start = time.monotonic()
    results = list(run_tasks("pretenders:hanging", TASKS, seconds=3))
    assert results[-2:] == [{"stopped": "out of time"}] * 2 and len(results) == 3
    assert time.monotonic() - start < 60


def test_without_a_trace_the_wall_time_is_kept(monkeypatch):
    monkeypatch.setenv("NO_TRACE", "1")
    assert [list(found) for found in run_tasks("pretenders:steady", TASKS, 60)] == [["wall"]] * 3


def test_wrong_kernels_fail_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("SPOILED_KERNEL", "totals")
    with pytest.raises(SystemExit, match="The kernels are wrong"):
        gpu_cuda.main(["--check-only", "--json", str(file := tmp_path / "run.json")])
    assert "dskip is off by 1.0e-02" in file.read_text()


@pytest.mark.skipif(bool(find_spec("cupy")), reason="CuPy is installed")
def test_without_cupy_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    with pytest.raises(SystemExit, match="needs an NVIDIA GPU"):
        gpu_cuda.main(["--json", str(tmp_path / "run.json")])
    assert not list(tmp_path.iterdir())


PEERS_ON_THE_CPU = """
import numpy as np
from bench.cuda import jax_peers, judge, launch, torch_peers

jax_peers.PLATFORM, shape = "cpu", (2, 9, 9, 3)
inputs = launch.make_inputs(shape)
inputs["state"][:] = 0
want = judge.float64_results(inputs, euler=False)
for peer in (jax_peers.serial, jax_peers.parallel):
    (y, _), gradients = peer(shape)(inputs)[1]()
    np.testing.assert_allclose(y, want["y"], atol=1e-4)
    np.testing.assert_allclose(gradients["x"], want["dx"], atol=1e-4)
forward, both = torch_peers.mambapy(shape)(inputs)
np.testing.assert_allclose(forward(), want["y"], atol=1e-4)
np.testing.assert_allclose(both()[0], want["dx"], atol=1e-4)
"""


@pytest.mark.skipif(not all(map(find_spec, ("jax", "mambapy"))), reason="needs the bench extra")
def test_the_real_peers_that_run_on_a_cpu_compute_our_scan(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CARD))
    subprocess.run([sys.executable, "-c", PEERS_ON_THE_CPU], cwd=TESTS.parent, check=True)


def test_a_macs_gpu_is_timed_only_beside_peers_on_it():
    on_gpu = {"metal": True, "cpu": False, "JAX lax.scan": False, "mlx-recurrence": True}
    contenders = {name: Contender([], on_gpu=there) for name, there in on_gpu.items()}
    assert list(scan_speed.same_device("metal", contenders)) == ["metal", "mlx-recurrence"]


def test_an_earlier_peak_does_not_hide_a_contenders_memory():
    mx.eval(mx.zeros(5_000_000))
    mx.synchronize()
    growth = memory_meter(on_gpu=True)
    mx.eval(mx.zeros(1_000_000))
    assert growth() == pytest.approx(4, abs=0.1)
