import os
from functools import partial
from pathlib import Path

import metal_cpu
import pytest

from continuum_mlx import selective_scan
from continuum_mlx.cli.main import main
from continuum_mlx.scan import backends

# Otherwise newer GPUs multiply float32 with 10 bits. MLX reads this at the first product.
os.environ["MLX_ENABLE_TF32"] = "0"


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTINUUM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def as_if_on_a_mac(monkeypatch):
    """The metal back end is on offer: the real one, or its source compiled for the CPU."""
    if reason := metal_cpu.available():
        pytest.skip(reason)
    missing = backends.missing
    monkeypatch.setattr(
        backends, "missing", lambda name: None if name == "metal" else missing(name)
    )
    backends._choose.cache_clear()
    with metal_cpu.emulate():
        yield
    backends._choose.cache_clear()


@pytest.fixture(params=["reference", "cpu", pytest.param("metal", marks=pytest.mark.metal), "cuda"])
def scan(request, monkeypatch):
    """`selective_scan` on each back end."""
    if request.param == "metal":
        request.getfixturevalue("as_if_on_a_mac")
    if reason := backends.missing(request.param):
        pytest.skip(reason)
    # A kernel that failed its self-check would be replaced by another, and pass every test.
    monkeypatch.setattr(backends, "remembered_check", lambda name, scan: None)
    backends._choose.cache_clear()
    return partial(selective_scan, backend=request.param)


@pytest.fixture
def cli(capsys):
    """Run a command, check its exit status, and return what it printed."""

    def run(*args, status=0):
        capsys.readouterr()
        returned = main([str(arg) for arg in args])
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return run


@pytest.fixture
def flies():
    folder = Path(__file__).parents[2] / "shared" / "footage" / "flies"
    if not folder.is_dir():
        pytest.skip("the fly footage is not beside this checkout")
    return folder
