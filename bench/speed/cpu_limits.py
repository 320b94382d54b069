"""The two limits of the CPU scan: the machine's multipliers, and MLX's cost for any call."""

import mlx.core as mx
from numba import njit

from bench.speed.measure import median_seconds
from continuum_mlx.scan.simd import LANES, fma, splat, total
from continuum_mlx.scan.threads import share_out, thread_count

# Multiplications and fused multiply-adds for one state element, counted in the innermost loops of
# cpu_kernels.py. Additions, softplus and memory traffic come on top.
MULTIPLIES = {"forward": 13, "both": 13 + 34}
ROUNDS, CHAINS = 20_000_000, 6


@njit(nogil=True)
def _multiply_add(factor: float, first: int, last: int) -> float:
    m = splat(factor)
    a, b, c, d, e, f = splat(1), splat(2), splat(3), splat(4), splat(5), splat(6)
    for _ in range(ROUNDS):
        a, b, c, d, e, f = (
            fma(a, m, m), fma(b, m, m), fma(c, m, m), fma(d, m, m), fma(e, m, m), fma(f, m, m),
        )  # fmt: skip
    return total(a + b + c + d + e + f)


def limits() -> dict[str, object]:
    threads, one = thread_count(), mx.ones(1)
    seconds = median_seconds(lambda: share_out(_multiply_add, (0.5,), threads, threads))
    return {
        "multiplies_per_second": threads * ROUNDS * CHAINS * LANES / seconds,
        "multiplies_per_element": MULTIPLIES,
        "seconds_for_any_mlx_operation": median_seconds(lambda: mx.eval(one + one)),
    }
