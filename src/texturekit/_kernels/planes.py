"""Grey planes as input to linear filters: tiled, mirrored at the border, and centred on zero.

Small planes are concatenated and filtered in one call, to amortise the Python overhead.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from texturekit._image.fill import fill_outside
from texturekit._image.grey import GreyImage
from texturekit._kernels.loops import disable_unrolling
from texturekit._kernels.packing import concatenate_masks, concatenate_planes
from texturekit._kernels.simd import allocate_aligned, pad_to_lanes
from texturekit._kernels.tiling import Shape, TileStack
from texturekit._runtime.jit import as_readonly, leaf, leaf_kernel
from texturekit._runtime.typing import Array, Floats, Integers, Mask

FLOAT32_ROUNDING = 4 * float(np.finfo(np.float32).eps)
"""The relative error bound of a short chain of float32 sums."""
_KERNEL_DTYPES = tuple(map(np.dtype, (np.uint8, np.uint16, np.float32, np.float64)))
_MAX_GROUP_PIXELS = 2**17
_MIN_ALIGNED_SIZE = 2**13  # Below this, aligning an array costs more time than it saves.


class Planes(NamedTuple):
    """Planes whose grey levels are `(values - center) * scale + offset`, with per-plane factors.

    Filters run without `offset`, so that float32 precision goes to contrast, not to brightness.
    """

    values: Array
    """All planes, flattened and concatenated."""
    mask: Mask
    """In the same order. Empty if every pixel is valid."""
    shapes: tuple[Shape, ...]
    n_jobs: int | None
    center: Floats
    scale: Floats
    offset: Floats
    amplitude: Floats
    """The maximum distance from `offset`, in grey levels."""
    noise: Floats
    """The rounding error bound of a value, in grey levels."""

    @classmethod
    def from_images(cls, images: Sequence[GreyImage]) -> Self:
        """Scale the images to 0 to 255, and fill their masked pixels."""
        values = as_readonly(
            concatenate_planes([_to_kernel_dtype(fill_outside(image)) for image in images])
        )
        shapes = tuple([image.pixels.shape for image in images])
        table = to_columns([_compute_image_scaling(image) for image in images])
        scaling = table[0], table[1], table[2], table[3], table[4]  # Iterating is 3 times slower.
        return cls(values, concatenate_masks(images), shapes, images[0].n_jobs, *scaling)

    @property
    def layout(self) -> Integers:
        """The start index, height and width of each plane."""
        return compute_layout(self.shapes)

    def select_plane(self, index: int) -> Planes:
        """Return one of the planes."""
        start, height, width = self.layout[index].tolist()
        pixels, row = slice(start, start + height * width), slice(index, index + 1)
        scaling = (field[row] for field in self[4:])
        return Planes(
            self.values[pixels], self.mask[pixels], self.shapes[row], self.n_jobs, *scaling
        )

    def read_tiles(
        self, stack: TileStack, margin: int, shape: Shape, dtype: Any, zoom: int = 1
    ) -> Array:
        """Return `shape` grey levels minus `offset` per tile, from `margin` above and left of it.

        The plane is mirrored at its border, and rows are padded to whole vectors. `stack` may tile
        planes that are `zoom` times smaller.
        """
        out_shape = len(stack.tiles), shape[0], pad_to_lanes(shape[1])
        if (size := math.prod(out_shape)) < _MIN_ALIGNED_SIZE:
            out = np.empty(out_shape, dtype)
        else:
            out = allocate_aligned(size, dtype).reshape(out_shape)
        _read_tiles(
            self.values, self.layout, stack.tiles, margin, zoom, self.center, self.scale, out
        )
        return out

    def read_masks(self, stack: TileStack, *, transposed: bool = False) -> Array:
        """Return each tile's mask as uint8, zero in its halo and its padding to whole vectors."""
        shape = (stack.width, stack.height) if transposed else (stack.height, stack.width)
        masks = np.zeros((len(stack.tiles), *shape), np.uint8)
        _copy_masks(self.mask, self.layout, stack.tiles, transposed, masks)
        return masks


def describe_in_groups(
    describe: Callable[[Sequence[GreyImage]], Floats], images: Sequence[GreyImage]
) -> Floats:
    """Concatenate the rows of `describe` for groups of images that fit in the CPU cache."""
    rows, start, pixel_count = [], 0, 0
    for index, image in enumerate(images):
        pixel_count += image.pixels.size
        if pixel_count > _MAX_GROUP_PIXELS and index > start:
            rows.append(describe(images[start:index]))
            start, pixel_count = index, image.pixels.size
    return np.concatenate([*rows, describe(images[start:])]) if rows else describe(images)


