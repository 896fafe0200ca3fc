"""Splits planes into cache-sized tiles, and stacks these so that one kernel call takes many."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from texturekit._kernels.simd import pad_to_lanes
from texturekit._runtime.threads import run_in_threads, split_range
from texturekit._runtime.typing import Array, Integers

type Shape = tuple[int, int]

_POSITION_FIELDS = "index", "plane", "top", "left", "height", "width"
# Rows and columns of neighbouring tiles, which a tile includes and reads but does not count.
_HALO_FIELDS = "halo_top", "halo_bottom", "halo_left", "halo_right"
_TILE_DTYPE = np.dtype([(name, np.int64) for name in _POSITION_FIELDS + _HALO_FIELDS])
_MAX_STACK_DEPTH = 32  # Bounds memory, since even a small tile may have a wide margin.
_MIN_THREADED_PIXELS = 2**18


class TileStack(NamedTuple):
    """Tiles whose height and width are equal when rounded up to whole vectors."""

    tiles: Array
    height: int
    width: int

    def list_boxes(self) -> list[tuple[int, ...]]:
        """Return each tile's top, left, height and width."""
        return [tile[2:6] for tile in self.tiles.tolist()]


class Tiling(NamedTuple):
    """The tiles of several planes, indexed plane by plane."""

    stacks: list[TileStack]
    plane_indices: Integers
    """The plane of each tile."""
    pixel_count: int

    def process_stacks(self, process: Callable[[TileStack], None], n_jobs: int | None) -> None:
        """Call `process` on every stack, in any order."""

        def process_chunk(chunk: slice) -> None:
            for stack in self.stacks[chunk]:
                process(stack)

        if self.pixel_count < _MIN_THREADED_PIXELS:
            process_chunk(slice(None))
        else:
            chunks = split_range(len(self.stacks), math.isqrt(len(self.stacks)))
            list(run_in_threads(process_chunk, chunks, n_jobs))


@functools.lru_cache(maxsize=64)
def split_into_tiles(shapes: tuple[Shape, ...], max_tile: Shape, halo: int = 0) -> Tiling:
    """Return tiles of at most `max_tile` plus `halo`. A plane's tiles depend only on its shape."""
    records_by_shape: dict[Shape, list[tuple[int, ...]]] = defaultdict(list)
    plane_indices: list[int] = []
    for plane, shape in enumerate(shapes):
        grid = itertools.product(*(_split_axis(shape[i], max_tile[i], halo) for i in (0, 1)))
        for (top, height, *y_halos), (left, width, *x_halos) in grid:
            record = len(plane_indices), plane, top, left, height, width, *y_halos, *x_halos
            records_by_shape[pad_to_lanes(height), pad_to_lanes(width)].append(record)
            plane_indices.append(plane)
    stacks = []
    for shape, records in records_by_shape.items():
        tiles = np.array(records, _TILE_DTYPE)
        depth = min(math.ceil(math.prod(max_tile) / math.prod(shape)), _MAX_STACK_DEPTH)
        stacks += [TileStack(tiles[chunk], *shape) for chunk in split_range(len(tiles), depth)]
    return Tiling(stacks, np.array(plane_indices), sum(map(math.prod, shapes)))


@functools.lru_cache(maxsize=1024)
def _split_axis(length: int, max_length: int, halo: int) -> list[tuple[int, int, int, int]]:
    """Return start, length and both halos of near-equal segments: each costs a full margin."""
    segments = []
    for core in split_range(
        length, pad_to_lanes(math.ceil(length / math.ceil(length / max_length)))
    ):
        start, stop = max(core.start - halo, 0), min(core.stop + halo, length)
        segments.append((start, stop - start, core.start - start, stop - core.stop))
    return segments
