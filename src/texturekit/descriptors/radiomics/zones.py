"""The size-zone and distance-zone matrices, which count the same connected components."""

import functools

import numpy as np

from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.radiomics.aggregation import DIRECTIONS, PLANE_DIRECTION_COUNT
from texturekit.descriptors.radiomics.segments import (
    DIRECTION_COUNT,
    ROW_STRIDE,
    SLICE_STRIDE,
    START,
    STOP,
    Segments,
    get_offset,
)
from texturekit.descriptors.radiomics.size_matrix import (
    FEATURE_COUNT,
    SizeMatrix,
    add_entry,
    allocate_matrix,
    flush_matrix,
    get_matrix_shape,
)
from texturekit.descriptors.radiomics.words import WORD_BITS, find_nonzero, pop_lowest_bit

_BLOCK_SIZE = 2048


def describe_zones(segments: Segments) -> Floats:
    """Return the features of `flush_matrix` by size and by distance: `(regions, 2, features)`."""
    table, length = segments.table, segments.max_length + WORD_BITS
    # The allocator keeps one block for the next call. It would release several, to fault in again.
    block = np.empty((7, length), np.uint32)
    lists, forest, buffers = block[:4], block[4:6], block[6]
    rows = np.zeros((len(table), 2, FEATURE_COUNT))
    _describe_segments(
        (segments.voxels, segments.morphology),
        table,
        _build_link_table(),
        tuple(allocate_matrix(segments, each) for each in lists.reshape(2, -1).view(np.int64)),
        forest,
        buffers.view(np.uint16).reshape(2, -1),
        np.empty(len(DIRECTIONS), np.uint32),
        rows,
    )
    return segments.average_rows(rows.reshape(len(table), -1)).reshape(-1, 2, FEATURE_COUNT)


@functools.cache
def _build_link_table() -> Array:
    """Map each set of equal preceding neighbours, as bits, to one neighbour per connected group.

    Neighbours that touch are already in one zone, so most voxels need no union.
    """
    is_adjacent = np.abs(DIRECTIONS[:, None] - DIRECTIONS).max(axis=2) <= 1
    bits, dilated = 1 << np.arange(len(DIRECTIONS)), np.zeros(1, np.int64)
    for neighbors in is_adjacent @ bits:
        dilated = np.concatenate([dilated, dilated | neighbors])
    remaining, links = np.arange(len(dilated)), np.zeros_like(dilated)
    while remaining.any():
        group = (1 << np.frexp(remaining)[1]) >> 1  # The furthest voxel is stored by now.
        links |= group
        while ((grown := dilated[group] & remaining) != group).any():
            group = grown
        remaining ^= group
    return as_readonly(links, np.uint16)


@kernel
def _describe_segments(
    volumes: tuple[Array, Array],
    table: Integers,
    link_table: Array,
    matrices: tuple[SizeMatrix, ...],
    forest: Array,
    buffers: Array,
    offsets: Array,
    rows: Floats,
) -> None:
    """`parents[i]` is the distance back to the parent of voxel `i`, and 0 for a root."""
    (voxels, morphology), parents, sizes = volumes, forest[0], forest[1]
    for index in range(len(table)):
        segment = table[index]
        start, stop, shape = segment[START], segment[STOP], get_matrix_shape(segment)
        distances, buffer = buffers[0, : stop - start], buffers[1, : stop - start]
        _compute_distances(morphology[start:stop], segment, distances, buffer)
        for direction in range(segment[DIRECTION_COUNT]):
            offsets[direction] = get_offset(segment, direction)
        for first in range(start, stop, _BLOCK_SIZE):
            links = buffer[: min(_BLOCK_SIZE, stop - first)]
            _find_links(voxels, first, offsets[: segment[DIRECTION_COUNT]], links)
            _join_zones(links, link_table, offsets, first - start, parents, sizes)
        _reduce_to_roots(parents, sizes, distances)
        count = _count_roots(voxels[start:stop], parents, sizes, distances, matrices, shape)
        for kind in range(2):
            flush_matrix(matrices[kind], shape, count, rows[index, kind])


@leaf
def _find_links(voxels: Array, first: int, offsets: Array, links: Array) -> None:
    """Set bit `k` where a voxel of the region equals the one `offsets[k]` before it."""
    centers = voxels[first:]
    for i in range(len(links)):
        links[i] = 0
    for direction in range(len(offsets)):
        neighbors, bit = voxels[first - offsets[direction] :], np.uint16(1 << direction)
        for i in range(len(links)):
            links[i] |= bit if (centers[i] == neighbors[i]) & (centers[i] != 0) else np.uint16(0)


