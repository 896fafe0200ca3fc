"""SIMD operations for kernels, on vectors of `LANES` numbers: one register of float32.

LLVM's auto-vectoriser cannot carry a vector across rows, transpose, or take a logarithm. These
functions can; `vectors` defines the operators. Each body is the NumPy equivalent of the compiled
code. Arrays must be contiguous, and indices are flat and unchecked.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from texturekit._kernels.vectors import (
    INT32,
    REGISTER_BYTES,
    Vector,
    VectorBuilder,
    register_lowering,
)
from texturekit._kernels.vectors import LANES as LANES
from texturekit._runtime.jit import inline
from texturekit._runtime.typing import Array

type Lanes = Any

HALF_LANES = LANES // 2

# A minimax fit of ln(1 + f) / f for 1 + f from √½ to √2, with a maximum error of 3.4e-8.
_LOG_COEFFICIENTS = (
    *(0.999999814, -0.500006674, 0.33336182, -0.249593435),
    *(0.198730459, -0.17333468, 0.164199952, -0.101022348),
)
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))


def _infer_vector_type(array: Any, index: Any) -> Any:
    return Vector(array.dtype)


def _emit_reduction(name: str) -> Callable[[VectorBuilder], Any]:
    return lambda code: code.call_intrinsic(f"vector.reduce.{name}", *code.values, flags=("nnan",))


def _emit_sum(code: VectorBuilder) -> Any:
    wide = code.convert_floats(code.values[0], types.float64)
    return code.call_intrinsic("vector.reduce.fadd", ir.DoubleType()(0), wide, flags=("reassoc",))


def _emit_to_float64(code: VectorBuilder) -> Any:
    if isinstance(code.argument_types[0].dtype, types.Integer):
        return code.builder.sitofp(code.values[0], ir.VectorType(ir.DoubleType(), LANES))
    return code.convert_floats(code.values[0], types.float64)


def _emit_select(code: VectorBuilder) -> Any:
    mask, if_true, if_false = code.get_operands()
    is_set = code.builder.icmp_unsigned("!=", mask, mask.type(None))
    return code.builder.select(is_set, if_true, if_false)


def _emit_log(code: VectorBuilder) -> Any:
    builder, value = code.builder, code.convert_floats(code.values[0], types.float32)
    floats, integers = value.type, ir.VectorType(INT32, LANES)
    bits = builder.bitcast(value, integers)
    exponent_bits = builder.and_(builder.sub(bits, integers(_SQRT_HALF_BITS)), integers(-(2**23)))
    fraction = builder.fsub(builder.bitcast(builder.sub(bits, exponent_bits), floats), floats(1.0))
    # Terms are evaluated in pairs, since one Horner chain would be latency-bound.
    *pairs, series = (
        code.call_intrinsic("fmuladd", floats(higher), fraction, floats(lower))
        for lower, higher in zip(_LOG_COEFFICIENTS[::2], _LOG_COEFFICIENTS[1::2], strict=True)
    )
    square = builder.fmul(fraction, fraction)
    for pair in reversed(pairs):
        series = code.call_intrinsic("fmuladd", series, square, pair)
    exponent = builder.sitofp(exponent_bits, floats)
    exponent_log = builder.fmul(exponent, floats(math.log(2) / 2**23), flags=["contract"])
    result = code.call_intrinsic("fmuladd", series, fraction, exponent_log)
    return code.convert_floats(result, code.result.dtype)


def _emit_store_first(code: VectorBuilder) -> None:
    vector = code.convert_floats(code.values[2], code.argument_types[0].dtype)
    count = code.broadcast_scalar(code.builder.trunc(code.values[3], INT32))
    mask = code.builder.icmp_signed("<", count.type(list(range(LANES))), count)
    name = f"llvm.masked.store.v{LANES}{vector.type.element.intrinsic_name}.p0"
    code.call_function(name, ir.VoidType(), vector, code.get_address(0, 0, LANES), INT32(1), mask)


def _emit_transpose(code: VectorBuilder) -> Any:
    """Swap off-diagonal blocks of size 1, 2, 4..., in sub-blocks that fit in the registers."""
    size = 8 * REGISTER_BYTES // code.argument_types[0].dtype.bitwidth
    block_count = LANES // size
    for top, left in itertools.product(range(block_count), repeat=2):
        rows = [code.load_vector((top * size + y) * block_count + left, size) for y in range(size)]
        for bit in (1 << shift for shift in range(size.bit_length() - 1)):
            upper = [lane + size - bit if lane & bit else lane for lane in range(size)]
            orders = [[lane + (y & bit) for lane in upper] for y in range(size)]
            rows = [
                code.shuffle_lanes(rows[y & ~bit], rows[y | bit], orders[y]) for y in range(size)
            ]
        for y, vector in enumerate(rows):
            code.store_vector(vector, 2, (left * size + y) * block_count + top)


def _emit_load_alternate(code: VectorBuilder) -> Any:
    return code.shuffle_lanes(code.load_vector(), code.load_vector(1), range(0, 2 * LANES, 2))


_ADDRESS = types.Array, types.Integer


@register_lowering(VectorBuilder.load_vector, _infer_vector_type, *_ADDRESS)
def load(array: Array, index: int) -> Lanes:
    """Return the elements from `index` on."""
    return array.reshape(-1)[index : index + LANES].copy()


@register_lowering(
    lambda code: code.load_vector(0, HALF_LANES),
    lambda a, i: Vector(a.dtype, HALF_LANES),
    *_ADDRESS,
)
def load_half(array: Array, index: int) -> Lanes:
    """Like `load`, for one register of float64. A loop with many live values then spills none."""
    return array.reshape(-1)[index : index + HALF_LANES].copy()


@register_lowering(_emit_load_alternate, _infer_vector_type, *_ADDRESS)
def load_alternate(array: Array, index: int) -> Lanes:
    """Return every second element from `index` on."""
    return array.reshape(-1)[index : index + 2 * LANES : 2].copy()


@register_lowering(
    lambda code: code.store_vector(code.values[2]), lambda a, i, v: types.none, *_ADDRESS, Vector
)
def store(array: Array, index: int, lanes: Lanes) -> None:
    """Write floats from `index` on, in the array's precision."""
    array.reshape(-1)[index : index + LANES] = lanes


