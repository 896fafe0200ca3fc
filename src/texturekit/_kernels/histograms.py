"""Grey-level histograms, and the entropy of counts."""

import math

import numpy as np

from texturekit._kernels.packing import ChunkId, PackedImages, get_chunk_bounds, sum_chunks
from texturekit._runtime.jit import inline, kernel
from texturekit._runtime.typing import Array, Floats, Integers, Mask

# Neighbours often have equal values, and an increment stalls on the previous store to its address.
# So each of this many consecutive pixels has its own copy (lane) of the bins.
_LANE_COUNT = 8


def build_xlogx_table(stop: int) -> Floats:
    """Return `compute_xlogx` of every count below `stop`."""
    counts = np.arange(stop, dtype=np.float64)
    return counts * np.log2(counts.clip(1))


XLOGX_TABLE = build_xlogx_table(2048)


def compute_histograms(packed: PackedImages, levels: int, n_jobs: int | None) -> Integers:
    """Return the number of valid pixels at each level, with one row per image."""

    def count_chunk(chunk: ChunkId) -> Integers:
        counts = np.zeros((len(packed.shapes), levels), np.int64)
        _count_levels(*packed, chunk, counts)
        return counts

    return sum_chunks(count_chunk, packed, n_jobs)


@inline
def compute_xlogx(count: int) -> float:
    """Return `count * log2(count)`, which is 0 for 0."""
    return XLOGX_TABLE[np.uint64(count)] if count < len(XLOGX_TABLE) else count * math.log2(count)


@inline
def compute_total_bits(total: int, xlogx_sum: float) -> float:
    """Return `total` times the entropy of counts that add up to `total`."""
    return max(compute_xlogx(total) - xlogx_sum, 0.0)


@kernel
def _count_levels(
    pixels: Array, masks: Mask, shapes: Integers, chunk: ChunkId, counts: Integers
) -> None:
    levels = counts.shape[1]
    lanes = np.empty(256 * _LANE_COUNT, np.uint32)
    origin = 0
    for index in range(len(shapes)):
        size = shapes[index, 0] * shapes[index, 1]
        start, stop = get_chunk_bounds(size, chunk)
        values, weights = pixels[origin + start : origin + stop], masks[origin + start :]
        origin += size
        groups = len(values) // _LANE_COUNT if levels <= 256 and len(values) > len(lanes) else 0
        if groups:
            lanes[:] = 0
            for group in range(groups):
                for lane in range(_LANE_COUNT):
                    i = np.uint64(group * _LANE_COUNT + lane)
                    cell = np.uint64(np.int64(values[i]) * _LANE_COUNT + lane)
                    lanes[cell] += weights[i] if len(weights) else True
            for level in range(levels):
                for lane in range(_LANE_COUNT):
                    counts[index, level] += lanes[level * _LANE_COUNT + lane]
        for j in range(np.uint64(groups * _LANE_COUNT), np.uint64(len(values))):
            counts[index, values[j]] += weights[j] if len(weights) else True
