"""SIMD operations on vectors of signed counts. `simd.load` and `simd.store` move them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from texturekit._kernels.simd import Lanes
from texturekit._kernels.vectors import LANES, Vector, VectorBuilder, register_lowering
from texturekit._runtime.typing import Array


def _emit_has_greater(code: VectorBuilder) -> Any:
    vector, limit = code.values
    limits = code.broadcast_scalar(code.builder.trunc(limit, vector.type.element))
    is_greater = code.builder.icmp_signed(">", vector, limits)
    return code.call_intrinsic("vector.reduce.or", is_greater)


@register_lowering(lambda code: code.builder.add(*code.values), lambda a, b: a, Vector, Vector)
def add_counts(first: Lanes, second: Lanes) -> Lanes:
    return first + second


@register_lowering(
    lambda code: code.call_intrinsic("vector.reduce.add", *code.values),
    lambda counts: counts.dtype,
    Vector,
)
def sum_counts(counts: Lanes) -> int:
    return int(counts.sum())


@register_lowering(_emit_has_greater, lambda counts, limit: types.boolean, Vector, types.int64)
def has_greater(counts: Lanes, limit: int) -> bool:
    """Return whether any count exceeds `limit`."""
    return bool((counts > limit).any())


@register_lowering(
    lambda code: code.builder.sitofp(code.load_vector(), ir.VectorType(ir.DoubleType(), LANES)),
    lambda counts, index: Vector(types.float64),
    types.Array,
    types.Integer,
)
def load_counts(counts: Array, index: int) -> Lanes:
    """Return the counts from `index` on, as float64."""
    return counts[index : index + LANES].astype(np.float64)
