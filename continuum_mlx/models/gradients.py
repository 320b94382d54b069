"""Gradients of code that runs on NumPy, through autograd.

Its graph is joined at the nodes. `autograd.grad` and `autograd.primitive` would take longer over
their own bookkeeping than a small batch takes over arithmetic, and threads would share its stack.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from autograd.core import VJPNode, backward_pass
from autograd.tracer import Box, new_box

from continuum_mlx.scan.host import Array

# A way to compute the gradient of each leading argument, since not all are wanted.
Gradients = Sequence[Callable[[], Array]]
Backward = Callable[[Any], Gradients]  # takes the gradient of the result


def _recorded(value: Any, parents: Sequence[Box], vjp: Callable[[Any], Sequence[Array]]) -> Box:
    node = VJPNode.new_root()
    node.parents, node.vjp = [parent._node for parent in parents], vjp
    return new_box(value, 0, node)


def weight(value: Array, gradient: Array) -> Box:
    """Stands for `value`. `backpropagate` adds to `gradient`."""

    def collect(part: Array) -> tuple[()]:
        np.add(gradient, part, out=gradient)
        return ()

    return _recorded(value, (), collect)


def backpropagate(loss: Box) -> float:
    """Add to the gradient of each `weight` that the loss came from, and return its value."""
    backward_pass(np.float32(1), loss._node)
    return float(loss._value)


def differentiable(layer: Callable[..., tuple[Any, Backward]]) -> Callable[..., Any]:
    """Make a function that autograd can follow of one that also returns its backward pass."""

    def call(*args: Any) -> Any:
        if Box.types.isdisjoint(map(type, args)):
            return layer(*args)[0]
        result, backward = layer(*[arg._value if isinstance(arg, Box) else arg for arg in args])
        wanted = [i for i, arg in enumerate(args) if isinstance(arg, Box)]

        def vjp(gradient: Any) -> list[Array]:
            ways = backward(gradient)
            return [ways[i]() for i in wanted]

        return _recorded(result, [args[i] for i in wanted], vjp)

    return call
