"""SIMD tiles of pixels, which support the same operations as a scalar.

The pixel rules are written for one pixel. Given tiles, the same code works on 16 to 64 at once in
vector registers, and a tile reuses the loads and products of the tile one row below.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from texturekit._kernels.vectors import (
    INT32,
    LANES,
    REGISTER_BYTES,
    Vector,
    VectorBuilder,
)

TILE_HEIGHT = 4


def _compute_tile_width(dtype: Any) -> int:
    """AVX-512 has enough registers for two per tile row. Other targets use one."""
    return LANES if REGISTER_BYTES == 64 else 8 * REGISTER_BYTES // dtype.bitwidth


@intrinsic
def get_tile_width(typing_context: Any, plane: Any) -> Any:
    """Return the width of a plane's tiles, which is at most `LANES`."""
    width = _compute_tile_width(plane.dtype)
    return types.intp(plane), lambda context, *_: context.get_constant(types.intp, width)


@intrinsic
def read_tile(typing_context: Any, plane: Any, start: Any, stride: Any) -> Any:
    """Load the tile of a flat plane whose top-left pixel is `plane[start]`."""
    width = _compute_tile_width(plane.dtype)

    def generate_ir(*state: Any) -> Any:
        code = VectorBuilder(*state)
        vectors = [code.builder.load(row, align=1) for row in _get_row_pointers(code, width)]
        return join_rows(code, vectors)

    return Vector(plane.dtype, TILE_HEIGHT * width)(plane, types.intp, types.intp), generate_ir


@intrinsic
def write_tile(typing_context: Any, plane: Any, start: Any, stride: Any, tile: Any) -> Any:
    """Store a tile in a flat plane of its dtype."""
    width = tile.count // TILE_HEIGHT

    def generate_ir(*state: Any) -> None:
        code = VectorBuilder(*state)
        values = code.values[3]
        for index, row in enumerate(_get_row_pointers(code, width)):
            lanes = range(index * width, (index + 1) * width)
            code.builder.store(code.shuffle_lanes(values, values, lanes), row, align=1)

    return types.none(plane, types.intp, types.intp, tile), generate_ir


def join_rows(code: VectorBuilder, rows: list[Any]) -> Any:
    """Concatenate the vectors of a tile's rows."""
    if not (half := len(rows) // 2):
        return rows[0]
    upper, lower = join_rows(code, rows[:half]), join_rows(code, rows[half:])
    return code.shuffle_lanes(upper, lower, range(2 * upper.type.count))


def _get_row_pointers(code: VectorBuilder, width: int) -> list[Any]:
    stride = code.values[2]
    offsets = (code.builder.mul(stride, stride.type(row)) for row in range(TILE_HEIGHT))
    return [code.get_address(0, 0, width, offset) for offset in offsets]


@intrinsic
def copy_lanes(typing_context: Any, source: Any, start: Any, target: Any, index: Any) -> Any:
    """Copy `LANES` values in the dtype of `target`, and return whether any is negative.

    Beyond the end of `source` they are 0.
    """

    def generate_ir(*state: Any) -> Any:
        code = VectorBuilder(*state)
        builder, address = code.builder, code.get_address(0, 0, LANES)
        size = code.context.make_array(source)(code.context, builder, code.values[0]).nitems
        count, vector = builder.sub(size, code.values[1]), address.type.pointee
        values = cgutils.alloca_once(builder, vector)
        is_full = builder.icmp_signed(">=", count, count.type(LANES))
        with builder.if_else(is_full, likely=True) as (if_full, if_partial):
            with if_full:
                builder.store(builder.load(address, align=1), values)
            with if_partial:
                counts = code.broadcast_scalar(count)
                mask = builder.icmp_signed("<", counts.type(list(range(LANES))), counts)
                name = f"llvm.masked.load.v{LANES}{vector.element.intrinsic_name}.p0"
                operands = address, INT32(1), mask, vector(None)
                builder.store(code.call_function(name, vector, *operands), values)
        lanes, result = builder.load(values), code.get_address(2, 0, LANES).type.pointee
        if source.dtype in types.real_domain:
            lanes = code.convert_floats(lanes, target.dtype)
        else:
            lanes = (builder.zext if target.dtype == types.int32 else builder.uitofp)(lanes, result)
        builder.store(lanes, code.get_address(2, 0, LANES), align=1)
        if source.dtype in types.integer_domain:  # Those are unsigned.
            return cgutils.false_bit
        signs = builder.fcmp_ordered("<", lanes, result(None))
        return cgutils.is_not_null(builder, builder.bitcast(signs, ir.IntType(LANES)))

    return types.boolean(source, types.intp, target, types.intp), generate_ir
