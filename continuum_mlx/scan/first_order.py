"""The fused scans have a gradient, and no other derivative."""

from collections.abc import Callable
from typing import Any, NoReturn

import mlx.core as mx

from continuum_mlx.errors import ContinuumError


def opaque(function: Callable[..., Any]) -> Any:
    """A custom function that refuses each derivative until it is given a rule for it.

    Left to itself, MLX would take what is computed outside it for a constant, and answer zero.
    """
    custom: Any = mx.custom_function(function)
    custom.vjp(_refuse)
    custom.jvp(_refuse)
    return custom


def _refuse(*_: Any) -> NoReturn:
    raise ContinuumError(
        "the fused scan has no mx.jvp and no second derivatives. For those pass "
        'backend="reference", which is far slower'
    )
