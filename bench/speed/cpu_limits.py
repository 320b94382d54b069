"""The two limits of the CPU scan: the machine's multipliers, and MLX's cost for any call."""

import statistics

import mlx.core as mx
from numba import njit

from bench.speed import scan_contenders
from bench.speed.measure import median_seconds
from continuum_mlx.scan.simd import BLOCK, add_products, fma, splat, splat_block, total
from continuum_mlx.scan.threads import share_out, thread_count

# Multiplications and fused multiply-adds for one state element, counted in the innermost loops of
# cpu_kernels.py. Additions, softplus and memory traffic come on top.
MULTIPLIES = {"forward": 12, "both": 12 + 31}
ROUNDS, CHAINS = 5_000_000, 4  # enough independent blocks to hide each multiplier's latency
TURNS = 21


@njit(nogil=True)
def _multiply_add(factor: float, first: int, last: int) -> float:
    m = splat(factor)
    a, b, c, d = splat_block(1), splat_block(2), splat_block(3), splat_block(4)
    for _ in range(ROUNDS):
        a, b, c, d = fma(a, m, m), fma(b, m, m), fma(c, m, m), fma(d, m, m)
    return total(add_products(a + b, c + d, m))


def limits(smallest: tuple[int, ...]) -> dict[str, object]:
    threads, one = thread_count(), mx.ones(1)
    seconds = median_seconds(lambda: share_out(_multiply_add, (0.5,), threads, threads), 1)
    # The time to wake MLX's thread drifts, so the floor and the smallest call take turns.
    forward, _ = scan_contenders.ours("cpu", scan_contenders.make_inputs(smallest))
    calls = (lambda: mx.eval(one + one), forward)
    turns = [[median_seconds(call, 0.03) for call in calls] for _ in range(TURNS)]
    floor, ours = map(statistics.median, zip(*turns, strict=True))
    return {
        "multiplies_per_second": threads * ROUNDS * CHAINS * BLOCK / seconds,
        "multiplies_per_element": MULTIPLIES,
        "seconds_for_any_mlx_operation": floor,
        "seconds_for_the_smallest_call": ours,
    }
