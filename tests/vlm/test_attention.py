"""The attention that runs on the faster product, against float64 and MLX's own gradients."""

import mlx.core as mx
import numpy as np
import pytest

from continuum_mlx.nn import attention as module
from continuum_mlx.nn import ops
from continuum_mlx.nn.attention import attention

pytestmark = pytest.mark.skipif(not ops.uses_numpy(), reason="elsewhere it is MLX's own")

CAUSAL = np.tri(3, 5, 2, dtype=bool)
_rng = np.random.default_rng(0)
MASKS = {
    "none": None,
    "causal": "causal",
    "padding": (_rng.random((2, 1, 3, 5)) > 0.5) | np.eye(3, 5, dtype=bool),
    "each head": _rng.normal(size=(2, 6, 3, 5)),
    "infinite": np.where(CAUSAL, 0, -np.inf),
}


def in_float64(q, k, v, scale, mask):
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1) for x in (k, v))
    mask = CAUSAL if isinstance(mask, str) else np.zeros(1) if mask is None else mask
    scores = scale * q @ k.mT + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)
    return np.exp(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)) @ v


@pytest.mark.parametrize("at_once", [1, 130, 1 << 20])
@pytest.mark.parametrize("key_heads", [6, 3, 1])
@pytest.mark.parametrize("name", MASKS)
def test_values_and_gradients(name, key_heads, at_once, monkeypatch):
    monkeypatch.setattr(ops, "WORTH_A_DETOUR", 0)
    monkeypatch.setattr(module, "SCORES_AT_ONCE", at_once)
    rng, mask = np.random.default_rng(1), MASKS[name]
    shapes = (2, 6, 3, 4), (2, key_heads, 5, 4), (2, key_heads, 5, 8), (2, 6, 3, 8)
    *qkv, dy = (rng.normal(size=shape) for shape in shapes)
    options = {"scale": 0.4, "mask": mx.array(mask) if isinstance(mask, np.ndarray) else mask}

    def run(attend):
        return mx.vjp(lambda *x: attend(*x, **options), [*map(mx.array, qkv)], [mx.array(dy)])

    (found,), gradients = run(attention)
    np.testing.assert_allclose(found, in_float64(*qkv, 0.4, mask), atol=1e-5)
    for ours, own in zip(gradients, run(mx.fast.scaled_dot_product_attention)[1], strict=True):
        np.testing.assert_allclose(ours, own, atol=1e-5)


def test_large_scores_do_not_overflow():
    q, k, v = np.random.default_rng(2).normal(size=(3, 1, 2, 200, 16))
    found = attention(*map(mx.array, (q, k, v)), scale=30)
    np.testing.assert_allclose(found, in_float64(q, k, v, 30, None), atol=1e-3)


def test_only_some_heads_have_their_scores_in_memory(monkeypatch):
    length, heads = 512, 32
    monkeypatch.setattr(module, "SCORES_AT_ONCE", length**2)
    mx.eval(x := mx.random.normal((1, heads, length, 4), key=mx.random.key(0)))
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    mx.eval(attention(x, x, x, scale=1, mask="causal"))
    assert mx.get_peak_memory() - before < 4 * length**2 * heads / 3
