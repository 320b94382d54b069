"""Every back end against float64, and the guarantees of the zero-order hold."""

import os
import subprocess
import sys

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_close, check_forward, check_gradients, make_inputs, to_numpy

from continuum_mlx import selective_scan
from continuum_mlx.scan import cpu, host, simd

EXTRAS = ("skip", "gate", "reset")
OVER_TIME = ("x", "delta", "dt", "B", "C", "gate", "reset")


def check(scan, inputs):
    check_forward(scan, inputs)
    check_gradients(scan, inputs)


def cut(inputs, steps):
    return {name: v[:, steps] if name in OVER_TIME else v for name, v in inputs.items()}


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (3, 9, 33, 5), (2, 131, 17, 5), (1, 5, 9, 64)])
def test_awkward_shapes(scan, shape):
    check(scan, make_inputs(shape))


@pytest.mark.parametrize("length", [1, 12, 67])
def test_skip_gate_and_reset(scan, length):
    check(scan, make_inputs((2, length, 19, 5), extras=EXTRAS))


@pytest.mark.parametrize("dt", [(1e-6, 1e-6), (1e-3, 1e-3), (1e-6, 1e4), (1e4, 1e4)])
@pytest.mark.parametrize("start", [0, 1])
def test_steps_from_a_microsecond_to_hours(scan, dt, start):
    inputs = make_inputs((2, 9, 11, 5), dt=dt)
    check(scan, inputs | {"state": inputs["state"] * start})


@pytest.mark.parametrize("dt", [(1e-6, 1e-6), (0.01, 0.5), (1e-6, 1e4), (1e4, 1e4)])
@pytest.mark.parametrize("start", [0, 1])
def test_eulers_gain(scan, dt, start):
    inputs = make_inputs((2, 9, 19, 5), dt=dt, extras=EXTRAS)
    check(scan, inputs | {"state": inputs["state"] * start, "gain": "euler"})


def test_eulers_gain_across_chunks_and_segments_with_padding(scan):
    inputs = make_inputs((1, 300, 19, 5), dt=(1e-3, 0.1), extras=EXTRAS)
    inputs["dt"][:, ::7] = 0
    check(scan, inputs | {"reset": mx.arange(300)[None] == 77, "gain": "euler"})


@pytest.mark.parametrize("shift", [-30, 60])
def test_softplus_far_from_zero(scan, shift):
    inputs = make_inputs((2, 9, 11, 5), dt=(1e-3, 1e-2))
    check_forward(scan, inputs | {"delta": inputs["delta"] + shift, "state": inputs["state"] * 0})


@pytest.mark.parametrize("dtype", [mx.float16, mx.bfloat16], ids=str)
def test_half_precision(scan, dtype):
    check(scan, make_inputs((2, 9, 11, 5), dtype=dtype))


def test_strided_and_broadcast_inputs(scan):
    inputs = make_inputs((2, 9, 11, 5))
    inputs["x"] = mx.contiguous(inputs["x"].T).T
    inputs["delta"] = mx.repeat(inputs["delta"], 2, axis=2)[..., ::2]
    inputs["B"] = inputs["B"][:, ::-1]
    inputs["dt"] = mx.broadcast_to(inputs["dt"][:1], (2, 9))
    inputs["A"] = mx.broadcast_to(inputs["A"][:1], (11, 5))
    check(scan, inputs)


def test_zero_intervals_have_the_right_values_and_gradients(scan):
    inputs = make_inputs((2, 9, 11, 5))
    inputs["dt"][:, ::2] = 0
    check(scan, inputs)


def test_zero_dt_leaves_the_state_untouched(scan):
    inputs = make_inputs((2, 9, 11, 5))
    _, state = scan(**inputs | {"dt": mx.zeros((2, 9))})
    assert mx.array_equal(state, inputs["state"])


@pytest.mark.parametrize("filler", [mx.nan, -mx.inf])
@pytest.mark.parametrize("shape", [(2, 9, 11, 5), (2, 70, 33, 16)])
def test_padding_may_hold_anything(scan, shape, filler):
    inputs = make_inputs(shape, extras=("skip", "gate"))
    real = mx.arange(shape[1]) < mx.array([[5], [shape[1]]])
    real[1, 2] = False
    inputs["dt"] = inputs["dt"] * real

    def filled(inputs, value):
        names = ("x", "delta", "B", "C", "gate")
        return inputs | {name: mx.where(real[..., None], inputs[name], value) for name in names}

    def loss(inputs):
        y, state = scan(**inputs)
        return y.sum() + state.sum()

    check_forward(lambda **inputs: scan(**filled(inputs, filler)), filled(inputs, 0))
    padded = filled(inputs, filler)
    assert_close(scan(**padded)[1][:1], to_numpy(scan(**cut(inputs, slice(5)))[1][:1]), 1e-6)
    got, want = mx.grad(loss)(padded), mx.grad(loss)(filled(inputs, 0))
    assert all(mx.isfinite(gradient).all() for gradient in got.values())
    for name in ("dt", "A", "state", "skip"):
        assert_close(got[name], to_numpy(want[name]), 1e-6)
    for name in ("x", "delta", "B", "C", "gate"):
        assert_close(filled(got, 0)[name], to_numpy(filled(want, 0)[name]), 1e-6)


