"""Exponentials and their relatives on vectors, each accurate to about 1e-6 of its own value."""

import math
from typing import Any

from numba import njit

from continuum_mlx.scan.simd import fma, if_less, low_bits_as_exponent, magnitude

Vector = Any
LN2, LOG2E = math.log(2), 1 / math.log(2)
# Adding this rounds to a whole number and leaves that number's biased exponent in the low bits.
ROUNDER = 1.5 * 2**23 + 127
# (2^r - 1 - r ln 2) / r^2 for |r| <= 1/2, fitted at Chebyshev nodes.
Q0, Q1, Q2, Q3 = 0.2402253, 0.0555038101, 0.00965671546, 0.00133813065

inlined = njit(forceinline=True, error_model="numpy")


@inlined
def split_exp2(z: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """For z <= 0, return (scale, p, r, q): 2^z = scale (1 + p) and p = 2^r - 1 = r ln 2 + r^2 q.

    Near zero the scale is 1, so p is expm1 with all its digits. Below -127 the scale is 0.
    """
    z = if_less(z, -127, -127, z)
    rounded = z + ROUNDER
    r = z - (rounded - ROUNDER)
    q = fma(fma(fma(Q3, r, Q2), r, Q1), r, Q0)
    return low_bits_as_exponent(rounded), r * fma(q, r, LN2), r, q


@inlined
def _exp_of_minus_magnitude(v: Vector) -> Vector:
    scale, p, _, _ = split_exp2(magnitude(v) * -LOG2E)
    return fma(scale, p, scale)


@inlined
def softplus(v: Vector) -> Vector:
    e = _exp_of_minus_magnitude(v)
    u = e / (e + 2)  # log(1 + e) = 2 atanh(u), and u <= 1/3
    w = u * u
    series = fma(fma(fma(fma(fma(2 / 11, w, 2 / 9), w, 2 / 7), w, 2 / 5), w, 2 / 3), w, 2)
    return fma(u, series, if_less(v, 0, 0, v))


@inlined
def sigmoid(v: Vector) -> Vector:
    e = _exp_of_minus_magnitude(v)
    return if_less(v, 0, e, 1) / (e + 1)
