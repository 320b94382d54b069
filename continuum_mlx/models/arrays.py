"""Lets the same layers run on NumPy arrays, which streams do on a CPU.

There MLX takes microseconds to schedule each operation, and for one frame that is most of the work.
"""

import copy
from typing import Any, TypeVar

import mlx.core as mx
import numpy as np

Tensor = Any  # an mx.array or a NumPy array
T = TypeVar("T")


def library(x: Tensor) -> Any:
    return np if isinstance(x, np.ndarray) else mx


def constant(x: Tensor) -> Tensor:
    """x, with no gradient through it."""
    return x if isinstance(x, np.ndarray) else mx.stop_gradient(x)


def on_numpy(tree: T) -> T:
    """A copy of a module in which every array is a NumPy view of the original."""
    converted: Any = tree
    if isinstance(tree, mx.array):
        converted = np.asarray(tree)
    elif isinstance(tree, list):
        converted = [on_numpy(item) for item in tree]
    elif isinstance(tree, dict):
        converted = copy.copy(tree)
        converted.__dict__.update({key: on_numpy(item) for key, item in tree.items()})
    return converted