def test_nan_in_a_real_step_is_not_hidden(scan):
    for name in ("x", "delta", "B"):
        inputs = make_inputs((2, 9, 11, 5))
        inputs["dt"][0, 5:], inputs[name][0, 4] = 0, mx.nan
        assert mx.isnan(scan(**inputs)[1][0]).all()


def test_the_state_starts_at_zero(scan):
    inputs = make_inputs((2, 9, 11, 5))
    check_forward(lambda state, **rest: scan(**rest), inputs | {"state": inputs["state"] * 0})


@pytest.mark.parametrize("pieces", [1, 4, 8, "irregular"])
def test_a_held_input_reaches_the_closed_form_however_its_interval_is_cut(scan, pieces):
    dt = [0.01, 0.5, 0.0, 0.19, 0.1] if pieces == "irregular" else [0.8 / pieces] * pieces
    inputs = make_inputs((2, 1, 11, 5))
    held = {k: mx.repeat(v, len(dt), axis=1) if k in OVER_TIME else v for k, v in inputs.items()}
    _, state = scan(**held | {"dt": mx.array([dt, dt])})
    x, delta, _, A, B, _, start = map(to_numpy, inputs.values())
    rest = -x.swapaxes(1, 2) * B / A
    want = rest + (start - rest) * np.exp(0.8 * np.log1p(np.exp(delta.swapaxes(1, 2))) * A)
    assert_close(state, want, 1e-5)


def test_chunked_calls_match_one_call_in_float64(scan):
    def chunked(**inputs):
        ys, state = [], inputs["state"]
        for steps in (slice(0, 1), slice(1, 1), slice(1, 8), slice(8, None)):
            y, state = scan(**cut(inputs, steps) | {"state": state})
            ys.append(y)
        return mx.concatenate(ys, axis=1), state

    check(chunked, make_inputs((2, 13, 11, 5)))


def test_packed_sequences_do_not_leak_even_nan(scan):
    inputs = make_inputs((2, 20, 11, 5), extras=EXTRAS)
    inputs["reset"] = mx.broadcast_to(mx.arange(20) == 7, (2, 20))
    alone, _ = scan(**cut(inputs, slice(7, None)) | {"state": None, "reset": None})
    inputs["x"][:, 3] = mx.nan
    packed, _ = scan(**inputs)
    assert_close(packed[:, 7:], to_numpy(alone), 1e-5)


def test_unchecked_bad_values_become_nan(scan):
    inputs = make_inputs((2, 9, 11, 5))
    inputs["dt"][0, 4] = -0.1
    y, _ = scan(**inputs, check=False)
    assert mx.isnan(y[0, 4:]).all() and mx.isfinite(y[0, :4]).all() and mx.isfinite(y[1]).all()


def on_cpu(**inputs):
    return selective_scan(**inputs, backend="cpu")


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.tuples(st.integers(1, 4), st.integers(1, 200), st.integers(1, 70), st.integers(1, 20)),
    st.sets(st.sampled_from(EXTRAS)),
    st.sampled_from(["exact", "euler"]),
)
def test_cpu_on_any_shape(shape, extras, gain):
    check(on_cpu, make_inputs(shape, extras=extras) | {"gain": gain})


@pytest.mark.skipif(simd.MODES == 1, reason="the other tests already take one mode at a time")
def test_cpu_without_avx512():
    """As on ARM, the kernels then take one mode at a time."""
    code = (
        "import test_scan as t; assert t.simd.MODES == 1; "
        "t.check(t.on_cpu, t.make_inputs((2, 131, 37, 19), extras=t.EXTRAS))"
    )
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    environment = os.environ | older | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@pytest.mark.parametrize("shape", [(1, 70, 100, 7), (3, 70, 50, 9), (41, 5, 20, 2)])
@pytest.mark.parametrize("threads", [2, 5])
@pytest.mark.parametrize("copy_limit", [1, 1 << 30], ids=["written into MLX", "copied"])
def test_cpu_across_threads(shape, threads, copy_limit, monkeypatch):
    monkeypatch.setattr(host, "COPY_LIMIT", copy_limit)
    monkeypatch.setattr(cpu, "ELEMENTS_PER_THREAD", 1)
    monkeypatch.setattr(cpu, "thread_count", lambda: threads)
    check(on_cpu, make_inputs(shape, extras=EXTRAS))


@pytest.mark.parametrize("gain", ["exact", "euler"])
def test_cpu_slow_decay_does_not_drift_over_a_million_steps(gain):
    ones, dt = mx.ones((1, 1_000_000, 1)), mx.full((1, 1_000_000), 1e-6)
    inputs = {"x": ones * 0, "delta": ones * 30, "dt": dt, "A": -ones[0, :1] / 30}
    _, state = on_cpu(**inputs, B=ones, C=ones, state=ones[:, :1], gain=gain)
    assert state.item() == pytest.approx(np.exp(-1), rel=1e-4)


def test_cpu_gives_the_thread_its_denormals_back():
    check_forward(on_cpu, make_inputs((1, 3, 3, 3)))
    assert np.float32(1e-38) / np.float32(100) > 0
