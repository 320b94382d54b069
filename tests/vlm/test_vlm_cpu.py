"""The stand-ins of `fast_cpu` against MLX's own operations."""

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest

from continuum_mlx import ContinuumError
from continuum_mlx.nn import ops
from continuum_mlx.nn.ops import uses_numpy
from continuum_mlx.vlm import cpu

pytestmark = pytest.mark.skipif(not uses_numpy(), reason="nothing is replaced off a Linux CPU")


@pytest.fixture(autouse=True)
def every_size_goes_to_numpy(monkeypatch):
    monkeypatch.setattr(ops, "WORTH_A_DETOUR", 0)


def normal(*shape):
    return mx.array(np.random.default_rng(shape).normal(size=shape), mx.float32)


def value_and_gradients(function, inputs):
    (value,), gradients = mx.vjp(function, inputs, [normal(*function(*inputs).shape)])
    return [np.array(array) for array in (value, *gradients)]


def assert_same_inside(function, *inputs):
    expected = value_and_gradients(function, inputs)
    with cpu.fast_cpu():
        found = value_and_gradients(function, inputs)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Linear(6, 5), (2, 3, 6)),
        (nn.Linear(6, 5, bias=False), (6,)),
        (nn.Linear(300, 400), (400, 300)),
        (nn.Conv2d(3, 5, (2, 4), (2, 4)), (2, 6, 8, 3)),
        (nn.Conv2d(3, 5, 3, padding=1), (2, 6, 8, 3)),
        (nn.GELU("precise"), (4, 50)),
        (nn.GELU(), (4, 50)),
        (nn.SiLU(), (4, 50)),
    ],
)
def test_layers(layer, shape):
    assert_same_inside(layer, 3 * normal(*shape))


def test_tied_embeddings_and_extreme_sigmoids():
    table = nn.Embedding(7, 6)
    assert_same_inside(lambda x: table.as_linear(x), normal(2, 6))
    assert_same_inside(lambda x: mx.sigmoid(x), mx.array([-200.0, -20, 0, 20, 200]))


def test_attention():
    assert_same_inside(
        lambda *qkv: mx.fast.scaled_dot_product_attention(*qkv, scale=0.4, mask="causal"),
        normal(2, 6, 3, 4),
        normal(2, 2, 5, 4),
        normal(2, 2, 5, 8),
    )


def test_logsumexp():
    inputs = [100 + normal(3, 9)]
    expected = value_and_gradients(lambda x: mx.logsumexp(x, axis=-1), inputs)
    for a, b in zip(value_and_gradients(cpu.logsumexp, inputs), expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4)


def test_products_go_to_numpy_only_inside(monkeypatch):
    calls, layer = [], nn.Linear(2, 2)
    monkeypatch.setattr(cpu, "linear", lambda x, *_, **__: calls.append(x) or x)
    with pytest.raises(KeyError), cpu.fast_cpu():
        with cpu.fast_cpu():
            layer(mx.ones(2))
        layer(mx.ones(2))
        raise KeyError
    layer(mx.ones(2))
    assert len(calls) == 2


def test_a_quantised_model_is_widened():
    model, tokens = nn.Sequential(nn.Embedding(9, 64), nn.Linear(64, 32)), mx.arange(9)
    nn.quantize(model)
    expected = np.array(model(tokens))
    cpu.prepare(model)
    assert [type(layer) for layer in model.layers] == [nn.Embedding, nn.Linear]
    with cpu.fast_cpu():
        np.testing.assert_allclose(np.array(model(tokens)), expected, atol=1e-5)


def test_a_model_larger_than_memory_is_refused():
    with pytest.raises(ContinuumError, match=r"takes 4000 GB.*smaller model"):
        cpu.prepare(nn.Linear(10**6, 10**6))
