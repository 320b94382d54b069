"""The launch plan, the graph that MLX builds from it, and the CUDA build. No kernel runs here."""

import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import mlx.core as mx
import numpy as np
import oracle
import pytest

from bench import gpu_counts
from continuum_mlx.scan import gpu
from continuum_mlx.scan.gpu_plan import SETTINGS, TILE, Plan, choose_segment_steps

ROOT = Path(__file__).parents[2]
platforms = pytest.mark.parametrize("platform", ["metal", "cuda"])


@platforms
@pytest.mark.parametrize("shape", [(1, 1, 8, 4), (1, 127, 48, 16), (64, 65_536, 1024, 16)])
def test_short_or_wide_work_is_one_launch(shape, platform):
    _, forward, _ = gpu_counts.count(shape, platform)
    assert (forward.launches, forward.scratch) == (1, 0)


@platforms
@pytest.mark.parametrize(("channels", "n"), [(1, 1), (48, 4), (256, 16), (1000, 64)])
def test_one_long_clip_fills_the_gpu(channels, n, platform):
    plan, _, _ = gpu_counts.count((1, 1_000_000, channels, n), platform)
    assert plan.groups * plan.simds("forward") >= SETTINGS[platform].busy_simds


@platforms
def test_segments_are_whole_tiles(platform):
    for length in (*range(1, 600), 65_537, 999_999):
        assert choose_segment_steps(1, length, 48, 16, platform) % TILE == 0


@platforms
def test_work_and_memory_are_linear_in_length(platform):
    _, *short = gpu_counts.count((1, 10_000, 64, 16), platform)
    _, *long = gpu_counts.count((1, 1_000_000, 64, 16), platform)
    for few, many in zip(short, long, strict=True):
        assert many.launches == few.launches
        for quantity in ("bytes", "exps", "barriers", "scratch"):
            assert getattr(many, quantity) <= 100 * getattr(few, quantity), quantity


def test_the_docs_hold_the_current_counts():
    assert gpu_counts.table() in (ROOT / "docs" / "GPU.md").read_text(encoding="utf-8")


def test_the_plan_needs_no_mlx():
    code = "import sys, continuum_mlx.scan.gpu_plan; sys.exit('mlx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize(
    "transform",
    [
        lambda loss: mx.compile(mx.value_and_grad(lambda x: loss(x[0]))),
        lambda loss: mx.vmap(mx.value_and_grad(loss)),
        lambda loss: mx.compile(mx.value_and_grad(lambda x: mx.vmap(loss)(x).sum())),
    ],
    ids=["compile", "vmap of grad", "compiled grad of vmap"],
)
def test_transforms_accept_the_real_kernel_primitive(transform):
    """It has no vmap or gradient rule of its own. While exporting, MLX builds it without Metal."""
    inputs = oracle.make_inputs((1, 300, 9, 3), extras=("skip", "gate", "reset"))
    stack, graph = mx.stack([inputs["x"]] * 2), io.StringIO()

    def loss(x):
        return gpu.scan(**inputs | {"x": x}, platform="metal")[0].square().sum()

    def trace(unused):  # given a traced argument, mx.compile would step aside
        mx.export_to_dot(graph, *transform(loss)(stack))
        return unused + 1

    mx.export_function(lambda _: None, trace, mx.zeros(1))
    assert graph.getvalue().count("CustomKernel") == 7


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
@pytest.mark.parametrize(
    ("n", "dtype", "extras", "euler"),
    [(3, "float16", False, False), (64, "bfloat16", True, False), (16, "float32", True, True)],
)
def test_the_cuda_build_compiles_without_spills(tmp_path, n, dtype, extras, euler):
    shapes = gpu_counts.array_shapes(1, 64, 8, n)
    arrays = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    arrays["reset"] = arrays["dt"] > 0
    for name in () if extras else ("skip", "gate", "reset"):
        del arrays[name]
    programs = []

    def run(launch):
        outputs = list(map(np.zeros, launch.output_shapes, launch.output_types))
        kernel = launch.kernel
        types = ["int32", *(array.dtype.name for array in (*launch.inputs, *outputs))]
        narrow = ("x", "delta", "gate", "B", "C", "y", "dy", "dx", "ddelta", "dgate")
        names = kernel.inputs + kernel.outputs
        types = [dtype if name in narrow else t for name, t in zip(names, types, strict=True)]
        programs.append(kernel.cuda_program(types))
        return outputs

    plan = Plan(arrays, 16, run, "cuda", euler)
    plan.backward(plan.forward()["starts"], arrays["x"], arrays["state"])
    assert len(programs) == 7
    for program in programs:
        (tmp_path / "scan.cu").write_text(program)
        command = ["nvcc", "-arch=sm_90", "-std=c++17", "-cubin", "-Xptxas", "-v", "scan.cu"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert re.search(r"\b0 bytes stack frame, 0 bytes spill stores", done.stderr), done.stderr
