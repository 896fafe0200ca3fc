"""A float32 FFT of `LANES` sequences at once, which kernels can call between their own steps."""

import math

import numpy as np

from texturekit._kernels.fourier_plans import (
    ALL_FACTORS,
    MAX_RADIX,
    NO_FACTORS,
    TAP_COUNT,
    TWIDDLE_FACTORS,
    FourierPlan,
)
from texturekit._kernels.simd import LANES, Lanes, allocate_aligned, broadcast_like, load, store
from texturekit._runtime.jit import inline, kernel, leaf
from texturekit._runtime.typing import Array

type Complex = tuple[Lanes, Lanes]
type Pair = tuple[Complex, Complex]
type Workspace = tuple[Array, Array, Array]
"""The real parts, the imaginary parts, and the temporaries of one butterfly."""

_SQRT_HALF, _SIN_120 = math.sqrt(0.5), math.sqrt(0.75)
_COS_72, _COS_144, _SIN_72, _SIN_144 = (
    function(math.tau * k / 5) for function in (math.cos, math.sin) for k in (1, 2)
)


@inline
def allocate_workspace(size: int) -> Workspace:
    """Return a workspace for plans up to this `workspace_size`."""
    # Modulo a page, the two parts are a quarter page and a cache line apart, to use other sets.
    stride = size + (272 - size) % 1024
    buffer = allocate_aligned(2 * stride + 2 * MAX_RADIX * LANES, np.float32)
    return buffer[:stride], buffer[stride : 2 * stride], buffer[2 * stride :]


@kernel
def run_transform(plan: FourierPlan, work: Workspace) -> None:
    """Transform the input at offset 0, which is preserved, to `plan.output_offset`.

    Call it from a kernel: a `leaf` would make it inline, and compile it once for each call.
    """
    operands = plan.operands
    for index in range(len(plan.passes)):
        radix, kind = plan.passes[index, 0], plan.passes[index, 1]
        start, stop = plan.passes[index, 2], plan.passes[index, 3]
        # Constant arguments remove multiplications and unroll loops. `ALL_FACTORS` suits any pass.
        if radix == 8 and kind == NO_FACTORS:
            _run_radix_8(operands, NO_FACTORS, start, stop, work)
        elif radix == 8 and kind == TWIDDLE_FACTORS:
            _run_radix_8(operands, TWIDDLE_FACTORS, start, stop, work)
        elif radix == 8:
            _run_radix_8(operands, ALL_FACTORS, start, stop, work)
        elif radix == 4:
            for i in range(start, stop, 4):
                y0, y1, y2, y3 = _compute_radix_4(operands, ALL_FACTORS, i, 1, work)
                _store_pair(operands, i, i + 1, work, (y0, y1))
                _store_pair(operands, i + 2, i + 3, work, (y2, y3))
        elif radix == 2:
            for i in range(start, stop, 2):
                pair = _compute_radix_2(operands, ALL_FACTORS, i, i + 1, work)
                _store_pair(operands, i, i + 1, work, pair)
        elif radix == 3:
            _run_radix_3(operands, start, stop, work)
        elif radix == 5:
            _run_radix_5(operands, start, stop, work)
        else:
            _run_odd_radix(operands, radix, start, stop, work)
    if len(plan.taps):
        _interpolate_output(plan, work)


@leaf
def _interpolate_output(plan: FourierPlan, work: Workspace) -> None:
    origin = plan.output_offset + len(plan.taps) * LANES
    for i in range(0, TAP_COUNT * LANES, LANES):  # The sequence is periodic.
        target = plan.workspace_size - TAP_COUNT * LANES + i
        store(work[0], target, load(work[0], origin + i))
        store(work[1], target, load(work[1], origin + i))
    for i in range(len(plan.taps)):
        source, weights = np.int64(plan.taps[i].source), plan.taps[i].weights
        real, imaginary = load(work[0], source) * weights[0], load(work[1], source) * weights[0]
        for tap in range(1, TAP_COUNT):
            real = real + load(work[0], source + tap * LANES) * weights[tap]
            imaginary = imaginary + load(work[1], source + tap * LANES) * weights[tap]
        store(work[0], plan.output_offset + i * LANES, real)
        store(work[1], plan.output_offset + i * LANES, imaginary)


@leaf
def _load_input(operands: Array, index: int, has_factor: bool, work: Workspace) -> Complex:
    operand = operands[np.uint64(index)]
    source = np.int64(operand.source)
    real, imaginary = load(work[0], source), load(work[1], source)
    if not has_factor:
        return real, imaginary
    return (
        real * operand.real - imaginary * operand.imaginary,
        real * operand.imaginary + imaginary * operand.real,
    )


@leaf
def _store_pair(operands: Array, i: int, j: int, work: Workspace, values: Pair) -> None:
    first, second = np.int64(operands[np.uint64(i)].target), np.int64(operands[np.uint64(j)].target)
    store(work[0], first, values[0][0])
    store(work[1], first, values[0][1])
    store(work[0], second, values[1][0])
    store(work[1], second, values[1][1])


@leaf
def _add_and_subtract(a: Complex, b: Complex) -> Pair:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@leaf
def _add_and_subtract_rotated(a: Complex, b: Complex) -> Pair:
    """Return a + ib and a - ib."""
    return (a[0] - b[1], a[1] + b[0]), (a[0] + b[1], a[1] - b[0])


