"""The scan and its gradients in NumPy double precision, sharing no code with the package.

Gradients come from complex-step differentiation of the forward pass, so no backward formula is
written here that could repeat a mistake in a kernel.
"""

import mlx.core as mx
import numpy as np

DIFFERENTIABLE = ("x", "delta", "dt", "A", "B", "C", "state", "skip", "gate")
STEP = 1e-40


def to_numpy(array):
    return np.array(array.astype(mx.float32), np.float64)


def make_inputs(shape, *, seed=0, dt=(0.01, 0.5), dtype=mx.float32, extras=()):
    """Random arguments for (batch, length, channels, n), with dt log-uniform in a range."""
    batch, length, channels, n = shape
    rng = np.random.default_rng(seed)

    def normal(*size):
        return mx.array(rng.normal(size=size).astype(np.float32))

    def log_uniform(low, high, *size):
        return mx.array(np.exp(rng.uniform(np.log(low), np.log(high), size)).astype(np.float32))

    inputs = {
        "x": normal(batch, length, channels).astype(dtype),
        "delta": normal(batch, length, channels).astype(dtype),
        "dt": log_uniform(*dt, batch, length),
        "A": -log_uniform(0.05, 16, channels, n),
        "B": normal(batch, length, n).astype(dtype),
        "C": normal(batch, length, n).astype(dtype),
        "state": normal(batch, channels, n),
    }
    optional = {
        "skip": normal(channels),
        "gate": normal(batch, length, channels).astype(dtype),
        "reset": mx.array(rng.random((batch, length)) < 0.1),
    }
    return inputs | {name: optional[name] for name in extras}


def _as_numpy(inputs):
    return {name: v if name == "gain" else to_numpy(v) for name, v in inputs.items()}


def _softplus(v):  # real part exact, imaginary part to first order, as the complex step needs
    value = np.logaddexp(v.real, 0)
    return value + 1j * v.imag * np.exp(v.real - value) if np.iscomplexobj(v) else value


def forward(x, delta, dt, A, B, C, state, skip=None, gate=None, reset=None, gain="exact"):
    h, ys = state, []
    for k in range(x.shape[1]):
        if reset is not None:
            h = np.where(reset[:, k, None, None] != 0, 0, h)
        step = (_softplus(delta[:, k]) * dt[:, k, None])[..., None]
        weight = step if gain == "euler" else np.expm1(step * A) / A
        h = np.exp(step * A) * h + weight * B[:, k, None, :] * x[:, k, :, None]
        ys.append(np.einsum("bcn,bn->bc", h, C[:, k]))
    y = np.stack(ys, axis=1)
    if skip is not None:
        y = y + skip * x
    if gate is not None:
        y = y * gate / (1 + np.exp(-gate))
    return y, h


def gradient(arrays, name, dy, dstate):
    """d(sum(y * dy) + sum(state * dstate)) / d arrays[name], every element of it.

    Rows and channels never mix, so one pass perturbs an element in all of them at once.
    """
    axes = {"dt": "bk", "A": "cn", "B": "bkn", "C": "bkn", "state": "bcn", "skip": "c"}
    axes = axes.get(name, "bkc")
    kept = "".join(a for a in axes if a in "bc")
    value, result = arrays[name], np.zeros(arrays[name].shape)
    for at in np.ndindex(*(size for a, size in zip(axes, value.shape, strict=True) if a in "kn")):
        position = iter(at)
        index = tuple(slice(None) if a in "bc" else next(position) for a in axes)
        nudged = value.astype(complex)
        nudged[index] += STEP * 1j
        y, h = forward(**arrays | {name: nudged})
        loss = (y.imag * dy).sum(axis=1) + (h.imag * dstate).sum(axis=2)
        result[index] = np.einsum(f"bc->{kept}", loss) / STEP
    return result


def assert_close(got, want, tolerance, name=""):
    """Within `tolerance` of the largest value. Values below float32's range count as zero."""
    got = to_numpy(got)
    assert got.shape == want.shape, f"{name}: shape {got.shape}, not {want.shape}"
    error = np.abs(got - want).max() / max(np.abs(want).max(), 1e-25)
    assert error <= tolerance, f"{name}: off by {error:.2e} of the largest value"


def check_forward(scan, inputs):
    """`scan(**inputs)` gives y and the state within 1e-5, or within y's own rounding."""
    y, state = scan(**inputs)
    want_y, want_state = forward(**_as_numpy(inputs))
    assert (y.dtype, state.dtype) == (inputs["x"].dtype, mx.float32)
    assert_close(y, want_y, max(1e-5, mx.finfo(y.dtype).eps), "y")
    assert_close(state, want_state, 1e-5, "state")


def check_gradients(scan, inputs):
    """Every gradient through both outputs within 1e-4, or within its own type's rounding.

    Small cases are checked element by element. That costs length^2, so large ones are checked
    along random directions instead.
    """
    rng = np.random.default_rng(1)
    names = [name for name in DIFFERENTIABLE if name in inputs]
    dy = mx.array(rng.normal(size=inputs["x"].shape).astype(np.float32)).astype(inputs["x"].dtype)
    dstate = mx.array(rng.normal(size=inputs["state"].shape).astype(np.float32))
    _, grads = mx.vjp(
        lambda *values: scan(**inputs | dict(zip(names, values, strict=True))),
        [inputs[name] for name in names],
        [dy, dstate],
    )
    arrays = _as_numpy(inputs)
    dy, dstate = to_numpy(dy), to_numpy(dstate)
    length, n = inputs["B"].shape[1:]
    small = length**2 * n * (200 + dstate.size) < 3e6
    for name, grad in zip(names, grads, strict=True):
        assert grad.dtype == inputs[name].dtype, name
        tolerance = max(1e-4, mx.finfo(grad.dtype).eps)
        if small:
            assert_close(grad, gradient(arrays, name, dy, dstate), tolerance, f"d{name}")
            continue
        for _ in range(2):
            direction = rng.normal(size=grad.shape)
            y, h = forward(**arrays | {name: arrays[name] + STEP * 1j * direction})
            want = ((y.imag * dy).sum() + (h.imag * dstate).sum()) / STEP
            error = abs((to_numpy(grad) * direction).sum() - want)
            assert error <= tolerance * np.linalg.norm(to_numpy(grad)) + 1e-25, f"d{name}"
