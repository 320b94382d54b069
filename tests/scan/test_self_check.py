"""The check of the GPU kernels on first use, what is remembered of it, and what takes over."""

import io
import shutil
from functools import partial

import mlx.core as mx
import pytest
from oracle import check_forward, make_inputs

from continuum_mlx import selective_scan
from continuum_mlx.files import data_folder
from continuum_mlx.scan import backends, cpu, gpu, self_check


@pytest.fixture(autouse=True)
def fresh_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("CONTINUUM_CACHE", str(tmp_path / "cache"))
    backends._choose.cache_clear()
    yield
    backends._choose.cache_clear()


def wrong_gradient(x, *args, platform=None):
    return cpu.scan(2 * x - mx.stop_gradient(x), *args)


def always_exact(*args, platform=None):
    return cpu.scan(*args[:10])


def no_compile(*args, platform=None):
    raise RuntimeError("Unable to build metal library")


@pytest.mark.metal
@pytest.mark.filterwarnings("error")
def test_the_metal_kernels_pass(as_if_on_a_mac, cli):
    assert backends.choose("metal").name == "metal"
    assert "metal      self-check passed" in cli("doctor").out


@pytest.mark.parametrize(
    ("broken", "why"),
    [(wrong_gradient, "dx differs"), (always_exact, "y differs"), (no_compile, "build")],
)
@pytest.mark.parametrize(("absent", "takes_over"), [("cuda", "cpu"), ("cuda cpu", "reference")])
def test_the_fastest_other_back_end_takes_over_loudly(
    broken, why, absent, takes_over, monkeypatch, cli
):
    monkeypatch.setattr(backends, "missing", lambda name: "absent" if name in absent else None)
    monkeypatch.setattr(gpu, "scan", broken)
    with pytest.warns(RuntimeWarning, match=f"{takes_over.upper()} SCAN.*{why}"):
        check_forward(partial(selective_scan, backend="metal"), make_inputs((2, 6, 5, 3)))
    assert backends.choose("metal").name == takes_over
    assert "SELF-CHECK FAILED" in cli("doctor", status=1).out


def test_doctor_can_require_a_back_end(cli):
    """As on a Mac with no GPU, where MLX still says that Metal is available."""
    with mx.stream(mx.cpu):
        cli("doctor", "--require", "cpu")
        assert "in use is cpu, not metal" in cli("doctor", "--require", "metal", status=1).err


def test_a_pass_is_remembered_for_one_version_and_device(tmp_path, monkeypatch):
    def remembered():
        return self_check.remembered_check("metal", no_compile) is None

    assert not remembered() and not remembered()
    assert self_check.remembered_check("metal", cpu.scan) is None
    edited = shutil.copytree(data_folder("kernels"), tmp_path / "kernels")
    (edited / "common.h").write_text("another version")
    changes = [
        (self_check, "data_folder", lambda _: edited),
        (self_check, "version", lambda _: "0.99"),
        (self_check.platform, "uname", lambda: ("Darwin", "host", "another release")),
        (mx, "device_info", lambda _: {"device_name": "another GPU"}),
    ]
    for change in changes:
        assert remembered()
        with monkeypatch.context() as patch:
            patch.setattr(*change)
            assert not remembered()
    assert self_check.remembered_check("metal", no_compile, again=True) and not remembered()


def test_it_runs_without_a_cache(tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert self_check.remembered_check("metal", cpu.scan) is None


def test_it_builds_few_operations(monkeypatch):
    graph, vjp = io.StringIO(), mx.vjp

    def counted(*args):
        outputs, gradients = vjp(*args)
        mx.export_to_dot(graph, *outputs, *gradients)
        return outputs, gradients

    monkeypatch.setattr(mx, "vjp", counted)
    assert self_check.self_check(cpu.scan) is None
    assert 100 < graph.getvalue().count("shape=rectangle") < 4000


def test_it_can_run_while_mlx_compiles():
    faults = []
    mx.compile(lambda x: faults.append(self_check.self_check(cpu.scan)) or x)(mx.ones(1))
    assert faults == [None]
