"""Launches the package's own CUDA source and plan through CuPy, with no MLX."""

from collections.abc import Callable
from functools import cache, partial

import cupy
import numpy as np

from bench.cuda.shapes import Shape, array_shapes
from continuum_mlx.scan.gpu_plan import Launch, Plan, Run, choose_segment_steps
from continuum_mlx.scan.gpu_source import Kernel

Arrays = dict[str, cupy.ndarray]
Calls = tuple[Callable[[], object], Callable[[], object]]  # forward, and forward with backward
Prepare = Callable[[Arrays], Calls]  # what a contender makes of a shape


@cache
def compiled(kernel: Kernel, types: tuple[str, ...]) -> cupy.RawKernel:
    return cupy.RawKernel(kernel.cuda_program(types), kernel.name, options=("--std=c++17",))


@cache
def on_device(sizes: tuple[int, ...]) -> cupy.ndarray:
    return cupy.asarray(sizes, dtype=np.int32)


def run(launch: Launch, poison: bool = False) -> list[cupy.ndarray]:
    outputs = list(map(cupy.empty, launch.output_shapes, launch.output_types))
    for output in outputs if poison else ():
        output.view(np.uint8).fill(0xFF)  # a NaN in every float type
    arrays = (on_device(launch.sizes), *launch.inputs, *outputs)
    kernel = compiled(launch.kernel, tuple(array.dtype.name for array in arrays))
    kernel((launch.groups,), (launch.threads,), arrays)
    return outputs


def make_inputs(shape: Shape, dt: tuple[float, float] = (0.01, 0.5)) -> Arrays:
    """Random float32 arrays, with skip and gate. dt and the rates are log-uniform."""
    rng, sizes = cupy.random.default_rng(0), array_shapes(*shape)
    inputs = {name: rng.standard_normal(size, np.float32) for name, size in sizes.items()}
    for name, sign, (low, high) in (("dt", 1, dt), ("A", -1, (0.05, 16))):
        spread = rng.random(sizes[name]) * np.log(high / low)
        inputs[name] = (sign * low * cupy.exp(spread)).astype(np.float32)
    return inputs


def make_plan(inputs: Arrays, launcher: Run = run, euler: bool = False) -> Plan:
    shape = (*inputs["x"].shape, inputs["A"].shape[-1])
    return Plan(inputs, choose_segment_steps(*shape, "cuda"), launcher, "cuda", euler)


def both_passes(plan: Plan) -> Arrays:
    """x and the first state stand in for the outputs' gradients, as they do for the peers."""
    found = plan.forward()
    grads = plan.backward(found.pop("starts"), plan.arrays["x"], plan.arrays["state"])
    return found | {f"d{name}": grad for name, grad in grads.items()}


def ours(shape: Shape) -> Prepare:
    def prepare(inputs: Arrays) -> Calls:
        plan = make_plan(inputs)
        return plan.forward, partial(both_passes, plan)

    both_passes(make_plan(make_inputs(shape)))  # compiles
    return prepare
