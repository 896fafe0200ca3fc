"""Control over LLVM's loop optimisations."""

from llvmlite import ir
from numba import types

from texturekit._kernels.vectors import VectorBuilder, register_lowering


def _emit_barrier(code: VectorBuilder) -> None:
    code.builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


@register_lowering(_emit_barrier, lambda: types.none)
def disable_unrolling() -> None:
    """Keep LLVM from vectorising the enclosing loop, and from unrolling it by a run-time count.

    This emits no instruction. A short loop is then faster, and any loop compiles faster.
    """
