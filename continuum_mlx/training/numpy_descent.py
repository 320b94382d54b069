"""The training step on a CPU: NumPy for the layers, and Numba for the optimiser."""

from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.models import gradients, shards
from continuum_mlx.models.network import Network
from continuum_mlx.scan.cpu_kernels import kernel
from continuum_mlx.scan.simd import FLUSH_DENORMALS, swap_denormal_mode
from continuum_mlx.scan.simd_math import inlined
from continuum_mlx.training.descent import State, Step, parts, step_loss, with_weights
from continuum_mlx.training.optimiser import clipping, moved
from continuum_mlx.training.team import Team

_moved = inlined(moved)


@kernel
def _move_all(state: Any, gradient: np.ndarray, clip: float, factors: tuple[float, ...]) -> None:
    mode = swap_denormal_mode(FLUSH_DENORMALS)  # an idle weight's moments fade through them
    weights, mean, first, second = state
    for i in range(len(gradient)):
        weights[i], mean[i], first[i], second[i] = _moved(
            weights[i], mean[i], first[i], second[i], gradient[i] * clip, factors, np.sqrt
        )
    swap_denormal_mode(mode)


class NumPyDescent:
    def __init__(self, network: Network, state: State, team: Team) -> None:
        self.state, self._network, self._team = State(*map(np.array, state)), network, team
        self._copies: dict[int, tuple[Network, np.ndarray]] = {}

    def step(self, data: Step, factors: np.ndarray) -> tuple[float, float]:
        """Move the state. Gives the loss and the gradient's norm."""
        with np.errstate(all="ignore"):  # the caller reports a loss that is not finite
            (value, gradient), *others = shards.in_threads(self._loss_and_gradient, data)
            for more, part in others:
                value += more
                gradient += part
            if self._team.size > 1:
                with self._team.watched():
                    mx.eval(means := self._team.mean([mx.array(value), mx.array(gradient)]))
                value, gradient = float(means[0]), np.array(means[1])
            norm = np.sqrt(gradient @ gradient)
            _move_all(tuple(self.state), gradient, np.float32(clipping(norm)), tuple(factors))
        return value, float(norm)

    def _loss_and_gradient(self, thread: int, mine: list[Step]) -> tuple[float, np.ndarray]:
        if thread not in self._copies:  # all share the weights, which move in place
            gradient = np.empty_like(self.state.weights)
            views = (parts(vector, self._network) for vector in (self.state.weights, gradient))
            weights = list(map(gradients.weight, *views))
            self._copies[thread] = with_weights(self._network, weights), gradient
        network, gradient = self._copies[thread]
        gradient.fill(0)
        return sum(gradients.backpropagate(step_loss(network, data)) for data in mine), gradient
