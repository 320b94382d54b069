"""The Metal kernels against float64, in every way that a shape can be cut up."""

import dataclasses

import mlx.core as mx
import numpy as np
import oracle
import pytest
from metal_cpu.harness import EXTRAS, executes_metal, scan, segments_of  # noqa: F401

from continuum_mlx.scan import gpu, gpu_plan

pytestmark = pytest.mark.metal
WHOLE = 1 << 20
whole_and_split = pytest.mark.parametrize("segment_steps", [WHOLE, 16], ids=["whole", "split"])


def check(inputs):
    oracle.check_forward(scan, inputs)
    oracle.check_gradients(scan, inputs)


def results(inputs):
    """y, the state and every gradient, by name."""
    names = [name for name in oracle.DIFFERENTIABLE if name in inputs]
    outputs, grads = mx.vjp(
        lambda *values: scan(**inputs | dict(zip(names, values, strict=True))),
        [inputs[name] for name in names],
        [mx.ones_like(inputs["x"]), mx.ones_like(inputs["state"])],
    )
    labels = ["y", "state", *(f"d{name}" for name in names)]
    return dict(zip(labels, map(np.array, [*outputs, *grads]), strict=True))


@pytest.mark.parametrize("length", [1, 7, 8, 9, 15, 16, 17, 32, 33, 41])
def test_lengths_around_tiles_and_segments(length):
    with segments_of(16):
        check(oracle.make_inputs((2, length, 9, 8), extras=EXTRAS))


@pytest.mark.parametrize("segments", [2, 3, 5, 16, 31, 32, 33, 65])
@pytest.mark.parametrize("extras", [(), EXTRAS], ids=["plain", "extras"])
def test_every_width_of_the_scan_across_segments(segments, extras):
    inputs = oracle.make_inputs((2, 8 * segments - 3, 3, 3), dt=(0.001, 0.05), extras=extras)
    if extras:  # rare, so that most states cross many segments
        inputs["reset"] = inputs["reset"] & (inputs["x"][..., 0] > 1)
    with segments_of(8):
        check(inputs)


@pytest.mark.parametrize("n", [1, 7, 16, 17, 33, 64, 65, 256])
def test_every_division_of_the_states(n):
    with segments_of(8):
        check(oracle.make_inputs((2, 11, 5, n), extras=EXTRAS))


def test_eulers_gain_reaches_both_scans_of_many_states():
    check(oracle.make_inputs((2, 11, 5, 67), extras=EXTRAS) | {"gain": "euler"})


@pytest.mark.parametrize("n", [16, 17, 35, 64])
def test_the_divisions_that_cuda_takes_for_wide_work(monkeypatch, n):
    """The backward kernel then has fewer SIMD groups than the sweeps whose checkpoints it reads."""
    always_busy = dataclasses.replace(gpu_plan.SETTINGS["cuda"], busy_simds=1)
    monkeypatch.setitem(gpu_plan.SETTINGS, "metal", always_busy)
    with segments_of(16):
        check(oracle.make_inputs((2, 19, 5, n), extras=EXTRAS))


@whole_and_split
@pytest.mark.parametrize("channels", [1, 31, 32, 33, 70])
def test_channels_around_a_simd_group(channels, segment_steps):
    with segments_of(segment_steps):
        check(oracle.make_inputs((2, 19, channels, 8), extras=EXTRAS))


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_option_alone(extra):
    with segments_of(8):
        check(oracle.make_inputs((2, 19, 4, 3), extras=(extra,)))


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (3, 255, 4, 3), (1, 256, 4, 3), (1, 2100, 33, 8)])
def test_the_decomposition_chosen_from_the_shape(shape):
    check(oracle.make_inputs(shape, extras=EXTRAS))


@pytest.mark.parametrize("n", [3, 67])
def test_mixed_types(n):
    inputs = oracle.make_inputs((2, 19, 4, n), extras=EXTRAS)
    types = {"x": mx.bfloat16, "delta": mx.float16, "B": mx.bfloat16, "gate": mx.float16}
    check(inputs | {name: inputs[name].astype(dtype) for name, dtype in types.items()})


