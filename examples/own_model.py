"""Trains `InvariantSSM` between two stock layers at 10 Hz, and tests it at 10 and 100 Hz."""

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optimizers
import numpy as np

from continuum_mlx.nn import InvariantSSM


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.ssm, self.last = nn.Linear(2, 8), InvariantSSM(8, 32), nn.Linear(32, 1)

    def __call__(self, x, times):
        return self.last(self.ssm(self.first(x), times)[0][:, -1])[:, 0]


def error(hertz, count, rng):  # in the speed of points that circle for 2 s
    times, speed = np.tile(np.arange(2 * hertz + 1) / hertz, (count, 1)), rng.uniform(1, 3, count)
    angle = speed[:, None] * times + rng.uniform(0, 7, (count, 1))
    x = np.stack([np.sin(angle), np.cos(angle)], axis=2) + rng.normal(0, 0.03, (*angle.shape, 2))
    return mx.abs(model(mx.array(x, mx.float32), times) - mx.array(speed, mx.float32)).mean()


mx.random.seed(0)
model, rng = Model(), np.random.default_rng(0)
optimizer = optimizers.Adam(optimizers.cosine_decay(0.001, 400))
for _ in range(400):
    optimizer.update(model, nn.value_and_grad(model, error)(10, 16, rng)[1])
    mx.eval(model.state, optimizer.state)
errors = {hertz: error(hertz, 200, np.random.default_rng(1)).item() for hertz in (10, 100)}
print(errors)
