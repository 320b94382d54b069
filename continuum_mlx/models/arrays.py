"""Lets the same layers run on NumPy arrays, as they do on a CPU, with autograd for the gradient.

There MLX hands each operation to another thread, which for a network this small is most of the
work, and `mx.compile` cannot follow the CPU scan.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import autograd.numpy
import mlx.core as mx
import numpy as np
from autograd.tracer import getval

from continuum_mlx.scan import backends

Tensor = Any  # an mx.array, a NumPy array, or autograd's wrapper of one
T = TypeVar("T")


def runs_on_numpy() -> bool:
    return backends.choose("auto").name == "cpu"


def library(x: Tensor) -> Any:
    if isinstance(x, np.ndarray):
        return np
    return mx if isinstance(x, mx.array) else autograd.numpy


def constant(x: Tensor) -> Tensor:
    """x, with no gradient through it."""
    return mx.stop_gradient(x) if library(x) is mx else getval(x)


def mapped(convert: Callable[[mx.array], Tensor], tree: T) -> T:
    """A copy of a module, for calling only, that has `convert(array)` in place of each array."""
    if isinstance(tree, mx.array):
        return convert(tree)
    result: Any = tree
    if isinstance(tree, list):
        result = [mapped(convert, item) for item in tree]
    elif isinstance(tree, dict):
        entries = {key: mapped(convert, item) for key, item in tree.items()}
        result = dict.__new__(type(tree))
        dict.update(result, entries)
        vars(result).update(vars(tree) | entries)  # an attribute is found sooner than an entry
    return result


def for_this_device(module: T) -> T:
    """On a CPU, a copy whose arrays are NumPy's views of the module's."""
    return mapped(np.asarray, module) if runs_on_numpy() else module
