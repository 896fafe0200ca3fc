"""Comparisons of 64 voxels at once, as the bits of a word.

Looping over the set bits of a word mispredicts one branch, where testing each voxel would
mispredict many. Arrays must extend `WORD_BITS` elements beyond the last voxel that is compared.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from texturekit._kernels.bits import popcount
from texturekit._kernels.vectors import VectorBuilder, register_lowering
from texturekit._runtime.jit import leaf
from texturekit._runtime.typing import Array

WORD_BITS = 64
_ONE = np.uint64(1)


def _emit_comparison(code: VectorBuilder, *positions: int) -> Any:
    """Compare the elements at two `(array, index)` arguments, or those at one with zero."""
    vectors = [code.builder.load(code.get_address(at, 0, WORD_BITS), align=1) for at in positions]
    first, second, *_ = *vectors, vectors[0].type(None)
    return code.builder.bitcast(code.builder.icmp_unsigned("!=", first, second), ir.IntType(64))


@register_lowering(
    lambda code: _emit_comparison(code, 0, 2),
    lambda first, i, second, j: types.uint64,
    *(types.Array, types.Integer) * 2,
)
def find_differences(first: Array, i: int, second: Array, j: int) -> np.uint64:
    """Return a word whose bit `k` is `first[i + k] != second[j + k]`."""
    raise NotImplementedError


@register_lowering(
    lambda code: _emit_comparison(code, 0),
    lambda array, i: types.uint64,
    types.Array,
    types.Integer,
)
def _find_nonzero(array: Array, i: int) -> np.uint64:
    raise NotImplementedError


@leaf
def find_nonzero(array: Array, i: int, stop: int) -> np.uint64:
    """Return a word whose bit `k` is `array[i + k] != 0 and i + k < stop`."""
    surplus_count = np.uint64(max(i + WORD_BITS - stop, 0))
    return _find_nonzero(array, i) << surplus_count >> surplus_count


@leaf
def pop_lowest_bit(word: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the index of the lowest set bit, which is 64 for none, and the word without it."""
    return popcount(~word & (word - _ONE)), word & (word - _ONE)
