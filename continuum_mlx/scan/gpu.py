"""The Metal and CUDA back ends: launches the kernels through MLX, with gradient and vmap rules."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import mlx.core as mx

from continuum_mlx.scan import gpu_plan
from continuum_mlx.scan.first_order import opaque
from continuum_mlx.scan.gpu_plan import MAX_STATES, Launch, Plan
from continuum_mlx.scan.gpu_source import Kernel


@cache
def _build(make_kernel: Callable[..., Any], kernel: Kernel, platform: str) -> Any:
    variant = "_".join(f"{value:d}" for _, value in kernel.defines)
    return make_kernel(
        name=f"scan_{kernel.name}_{variant}",
        input_names=kernel.inputs,
        output_names=kernel.outputs,
        source=kernel.body(),
        header=kernel.header(platform),
    )


def _run(platform: str, launch: Launch) -> list[mx.array]:
    make_kernel = mx.fast.cuda_kernel if platform == "cuda" else mx.fast.metal_kernel
    return _build(make_kernel, launch.kernel, platform)(
        inputs=[mx.array(launch.sizes, mx.int32), *launch.inputs],
        output_shapes=launch.output_shapes,
        output_dtypes=launch.output_types,
        grid=(launch.groups * launch.threads, 1, 1),
        threadgroup=(launch.threads, 1, 1),
        stream=mx.gpu,
    )


def _mappable(function: Callable[..., tuple[mx.array, ...]]) -> Any:
    """A custom function whose vmap rule folds the mapped axis into every array's first axis."""
    custom = opaque(function)

    @custom.vmap
    def fold(arrays: Sequence[mx.array], axes: Sequence[int | None]) -> Any:
        pairs = list(zip(arrays, axes, strict=True))
        size = next(array.shape[axis] for array, axis in pairs if axis is not None)
        stacks = (
            mx.broadcast_to(array, (size, *array.shape))
            if axis is None
            else mx.moveaxis(array, axis, 0)
            for array, axis in pairs
        )
        outputs = custom(*(stack.flatten(0, 1) for stack in stacks))
        return tuple(mx.unflatten(out, 0, (size, -1)) for out in outputs), (0,) * len(outputs)

    return custom


@lru_cache(maxsize=256)
def _fused(names: tuple[str, ...], segment_steps: int, platform: str, euler: bool) -> Any:
    """The differentiable scan of the arrays called `names`."""

    def plan(arrays: Sequence[mx.array]) -> Plan:
        named = dict(zip(names, arrays, strict=True))
        return Plan(named, segment_steps, partial(_run, platform), platform, euler)

    @_mappable
    def forward(*arrays: mx.array) -> tuple[mx.array, ...]:
        found = plan(arrays).forward()
        return found["y"], found["final_state"], found["starts"]

    @_mappable
    def backward(
        starts: mx.array, dy: mx.array, dfinal: mx.array, *arrays: mx.array
    ) -> tuple[mx.array, ...]:
        return tuple(plan(arrays).backward(starts, dy, dfinal).values())

    @forward.vjp
    def gradients(
        arrays: Sequence[mx.array], cotangents: Sequence[mx.array], outputs: Sequence[mx.array]
    ) -> tuple[mx.array, ...]:
        grads = backward(outputs[2], *cotangents[:2], *arrays)
        return (*grads, mx.zeros_like(arrays[-1])) if names[-1] == "reset" else grads

    return forward


def scan(
    x: mx.array,
    delta: mx.array,
    dt: mx.array,
    A: mx.array,
    B: mx.array,
    C: mx.array,
    state: mx.array,
    skip: mx.array | None,
    gate: mx.array | None,
    reset: mx.array | None,
    euler: bool = False,
    *,
    platform: str,
) -> tuple[mx.array, mx.array]:
    """`reference.scan` on the GPU. `platform` is "metal" or "cuda"."""
    n = A.shape[1]
    if n <= MAX_STATES:
        given = {"x": x, "delta": delta, "dt": dt, "A": A[None], "B": B, "C": C, "state": state}
        optional = {"skip": None if skip is None else skip[None], "gate": gate, "reset": reset}
        given |= {name: array for name, array in optional.items() if array is not None}
        batch, length, channels = x.shape
        segment_steps = gpu_plan.choose_segment_steps(batch, length, channels, n, platform)
        y, state, _ = _fused(tuple(given), segment_steps, platform, euler)(*given.values())
        return y, state

    # States never mix, so more than fit in registers are two scans whose outputs add. Inputs that
    # both read are widened first, so that y and their gradients are rounded once.
    dtype = x.dtype
    x, delta = x.astype(mx.float32), delta.astype(mx.float32)
    gate = None if gate is None else gate.astype(mx.float32)

    def scan_states(part: slice, skip: mx.array | None) -> tuple[mx.array, mx.array]:
        rates, into, out_of, start = (array[..., part] for array in (A, B, C, state))
        return scan(
            x, delta, dt, rates, into, out_of, start, skip, gate, reset, euler, platform=platform
        )

    y, head = scan_states(slice(MAX_STATES), skip)
    rest, tail = scan_states(slice(MAX_STATES, n), None)
    return (y + rest).astype(dtype), mx.concatenate([head, tail], axis=-1)
