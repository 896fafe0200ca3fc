"""Plans for `fourier.run_transform`: tables of the addresses and factors of every butterfly.

A length with small prime factors takes mixed-radix passes, decimated in time. Any other is
interpolated from a transform of twice its bandwidth, as in a non-uniform FFT. The error of that is
about float32's, and it takes one transform where Bluestein's algorithm takes two.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from texturekit._kernels.simd import LANES, pad_to_lanes
from texturekit._runtime.typing import Array, Integers

MAX_RADIX = 23
TAP_COUNT = 8
# Which inputs of a butterfly have a factor other than 1.
NO_FACTORS, TWIDDLE_FACTORS, ALL_FACTORS = 0, 1, 2
_MIN_OVERSAMPLING = 1.95
_OPERAND = np.dtype([("source", "u4"), ("target", "u4"), ("real", "f4"), ("imaginary", "f4")])
_TAPS = np.dtype([("source", "i4"), ("weights", "f4", TAP_COUNT)])
# The time per element of a pass, relative to radix 4. A larger prime takes `radix / 4`.
_PASS_COSTS = {2: 0.9, 3: 1.1, 4: 1.0, 5: 1.5, 8: 1.3}
_INTERPOLATION_COST = 2.5


class FourierPlan(NamedTuple):
    """Offsets count floats in each part of the workspace, where an element is one vector."""

    passes: Integers
    """The radix of each pass, the kind of its factors, and its start and stop in `operands`."""
    operands: Array
    """For each input of each butterfly: its offset, that of its output, and its complex factor.
    A pass of an odd radix starts with the roots of unity of its butterfly."""
    taps: Array
    """For each interpolated output, the offset of its first input and the weights. May be empty."""
    output_offset: int
    """The input starts at offset 0."""
    workspace_size: int
    cost: float
    """An estimate of the time per element."""


def plan_transforms(length: int, max_frequencies: Sequence[int]) -> tuple[FourierPlan, ...]:
    """Plan the unnormalised inverse DFT, with input and output indices centred on `length // 2`.

    There is one plan for each of `max_frequencies`: inputs further from the centre must be zero.
    """
    plan_direct = functools.cache(lambda: _plan_direct(length))

    def plan_band_limited(max_frequency: int) -> FourierPlan:
        min_size = math.ceil(_MIN_OVERSAMPLING * max(min(2 * max_frequency, length), TAP_COUNT))
        sizes = (odd << (-(-min_size // odd) - 1).bit_length() for odd in (1, 3, 5, 9))
        size = min(sizes, key=_estimate_cost)
        cost = _estimate_cost(size) + _INTERPOLATION_COST * length
        if _estimate_cost(length) <= cost:
            return plan_direct()
        return _plan_interpolated(length, max_frequency, size, cost / length)

    return tuple(map(plan_band_limited, max_frequencies))


def _plan_direct(length: int) -> FourierPlan:
    centered, output = (np.arange(length) + length // 2) % length, pad_to_lanes(length)
    passes = _plan_passes(centered, None, output + centered)
    layout = output * LANES, (output + length) * LANES
    return FourierPlan(*passes, np.empty(0, _TAPS), *layout, _estimate_cost(length) / length)


def _plan_interpolated(length: int, max_frequency: int, size: int, cost: float) -> FourierPlan:
    """Interpolate with a Kaiser-Bessel window, whose response the input is divided by."""
    centered, output = np.arange(length) - length // 2, pad_to_lanes(length)
    frequencies = centered[np.abs(centered) <= max_frequency]
    # The shape parameter of Beatty, Nishimura and Pauly (2005).
    beta = math.pi * math.sqrt((TAP_COUNT * (1 - 0.5 * len(frequencies) / size)) ** 2 - 0.8)
    argument = np.sqrt(beta**2 - (math.pi * TAP_COUNT / size * frequencies) ** 2)
    sources, factors = np.full(size, length // 2), np.zeros(size)
    sources[frequencies] = frequencies + length // 2
    factors[frequencies] = special.i0(beta) * argument / (TAP_COUNT * np.sinh(argument))

    # The oversampled sequence follows the output, and is followed by a copy of its start.
    origin, positions = output + length, centered * size / length
    starts = np.floor(positions).astype(int) - (TAP_COUNT // 2 - 1)
    distances = ((positions - starts)[:, None] - np.arange(TAP_COUNT)) / (TAP_COUNT / 2)
    taps = np.empty(length, _TAPS)
    taps["source"] = (origin + starts % size) * LANES
    taps["weights"] = special.i0(beta * np.sqrt(1 - distances**2)) / special.i0(beta)
    layout = output * LANES, (origin + size + TAP_COUNT) * LANES
    return FourierPlan(
        *_plan_passes(sources, factors, origin + np.arange(size)), taps, *layout, cost
    )


def _plan_passes(
    sources: Integers, factors: Array | None, outputs: Integers
) -> tuple[Array, Array]:
    """Transform `workspace[sources] * factors` into `workspace[outputs]`."""
    radices, positions = _factorize_length(len(sources)), np.arange(len(sources))
    passes, tables, span, start = [], [], 1, 0
    for radix in radices:
        if span == 1:  # This pass reverses the digits of the index, reading in ascending order.
            order = positions.reshape(radix, -1).T
            targets = outputs[positions.reshape(radices[::-1]).T.ravel()[order]]
            kind = NO_FACTORS if factors is None else ALL_FACTORS
            operands = _build_operands(
                sources[order], targets, 1 if factors is None else factors[order]
            )
        else:
            targets, kind = outputs.reshape(-1, radix, span).swapaxes(1, 2), TWIDDLE_FACTORS
            twiddles = _compute_roots(np.outer(positions[:span], positions[:radix]), radix * span)
            operands = _build_operands(targets, targets, twiddles)
        if radix % 2:
            exponents = np.outer(steps := positions[1 : radix // 2 + 1], steps)
            roots = _build_operands(exponents, exponents, _compute_roots(exponents, radix))
            operands = np.concatenate([roots, operands])
        passes.append((radix, kind, start, start + len(operands)))
        tables.append(operands)
        span, start = span * radix, start + len(operands)
    return np.array(passes), np.concatenate(tables)


def _build_operands(sources: Integers, targets: Integers, factors: Array | float) -> Array:
    operands = np.empty(sources.shape, _OPERAND)
    operands["source"], operands["target"] = sources * LANES, targets * LANES
    operands["real"], operands["imaginary"] = factors.real, factors.imag
    return operands.ravel()


def _compute_roots(exponents: Integers, order: int) -> Array:
    return np.exp(2j * np.pi / order * exponents)


def _factorize_length(length: int) -> list[int]:
    """Return the radices. The last exceeds `MAX_RADIX` if a prime factor does."""
    exponent = (length & -length).bit_length() - 1
    fours = -exponent % 3
    radices = [2] if exponent == 1 else [8] * ((exponent - 2 * fours) // 3) + [4] * fours
    length >>= exponent
    for radix in range(3, MAX_RADIX + 1, 2):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    return [*radices, length] if length > 1 else radices


def _estimate_cost(length: int) -> float:
    radices = _factorize_length(length)
    if radices[-1] > MAX_RADIX:
        return math.inf
    return length * sum(_PASS_COSTS.get(radix, radix / 4) for radix in radices)
