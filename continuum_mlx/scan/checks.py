"""What `selective_scan` demands of its arguments."""

import mlx.core as mx
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.scan.host import evaluate

MAX_N = 256
FLOATS = (mx.float32, mx.float16, mx.bfloat16)
SEQUENCE, MODES, STEPS = "(batch, length, channels)", "(batch, length, n)", "(batch, length)"
AXES = {
    "x": SEQUENCE,
    "delta": SEQUENCE,
    "dt": STEPS,
    "A": "(channels, n)",
    "B": MODES,
    "C": MODES,
    "state": "(batch, channels, n)",
    "skip": "(channels,)",
    "gate": SEQUENCE,
    "reset": STEPS,
}
OPTIONAL = ("state", "skip", "gate", "reset")


def check_shapes(*arrays: mx.array | None) -> None:
    """Check the types and shapes of the arrays named in AXES, given in that order."""
    x, A = arrays[0], arrays[3]
    if not (isinstance(x, mx.array) and x.ndim == 3):
        raise _wrong("x", x)
    if not (isinstance(A, mx.array) and A.ndim == 2):
        raise _wrong("A", A)
    sequence, n = x.shape, A.shape[1]
    if not 1 <= n <= MAX_N:
        raise ContinuumError(f"n, the last axis of A, must be from 1 to {MAX_N}, not {n}")
    batch, length, channels = sequence
    steps, modes = (batch, length), (batch, length, n)
    shapes = (sequence, sequence, steps, (channels, n), modes, modes)
    shapes_if_given = ((batch, channels, n), (channels,), sequence, steps)
    for name, array, shape in zip(AXES, arrays, shapes + shapes_if_given, strict=True):
        if array is None and name in OPTIONAL:
            continue
        if not isinstance(array, mx.array) or array.shape != shape:
            raise _wrong(name, array, f" = {shape}")
        if array.dtype not in ((mx.bool_,) if name == "reset" else FLOATS):
            wanted = "bool" if name == "reset" else "float32, float16 or bfloat16"
            raise ContinuumError(f"{name} must be {wanted}, not {array.dtype}")


def _wrong(name: str, array: object, sizes: str = "") -> ContinuumError:
    if not isinstance(array, mx.array):
        return ContinuumError(f"{name} must be an mx.array, not {type(array).__name__}")
    return ContinuumError(f"{name} must have shape {AXES[name]}{sizes}, not {array.shape}")


def are_valid(dt: np.ndarray, A: np.ndarray) -> bool:
    return bool(dt.size and A.size and dt.min() >= 0 > A.max() and dt.max() < np.inf)


def checked_values(dt: mx.array, A: mx.array, *, read: bool) -> tuple[mx.array, mx.array]:
    """Raise on a bad value where it can be read at no cost, and turn it into NaN elsewhere.

    dt comes from the host, so reading it waits for nothing. A comes from the parameters, and on
    a GPU reading it would stall every training step.
    """
    if read and evaluate(dt):
        _check_dt(np.asarray(dt))
    else:
        dt = mx.where((dt >= 0) & (dt < mx.inf), dt, mx.nan)
    if read and mx.default_device().type == mx.cpu and evaluate(A):
        rates = np.asarray(A)
        if rates.size and not (worst := rates.item(rates.argmax())) < 0:
            raise ContinuumError(f"A must be negative, so that the state decays; it holds {worst}")
    else:
        A = mx.where(A < 0, A, mx.nan)
    return dt, A


def _check_dt(dt: np.ndarray) -> None:
    # argmin and argmax stop at a NaN, and have a third of the overhead of min and max.
    for at in (dt.argmin(), dt.argmax()) if dt.size else ():
        if not 0 <= (value := dt.item(at)) < np.inf:
            row, k = divmod(at, dt.shape[1])
            cause = "negative: do the timestamps run backwards?" if value < 0 else "not finite"
            raise ContinuumError(f"dt[{row}, {k}] is {value:g}, which is {cause}")
