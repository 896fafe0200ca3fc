"""Tiling, rotating and resizing a dataset, without leakage between training and test sets."""

from collections.abc import Iterable, Sequence

import numpy as np

from texturekit._image.loader import Item
from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.typing import Array, Mask
from texturekit._runtime.validation import (
    check_distinct,
    check_flag,
    check_integer,
    check_number,
    check_sequence,
)
from texturekit.datasets.dataset import Dataset, RotationTest, Split
from texturekit.datasets.lazy_images import CachedImage, ResizedImage, RotatedImage, TileImage

_MAX_SIZE = 2**14
_MAX_IMAGE_COUNT = 5_000_000


def cut_tiles(dataset: Dataset, tile: int) -> Dataset:
    """Cut each image into squares of `tile` pixels, in raster order and without overlap.

    The remainder at the right and bottom is dropped, and so is a tile that is mostly masked. A
    tile inherits its image's group and split membership. Without groups, each image becomes one,
    unless every class has a single image: then the first half of every image's tiles, rounded
    down, is the training set and the rest the test set.

    Examples
    --------
    >>> import texturekit as tk
    >>> tiles = cut_tiles(tk.Dataset(np.zeros((2, 64, 96)), ["cork", "wool"]), 32)
    >>> tiles.names[4], tiles.splits[0].train.tolist()
    ('image 0[32:64, 32:64]', [0, 1, 2, 6, 7, 8])
    """
    tile = check_integer("tile", tile, 1)
    tiles: list[Item] = []
    names, counts = [], []
    for index, (item, name) in enumerate(zip(dataset.images, dataset.names, strict=True)):
        source = CachedImage(item, index)
        try:
            (height, width), mask = source.read_geometry()
        except ImageReadError:
            # Not tiled, so that it later fails or is skipped like any unreadable image.
            tiles.append(item)
            names.append(name)
            counts.append(1)
            continue
        if min(height, width) < tile:
            raise ValueError(f"{name} is {height} x {width} pixels, less than a tile of {tile}")
        grid_shape = height // tile, width // tile
        _check_image_count(f"tile={tile}", len(tiles) + grid_shape[0] * grid_shape[1])
        if not (corners := _find_tile_corners(grid_shape, tile, mask)):
            raise ValueError(f"no tile of {tile} pixels is half inside the mask of {name}")
        counts.append(len(corners))
        for top, left in corners:
            names.append(f"{name}[{top}:{top + tile}, {left}:{left + tile}]")
            tiles.append(TileImage(names[-1], source, top, left, tile))

    parents = np.repeat(np.arange(len(dataset)), counts)
    tiled = dataset.derive(tiles, parents, names)
    if _can_group_by_source(dataset):
        tiled.groups = _get_source_ids(dataset)[parents]
    elif dataset.groups is None and not dataset.splits:
        is_train = np.concatenate([np.arange(count) < count // 2 for count in counts])
        if not is_train.any():
            raise ValueError(f"tile={tile} gives one tile per image, too few to split")
        tiled.splits = (Split("area", np.flatnonzero(is_train), np.flatnonzero(~is_train)),)
    return tiled


def rotate(dataset: Dataset, angles: Iterable[float], *, test_only: bool = False) -> Dataset:
    """Replace each image by its copies at `angles`, in degrees anticlockwise.

    A copy is the largest central square that is filled at every angle, so 128 pixels become 90.
    It is interpolated bilinearly from its own image alone, never from a neighbouring tile. All
    copies of an image inherit its group and split membership; without groups they form one.

    Training and test images are rotated alike. With `test_only`, as with the loaders' `angles`,
    each split trains on the copies at 0 degrees, which are added if necessary, and tests on those
    at `angles`.

    Examples
    --------
    >>> import texturekit as tk
    >>> rotated = rotate(tk.Dataset(np.zeros((2, 128, 128)), ["cork", "wool"]), range(0, 360, 9))
    >>> len(rotated), rotated.read(5).shape
    (80, (90, 90))
    """
    if isinstance(angles, str) or not isinstance(angles, Iterable):
        raise ValueError(f"angles must be a list of degrees, such as [0, 30, 60]; got {angles!r}")
    degrees = [check_number("angles", a, -360, 360) for a in check_sequence("angles", list(angles))]
    check_distinct("angles", degrees)
    test_angles = tuple(degrees)
    if check_flag("test_only", test_only) and 0 not in degrees:
        degrees.insert(0, 0)
    _check_image_count("angles", len(dataset) * len(degrees))
    source_images = [CachedImage(item, index) for index, item in enumerate(dataset.images)]
    copies = [
        RotatedImage(f"{name} at {angle:g} degrees", source, angle)
        for source, name in zip(source_images, dataset.names, strict=True)
        for angle in degrees
    ]
    parents = np.repeat(np.arange(len(dataset)), len(degrees))
    rotated = dataset.derive(copies, parents, [copy.name for copy in copies])
    rotated.sources = _get_source_ids(dataset)[parents]
    if _can_group_by_source(dataset):
        rotated.groups = rotated.sources
    if test_only:
        protocol = RotationTest(test_angles, np.tile(degrees, len(dataset)), parents)
        rotated.rotation_test = protocol
        rotated.splits = tuple(
            Split(name, train[protocol.angles[train] == 0], protocol.find_test_copies(test))
            for name, train, test in rotated.splits
        )
    return rotated


def resize(dataset: Dataset, size: int | tuple[int, int]) -> Dataset:
    """Resize each image, with an antialiased bicubic filter.

    `size` is a height and a width, or one number for the shorter side, at the same aspect ratio.

    Examples
    --------
    >>> import texturekit as tk
    >>> resize(tk.Dataset(np.zeros((2, 64, 96)), ["cork", "wool"]), 32).read(0).shape
    (32, 48)
    """
    lengths = [check_integer("size", each, 1, _MAX_SIZE) for each in check_sequence("size", size)]
    if len(lengths) > 2:
        raise ValueError(f"size must be one number, or a height and a width; got {size!r}")
    size = lengths[0] if len(lengths) == 1 else (lengths[0], lengths[1])
    pairs = enumerate(zip(dataset.images, dataset.names, strict=True))
    images = [ResizedImage(name, item, index, size) for index, (item, name) in pairs]
    return dataset.derive(images, np.arange(len(dataset)), dataset.names)


def _find_tile_corners(grid_shape: Sequence[int], tile: int, mask: Mask | None) -> list[list[int]]:
    """Return the top and left of each tile in which at least half the pixels are valid."""
    is_selected, (rows, columns) = np.ones(grid_shape, bool), grid_shape
    if mask is not None:
        blocks = mask[: rows * tile, : columns * tile].reshape(rows, tile, columns, tile)
        is_selected = 2 * blocks.sum(axis=(1, 3)) >= tile**2
    return (tile * np.argwhere(is_selected)).tolist()


def _check_image_count(argument: str, image_count: int) -> None:
    if image_count > _MAX_IMAGE_COUNT:
        raise ValueError(f"{argument} would make more than {_MAX_IMAGE_COUNT:,} images")


def _get_source_ids(dataset: Dataset) -> Array:
    return np.arange(len(dataset)) if dataset.sources is None else dataset.sources


def _can_group_by_source(dataset: Dataset) -> bool:
    """Whether there are no groups, and some class has at least two sources."""
    labels = dataset.labels[np.unique(_get_source_ids(dataset), return_index=True)[1]]
    return dataset.groups is None and any((labels == label).sum() > 1 for label in dataset.classes)