def compute_scaling(
    low: float, high: float, black: float, scale: float, noise: float
) -> tuple[float, ...]:
    """Return the last five fields of `Planes` for the grey levels `(values - black) * scale`.

    A plane whose values, from `low` to `high`, differ only by `noise` becomes constant.
    """
    center = low / 2 + high / 2
    offset, amplitude = (center - black) * scale, (high - center) * scale
    if amplitude <= noise:
        scale, amplitude, offset = 0.0, 0.0, offset if abs(offset) > noise else 0.0
    return center, scale, offset, amplitude, noise


def to_columns(rows: Sequence[tuple[float, ...]]) -> Floats:
    """Transpose results of `compute_scaling` into one contiguous array per field."""
    return np.array(rows, np.float64, order="F").T


@functools.lru_cache(maxsize=64)
def compute_layout(shapes: tuple[Shape, ...]) -> Integers:
    """Return the start index, height and width of concatenated planes."""
    starts = itertools.accumulate(map(math.prod, shapes), initial=0)
    return np.array([(start, *shape) for shape, start in zip(shapes, starts, strict=False)])


def _to_kernel_dtype(pixels: Array) -> Array:
    if pixels.dtype in _KERNEL_DTYPES:
        return pixels
    return pixels.astype(np.float32 if pixels.itemsize <= 2 else np.float64)


def _compute_image_scaling(image: GreyImage) -> tuple[float, ...]:
    (low, high), (black, white), dtype = image.extremes(), image.value_range, image.pixels.dtype
    scale, magnitude = 255 / (white - black), max(-low, high)
    if image.is_whole:
        # Integers are exact until they are converted to float64, however large their offset.
        error = math.ulp(magnitude) / 2 if magnitude >= 2**53 else 0.0
    elif dtype.itemsize == 2:
        # Assume that float16 was rounded once, when stored: a wider bound would suppress texture.
        error = float(np.spacing(np.nextafter(np.float16(magnitude), np.float16(0)))) / 2
    else:
        error = image.rounding * magnitude
    return compute_scaling(low, high, black, scale, error * scale)


@leaf_kernel
def _read_tiles(
    values: Array,
    layout: Integers,
    tiles: Array,
    margin: int,
    zoom: int,
    centers: Floats,
    scales: Floats,
    out: Array,
) -> None:
    _, height, width = out.shape
    for i in range(len(tiles)):
        tile = tiles[i]
        center, scale = centers[tile.plane], scales[tile.plane]
        start, row_count, stride = (
            layout[tile.plane, 0],
            layout[tile.plane, 1],
            layout[tile.plane, 2],
        )
        top, left = zoom * tile.top - margin, zoom * tile.left - margin
        # Columns `first:last` lie in the plane, and need no mirroring.
        first = min(max(-left, 0), width)
        last = max(min(stride - left, width), first)
        for y in range(height):
            row = start + mirror_index(top + y, row_count) * stride + left
            for x in range(first, last):
                out[i, y, np.uint64(x)] = (values[np.uint64(row + x)] - center) * scale
            for edge in range(first + width - last):
                disable_unrolling()
                x = edge if edge < first else last + edge - first
                index = np.uint64(row - left + mirror_index(left + x, stride))
                out[i, y, np.uint64(x)] = (values[index] - center) * scale


@leaf_kernel
def _copy_masks(mask: Mask, layout: Integers, tiles: Array, transposed: bool, out: Array) -> None:
    for i in range(len(tiles)):
        tile = tiles[i]
        start, stride = layout[tile.plane, 0], layout[tile.plane, 2]
        origin = start + tile.top * stride + tile.left
        # The start, stop and source stride of each axis.
        rows = tile.halo_top, tile.height - tile.halo_bottom, stride
        columns = tile.halo_left, tile.width - tile.halo_right, np.int64(1)
        if transposed:
            rows, columns = columns, rows
        for y in range(rows[0], rows[1]):
            index = origin + y * rows[2]
            for x in range(columns[0], columns[1]):
                is_valid = mask[np.uint64(index + x * columns[2])] if len(mask) else True
                out[i, y, np.uint64(x)] = is_valid


@leaf
def mirror_index(index: int, length: int) -> int:
    """Map `index` into `range(length)` as NumPy's symmetric padding does."""
    while not 0 <= index < length:
        index = -1 - index if index < 0 else 2 * length - 1 - index
    return index