@leaf
def _compute_radix_2(operands: Array, kind: int, i: int, j: int, work: Workspace) -> Pair:
    """Combine the operands i and j. `TWIDDLE_FACTORS` means that only j has a factor."""
    first = _load_input(operands, i, kind == ALL_FACTORS, work)
    return _add_and_subtract(first, _load_input(operands, j, kind != NO_FACTORS, work))


@leaf
def _compute_radix_4(
    operands: Array, kind: int, i: int, step: int, work: Workspace
) -> tuple[Complex, Complex, Complex, Complex]:
    odd_kind = ALL_FACTORS if kind == TWIDDLE_FACTORS else kind
    even = _compute_radix_2(operands, kind, i, i + 2 * step, work)
    odd = _compute_radix_2(operands, odd_kind, i + step, i + 3 * step, work)
    y0, y2 = _add_and_subtract(even[0], odd[0])
    y1, y3 = _add_and_subtract_rotated(even[1], odd[1])
    return y0, y1, y2, y3


@leaf
def _run_radix_8(operands: Array, kind: int, start: int, stop: int, work: Workspace) -> None:
    odd_kind = ALL_FACTORS if kind == TWIDDLE_FACTORS else kind
    for i in range(start, stop, 8):
        even = _compute_radix_4(operands, kind, i, 2, work)
        odd_0, (a, b), odd_2, (c, d) = _compute_radix_4(operands, odd_kind, i + 1, 2, work)
        # Rotated by 45 degrees.
        odd_1 = (a - b) * _SQRT_HALF, (a + b) * _SQRT_HALF
        odd_3 = (c - d) * _SQRT_HALF, (c + d) * _SQRT_HALF
        _store_pair(operands, i, i + 4, work, _add_and_subtract(even[0], odd_0))
        _store_pair(operands, i + 1, i + 5, work, _add_and_subtract(even[1], odd_1))
        _store_pair(operands, i + 2, i + 6, work, _add_and_subtract_rotated(even[2], odd_2))
        _store_pair(operands, i + 3, i + 7, work, _add_and_subtract_rotated(even[3], odd_3))


@leaf
def _add_scaled(a: Complex, b: Complex, factor: float) -> Complex:
    return a[0] + b[0] * factor, a[1] + b[1] * factor


@leaf
def _run_radix_3(operands: Array, start: int, stop: int, work: Workspace) -> None:
    for i in range(start + 1, stop, 3):
        first = _load_input(operands, i, True, work)
        even, odd = _compute_radix_2(operands, ALL_FACTORS, i + 1, i + 2, work)
        total, odd = _add_scaled(first, even, 1.0), (odd[0] * _SIN_120, odd[1] * _SIN_120)
        _store_pair(operands, i, i, work, (total, total))
        outputs = _add_and_subtract_rotated(_add_scaled(first, even, -0.5), odd)
        _store_pair(operands, i + 1, i + 2, work, outputs)


@leaf
def _run_radix_5(operands: Array, start: int, stop: int, work: Workspace) -> None:
    for i in range(start + 4, stop, 5):
        first = _load_input(operands, i, True, work)
        even_1, odd_1 = _compute_radix_2(operands, ALL_FACTORS, i + 1, i + 4, work)
        even_2, odd_2 = _compute_radix_2(operands, ALL_FACTORS, i + 2, i + 3, work)
        total = _add_scaled(_add_scaled(first, even_1, 1.0), even_2, 1.0)
        a = _add_scaled(_add_scaled(first, even_1, _COS_72), even_2, _COS_144)
        b = _add_scaled(_add_scaled(first, even_1, _COS_144), even_2, _COS_72)
        c = _add_scaled((odd_1[0] * _SIN_72, odd_1[1] * _SIN_72), odd_2, _SIN_144)
        d = _add_scaled((odd_1[0] * _SIN_144, odd_1[1] * _SIN_144), odd_2, -_SIN_72)
        _store_pair(operands, i, i, work, (total, total))
        _store_pair(operands, i + 1, i + 4, work, _add_and_subtract_rotated(a, c))
        _store_pair(operands, i + 2, i + 3, work, _add_and_subtract_rotated(b, d))


@leaf
def _run_odd_radix(operands: Array, radix: int, start: int, stop: int, work: Workspace) -> None:
    """Evaluate each DFT directly, from the sums and differences of opposite inputs."""
    half, pairs = radix // 2, work[2]
    for i in range(start + half * half, stop, radix):
        first = total = _load_input(operands, i, True, work)
        for j in range(half):
            even, odd = _compute_radix_2(operands, ALL_FACTORS, i + 1 + j, i + radix - 1 - j, work)
            total = total[0] + even[0], total[1] + even[1]
            store(pairs, 4 * j * LANES, even[0])
            store(pairs, (4 * j + 1) * LANES, even[1])
            store(pairs, (4 * j + 2) * LANES, odd[0])
            store(pairs, (4 * j + 3) * LANES, odd[1])
        _store_pair(operands, i, i, work, (total, total))
        for k in range(half):
            a, b = first
            c = d = broadcast_like(pairs, 0.0)
            for j in range(half):
                root = operands[np.uint64(start + k * half + j)]
                a = a + load(pairs, 4 * j * LANES) * root.real
                b = b + load(pairs, (4 * j + 1) * LANES) * root.real
                c = c + load(pairs, (4 * j + 2) * LANES) * root.imaginary
                d = d + load(pairs, (4 * j + 3) * LANES) * root.imaginary
            outputs = _add_and_subtract_rotated((a, b), (c, d))
            _store_pair(operands, i + 1 + k, i + radix - 1 - k, work, outputs)
