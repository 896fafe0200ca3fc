"""Bit operations that compile to one instruction."""

from collections.abc import Callable
from typing import Any

from numba.extending import intrinsic, overload


def popcount(word: Any) -> Any:
    """Return the number of set bits, in the type of `word`."""
    return int(word).bit_count()


@intrinsic
def _emit_ctpop(typing_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


@overload(popcount, strict=False)
def _compile_popcount(word: Any) -> Callable[[Any], Any]:
    return lambda word: _emit_ctpop(word)
