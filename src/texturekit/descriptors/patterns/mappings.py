"""Mappings from a raw code to its histogram bin: riu2, u2, ri and plain."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from texturekit._kernels.bits import popcount
from texturekit._runtime.jit import as_readonly, kernel, leaf
from texturekit._runtime.typing import Array

type Mapper = Callable[[Any, int, Array], Any]

# ri needs a lookup table with an entry for every code.
MAX_POINTS = {"riu2": 32, "u2": 32, "ri": 24, "plain": 32}


def count_bins(mapping: str, points: int) -> int:
    """Return the length of one histogram."""
    if mapping == "ri":
        return sum(2 ** math.gcd(shift, points) for shift in range(points)) // points
    return {"riu2": points + 2, "u2": points * (points - 1) + 3, "plain": 2**points}[mapping]


def list_bin_names(mapping: str, points: int) -> list[str]:
    """Name riu2 bins by their number of ones, and other bins by their (minimum) code."""
    if mapping == "riu2":
        return [*(f"ones{ones}" for ones in range(points + 1)), "nonuniform"]
    codes: Iterable[int] = range(2**points)
    if mapping == "u2":
        runs = {2**high - 2**low for high in range(points) for low in range(high + 1)}
        codes = sorted(runs | {2**points - 1 - run for run in runs})
    elif mapping == "ri":
        # Bins are numbered in the order in which they first appear.
        running_max = np.maximum.accumulate(make_lookup_table(mapping, points))
        codes = running_max.searchsorted(np.arange(count_bins(mapping, points), dtype=np.uint32))
    return [f"code{code}" for code in codes] + ["nonuniform"] * (mapping == "u2")


@functools.lru_cache(16)
def make_lookup_table(mapping: str, points: int) -> Array:
    """Return each code's bin for ri, and an empty table for other mappings."""
    table = np.zeros(2**points if mapping == "ri" else 0, np.uint32)
    if mapping == "ri":
        _label_rotation_classes(points, table)
    return as_readonly(table)


# Codes are uint32. The casts stop Numba from widening them, which would halve the SIMD lanes.


@leaf
def _map_riu2(code: Any, points: int, table: Array) -> Any:
    return popcount(code) if _is_uniform(code, points) else np.uint32(points + 1)


@leaf
def _map_u2(code: Any, points: int, table: Array) -> Any:
    # Without the top bit, a uniform code is one run of ones. Such codes increase with the run's end
    # and then with its length. The others are their complements, in reverse order.
    has_top_bit, last = code >= np.uint32(1 << (points - 1)), np.uint32(points * (points - 1) + 1)
    run = np.uint32(code ^ np.uint32((1 << points) - 1)) if has_top_bit else code
    rank = run
    if run:
        end = popcount(np.uint32(run | np.uint32(run - 1)))
        rank = np.uint32((np.uint32(end * np.uint32(end - 1)) >> 1) + popcount(run))
    if not _is_uniform(code, points):
        return np.uint32(last + 1)
    return np.uint32(last - rank) if has_top_bit else rank


@leaf
def _map_ri(code: Any, points: int, table: Array) -> Any:
    return table[np.uint32(code & np.uint32((1 << points) - 1))]  # A block's padding has any bits.


@leaf
def _map_plain(code: Any, points: int, table: Array) -> Any:
    return code


MAPPERS = {"riu2": _map_riu2, "u2": _map_u2, "ri": _map_ri, "plain": _map_plain}


@leaf
def _is_uniform(code: Any, points: int) -> Any:
    # At most two transitions. Clearing two bits is cheaper than a popcount, which AVX2 lacks.
    # Their number on the circle is even, so the one between the last and first bit need not count.
    transitions = np.uint32((code ^ (code >> 1)) & np.uint32((1 << (points - 1)) - 1))
    rest = np.uint32(transitions & (np.int64(transitions) - 1))
    return np.uint32(rest & (np.int64(rest) - 1)) == 0


@leaf
def _rotate_left(code: Any, points: int) -> Any:
    top_bit, all_ones = np.uint32(1 << (points - 1)), np.uint32((1 << points) - 1)
    return np.uint32((np.uint32(code << 1) & all_ones) | np.uint32(code >= top_bit))


@kernel
def _label_rotation_classes(points: int, table: Array) -> None:
    bin_count = 1
    for min_code in range(1, len(table)):
        if table[min_code] == 0:
            code = np.uint32(min_code)
            for _ in range(points):
                table[code] = bin_count
                code = _rotate_left(code, points)
            bin_count += 1