@register_lowering(
    _emit_store_first, lambda a, i, v, count: types.none, *_ADDRESS, Vector, types.int64
)
def store_first(array: Array, index: int, lanes: Lanes, count: int) -> None:
    """Like `store`, for at most the first `count` lanes."""
    array.reshape(-1)[index : index + min(count, LANES)] = lanes[:count]


@register_lowering(_emit_transpose, lambda source, i, target, j: types.none, *_ADDRESS, *_ADDRESS)
def transpose_block(source: Array, start: int, target: Array, index: int) -> None:
    """Copy `LANES` x `LANES` consecutive floats, transposed."""
    block = source.reshape(-1)[start : start + LANES**2].reshape(LANES, LANES)
    target.reshape(-1)[index : index + LANES**2] = block.T.ravel()


@register_lowering(lambda code: code.get_operand(1), _infer_vector_type, types.Array, types.Number)
def broadcast_like(array: Array, value: float) -> Lanes:
    """Return `value` in every lane, in the dtype of `array`."""
    return np.full(LANES, value, array.dtype)


@register_lowering(_emit_select, lambda mask, if_true, if_false: if_true, Vector, Vector, types.Any)
def select_lanes(mask: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    """Return `if_true` where the integer `mask` is not zero, and `if_false` elsewhere."""
    return np.where(mask, if_true, if_false)


@register_lowering(
    lambda code: code.call_intrinsic("sqrt", *code.values), lambda lanes: lanes, Vector
)
def sqrt(lanes: Lanes) -> Lanes:
    return np.sqrt(lanes)


@register_lowering(
    lambda code: code.convert_floats(code.values[0], types.float32),
    lambda lanes: Vector(types.float32),
    Vector,
)
def to_float32(lanes: Lanes) -> Lanes:
    return lanes.astype(np.float32)


@register_lowering(_emit_to_float64, lambda lanes: Vector(types.float64), Vector)
def to_float64(lanes: Lanes) -> Lanes:
    """Convert floats or signed integers."""
    return lanes.astype(np.float64)


@register_lowering(_emit_log, lambda lanes: lanes, Vector)
def log(lanes: Lanes) -> Lanes:
    """Return natural logarithms with float32 accuracy. That of 0 is finite, so 0 ln 0 is 0."""
    return np.log(np.maximum(lanes, 2.0**-127))


@register_lowering(_emit_sum, lambda lanes: types.float64, Vector)
def reduce_sum(lanes: Lanes) -> float:
    return lanes.sum(dtype=np.float64)


@register_lowering(_emit_reduction("fmin"), lambda lanes: lanes.dtype, Vector)
def reduce_min(lanes: Lanes) -> float:
    return lanes.min()


@register_lowering(_emit_reduction("fmax"), lambda lanes: lanes.dtype, Vector)
def reduce_max(lanes: Lanes) -> float:
    return lanes.max()


@inline
def pad_to_lanes(length: int) -> int:
    """Round `length` up to a multiple of `LANES`."""
    return (length + LANES - 1) // LANES * LANES


@inline
def allocate_aligned(length: int, dtype: Any) -> Array:
    """Return an uninitialised flat array that starts on a 64-byte cache line."""
    buffer = np.empty(length + 64, dtype)
    start = -np.int64(buffer.ctypes.data) % 64 // buffer.itemsize
    return buffer[start : start + length]
