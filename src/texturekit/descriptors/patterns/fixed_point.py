"""Exact samples of 8-bit images in int32, for circles of 8 points and even radius.

A diagonal sample lies at `(radius / 2) * √2` in both axes, so its value is `i + j * √2` for two
integers. With the fraction `_NUMERATOR / SCALE` for √2, `SCALE` times the sample is an integer.
"""

import functools
import math

import numpy as np

from texturekit.descriptors.patterns.circles import FlatCircle, make_circle, pack_samples

# Proof. The fraction is a best lower approximation of √2: none with a smaller denominator lies
# between the two. So `i + j * √2` and `i * SCALE + j * _NUMERATOR` have the same sign if
# `|j| < SCALE`, and are 0 together. With `k = floor(radius / √2)`, a sample has
# `|j| <= 255 * radius * (2k + 1)`, and 8 times its difference from the ring's mean has at most 10
# times that, which is 520,200 at radius 12. The sum of 8 samples is below 2**31.
SCALE, _NUMERATOR = 665_857, 941_664
MAX_FIXED_POINT_RADIUS = 12


@functools.cache
def make_fixed_point_circle(radius: int, stride: int) -> FlatCircle:
    """Return the circle with weights scaled by `SCALE`, for rows that are `stride` apart."""
    half, whole = radius // 2, math.isqrt(radius**2 // 2)
    # The weights of the inner, the outer and each of the two other pixels, from the offset's
    # fractional part `t` and its square.
    t = half * _NUMERATOR - whole * SCALE
    outer = (2 * half**2 - whole**2) * SCALE - 2 * whole * t
    inner, side = SCALE - 2 * t + outer, t - outer
    samples: list[tuple[int, ...]] = []
    for dy, dx in (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1):
        if not dy * dx * radius:
            samples.append((radius * (dy * stride + dx),) * 2 + (SCALE, 0, 0))
            continue
        # `near` is the upper pixel on the diagonal, and `far` is the one beside it.
        near = (whole + (dy < 0)) * (dy * stride + dx)
        samples.append((near, near + dy * dx, *(inner, outer)[::dy], side))
    return FlatCircle(pack_samples(samples, np.int32), make_circle(8, radius).footprint)
