"""The scan in plain MLX, to be read beside the equations. Every other back end must match it."""

import mlx.core as mx


def discretize(step: mx.array, A: mx.array) -> tuple[mx.array, mx.array]:
    """Solve h' = A h + u exactly over `step` with u held: h <- decay * h + gain * u."""
    z = step * A
    decay = mx.exp(z)
    # Near zero, (decay - 1) / A loses its digits, and so does the gradient of expm1(z) / A.
    near_zero = z > -0.25
    w = mx.where(near_zero, z, 0)
    series = 1 + w / 2 * (1 + w / 3 * (1 + w / 4 * (1 + w / 5 * (1 + w / 6))))
    return decay, mx.where(near_zero, step * series, (decay - 1) / A)


def unpadded(values: mx.array, dt: mx.array) -> mx.array:
    """In float32. Padding, whose dt is 0, may hold NaN or infinity, and those count as 0."""
    return mx.where((dt == 0)[..., None] & ~mx.isfinite(values), 0, values.astype(mx.float32))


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
) -> tuple[mx.array, mx.array]:
    """The signature of every back end; `selective_scan` documents and checks the arguments."""
    dtype = x.dtype
    x, delta, B, C = (unpadded(array, dt) for array in (x, delta, B, C))
    step = mx.logaddexp(delta, 0) * dt[..., None]
    h, outputs = state, []
    for k in range(x.shape[1]):
        if reset is not None:
            h = mx.where(reset[:, k, None, None], 0, h)
        decay, gain = discretize(step[:, k, :, None], A)
        if euler:
            gain = step[:, k, :, None]
        h = decay * h + gain * B[:, k, None, :] * x[:, k, :, None]
        outputs.append((h * C[:, k, None, :]).sum(axis=-1))
    y = mx.stack(outputs, axis=1)
    if skip is not None:
        y = y + skip * x
    if gate is not None:
        gate = unpadded(gate, dt)
        y = y * gate * mx.sigmoid(gate)
    return y.astype(dtype), h
