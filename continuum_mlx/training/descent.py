"""The arithmetic of a training step. All weights lie in one vector, so few operations move them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np
from mlx.utils import tree_flatten, tree_map

from continuum_mlx.models.arrays import Tensor, library, mapped
from continuum_mlx.models.network import Network
from continuum_mlx.models.outputs import loss
from continuum_mlx.training.optimiser import clipping, moved
from continuum_mlx.training.team import Team

Step = dict[str, Any]  # arrays only: a network's plan, the targets and their weights


class State(NamedTuple):
    weights: Tensor
    averaged: Tensor  # what is validated and kept: the weights without their jitter
    first_moment: Tensor
    second_moment: Tensor


def step_loss(network: Network, data: Step) -> Tensor:
    return loss(network.run(data), data["targets"], data["weights"], network.config)


def joined(network: Network) -> mx.array:
    return mx.concatenate([array.reshape(-1) for array in _in_order(network)])


def parts(vector: Tensor, network: Network) -> list[Tensor]:
    """The reverse of `joined`."""
    arrays = _in_order(network)
    cut = library(vector).split(vector, np.cumsum([array.size for array in arrays[:-1]]).tolist())
    return [part.reshape(array.shape) for part, array in zip(cut, arrays, strict=True)]


def with_weights(network: Network, weights: Sequence[Tensor]) -> Network:
    """A copy that has these `parts`."""
    new = dict(zip(map(id, _in_order(network)), weights, strict=True))
    constant = mx.asarray if library(weights[0]) is mx else np.asarray
    return mapped(lambda array: new[id(array)] if id(array) in new else constant(array), network)


def _in_order(network: Network) -> list[mx.array]:
    return [array for _, array in sorted(dict(tree_flatten(network.parameters())).items())]


class MLXDescent:
    """On a GPU it is `compiled`, and the host waits for nothing inside the step."""

    def __init__(self, network: Network, state: State, team: Team, compiled: bool) -> None:
        self.state, self._network, self._team = state, network, team
        self._step = mx.compile(self._descend) if compiled else self._descend

    def step(self, data: Step, factors: np.ndarray) -> tuple[float, float]:
        """Move the state. Gives the loss and the gradient's norm."""
        state, value, norm = self._step([*self.state], *tree_map(mx.asarray, (data, factors)))
        with self._team.watched():
            mx.eval(state, value, norm)
        self.state = State(*state)
        return float(value), float(norm)

    def _descend(self, state: list[mx.array], data: Step, factors: mx.array) -> tuple[Any, ...]:
        def loss_at(weights: mx.array) -> mx.array:
            return step_loss(with_weights(self._network, parts(weights, self._network)), data)

        weights, mean, first, second = state
        value, gradient = self._team.mean(mx.value_and_grad(loss_at)(weights))
        norm = mx.sqrt(gradient.square().sum())
        gradient = gradient * clipping(norm)
        return moved(weights, mean, first, second, gradient, factors, mx.sqrt), value, norm
