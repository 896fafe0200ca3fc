"""Quantised images concatenated in one buffer, so that one kernel call describes them all."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from texturekit._image.grey import GreyImage
from texturekit._runtime.jit import as_readonly, inline
from texturekit._runtime.threads import get_thread_count, run_in_threads
from texturekit._runtime.typing import Array, Floats, Integers, Mask

type ChunkId = tuple[int, int]  # The index of a chunk of an image, and the number of chunks.

_NO_MASK = as_readonly(np.empty(0, bool))
_MERGED_PIXELS = 2**15  # Small enough to stay in the cache.
_WINDOW_BATCH_PIXELS = 2**18
_MIN_CHUNK_PIXELS = 2**19  # Below this, a thread costs more than it saves.
_MAX_CHUNK_PIXELS = 2**30  # Keeps 32-bit counts from overflowing.


class PackedImages(NamedTuple):
    """A batch of images. Kernels take the three arrays as their first arguments."""

    pixels: Array  # The grey levels of all images, in row-major order.
    masks: Mask  # In the same order. Empty if no image has a mask.
    shapes: Integers  # The shape of each image.


def pack_images(images: Sequence[GreyImage], levels: int) -> PackedImages:
    """Quantise the images and concatenate them, with their masks and shapes."""
    shapes = np.array([image.pixels.shape for image in images], np.int64)
    return PackedImages(concatenate_levels(images, levels), concatenate_masks(images), shapes)


def concatenate_levels(images: Sequence[GreyImage], levels: int) -> Array:
    """Quantise images or volumes, and concatenate their flattened levels."""
    pixels = images[0].quantised(levels).reshape(-1)
    if len(images) > 1:
        first, start = pixels, len(pixels)
        pixels = np.empty(sum(image.pixels.size for image in images), first.dtype)
        pixels[:start] = first
        for merged in _merge_small_images(images[1:]):
            pixels[start : start + merged.pixels.size] = merged.quantised(levels)
            start += merged.pixels.size
    return as_readonly(pixels)


def concatenate_planes(planes: list[Array]) -> Array:
    """Flatten the planes and concatenate them. A single contiguous plane is not copied."""
    return planes[0].reshape(-1) if len(planes) == 1 else np.concatenate(planes, axis=None)


def concatenate_masks(images: Sequence[GreyImage]) -> Mask:
    """Concatenate the flattened masks, or return an empty array if no image has one."""
    if all(image.mask is None for image in images):
        return _NO_MASK
    masks = [np.ones(each.pixels.size, bool) if each.mask is None else each.mask for each in images]
    return as_readonly(concatenate_planes(masks))


def describe_packed_windows(
    describe: Callable[[PackedImages], Floats],
    image: GreyImage,
    levels: int,
    window: tuple[int, ...],
    step: tuple[int, ...],
    out: Array,
) -> None:
    """Fill a map by packing its windows as separate images, which suits a small overlap."""
    pixels, *masks = (
        sliding_window_view(plane, window)[tuple(slice(None, None, size) for size in step)]
        for plane in (image.quantised(levels), image.mask)
        if plane is not None
    )
    cells = out.reshape(-1, out.shape[-1])
    batch_size = math.ceil(_WINDOW_BATCH_PIXELS / (math.prod(window) + levels))
    for start in range(0, len(cells), batch_size):
        flat_indices = np.arange(start, min(start + batch_size, len(cells)))
        indices = np.unravel_index(flat_indices, out.shape[:-1])
        batch_masks = as_readonly(masks[0][indices].reshape(-1)) if masks else _NO_MASK
        shapes = np.full((len(flat_indices), len(window)), window, np.int64)
        packed = PackedImages(as_readonly(pixels[indices].reshape(-1)), batch_masks, shapes)
        cells[start : start + batch_size] = describe(packed)


def count_chunks(packed: PackedImages, n_jobs: int | None) -> int:
    """Return the number of chunks to split each image into: 1 unless the batch is large."""
    size = len(packed.pixels)
    if size < 2 * _MIN_CHUNK_PIXELS:
        return 1
    thread_count = min(get_thread_count(n_jobs), size // _MIN_CHUNK_PIXELS)
    return max(thread_count, -(-size // _MAX_CHUNK_PIXELS))


def sum_chunks(
    count_chunk: Callable[[ChunkId], Array], packed: PackedImages, n_jobs: int | None
) -> Integers:
    """Add up the counts that `count_chunk` returns for each chunk of `packed`."""
    if (count := count_chunks(packed, n_jobs)) == 1:
        return count_chunk((0, 1)).astype(np.int64, copy=False)
    results = run_in_threads(count_chunk, [(index, count) for index in range(count)], n_jobs)
    total = next(results).astype(np.int64, copy=False)
    for counts in results:
        total += counts
    return total


@inline
def get_chunk_bounds(length: int, chunk: ChunkId) -> tuple[int, int]:
    """Return the start and stop of `chunk`, when `range(length)` is split evenly."""
    index, count = chunk
    return length * index // count, length * (index + 1) // count


def _merge_small_images(images: Sequence[GreyImage]) -> Iterator[GreyImage]:
    """Concatenate consecutive images of one dtype and value range, to quantise them in one call."""
    starts = itertools.accumulate((image.pixels.size for image in images), initial=0)
    for (_, value_range, _), group in itertools.groupby(
        images, lambda each: (each.pixels.dtype, each.value_range, next(starts) // _MERGED_PIXELS)
    ):
        yield GreyImage(concatenate_planes([image.pixels for image in group]), None, value_range)
