"""AdamW with clipping and a running mean of the weights, as one formula for each weight.

MLX's optimisers take only MLX's arrays. This runs on whole vectors under `mx.compile`, and on
single numbers in Numba.
"""

from typing import Any

import numpy as np

from continuum_mlx.models.arrays import Tensor, library
from continuum_mlx.training.protocol import TRAINING

BETAS, EPSILON = (0.9, 0.98), 1e-8
DECAY_SHARE = 0.7  # of the steps
AVERAGE_OVER = 100  # steps


def schedule(step: int, steps: int, warm_up: float) -> float:
    """The share of the full learning rate: a linear rise, a plateau and a linear fall."""
    return min((step + 1) / warm_up, 1, (1 - step / steps) / DECAY_SHARE)


def factors_at(step: int, steps: int, learning_rate: float) -> np.ndarray:
    """What `moved` needs that is the same for all weights."""
    rate = learning_rate * schedule(step, steps, min(TRAINING["warmup_steps"], steps / 10))
    first_seen, second_seen = (1 - beta ** (step + 1) for beta in BETAS)
    kept, share = 1 - rate * TRAINING["weight_decay"], max(1 / AVERAGE_OVER, 5 / (step + 5))
    factors = [1 - BETAS[0], 1 - BETAS[1], rate / first_seen, second_seen**-0.5, kept, share]
    return np.array([*factors, EPSILON], np.float32)


def clipping(norm: Tensor) -> Tensor:
    """The factor for a gradient of this norm."""
    return library(norm).minimum(TRAINING["gradient_clip"] / (norm + 1e-6), 1)


def moved(
    weight: Any, mean: Any, first: Any, second: Any, gradient: Any, factors: Any, sqrt: Any
) -> tuple[Any, Any, Any, Any]:
    """A weight, its running mean and its gradient's two moments, after a step."""
    first_share, second_share, rate, unbias, kept, mean_share, epsilon = factors
    first = first + (gradient - first) * first_share
    second = second + (gradient * gradient - second) * second_share
    weight = weight * kept - rate * first / (sqrt(second) * unbias + epsilon)
    return weight, mean + (weight - mean) * mean_share, first, second
