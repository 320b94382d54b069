"""The heavy operations against float64."""

import mlx.core as mx
import numpy as np
import pytest

from continuum_mlx.nn import ops


@pytest.mark.parametrize("constant", [None, 0, 1])
@pytest.mark.parametrize(
    ("left", "right"),
    [((600, 40), (40, 300)), ((3, 200), (200, 900)), ((1, 6, 90, 40), (1, 6, 40, 70))],
)
def test_large_products_and_their_derivatives(left, right, constant, monkeypatch):
    monkeypatch.setattr(ops, "WORTH_A_THREAD", 1)
    monkeypatch.setattr(ops, "thread_count", lambda: 2)
    rng = np.random.default_rng(0)
    a, b, dy = (rng.normal(size=shape) for shape in (left, right, (*left[:-1], right[-1])))
    operands = [mx.array(a), mx.array(b)]
    (y,), (da, db) = mx.vjp(lambda a, b: ops.matmul(a, b, constant), operands, [mx.array(dy)])
    _, (tangent,) = mx.jvp(lambda a, b: ops.matmul(a, b, constant), operands, operands)
    for got, want in ((y, a @ b), (da, dy @ b.mT), (db, a.mT @ dy), (tangent, 2 * a @ b)):
        np.testing.assert_allclose(got, want, atol=1e-3)


def test_a_large_exponential_and_its_derivatives():
    x = np.linspace(-20, 3, 20_000)
    (y,), (dx,) = mx.vjp(ops.exp, [mx.array(x)], [mx.array(x)])
    _, (tangent,) = mx.jvp(ops.exp, [mx.array(x)], [mx.array(x)])
    np.testing.assert_allclose([y, dx, tangent], [np.exp(x), *[x * np.exp(x)] * 2], rtol=1e-5)
