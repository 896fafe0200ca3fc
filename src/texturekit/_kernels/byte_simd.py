"""SIMD operations on whole registers of uint8, which have four times `LANES` lanes."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from texturekit._kernels.simd import Lanes
from texturekit._kernels.vectors import INT32, LANES, Vector, VectorBuilder, register_lowering
from texturekit._kernels.vectors import REGISTER_BYTES as REGISTER_BYTES
from texturekit._runtime.typing import Array


def _emit_squared_differences(code: VectorBuilder) -> Any:
    """LLVM turns this pattern into two multiply-adds of 16-bit pairs."""
    builder, (total, first, second) = code.builder, code.values
    high, low = (code.call_intrinsic(name, first, second) for name in ("umax", "umin"))
    words = builder.bitcast(builder.sub(high, low), ir.VectorType(ir.IntType(16), 2 * LANES))
    for half in builder.and_(words, words.type(255)), builder.lshr(words, words.type(8)):
        wide = builder.sext(half, ir.VectorType(INT32, 2 * LANES))
        squares = builder.mul(wide, wide)
        even, odd = (code.shuffle_lanes(squares, squares, range(i, 2 * LANES, 2)) for i in (0, 1))
        total = builder.add(total, builder.add(even, odd))
    return total


@register_lowering(
    lambda code: code.load_vector(0, REGISTER_BYTES),
    lambda array, index: Vector(types.uint8, REGISTER_BYTES),
    types.Array,
    types.Integer,
)
def load_bytes(array: Array, index: int) -> Lanes:
    """Return `REGISTER_BYTES` elements of a uint8 array from `index` on."""
    return array.reshape(-1)[index : index + REGISTER_BYTES].copy()


@register_lowering(_emit_squared_differences, lambda total, a, b: total, Vector, Vector, Vector)
def add_squared_differences(total: Lanes, first: Lanes, second: Lanes) -> Lanes:
    """Add the squared differences of two registers of uint8 to int32 lanes, four to a lane."""
    return total + np.square(first.astype(np.int32) - second).reshape(-1, 4).sum(axis=1)