@whole_and_split
@pytest.mark.parametrize("dt", [1e-6, 1e-3, 0.1, 3, 100, 1e4])
@pytest.mark.parametrize("start", [0, 1], ids=["zero state", "state"])
def test_steps_of_every_size(dt, start, segment_steps):
    inputs = oracle.make_inputs((2, 19, 4, 3), dt=(dt, dt * 1.5))
    with segments_of(segment_steps):
        check(inputs | {"state": start * inputs["state"]})


@pytest.mark.parametrize("offset", [-40, -15, -6, 20, 100, 1e4])
def test_softplus_far_from_zero(offset):
    inputs = oracle.make_inputs((2, 9, 4, 3))
    check(inputs | {"delta": inputs["delta"] + offset, "state": 0 * inputs["state"]})


def test_a_rate_near_zero_integrates_the_input():
    inputs = oracle.make_inputs((2, 9, 4, 3))
    oracle.check_forward(scan, inputs | {"A": inputs["A"] * 1e-30})
    tiny, zero = (results(inputs | {"A": inputs["A"] * scale}) for scale in (1e-9, 0))
    for name, want in tiny.items():
        np.testing.assert_allclose(zero[name], want, atol=1e-5, rtol=1e-5, err_msg=name)


@whole_and_split
def test_slow_decay_gathers_no_rounding(segment_steps):
    """exp(z) in float32 is off by up to 3e-8 in the same way at every step: 3e-4 over these."""
    length = 10_000
    inputs = oracle.make_inputs((1, length, 8, 3), dt=(1e-4, 1e-4))
    inputs |= {"x": 0 * inputs["x"], "delta": 0 * inputs["delta"], "A": inputs["A"] / 8 - 0.2}
    with segments_of(segment_steps):
        _, (dstate,) = mx.vjp(
            lambda state: scan(**inputs | {"state": state})[1],
            [inputs["state"]],
            [mx.ones_like(inputs["state"])],
        )
        _, state = scan(**inputs)
    span = np.log(2) * oracle.to_numpy(inputs["dt"]).sum()
    decay = np.exp(span * oracle.to_numpy(inputs["A"]))[None]
    oracle.assert_close(state, decay * oracle.to_numpy(inputs["state"]), 1e-5)
    oracle.assert_close(dstate, decay, 1e-5)


@whole_and_split
def test_zero_intervals_leave_the_state_bit_identical(segment_steps):
    inputs = oracle.make_inputs((2, 70, 4, 3))
    with segments_of(segment_steps):
        _, state = scan(**inputs | {"dt": 0 * inputs["dt"]})
    assert np.array(state).tobytes() == np.array(inputs["state"]).tobytes()


@whole_and_split
def test_a_nan_interval_spoils_exactly_what_follows(segment_steps):
    inputs = oracle.make_inputs((2, 70, 4, 3))
    inputs["dt"][0, 20] = mx.nan
    with segments_of(segment_steps):
        y, state = map(np.array, scan(**inputs))
    assert np.isnan(y[0, 20:]).all() and np.isnan(state[0]).all()
    assert np.isfinite(y[0, :20]).all() and np.isfinite(y[1]).all() and np.isfinite(state[1]).all()


@whole_and_split
@pytest.mark.parametrize("bounds", [(16, 48), (19, 21), (15, 41)], ids=str)
@pytest.mark.parametrize("poison", [mx.nan, mx.inf])
def test_nothing_leaks_across_a_reset(poison, bounds, segment_steps):
    inputs = oracle.make_inputs((1, 70, 4, 3), extras=EXTRAS)
    now = mx.arange(70)
    inputs["reset"] = ((now == bounds[0]) | (now == bounds[1]))[None]
    middle = (now >= bounds[0]) & (now < bounds[1])
    spoiled = {n: mx.where(middle[:, None], poison, inputs[n]) for n in ("x", "B", "C", "gate")}
    spoiled["dt"] = mx.where(middle, mx.nan, inputs["dt"])
    with segments_of(segment_steps):
        clean, found = results(inputs), results(inputs | spoiled)
    outside = ~np.array(middle)
    for name in ("y", "dx", "ddelta", "ddt", "dB", "dC", "dgate"):
        assert np.array_equal(found[name][:, outside], clean[name][:, outside]), name
    for name in ("state", "dstate"):
        assert np.array_equal(found[name], clean[name]), name


