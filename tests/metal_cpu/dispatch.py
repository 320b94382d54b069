"""A stand-in for `mx.fast.metal_kernel` that runs each call at once, on the CPU."""

import math
import signal
import subprocess

import mlx.core as mx
import numpy as np

from metal_cpu.build import KernelError, parameters, program

MAX_THREADS = 256  # the real limit depends on the kernel and the chip; this is a safe margin
TIMEOUT_S = 300
_mlx_kernel = mx.fast.metal_kernel  # bound before `emulate` patches it


def _generate(kernel, inputs, call):
    """The kernel's name and whole text. Exporting a call makes MLX write them, without Metal."""
    events = []
    blanks = [mx.zeros(array.shape, array.dtype) for array in inputs]
    mx.export_function(events.append, lambda *given: kernel(inputs=list(given), **call), *blanks)
    return next(e for e in events if e.get("name") == "CustomKernel")["arguments"][:2]


def _execute(path, flip, launch, buffers):
    argv = [str(value) for value in (path, flip, *launch, *map(len, buffers))]
    done = subprocess.run(argv, input=b"".join(buffers), capture_output=True, timeout=TIMEOUT_S)
    if done.returncode == -signal.SIGSEGV:
        raise KernelError("memory access out of bounds")
    if done.returncode:
        raise KernelError(done.stderr.decode() or f"exit status {done.returncode}")
    return done.stdout


def _bytes(array):
    return np.array(mx.contiguous(array).flatten().view(mx.uint8)).tobytes()


def _is_traced(inputs):
    try:
        mx.eval(inputs)
    except ValueError as error:
        if "during function transformations" not in str(error):
            raise
        return True
    return False


def metal_kernel(name, input_names, output_names, source, header=""):
    kernel = _mlx_kernel(name, input_names, output_names, source, header)

    def run(*, inputs, **call):
        if not 0 < math.prod(call["threadgroup"]) <= MAX_THREADS:
            raise KernelError(f"a threadgroup must have 1 to {MAX_THREADS} threads")
        outputs = list(zip(output_names, call["output_shapes"], call["output_dtypes"], strict=True))
        if _is_traced(inputs):
            return [mx.full(shape, math.nan, dtype) for _, shape, dtype in outputs]

        symbol, text = _generate(kernel, inputs, call)
        data = dict(zip(input_names, map(_bytes, inputs), strict=True))
        for output, shape, dtype in outputs:  # all bits set is a NaN in every float type
            data[output] = b"\xff" * (math.prod(shape) * dtype.size)
        buffers = [data[parameter] for _, parameter, slot in parameters(text, symbol) if slot]

        path, launch = program(text, symbol), (*call["grid"], *call["threadgroup"])
        result, flipped = (_execute(path, flip, launch, buffers) for flip in (0, 1))
        if result != flipped:
            raise KernelError("race: the result depends on the order of the threads")
        parts = np.split(np.frombuffer(result, np.uint8), np.cumsum([len(b) for b in buffers])[:-1])
        return [
            mx.array(part).view(dtype).reshape(shape)
            for part, (_, shape, dtype) in zip(parts[-len(outputs) :], outputs, strict=True)
        ]

    return run
