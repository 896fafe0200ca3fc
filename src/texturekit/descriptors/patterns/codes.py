"""Building a binary code bit by bit, for one pixel or for each pixel of a tile."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload

from texturekit._kernels.vectors import (
    INT32,
    LANES,
    REGISTER_BYTES,
    X86_INTEGER_EXTENSION,
    Vector,
    VectorBuilder,
    find_vector_type,
    register_lowering,
)
from texturekit.descriptors.patterns.tiles import join_rows

# AVX2 packs the comparisons of two rows of four float64 cheaply only in this order. Codes of such
# tiles keep this order until they are finished, and applying it again restores them.
_PACKED_ORDER = [start + lane for start in (0, 8) for lane in (0, 1, 4, 5, 2, 3, 6, 7)]


def _find_tile_type(*operands: Any) -> Any:
    return find_vector_type(
        *(each[0] if isinstance(each, types.Tuple) else each for each in operands)
    )


def _register_scalar_overload[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call the Python body of `function`, unless an operand is a tile."""

    @overload(function, strict=False, jit_options={"forceinline": True})
    def select_implementation(*operands: Any) -> Function | None:
        return None if _find_tile_type(*operands) else function

    return function


def _infer_code_type(like: Any) -> Any:
    """Return uint32 lanes, or for 32-bit pixels the current byte and a pointer to all four."""
    if not isinstance(like, Vector):
        return None
    if like.dtype == types.float64:
        return Vector(types.uint32, like.count)
    byte_plane = Vector(types.uint8, like.count)
    return types.Tuple([byte_plane, types.CPointer(byte_plane)])


def _emit_empty_code(code: VectorBuilder) -> Any:
    zeros = code.context.get_constant_null(code.result)
    if isinstance(code.result, Vector):
        return zeros
    planes = ir.ArrayType(zeros.type.elements[0], 4)
    pointer = cgutils.alloca_once_value(code.builder, planes(None))
    return code.builder.insert_value(zeros, code.builder.gep(pointer, [INT32(0)] * 2), 1)


def _emit_push_bit(code: VectorBuilder) -> Any:
    builder, (codes, _, _, point) = code.builder, code.values
    tile = find_vector_type(*code.argument_types[1:])
    value, bound = (code.get_operand(i, tile) for i in (1, 2))
    count = value.type.count
    if isinstance(code.result, Vector):
        conditions = builder.fcmp_ordered(">=", value, bound)
        if count == len(_PACKED_ORDER):
            wide = builder.sext(conditions, ir.VectorType(ir.IntType(64), count))
            halves = builder.bitcast(wide, ir.VectorType(INT32, 2 * count))
            minus_ones = code.shuffle_lanes(halves, halves, [2 * i + 1 for i in _PACKED_ORDER])
        else:
            minus_ones = builder.sext(conditions, codes.type)
        return builder.sub(builder.add(codes, codes), minus_ones)
    # Saturation keeps the sign bits, so the whole tile's bits are pushed in one register.
    subtract = builder.sub if tile.dtype == types.int32 else builder.fsub
    bits = builder.bitcast(subtract(value, bound), ir.VectorType(INT32, count))
    rows = [code.shuffle_lanes(bits, bits, range(i, i + LANES)) for i in range(0, count, LANES)]
    signs = _pack_lanes(code, _pack_lanes(code, *rows[:2]), _pack_lanes(code, *rows[2:]))
    minus_ones = builder.sext(builder.icmp_signed(">", signs, signs.type(-1)), signs.type)
    previous, planes = cgutils.unpack_tuple(builder, codes, 2)
    current = builder.sub(builder.add(previous, previous), minus_ones)
    # The last store to each plane is of 8 bits that belong to it.
    offset = builder.mul(builder.and_(point, point.type(-8)), point.type(count // 8))
    address = builder.gep(builder.bitcast(planes, cgutils.voidptr_t), [offset])
    builder.store(current, builder.bitcast(address, planes.type))
    return builder.insert_value(codes, current, 0)


def _pack_lanes(code: VectorBuilder, first: Any, second: Any) -> Any:
    """Saturate integers to half their width, alternating between 16 bytes of each vector."""
    width, count = first.type.element.width, first.type.count
    result = ir.VectorType(ir.IntType(width // 2), 2 * count)
    if X86_INTEGER_EXTENSION:
        name = "packssdw" if width == 32 else "packsswb"
        suffix = ".512" if REGISTER_BYTES == 64 else ""
        function = f"llvm.x86.{X86_INTEGER_EXTENSION}.{name}{suffix}"
        return code.call_function(function, result, first, second)
    order = np.arange(2 * count).reshape(2, -1, 128 // width).swapaxes(0, 1)
    values, limit = code.shuffle_lanes(first, second, order.ravel().tolist()), 2 ** (width // 2 - 1)
    values = code.call_intrinsic("smax", values, values.type(-limit))
    return code.builder.trunc(code.call_intrinsic("smin", values, values.type(limit - 1)), result)


def _unpack_lanes(code: VectorBuilder, low: Any, high: Any) -> list[Any]:
    """Undo the order of `_pack_lanes`, and join `low` and `high` to integers of twice the width."""
    width, count = low.type.element.width, low.type.count
    orders = np.arange(2 * count).reshape(2, -1, 2, 64 // width).transpose(2, 1, 3, 0)
    result = ir.VectorType(ir.IntType(2 * width), count // 2)
    halves = (code.shuffle_lanes(low, high, order.ravel().tolist()) for order in orders)
    return [code.builder.bitcast(half, result) for half in halves]


@register_lowering(_emit_empty_code, _infer_code_type, Vector)
@_register_scalar_overload
def make_empty_code(like: Any) -> Any:
    """Return an empty code for a pixel, or for each pixel of a tile."""
    return 0


def _infer_pushed_type(code: Any, value: Any, bound: Any, point: Any) -> Any:
    return code if find_vector_type(value, bound) else None


@register_lowering(_emit_push_bit, _infer_pushed_type, types.Any, Vector, types.Any, types.Integer)
@register_lowering(
    _emit_push_bit, _infer_pushed_type, types.Any, types.Float, Vector, types.Integer
)
@_register_scalar_overload
def push_bit(code: Any, value: Any, bound: Any, point: int) -> Any:
    """Shift in whether `value >= bound`. `point` counts down to 0, and is the bit's final index."""
    return 2 * code + 1 if value >= bound else 2 * code


def _emit_finish_code(code: VectorBuilder) -> Any:
    builder, (codes,) = code.builder, code.values
    if isinstance(code.argument_types[0], Vector):
        is_packed = codes.type.count == len(_PACKED_ORDER)
        return code.shuffle_lanes(codes, codes, _PACKED_ORDER) if is_packed else codes
    pointer = builder.extract_value(codes, 1)
    planes = [builder.load(builder.gep(pointer, [INT32(index)])) for index in range(4)]
    halves = zip(_unpack_lanes(code, *planes[:2]), _unpack_lanes(code, *planes[2:]), strict=True)
    return join_rows(code, [row for half in halves for row in _unpack_lanes(code, *half)])


def _infer_finished_type(code: Any) -> Any:
    tile = _find_tile_type(code)
    return tile and Vector(types.uint32, tile.count)


@register_lowering(_emit_finish_code, _infer_finished_type, Vector)
@register_lowering(_emit_finish_code, _infer_finished_type, types.Tuple)
@_register_scalar_overload
def finish_code(code: Any) -> Any:
    """Return the code as an integer, or as a tile of uint32.

    The function that made the code must call this, since the code may point to its stack frame.
    """
    return code
