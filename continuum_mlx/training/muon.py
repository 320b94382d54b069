"""Muon for the hidden matrices and AdamW for the rest, which learns a timeline in fewer steps."""

from typing import Any

import mlx.core as mx
import mlx.optimizers as optimizers
import numpy as np

from continuum_mlx.nn.ops import one_blas_thread, uses_numpy
from continuum_mlx.scan.host import evaluate

FASTER = 10  # than AdamW's learning rate, since an orthogonal update is that much smaller
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients, as in MLX


class Muon(optimizers.Muon):
    """MLX's, with its weight decay apart from the gradient, as AdamW has it."""

    def __init__(self, weight_decay: float) -> None:
        super().__init__(0, momentum=0.9, weight_decay=0)
        self._decay = FASTER * weight_decay

    def apply_single(self, gradient: mx.array, parameter: mx.array, state: Any) -> mx.array:
        decayed = parameter * (1 - self._decay * self.learning_rate)
        return super().apply_single(gradient, decayed, state)

    def _zeropower_via_newtonschulz5(self, X: mx.array, steps: int) -> mx.array:
        """On a Linux CPU, MLX's own products here would take longer than the rest of a step."""
        if not (uses_numpy() and evaluate(X)):
            return FASTER * super()._zeropower_via_newtonschulz5(X, steps)
        (a, b, c), tall = NEWTON_SCHULZ, X.shape[0] > X.shape[1]
        x = np.asarray(X).T if tall else np.asarray(X)
        with one_blas_thread(), np.errstate(all="ignore"):
            x = x / (np.linalg.norm(x) + 1e-7)
            for _ in range(steps):
                gram = x @ x.T
                x = a * x + (b * gram + c * gram @ gram) @ x
        return mx.array(FASTER * (x.T if tall else x))


def is_hidden_matrix(name: str, weight: mx.array) -> bool:
    """A caller's own module keeps AdamW, since its weights may be pretrained."""
    hidden = "head" not in name and ".module." not in name
    return weight.ndim == 2 and name.endswith(".weight") and hidden
