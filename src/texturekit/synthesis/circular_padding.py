"""Convolution, pooling and padding with circular boundaries.

The names and signatures are those of the `torch.nn.functional` functions that these replace.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, override

from texturekit._runtime.extras import require_extra

with require_extra("torch"):
    import torch
    from torch import Tensor
    from torch.nn import functional

type Pair = int | list[int] | tuple[int, ...]


def as_pair(value: Pair) -> tuple[int, int]:
    """Return the value for rows and the value for columns."""
    return (value, value) if isinstance(value, int) else (value[0], value[-1])


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    if padding == "same":
        axes = zip(weight.shape[2:], as_pair(dilation), strict=True)
        rows, columns = ((kernel_size - 1) * step for kernel_size, step in axes)
        input = _CircularPad.apply(input, rows // 2, -(-rows // 2), columns // 2, -(-columns // 2))
    elif not isinstance(padding, str):
        input = _pad_circular(input, padding)
    return functional.conv2d(input, weight, bias, stride, 0, dilation, groups)


def _apply_pooling(
    function: Callable[..., Tensor],
    input: Tensor,
    kernel_size: Pair,
    stride: Any = None,
    padding: Pair = 0,
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    padded = _pad_circular(input, padding)
    return function(padded, kernel_size, stride or kernel_size, 0, *args, **kwargs)


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    if input.ndim == len(pad) == 4 and 0 <= min(pad) <= max(pad) <= min(input.shape[2:]):
        return functional.pad(input, pad, "circular")
    return functional.pad(input, pad, mode, value)


CIRCULAR_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "conv2d": conv2d,
    "max_pool2d": functools.partial(_apply_pooling, functional.max_pool2d),
    "avg_pool2d": functools.partial(_apply_pooling, functional.avg_pool2d),
    "pad": pad,
}


def _pad_circular(maps: Tensor, padding: Pair) -> Tensor:
    rows, columns = as_pair(padding)
    return _CircularPad.apply(maps, rows, rows, columns, columns) if rows or columns else maps


class _CircularPad(torch.autograd.Function):
    """Circular padding with one copy forwards and none backwards. Torch's makes several."""

    @staticmethod
    @override
    def forward(context: Any, maps: Tensor, top: int, bottom: int, left: int, right: int) -> Tensor:
        count, channels, height, width = maps.shape
        shape = count, channels, top + height + bottom, left + width + right
        layout = torch.channels_last
        padded = torch.empty(shape, dtype=maps.dtype, device=maps.device, memory_format=layout)
        context.interior = (..., slice(top, top + height), slice(left, left + width))
        context.copies = [
            (axis, line, before + (line - before) % length)
            for axis, before, length, after in ((2, top, height, bottom), (3, left, width, right))
            for line in (*range(before), *range(before + length, before + length + after))
        ]
        padded[context.interior] = maps
        for axis, line, source in context.copies:
            padded.select(axis, line).copy_(padded.select(axis, source))
        return padded

    @staticmethod
    @override
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        # In-place writes are safe: the padding's only consumer has just created this gradient.
        (gradient,) = gradients
        for axis, line, source in reversed(context.copies):
            gradient.select(axis, source).add_(gradient.select(axis, line))
        return gradient[context.interior], None, None, None, None
