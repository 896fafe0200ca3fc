"""The layout of a table of pair counts, and the cell of each pair.

A table holds half of the symmetric matrix, by diagonals: the pair `(a, b)` is counted in row
`abs(a - b)` and column `min(a, b)`. Neighbours are correlated, so the frequent cells are adjacent,
in the first rows. Each row ends in at least one zero. The first `LANES` cells of an extra row
discard the pairs that leave the image or its mask.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.vectors import LANES, VectorBuilder, register_lowering
from texturekit._runtime.jit import inline, leaf
from texturekit._runtime.typing import Array, Integers, Mask

# The distance between the pixels of a pair, the stride, the first discard cell, and the mask of the
# index of a table's copy.
type _Layout = tuple[int, int, int, int]

_VECTOR_PAIRS = 32


@inline
def get_stride(levels: int) -> int:
    """Return the length of a table's row."""
    return (levels | LANES - 1) + 1


@inline
def get_discard_start(levels: int) -> int:
    """Return the first cell of the last row. The row before it stays empty."""
    return (levels + 1) * get_stride(levels)


def get_table_size(levels: int) -> int:
    return (levels + 2) * get_stride(levels)


def allocate_cells(levels: int, size: int) -> Array:
    """Return a buffer for `size` indices into a table."""
    return np.empty(size, np.uint16 if get_table_size(levels) <= 2**16 else np.uint32)


def as_matrix(table: Integers, levels: int) -> Integers:
    """Expand a table to the symmetric matrix."""
    upper = np.zeros((levels, levels), np.int64)
    for low in range(levels):
        upper[low, low:] = table[low :: get_stride(levels)][: levels - low]
    return upper + upper.T


def _emit_cells(count: int, code: VectorBuilder) -> None:
    builder, masks, target = code.builder, code.values[4], code.get_address(0, 0, count)
    distance, *scalars = cgutils.unpack_tuple(builder, code.values[6])
    vector = ir.VectorType(code.context.get_data_type(code.argument_types[0].dtype), count)
    stride, discard_start, copy_mask = (
        code.broadcast_scalar(builder.trunc(each, vector.element), count) for each in scalars
    )

    def load_pair(position: int) -> list[Any]:
        addresses = (code.get_address(position, 0, count, shift) for shift in (None, distance))
        return [builder.load(address, align=1) for address in addresses]

    pair, lanes = load_pair(2), vector([lane % LANES for lane in range(count)])
    low, high = (code.call_intrinsic(name, *pair) for name in ("umin", "umax"))
    copy_start = builder.mul(builder.and_(lanes, copy_mask), builder.add(discard_start, stride))
    row, column = (builder.zext(each, vector) for each in (builder.sub(high, low), low))
    cells = builder.add(builder.mul(row, stride), builder.add(column, copy_start))
    builder.store(cells, target, align=1)
    mask_size = code.context.make_array(code.argument_types[4])(code.context, builder, masks).nitems
    with builder.if_then(builder.icmp_signed(">", mask_size, mask_size.type(0))):
        both = builder.and_(*load_pair(4))
        is_valid = builder.icmp_unsigned("!=", both, both.type(None))
        cells = builder.select(is_valid, cells, builder.add(discard_start, lanes))
        builder.store(cells, target, align=1)


def _define_cell_writer(count: int) -> Callable[..., None]:
    """Return a compiled function that writes the cells of `count` pairs with one vector."""

    def write_cells(
        cells: Array,
        start: int,
        pixels: Array,
        first: int,
        masks: Mask,
        mask_first: int,
        layout: _Layout,
    ) -> None:
        """Only for kernels."""

    argument_types = *[types.Array, types.int64] * 3, types.UniTuple
    emit = functools.partial(_emit_cells, count)
    return register_lowering(emit, lambda c, i, p, j, m, k, layout: types.none, *argument_types)(
        write_cells
    )


_write_vector, _write_scalar = _define_cell_writer(_VECTOR_PAIRS), _define_cell_writer(1)


@leaf
def find_cells(
    pixels: Array,
    masks: Mask,
    first: int,
    distance: int,
    levels: int,
    copy_count: int,
    cells: Array,
    start: int,
    count: int,
) -> None:
    """Write the cells of `count` pairs `(i, i + distance)`, from `i = first`, to `cells[start:]`.

    Consecutive pairs use different ones of `copy_count` adjacent tables, a power of two.
    """
    i, layout = 0, (distance, get_stride(levels), get_discard_start(levels), copy_count - 1)
    while i < count:
        disable_unrolling()
        if count < _VECTOR_PAIRS:
            _write_scalar(cells, start + i, pixels, first + i, masks, first + i, layout)
            i += 1
        else:
            j = min(i, count - _VECTOR_PAIRS)  # The last two vectors may overlap.
            _write_vector(cells, start + j, pixels, first + j, masks, first + j, layout)
            i += _VECTOR_PAIRS
