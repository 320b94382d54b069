"""Plants one fault at a time in the kernels, to show that the tests of them can fail."""

import shutil

import metal_cpu
import mlx.core as mx
import oracle
import pytest
from metal_cpu.harness import EXTRAS, executes_metal, scan, segments_of  # noqa: F401

from continuum_mlx.files import data_folder
from continuum_mlx.scan import backends, gpu, gpu_source
from continuum_mlx.scan.self_check import self_check

pytestmark = pytest.mark.metal

# name: (file, right text, wrong text)
WRONG_RESULTS = {
    "a segment starts a tile late": ("sweep.metal", "tile = first_tile;", "tile = first_tile + 1;"),
    "a segment ends a tile early": ("sweep.metal", "tile < end_tile", "tile + 1 < end_tile"),
    "the backward pass misses a tile": ("backward.metal", "> first_tile;", "> first_tile + 1;"),
    "the wrong checkpoint": ("backward.metal", "? tile - 1 : tile", "? tile : tile"),
    "the same tile is fetched again": ("sweep.metal", "ahead = tile + 1", "ahead = tile"),
    "the scan is inclusive": ("carry.metal", "SHUFFLE_UP(leaving, 1)", "leaving"),
    "the scan stops a level short": ("carry.metal", "reach < width", "2 * reach < width"),
    "the carry is one lane off": ("carry.metal", "+ width - 1)", "+ width - 2)"),
    "the gradient is carried forward": ("carry.metal", "REVERSE ?", "false ?"),
    "a summary forgets its reset": ("sweep.metal", "cut ? CUT_SPAN : span", "span"),
    "the gradient crosses a reset": ("backward.metal", "dh[0] = reset_at[t]", "dh[0] = false"),
    "half of the lanes are not summed": ("common.h", "EACH(level, 5)", "EACH(level, 4)"),
    "dA has no series": ("backward.metal", "slope = hold.brief ?", "slope = false ?"),
    "dA misses some segments": ("totals.metal", "part += sharing", "part += sharing + 1"),
    "dB and dC change places": ("totals.metal", "line % 2 == 0", "line % 2 == 1"),
}
# These would be undefined behaviour on a real GPU. name: (file, right, wrong, message)
BROKEN_RULES = {
    "no barrier after loading": ("load_tile.inc", "BARRIER();", "", "race"),
    "no barrier in the sweep": ("sweep.metal", "BARRIER();", "", "race"),
    "no barrier in the backward pass": ("backward.metal", "BARRIER();", "", "race"),
    "no barrier in the totals": ("totals.metal", "BARRIER();", "", "race"),
    "the terms are summed too soon": (
        "backward.metal",
        "SIMD_WAIT();  // the terms are w",
        "//",
        "race",
    ),
    "spare lanes skip a barrier": ("sweep.metal", "BARRIER();", "if (live) BARRIER();", "barrier"),
    "a read past the last step": ("fetch_tile.inc", "int(i) < own_left", "live", "out of bounds"),
    "a short threadgroup array": ("segment.inc", "tile_x[TILE]", "tile_x[7]", "out of bounds"),
    "too much threadgroup memory": ("segment.inc", "tile_x[TILE]", "tile_x[256]", "32 KB"),
    "the wrong address space": ("common.h", "store(DEVICE", "store(PRIVATE", "no matching"),
    "a double": ("sweep.metal", "float span =", "double span =", "double"),
}


def check():
    """35 segments with a reset in two of them, then short steps from a zero state."""
    with segments_of(16):
        inputs = oracle.make_inputs((1, 555, 19, 8), dt=(0.001, 0.02), extras=EXTRAS)
        inputs["reset"] = ((mx.arange(555) == 37) | (mx.arange(555) == 80))[None]
        short = oracle.make_inputs((1, 19, 19, 8), dt=(1e-6, 1e-5), extras=EXTRAS)
        for case in (inputs, short | {"state": 0 * short["state"]}):
            oracle.check_forward(scan, case)
            oracle.check_gradients(scan, case)


@pytest.fixture
def plant(tmp_path, monkeypatch):
    folder = shutil.copytree(data_folder("kernels"), tmp_path / "kernels")
    monkeypatch.setattr(gpu_source, "data_folder", lambda _: folder)

    def replace(file, right, wrong):
        text = (folder / file).read_text()
        assert text.count(right) == 1
        (folder / file).write_text(text.replace(right, wrong))
        gpu._build.cache_clear()

    yield replace
    gpu._build.cache_clear()


def test_the_check_passes_without_a_fault():
    check()


@pytest.mark.parametrize("fault", WRONG_RESULTS)
def test_a_wrong_result_is_caught(plant, fault):
    plant(*WRONG_RESULTS[fault])
    with pytest.raises(AssertionError):
        check()


@pytest.mark.parametrize(
    "fault",
    [
        "the scan is inclusive",
        "the gradient is carried forward",
        "a summary forgets its reset",
        "the wrong checkpoint",
    ],
)
def test_the_self_check_sees_across_tiles_and_segments(plant, fault):
    plant(*WRONG_RESULTS[fault])
    assert "differs from the reference" in self_check(backends.unchecked("metal").scan)


@pytest.mark.skipif(mx.metal.is_available(), reason="only the emulator can break rules safely")
@pytest.mark.parametrize("fault", BROKEN_RULES)
def test_a_broken_rule_is_caught(plant, fault):
    *change, message = BROKEN_RULES[fault]
    plant(*change)
    with pytest.raises((metal_cpu.KernelError, metal_cpu.CompileError), match=message):
        check()
