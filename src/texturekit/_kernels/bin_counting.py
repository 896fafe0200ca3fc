"""The innermost loops of a histogram whose bin indices are already computed."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.simd import LANES, broadcast_like, load, store
from texturekit._kernels.vectors import REGISTER_BYTES, VectorBuilder
from texturekit._runtime.jit import leaf
from texturekit._runtime.typing import Array

# Adjacent pixels often have the same bin. Separate histogram copies avoid store-to-load stalls.
HISTOGRAM_COPIES = 4
MAX_COMPARED_SIZE = 255 * REGISTER_BYTES  # Each byte of a register holds one count.
_GROUP_SIZE = 2 * HISTOGRAM_COPIES
_BYTES = ir.VectorType(ir.IntType(8), REGISTER_BYTES)


@leaf
def increment_bins(bins: Array, start: int, stop: int, counts: Array, histogram: int) -> None:
    """Count `bins[start:stop]` in `counts[histogram]`, which has 1 or `HISTOGRAM_COPIES` rows."""
    index, step = np.uint64(histogram), counts.shape[1] // HISTOGRAM_COPIES
    while start <= stop - _GROUP_SIZE:
        disable_unrolling()
        for offset in range(_GROUP_SIZE):
            copy = np.uint64(offset % HISTOGRAM_COPIES * step)
            counts[index, copy, bins[np.uint64(start + offset)]] += 1
        start += _GROUP_SIZE
    while start < stop:
        disable_unrolling()
        counts[index, 0, bins[np.uint64(start)]] += 1
        start += 1


@leaf
def count_by_comparison(
    bins: Array, start: int, size: int, bin_range: tuple[int, int], counts: Array, histogram: int
) -> None:
    """Like `increment_bins`, and faster for few bins: it compares whole registers of bytes.

    The uint32 `bins` are below 256, and are overwritten. `size` is a multiple of `REGISTER_BYTES`,
    and at most `MAX_COMPARED_SIZE`. Only the bins in `bin_range` are counted.
    """
    quarter, zeros = size // 4, broadcast_like(bins, 0)
    for i in range(start, start + quarter, LANES):
        disable_unrolling()
        packed = zeros
        for part in range(4):
            packed = packed * 256 + load(bins, i + part * quarter)
        store(bins, i, packed)
    for first in range(bin_range[0], bin_range[1], 3):
        a = b = c = zeros
        for i in range(start, start + quarter, LANES):
            disable_unrolling()
            packed = load(bins, i)
            a, b = _add_matches(a, packed, first), _add_matches(b, packed, first + 1)
            c = _add_matches(c, packed, first + 2)
        totals = _sum_bytes(a), _sum_bytes(b), _sum_bytes(c)
        for offset in range(3):
            if first + offset < bin_range[1]:
                counts[histogram, 0, np.uint64(first + offset)] += totals[offset]


@intrinsic
def _add_matches(typing_context: Any, totals: Any, packed: Any, value: Any) -> Any:
    """Add 1 to each byte of `totals` where the byte of `packed` equals `value`."""

    def generate_ir(*state: Any) -> Any:
        code = VectorBuilder(*state)
        builder, (sums, lanes, scalar) = code.builder, code.values
        values = code.broadcast_scalar(builder.trunc(scalar, _BYTES.element), REGISTER_BYTES)
        matches = builder.icmp_unsigned("==", builder.bitcast(lanes, _BYTES), values)
        result = builder.sub(builder.bitcast(sums, _BYTES), builder.sext(matches, _BYTES))
        return builder.bitcast(result, sums.type)

    return totals(totals, packed, types.int64), generate_ir


@intrinsic
def _sum_bytes(typing_context: Any, totals: Any) -> Any:
    def generate_ir(*state: Any) -> Any:
        code, words = VectorBuilder(*state), ir.VectorType(ir.IntType(16), REGISTER_BYTES)
        wide = code.builder.zext(code.builder.bitcast(code.values[0], _BYTES), words)
        return code.call_intrinsic("vector.reduce.add", wide)

    return types.uint16(totals), generate_ir
