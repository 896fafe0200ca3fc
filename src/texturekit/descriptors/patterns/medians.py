"""Square median filters, as sorting networks on vector registers.

The network is the same for every dtype and has no branches, so its speed does not depend on the
pixels. Four rows of medians are computed at once: the rows that their windows have in common are
sorted and merged only once.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.planes import mirror_index
from texturekit._kernels.vectors import REGISTER_BYTES
from texturekit._runtime.jit import as_readonly, leaf_kernel
from texturekit._runtime.threads import run_in_threads, split_range
from texturekit._runtime.typing import Array, Integers

_ROWS_PER_STEP = 4
_BAND_ROWS = 256

type Comparator = Callable[[Any, Any], tuple[Any, Any]]


def compute_median_filters(
    images: Array, shapes: Integers, windows: Sequence[int], n_jobs: int | None
) -> list[Array]:
    """Return the median-filtered `images` for each odd window, with symmetric padding."""
    (count, height, width), radius = images.shape, max(windows) // 2
    # Whole vectors are read and written, so both arrays extend beyond the image.
    lane_count = REGISTER_BYTES // images.itemsize
    full_height, full_width = height + -height % _ROWS_PER_STEP, width + -width % lane_count
    padded = np.zeros((count, full_height + 2 * radius, full_width + 2 * radius), images.dtype)
    _pad_symmetric(images, shapes, radius, padded)
    medians = np.empty((len(windows), count, full_height, full_width), images.dtype)

    def filter_band(rows: slice) -> None:
        for index, window in enumerate(windows):
            filter_rows = _build_median_kernel(window)
            filter_rows(padded, radius - window // 2, rows.start, rows.stop, medians[index])

    list(run_in_threads(filter_band, split_range(height, _BAND_ROWS), n_jobs))
    cropped = as_readonly(medians[:, :, :height, :width])
    return [cropped[index] for index in range(len(windows))]  # Iterating is 3 times slower.


@leaf_kernel
def _pad_symmetric(images: Array, shapes: Integers, radius: int, padded: Array) -> None:
    """Pad each image at its own shape, like `np.pad` in symmetric mode."""
    for image in range(len(images)):
        height, width = shapes[image, 0], shapes[image, 1]
        for y in range(height + 2 * radius):
            row = np.uint64(mirror_index(y - radius, height))
            for x in range(width):
                padded[image, y, np.uint64(radius + x)] = images[image, row, x]
            for x in range(radius):
                disable_unrolling()
                padded[image, y, np.uint64(radius - 1 - x)] = images[image, row, x]
                last = images[image, row, np.uint64(width - 1 - x)]
                padded[image, y, np.uint64(radius + width + x)] = last


def _select_medians(rows: list[list[Any]], order: Comparator) -> list[Any]:
    """Return the median of every square of consecutive `rows`. `order` returns (min, max)."""
    window = len(rows[0])

    @functools.cache
    def sort_rows(start: int, stop: int) -> list[Any]:
        if stop - start <= 1:
            return _sort_values(rows[start], order) if stop > start else []
        middle = start + 2 * ((stop - start + 2) // 4) if stop - start > 2 else start + 1
        return _merge_sorted(sort_rows(start, middle), sort_rows(middle, stop), order)

    def prune_candidates(
        first: int, last: int, values: list[Any], rank: int, merged: range
    ) -> list[Any]:
        """Return the medians of squares `first` to `last`. `values` come from the `merged` rows."""
        common = range(last, first + window)
        new_values = sort_rows(common.start, merged.start) or sort_rows(merged.stop, common.stop)
        values = _merge_sorted(values, new_values, order)
        # Drop the values that are too low or too high, whatever the remaining rows contain.
        low_count = max(0, rank - (window - len(common)) * window)
        values, rank = values[low_count : rank + 1], rank - low_count
        if first == last:
            return values
        middle = (first + last) // 2
        upper_medians = prune_candidates(first, middle, values, rank, common)
        return upper_medians + prune_candidates(middle + 1, last, values, rank, common)

    last = len(rows) - window
    if last >= window:  # These squares have no row in common.
        half = (last + 1) // 2
        upper_medians = _select_medians(rows[: half + window - 1], order)
        return upper_medians + _select_medians(rows[half:], order)
    return prune_candidates(0, last, [], window * window // 2, range(last, last))


def _sort_values(values: list[Any], order: Comparator) -> list[Any]:
    if not (half := len(values) // 2):
        return values
    first, second = _sort_values(values[:half], order), _sort_values(values[half:], order)
    return _merge_sorted(first, second, order)


def _merge_sorted(first: list[Any], second: list[Any], order: Comparator) -> list[Any]:
    """Batcher's odd-even merge of two sorted lists of any lengths."""
    if not first or not second:
        return first or second
    if len(first) == len(second) == 1:
        return list(order(first[0], second[0]))
    evens = _merge_sorted(first[::2], second[::2], order)
    odds = _merge_sorted(first[1::2], second[1::2], order)
    pairs = list(zip(odds, evens[1:], strict=False))
    merged = [evens[0], *(value for pair in pairs for value in order(*pair))]
    return merged + odds[len(pairs) :] + evens[len(pairs) + 1 :]


@functools.cache
def _build_median_kernel(window: int) -> Callable[..., None]:
    def filter_rows(padded: Array, offset: int, start: int, stop: int, result: Array) -> None:
        for image in range(len(result)):
            for row in range(start, stop, _ROWS_PER_STEP):
                for column in range(0, result.shape[2], REGISTER_BYTES // result.itemsize):
                    disable_unrolling()
                    source = padded[image, row + offset :, column + offset :]
                    _write_medians(window, source, result[image, row:, column:])

    filter_rows.__qualname__ = f"median_{window}"
    return leaf_kernel(filter_rows)


@intrinsic(prefer_literal=True)
def _write_medians(typing_context: Any, window: Any, source: Any, target: Any) -> Any:
    """Fill the first rows and the first vector of columns of `target`. LLVM prunes the network."""

    def generate_ir(context: Any, builder: Any, signature: Any, values: Any) -> None:
        element = context.get_value_type(source.dtype)
        vector = ir.VectorType(element, REGISTER_BYTES // context.get_abi_sizeof(element))
        is_float = source.dtype in types.real_domain
        compare = builder.fcmp_ordered if is_float else builder.icmp_unsigned

        def get_pointer(argument: int, row: int, column: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            stride = builder.extract_value(array.strides, 0)
            start = builder.gep(array.data, [stride.type(column)])
            start = builder.bitcast(start, ir.IntType(8).as_pointer())
            address = builder.gep(start, [builder.mul(stride, stride.type(row))])
            return builder.bitcast(address, vector.as_pointer())

        def order_pair(a: Any, b: Any) -> tuple[Any, Any]:
            minimum = builder.select(compare("<", a, b), a, b)
            return minimum, builder.select(compare(">", a, b), a, b)

        size = window.literal_value
        rows = [
            [builder.load(get_pointer(1, row, column), align=1) for column in range(size)]
            for row in range(size + _ROWS_PER_STEP - 1)
        ]
        for row, median in enumerate(_select_medians(rows, order_pair)):
            builder.store(median, get_pointer(2, row, 0), align=1)

    return types.none(window, source, target), generate_ir
