"""`selective_scan`: checks the arguments and calls a back end."""

import mlx.core as mx
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.scan import backends, checks
from continuum_mlx.scan.host import evaluate


def selective_scan(
    x: mx.array,
    delta: mx.array,
    dt: mx.array,
    A: mx.array,
    B: mx.array,
    C: mx.array,
    state: mx.array | None = None,
    backend: str = "auto",
    *,
    skip: mx.array | None = None,
    gate: mx.array | None = None,
    reset: mx.array | None = None,
    gain: str = "exact",
    check: bool = True,
) -> tuple[mx.array, mx.array]:
    """Advance a selective state-space model by the seconds that really passed.

        step = softplus(delta[k]) * dt[k]
        h[k] = exp(step * A) * h[k-1] + expm1(step * A) / A * B[k] * x[k]
        y[k] = (sum over n of C[k] * h[k] + skip * x[k]) * silu(gate[k])

    Differentiable in every float array, through both outputs. Arrays may be float32, float16 or
    bfloat16; the arithmetic is float32.

    Args:
        x: The input, held over the interval that ends at each step. (batch, length, channels)
        delta: The raw selectivity. (batch, length, channels)
        dt: Seconds since the previous step. 0 leaves the state untouched, and NaN or infinity in
            that step's other arrays counts as 0. (batch, length)
        A: Negative rates, in 1/s. (channels, n)
        B: Writes the input into the state. (batch, length, n)
        C: Reads the state. (batch, length, n)
        state: The state before the first step; zeros by default. (batch, channels, n)
        backend: "auto", "reference", "cpu", "metal" or "cuda".
        skip: The weight of a direct path from x to y. (channels,)
        gate: The raw output gate. (batch, length, channels)
        reset: True where a new sequence begins: the state is zeroed first. (batch, length)
        gain: "exact", or "euler" for Mamba's recurrence, which adds step * B[k] * x[k].
        check: Read dt (and, on a CPU, A) and raise on a bad value. With False, and inside
            `mx.compile` or `mx.vmap`, nothing waits for the device and a bad value gives NaN.

    Returns:
        y, with the shape and type of x, and the last state, in float32.
    """
    checks.check_shapes(x, delta, dt, A, B, C, state, skip, gate, reset)
    if gain not in ("exact", "euler"):
        raise ContinuumError(f'gain must be "exact" or "euler", not {gain!r}')
    chosen = backends.choose(backend)
    dt, A = dt.astype(mx.float32), A.astype(mx.float32)
    # The cpu back end waits for its arguments anyway, and a look is quicker than marking them.
    at_hand = not check and chosen.name == "cpu" and evaluate(x, delta, dt, A, B, C, gate)
    if not (at_hand and checks.are_valid(np.asarray(dt), np.asarray(A))):
        dt, A = checks.checked_values(dt, A, read=check)
    if state is not None:
        state = state.astype(mx.float32)
    elif chosen.name != "cpu" or not x.size:  # that one needs no array of zeros
        state = mx.zeros((x.shape[0], *A.shape))
    if state is not None and not x.size:
        return x, state
    skip = None if skip is None else skip.astype(mx.float32)
    return chosen.scan(x, delta, dt, A, B, C, state, skip, gate, reset, gain == "euler")
