"""Regions or windows concatenated in one buffer, so that one kernel call processes them all."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from texturekit._image.grey import GreyImage
from texturekit._image.quantization import ARITHMETIC_TOLERANCE, get_rounding_tolerance
from texturekit._image.volume_masks import project_sparse_mask, shorten_gaps
from texturekit._kernels.packing import concatenate_masks, concatenate_planes
from texturekit._runtime.jit import as_readonly
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array, Floats, Integers, Mask, ValueRange

_WINDOW_BATCH_VOXELS = 2**17
_MAX_REGION_VOXELS = 2**30  # With its padding, a region must fit 32-bit indices.
_BYTES_PER_VOXEL = 32  # Including the buffers of the kernels.


class RegionBatch(NamedTuple):
    """The bounding boxes of regions, in row-major order. An image is a volume of one slice."""

    values: Floats
    masks: Mask
    shapes: Integers  # The depth, height and width of each region.
    bounds: Integers  # Region `i` is `values[bounds[i] : bounds[i + 1]]`.
    is_volume: Mask
    tolerances: Floats  # The relative rounding error of each region's dtype.
    value_ranges: Floats

    def sort_values(self) -> Floats:
        """Return `values` with each region sorted. Masked voxels become infinity, and come last."""
        values, sizes = np.where(self.masks, self.values, np.inf), np.diff(self.bounds)
        if (sizes == sizes[0]).all():
            values.reshape(len(sizes), -1).sort()
        else:
            for start, stop in itertools.pairwise(self.bounds.tolist()):
                values[start:stop].sort()
        return values


def close_gaps(image: GreyImage) -> GreyImage:
    """Shorten each run of empty slices, rows or columns to one, if the mask is large and sparse.

    Adjacent voxels stay adjacent and others apart, so distant lesions do not cost their joint box.
    """
    if image.mask is None or (projections := project_sparse_mask(image.mask)) is None:
        return image
    if all(map(np.all, selections := list(map(shorten_gaps, projections)))):
        return image
    indices = np.ix_(*selections)
    return GreyImage(image.pixels[indices], image.mask[indices], image.value_range, image.n_jobs)


def pack_regions(images: Sequence[GreyImage]) -> RegionBatch:
    """Concatenate images and volumes."""
    shapes = np.array([(1, *image.pixels.shape)[-3:] for image in images], np.int64)
    bounds = _compute_bounds(shapes)
    masks = concatenate_masks(images)
    return RegionBatch(
        as_readonly(concatenate_planes([image.pixels for image in images]), np.float64),
        masks if len(masks) else as_readonly(np.ones(bounds[-1], bool)),
        shapes,
        bounds,
        np.array([image.pixels.ndim == 3 for image in images]),
        np.array([_get_tolerance(image.pixels.dtype) for image in images]),
        np.array([image.value_range for image in images], np.float64),
    )


def iter_window_stacks(
    pixels: Array, mask: Mask | None, window: tuple[int, ...], step: tuple[int, ...]
) -> Iterator[tuple[Integers, Array, Mask]]:
    """Yield the flat cell indices, pixels and masks of batches of the non-empty windows."""
    mask = np.broadcast_to(True, pixels.shape) if mask is None else mask
    strides = tuple(slice(None, None, size) for size in step)
    windows, mask_windows = (sliding_window_view(each, window)[strides] for each in (pixels, mask))
    grid_shape, batch_size = windows.shape[: len(step)], _WINDOW_BATCH_VOXELS // math.prod(window)
    for batch in split_range(math.prod(grid_shape), max(1, batch_size)):
        cells = np.arange(batch.start, batch.stop)
        masks = mask_windows[np.unravel_index(cells, grid_shape)]
        if (is_valid := masks.reshape(len(cells), -1).any(axis=1)).any():
            cells = cells[is_valid]
            yield cells, windows[np.unravel_index(cells, grid_shape)], masks[is_valid]


def pack_windows(pixels: Array, masks: Mask, value_range: ValueRange) -> RegionBatch:
    """Pack windows that are stacked on the first axis."""
    count = len(pixels)
    shapes = np.full((count, 3), (1, *pixels.shape[1:])[-3:], np.int64)
    return RegionBatch(
        as_readonly(pixels, np.float64).reshape(-1),
        as_readonly(masks).reshape(-1),
        shapes,
        _compute_bounds(shapes),
        np.full(count, pixels.ndim == 4),
        np.full(count, _get_tolerance(pixels.dtype)),
        np.full((count, 2), value_range, np.float64),
    )


def _compute_bounds(shapes: Integers) -> Integers:
    """Return the offsets of the regions, or reject regions that are too large."""
    sizes, remedy = shapes.prod(axis=1), "use a smaller mask or window, or a coarser spacing"
    if (size := sizes.max()) > _MAX_REGION_VOXELS:
        raise ValueError(
            f"a region's bounding box has {size:,} voxels, and the limit is "
            f"{_MAX_REGION_VOXELS:,}: {remedy}"
        )
    bounds = np.concatenate([[0], sizes.cumsum()])
    count = int(bounds[-1])
    check_memory_available(_BYTES_PER_VOXEL * count, f"describing {count:,} voxels", remedy)
    return bounds


def _get_tolerance(dtype: np.dtype[Any]) -> float:
    """As in `quantize_pixels`, float16 counts as exact: its rounding is as wide as a bin."""
    return ARITHMETIC_TOLERANCE if dtype.char == "e" else get_rounding_tolerance(dtype)