@leaf
def _join_zones(
    links: Array, link_table: Array, offsets: Array, first: int, parents: Array, unions: Array
) -> None:
    """Add a block of voxels to the union-find forest.

    Those that join several zones are listed in `unions`, since a branch for them would mispredict.
    """
    block, count = parents[first:], np.uint64(0)
    for offset in range(len(links)):
        block[offset] = 0
    for position in range(0, len(links), WORD_BITS):
        word = find_nonzero(links, position, len(links))
        while word:
            bit, word = pop_lowest_bit(word)
            i = unions[count] = np.uint64(position) + bit
            direction, links[i] = pop_lowest_bit(np.uint64(link_table[links[i]]))
            count += np.uint64(links[i] != 0)
            block[i] = offsets[direction] + parents[np.uint64(first) + i - offsets[direction]]
    for index in range(count):
        node, groups = np.uint64(first) + unions[index], np.uint64(links[unions[index]])
        while groups:
            direction, groups = pop_lowest_bit(groups)
            own, other = _find_root(parents, node), _find_root(parents, node - offsets[direction])
            parents[max(own, other)] = max(own, other) - min(own, other)


@leaf
def _find_root(parents: Array, node: np.uint64) -> np.uint64:
    while True:  # A root is its own parent, so the first step needs no test.
        parents[node] += parents[node - parents[node]]
        node -= parents[node]
        if not parents[node]:
            return node


@leaf
def _reduce_to_roots(parents: Array, sizes: Array, distances: Array) -> None:
    """Give each root its zone's size and minimum distance. Parents precede their children."""
    for position in range(0, len(distances), WORD_BITS):
        for offset in range(WORD_BITS):
            sizes[np.uint64(position + offset)] = 1
        word = find_nonzero(parents, position, len(distances))
        while word:
            bit, word = pop_lowest_bit(word)
            i = np.uint64(position) + bit
            depth = parents[i] = parents[i] + parents[i - parents[i]]
            sizes[i - depth] += 1
            if distances[i] < distances[i - depth]:  # Rare, and cheaper than a chain of stores.
                distances[i - depth] = distances[i]


@leaf
def _count_roots(
    voxels: Array,
    parents: Array,
    sizes: Array,
    distances: Array,
    matrices: tuple[SizeMatrix, ...],
    shape: tuple[int, int],
) -> int:
    """Count each zone in both matrices, and return the number of voxels."""
    voxel_count, stop = 0, len(voxels)
    for position in range(0, stop, WORD_BITS):
        word = find_nonzero(voxels, position, stop) & ~find_nonzero(parents, position, stop)
        while word:
            bit, word = pop_lowest_bit(word)
            i = np.uint64(position) + bit
            level, size, distance = np.int64(voxels[i]), np.int64(sizes[i]), np.int64(distances[i])
            add_entry(matrices[0], shape, level, size)
            add_entry(matrices[1], shape, level, distance)
            voxel_count += int(size)
    return voxel_count


@leaf
def _compute_distances(mask: Array, segment: Integers, distances: Array, buffer: Array) -> None:
    """Compute the city-block distance to the nearest voxel outside the mask or the segment.

    It is separable. Within slices, steps of 1, 2, 4, ... cover an axis in passes that vectorise.
    """
    row_stride, slice_stride, size = segment[ROW_STRIDE], segment[SLICE_STRIDE], len(mask)
    max_distance, step = np.uint16(min(row_stride, slice_stride // row_stride) // 2), 1
    for i in range(size):
        distances[i] = max_distance if mask[i] else np.uint16(0)
    while step < max_distance:
        _propagate_along_axis(distances, step, step, buffer)
        _propagate_along_axis(buffer, step, step * row_stride, distances)
        step *= 2
    if segment[DIRECTION_COUNT] > PLANE_DIRECTION_COUNT:
        last = size - slice_stride
        for i in range(np.uint64(slice_stride)):
            distances[i] = mask[i] != 0
            distances[np.uint64(last) + i] = mask[np.uint64(last) + i] != 0
        for start in range(slice_stride, last, slice_stride):
            _propagate_from_slice(distances[start - slice_stride : start], distances[start:])
        for start in range(last, slice_stride, -slice_stride):
            _propagate_from_slice(
                distances[start : start + slice_stride], distances[start - slice_stride :]
            )


@leaf
def _propagate_along_axis(distances: Array, step: int, offset: int, out: Array) -> None:
    """Take paths through the voxels `offset` before and after, which are `step` away."""
    last = len(out) - offset
    for i in range(np.uint64(offset)):  # One of the two is outside the segment.
        out[i] = min(distances[i], np.uint16(step))
        out[np.uint64(last) + i] = min(distances[np.uint64(last) + i], np.uint16(step))
    centers, after, interior = distances[offset:], distances[2 * offset :], out[offset:last]
    for i in range(len(interior)):
        interior[i] = min(centers[i], np.uint16(min(distances[i], after[i]) + step))


@leaf
def _propagate_from_slice(neighbors: Array, distances: Array) -> None:
    for i in range(len(neighbors)):
        distances[i] = min(distances[i], np.uint16(neighbors[i] + 1))
