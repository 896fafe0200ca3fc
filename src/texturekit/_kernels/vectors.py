"""LLVM's portable vectors as a Numba type, and helpers that define operations on it.

Vectors support `+`, `-`, `*`, `/`, `>=`, `min`, `max` and `abs`, with each other and with scalars.
Products fuse with sums, and `min` and `max` return their second operand where the first is NaN.
Vectors of signed integers support `+`, `-`, `*`, `&` and `>>`, and wrap.
LLVM splits a vector into the registers of the target CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, models, register_model, type_callable

# Vectors wider than a register would spill. These CPU features are part of Numba's cache key.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32
LANES = REGISTER_BYTES // 4
# The x86 extension that has byte and word instructions for whole registers, if the CPU has it.
_REQUIRED_FEATURE, _EXTENSION = ("+avx512bw", "avx512") if LANES == 16 else ("+avx2", "avx2")
X86_INTEGER_EXTENSION = _EXTENSION if _REQUIRED_FEATURE in _FEATURES else None
INT32 = ir.IntType(32)


class Vector(types.Type):
    """`count` numbers of one dtype."""

    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({count} x {dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: Any) -> None:
        element = manager.lookup(value_type.dtype).get_value_type()
        super().__init__(manager, value_type, ir.VectorType(element, value_type.count))


class VectorBuilder:
    """The LLVM builder and the arguments of one operation, with common instruction sequences."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.argument_types, self.result = signature.args, signature.return_type

    def get_operands(self) -> list[Any]:
        return [self.get_operand(position) for position in range(len(self.values))]

    def get_operand(self, position: int, like: Any = None) -> Any:
        """Return an argument as a vector, broadcasting a scalar, to the type `like` if given."""
        value, value_type = self.values[position], self.argument_types[position]
        if isinstance(value_type, Vector):
            return value
        if like is None:
            is_comparison = self.result.dtype == types.boolean
            like = find_vector_type(*self.argument_types) if is_comparison else self.result
        scalar = self.context.cast(self.builder, value, value_type, like.dtype)
        return self.broadcast_scalar(scalar, like.count)

    def broadcast_scalar(self, scalar: Any, count: int = LANES) -> Any:
        first = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT32(0))
        return self.shuffle_lanes(first, first, [0] * count)

    def get_address(
        self, position: int, offset: int, count: int, element_offset: Any = None
    ) -> Any:
        """Point to `array[index + element_offset + offset * count]`, the array at `position`."""
        array_type, array = self.argument_types[position], self.values[position]
        data = self.context.make_array(array_type)(self.context, self.builder, array).data
        vector = ir.VectorType(self.context.get_data_type(array_type.dtype), count)
        start = self.builder.gep(data, [self.values[position + 1]])
        start = start if element_offset is None else self.builder.gep(start, [element_offset])
        return self.builder.gep(self.builder.bitcast(start, vector.as_pointer()), [INT32(offset)])

    def load_vector(self, offset: int = 0, count: int = LANES) -> Any:
        return self.builder.load(self.get_address(0, offset, count), align=1)

    def store_vector(self, vector: Any, position: int = 0, offset: int = 0) -> None:
        vector = self.convert_floats(vector, self.argument_types[position].dtype)
        self.builder.store(vector, self.get_address(position, offset, vector.type.count), align=1)

    def convert_floats(self, vector: Any, dtype: Any) -> Any:
        cast = self.builder.fpext if dtype == types.float64 else self.builder.fptrunc
        return cast(vector, ir.VectorType(self.context.get_value_type(dtype), vector.type.count))

    def shuffle_lanes(self, first: Any, second: Any, order: Any) -> Any:
        indices = ir.VectorType(INT32, len(order))(list(order))
        return self.builder.shuffle_vector(first, second, indices)

    def select_by_comparison(self, comparison: str) -> Any:
        first, second = self.get_operands()
        is_first = self.builder.fcmp_ordered(comparison, first, second)
        return self.builder.select(is_first, first, second)

    def call_intrinsic(self, name: str, *values: Any, flags: tuple[str, ...] = ()) -> Any:
        """Call an LLVM intrinsic whose last argument is a vector."""
        vector = values[-1].type
        result = vector.element if name.startswith("vector.reduce") else vector
        name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        return self.call_function(name, result, *values, flags=flags)

    def call_function(self, name: str, result: Any, *values: Any, flags: Any = ()) -> Any:
        signature = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, values, fastmath=flags)


def register_lowering(
    emit: Callable[[VectorBuilder], Any], infer_type: Callable[..., Any], *argument_types: Any
) -> Callable[[Any], Any]:
    """Compile calls of the decorated function with `emit`. `infer_type` gives the return type."""

    def register_function(function: Any) -> Any:
        type_callable(function)(lambda context: infer_type)
        lower_builtin(function, *argument_types)(lambda *state: emit(VectorBuilder(*state)))
        return function

    return register_function


def find_vector_type(*candidates: Any) -> Any:
    """Return the first `Vector` among Numba types, or None."""
    return next((each for each in candidates if isinstance(each, Vector)), None)


def _infer_binary_type(first: Any, second: Any) -> Any:
    """Return the result type for two vectors of one type, or for a vector and a number."""
    has_number = isinstance(first, types.Number) or isinstance(second, types.Number)
    return find_vector_type(first, second) if has_number or first == second else None


def _infer_comparison_type(first: Any, second: Any) -> Any:
    vector = _infer_binary_type(first, second)
    return vector and Vector(types.boolean, vector.count)


def _emit_arithmetic(name: str, *flags: str) -> Callable[[VectorBuilder], Any]:
    def emit(code: VectorBuilder) -> Any:
        if code.result.dtype in types.integer_domain:
            return getattr(code.builder, name)(*code.get_operands())
        return getattr(code.builder, "f" + name)(*code.get_operands(), flags=flags)

    return emit


def _emit_abs(code: VectorBuilder) -> Any:
    return code.call_intrinsic("fabs", *code.values)


def _emit_greater_equal(code: VectorBuilder) -> Any:
    return code.builder.fcmp_ordered(">=", *code.get_operands())


_BINARY_EMITTERS: dict[Any, Callable[[VectorBuilder], Any]] = {
    operator.add: _emit_arithmetic("add", "contract"),
    operator.sub: _emit_arithmetic("sub", "contract"),
    operator.mul: _emit_arithmetic("mul", "contract"),
    operator.truediv: _emit_arithmetic("div"),
    operator.and_: _emit_arithmetic("and_"),
    operator.rshift: _emit_arithmetic("ashr"),
    min: lambda code: code.select_by_comparison("<"),
    max: lambda code: code.select_by_comparison(">"),
}
register_lowering(_emit_abs, lambda operand: find_vector_type(operand), Vector)(abs)
for _pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
    for _function, _emit in _BINARY_EMITTERS.items():
        register_lowering(_emit, _infer_binary_type, *_pair)(_function)
    register_lowering(_emit_greater_equal, _infer_comparison_type, *_pair)(operator.ge)