def test_every_run_gives_the_same_bits():
    inputs = oracle.make_inputs((2, 300, 70, 8), extras=EXTRAS)
    first, second = results(inputs), results(inputs)
    assert [name for name in first if first[name].tobytes() != second[name].tobytes()] == []


def test_a_new_length_batch_or_width_compiles_nothing(monkeypatch):
    """MLX compiles for each source, template, and type and address space of an array."""
    variants, make_kernel = set(), mx.fast.metal_kernel

    def spy(**source):
        def run(**call):
            arrays = [(array.dtype, array.size < 8) for array in call["inputs"]]
            variants.add(str((source, call.get("template"), arrays, call["output_dtypes"])))
            return make_kernel(**source)(**call)

        return run

    monkeypatch.setattr(mx.fast, "metal_kernel", spy)
    for shape in [(2, 20, 8, 3), (1, 300, 8, 3)]:
        results(oracle.make_inputs(shape))
    seen = set(variants)
    for shape in [(1, 9, 9, 3), (3, 131, 40, 3), (2, 257, 8, 3), (1, 1500, 11, 3)]:
        results(oracle.make_inputs(shape))
    assert len(seen) == 8
    assert variants == seen


@whole_and_split
@pytest.mark.parametrize(
    "mapped", [("x",), ("A", "skip"), (*oracle.DIFFERENTIABLE, "reset")], ids=["x", "A", "all"]
)
def test_vmap_and_its_gradient_in_either_order(mapped, segment_steps):
    draws = [oracle.make_inputs((2, 19, 9, 3), seed=seed, extras=EXTRAS) for seed in range(3)]
    cases = [draws[0] | {name: draw[name] for name in mapped} for draw in draws]
    names = [*oracle.DIFFERENTIABLE, "reset"]
    axes = tuple(1 if name in mapped else None for name in names)
    stacks = [mx.stack([c[n] for c in cases], 1) if n in mapped else cases[0][n] for n in names]

    def call(*arrays):
        return scan(**dict(zip(names, arrays, strict=True)))

    def gradient(function):
        return mx.grad(lambda *a: sum(out.sum() for out in function(*a)), argnums=range(9))

    with segments_of(segment_steps):
        each = [results(case) for case in cases]
        outputs = mx.vmap(call, axes)(*stacks)
        inside = mx.vmap(gradient(call), axes)(*stacks)
        outside = gradient(mx.vmap(call, axes))(*stacks)
    want = {name: np.stack([found[name] for found in each]) for name in each[0]}
    for name, got in zip(want, [*outputs, *inside], strict=True):
        oracle.assert_close(got, want[name], 1e-6, name)
    for name, got in zip(oracle.DIFFERENTIABLE, outside, strict=True):
        stack = want[f"d{name}"]
        oracle.assert_close(got, stack.swapaxes(0, 1) if name in mapped else stack.sum(0), 1e-6)


def test_vmap_inside_vmap():
    inputs = oracle.make_inputs((2, 19, 9, 3), extras=EXTRAS)
    xs, rates = mx.stack([inputs["x"], -inputs["delta"]]), inputs["A"] * mx.array([[[1]], [[3]]])
    inner = mx.vmap(lambda x, A: scan(**inputs | {"x": x, "A": A}), (0, None))
    ys, states = mx.vmap(inner, (None, 0))(xs, rates)
    for i, j in np.ndindex(2, 2):
        case = inputs | {"A": rates[i], "x": xs[j]}
        oracle.check_forward(lambda i=i, j=j, **_: (ys[i, j], states[i, j]), case)


def test_compile_traces_both_passes_without_reading_a_value():
    inputs = oracle.make_inputs((1, 300, 9, 3), extras=EXTRAS)
    arguments = [inputs[name] for name in (*oracle.DIFFERENTIABLE, "reset")]
    step = mx.grad(lambda *a: gpu.scan(*a, platform="metal")[0].sum(), argnums=range(9))
    for got, want in zip(mx.compile(step)(*arguments), step(*arguments), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if mx.metal.is_available():  # the emulator is eager, so a compiled call has no values
            oracle.assert_close(got, oracle.to_numpy(want), 1e-6)
