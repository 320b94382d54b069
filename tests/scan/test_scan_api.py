"""Errors, the choice of back end, and use inside MLX's transformations."""

from functools import partial

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from oracle import assert_close, check_forward, make_inputs, to_numpy

from continuum_mlx import ContinuumError, SSMBlock, selective_scan
from continuum_mlx.nn import ops
from continuum_mlx.scan import backends, host

SHAPE = (2, 6, 5, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": mx.ones((6, 5))}, r"x must have shape \(batch, length, channels\), not \(6, 5\)"),
        ({"dt": mx.ones((2, 6, 1))}, r"dt must have shape \(batch, length\) = \(2, 6\)"),
        ({"A": -mx.ones((4, 3))}, r"A must have shape \(channels, n\) = \(5, 3\)"),
        ({"A": -mx.ones((5, 300))}, "from 1 to 256, not 300"),
        ({"C": mx.ones((2, 6, 4))}, "C must have shape"),
        ({"state": mx.ones((2, 3, 5))}, "state must have shape"),
        ({"B": np.ones((2, 6, 3))}, "B must be an mx.array, not ndarray"),
        ({"delta": mx.ones((2, 6, 5), mx.int32)}, "delta must be float32"),
        ({"reset": mx.ones((2, 6))}, "reset must be bool"),
        ({"A": mx.zeros((5, 3))}, "A must be negative"),
        ({"gain": "Euler"}, 'gain must be "exact" or "euler"'),
        ({"backend": "tpu"}, "unknown back end 'tpu'"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with mx.stream(mx.cpu), pytest.raises(ContinuumError, match=message):
        selective_scan(**make_inputs(SHAPE) | change)


@pytest.mark.parametrize(
    ("value", "cause"), [(-0.5, "backwards"), (np.nan, "not finite"), (np.inf, "not finite")]
)
def test_a_bad_interval_is_located_also_under_grad(value, cause):
    inputs = make_inputs(SHAPE)
    inputs["dt"][1, 4] = value
    with pytest.raises(ContinuumError, match=rf"dt\[1, 4\] .* {cause}"):
        mx.grad(lambda x: selective_scan(**inputs | {"x": x})[0].sum())(inputs["x"])


def test_a_missing_back_end_says_why(monkeypatch):
    monkeypatch.setattr(mx.cuda, "is_available", lambda: False)
    backends._choose.cache_clear()
    with pytest.raises(ContinuumError, match="sees no NVIDIA GPU"):
        selective_scan(**make_inputs(SHAPE), backend="cuda")


def compiled(scan):
    return mx.compile(lambda **inputs: scan(**inputs))


def mapped(scan):
    def over_rows(A, **rows):
        y, state = mx.vmap(lambda row: scan(A=A, **{k: v[None] for k, v in row.items()}))(rows)
        return y[:, 0], state[:, 0]

    return over_rows


@pytest.mark.parametrize("transform", [compiled, mapped])
def test_transformations_work_on_the_reference_and_are_refused_on_the_cpu(transform):
    check_forward(transform(partial(selective_scan, backend="reference")), make_inputs(SHAPE))
    with pytest.raises(ContinuumError, match=r"cannot run inside mx\.compile or mx\.vmap"):
        transform(partial(selective_scan, backend="cpu"))(**make_inputs(SHAPE))


def test_the_block_carries_its_state_packs_sequences_and_trains():
    mx.random.seed(0)
    block = SSMBlock(8, n=4)
    x, dt = mx.random.normal((2, 10, 8)), mx.random.uniform(shape=(2, 10))
    whole, _ = block(x, dt)
    first, state = block(x[:, :4], dt[:, :4])
    assert_close(block(x[:, 4:], dt[:, 4:], state)[0], to_numpy(whole[:, 4:]), 1e-5)

    packed, _ = block(
        x[:, [5, 6, 0, 1, 2, 3]],
        dt[:, [5, 6, 0, 1, 2, 3]],
        reset=mx.array([[0, 0, 1, 0, 0, 0]] * 2) > 0,
    )
    assert_close(packed[:, 2:], to_numpy(first), 1e-5)

    _, gradient = nn.value_and_grad(block, lambda: block(x, dt)[0].square().sum())()
    assert all(mx.abs(g).max() > 0 for _, g in nn.utils.tree_flatten(gradient))


def test_the_block_is_the_same_in_any_unit_of_time():
    x, dt = mx.random.normal((1, 10, 8)), mx.random.uniform(shape=(1, 10))
    outputs = []
    for unit in (1, 1000):
        mx.random.seed(0)
        outputs.append(SSMBlock(8, memory=(0.1 * unit, 10 * unit))(x, dt * unit)[0])
    assert_close(outputs[0], to_numpy(outputs[1]), 1e-5)


@pytest.mark.parametrize(("limit", "after"), [(32 << 20, 40 << 20), (1 << 20, 1 << 20)])
def test_a_large_result_raises_only_the_default_cache_limit(limit, after, monkeypatch):
    monkeypatch.setattr(host, "_cache_limit", 32 << 20)
    before = mx.set_cache_limit(limit)
    host.new_outputs((5 << 20,))
    assert mx.set_cache_limit(before) == after


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones((1, 3, 8), np.float32), "must be an mx.array"),
        (mx.ones((3, 8)), r"\(batch, length, 8\), not \(3, 8\)"),
        (mx.ones((1, 3, 7)), r"\(batch, length, 8\), not \(1, 3, 7\)"),
    ],
)
def test_the_block_names_a_wrong_input(x, message):
    with pytest.raises(ContinuumError, match=message):
        SSMBlock(8)(x, mx.ones((1, 3)))


@pytest.mark.parametrize(
    "options", [{"memory": (0, 1)}, {"memory": 1.0}, {"memory": (10, 0.1)}, {"n": 0}]
)
def test_the_block_names_a_wrong_option(options):
    with pytest.raises(ContinuumError, match="must be"):
        SSMBlock(8, **options)


@pytest.mark.parametrize("shape", [(2, 0, 8), (0, 3, 8)])
def test_the_block_takes_empty_input(shape):
    y, state = SSMBlock(8, n=4)(mx.ones(shape), mx.ones(shape[:2]))
    assert y.shape == shape and state.shape == (shape[0], 16, 4) and not state.any()


def forward_mode(f, x, v):
    return mx.jvp(f, [x], [v])[1][0], f


def reverse_over_reverse(f, x, v):
    return mx.grad(lambda x: (mx.grad(f)(x) * v).sum())(x), mx.grad(f)


def forward_over_reverse(f, x, v):
    return forward_mode(mx.grad(f), x, v)


@pytest.mark.parametrize("derivative", [forward_mode, reverse_over_reverse, forward_over_reverse])
def test_other_derivatives_are_right_or_refused(derivative, scan, monkeypatch):
    monkeypatch.setattr(ops, "WORTH_A_DETOUR", 1)
    mx.random.seed(0)
    block, (x, v) = SSMBlock(8, n=2, **scan.keywords), mx.random.normal((2, 1, 5, 8))

    def f(x):
        return block(x, mx.full((1, 5), 0.1))[0].square().sum()

    if block.backend != "reference":
        with pytest.raises(ContinuumError, match="no second derivatives"):
            derivative(f, x, v)
        return
    got, of = derivative(f, x, v)
    want = (of(x + 0.01 * v) - of(x - 0.01 * v)) / 0.02
    assert np.linalg.norm(got - want) < 2e-3 * np.linalg.norm(want)
