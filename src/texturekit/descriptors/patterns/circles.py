"""Sample positions and bilinear weights of circular neighbourhoods."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit._runtime.validation import check_distinct

# A sample this close to a pixel's row or column lies on it.
_GRID_TOLERANCE = 1e-6


class Circle(NamedTuple):
    """Sample 0 is east, and the order is counter-clockwise on screen."""

    offsets: Integers
    """Per sample: `(dy, dx)` of the nearer of its two upper pixels, and the column step to the
    farther one, which is 0 if the sample lies on a pixel."""
    weights: Floats
    """Per sample: the weights of the nearer pixel in the upper and in the lower row, and the
    ratio of a farther pixel's weight to the nearer one's."""
    footprint: Integers
    """The `(dy, dx)` of every pixel with a non-zero weight, the centre included."""
    margin: int
    """The width of the border that has no complete neighbourhoods."""
    radius: float


class FlatCircle(NamedTuple):
    """A `Circle` for one stride and dtype. The rules read it with fewer instructions."""

    offsets: Array
    """One record per sample, from `pack_samples`."""
    footprint: Integers


type Circles = tuple[Circle, ...]


class CircleScale(NamedTuple):
    """The parameters of one circle, and the mapping of its codes."""

    points: int
    radius: float
    mapping: str

    @property
    def name(self) -> str:
        """The prefix of its feature names and plane names."""
        return f"p{self.points}_r{self.radius:.12g}"


@functools.lru_cache(256)
def build_scales(
    points: tuple[int, ...], radii: tuple[float, ...], mapping: str
) -> tuple[CircleScale, ...]:
    """Broadcast `points` against `radii`. A nearly integer radius is rounded, like its samples."""
    if len(points) != len(radii) and 1 not in (len(points), len(radii)):
        raise ValueError(f"points has {len(points)} values but radius has {len(radii)}")
    snapped = [round(r) if abs(r - round(r)) < _GRID_TOLERANCE else r for r in map(float, radii)]
    pairs = [(int(p), float(r)) for p, r in np.broadcast(points, snapped)]
    check_distinct("pairs of points and radius", pairs)
    return tuple(CircleScale(*pair, mapping) for pair in pairs)


@functools.lru_cache(256)
def make_circle(points: int, radius: float) -> Circle:
    """Return the circle of `points` samples at `radius`."""
    # Extended precision keeps the weights of large circles accurate.
    angles = np.arange(points) * (8 * np.arctan(np.longdouble(1)) / points)
    exact = radius * np.column_stack([-np.sin(angles), np.cos(angles)])
    positions = np.where(np.abs(exact - exact.round()) < _GRID_TOLERANCE, exact.round(), exact)
    (y, x), margin = positions.T, math.ceil(radius)
    is_fractional = (positions != positions.round()).any(axis=1)
    # A neighbour with weight 0 is still read, so it must not lie beyond the margin.
    top, near_x = np.minimum(np.floor(y), margin - is_fractional), x.round()
    step = is_fractional * np.where((x < near_x) | (near_x == margin), -1, 1)
    y_fraction, x_fraction = y - top, np.abs(x - near_x)
    footprint = {(0, 0)} | {
        (int(round_y(dy)), int(round_x(dx)))
        for dy, dx in positions
        for round_y in (np.floor, np.ceil)
        for round_x in (np.floor, np.ceil)
    }
    x_weight = 1 - x_fraction
    weights = (1 - y_fraction) * x_weight, y_fraction * x_weight, x_fraction / x_weight
    return Circle(
        as_readonly(np.column_stack([top, near_x, step]), np.int64),
        as_readonly(np.column_stack(weights), np.float64),
        as_readonly(np.array(sorted(footprint)), np.int64),
        margin,
        float(radius),
    )


@functools.lru_cache(256)
def flatten_circle(points: int, radius: float, stride: int, dtype: type) -> FlatCircle:
    """Return the circle for a buffer of `dtype` whose rows are `stride` apart."""
    circle = make_circle(points, radius)
    top, near_x, step = circle.offsets.T
    near = top * stride + near_x
    samples = zip(near, near + step, *circle.weights.T, strict=True)
    return FlatCircle(pack_samples(samples, dtype), circle.footprint)


def pack_samples(samples: Iterable[tuple[Any, ...]], dtype: type) -> Array:
    """Return the records of a `FlatCircle`: two flat offsets and three weights of `dtype`."""
    return as_readonly(np.array([*samples], _get_sample_dtype(dtype)))


@functools.cache  # Numba's dispatch is faster for an identical dtype than for an equal one.
def _get_sample_dtype(dtype: type) -> np.dtype[Any]:
    weights = [(name, dtype) for name in ("upper_weight", "lower_weight", "far_weight")]
    return np.dtype([("near", np.int64), ("far", np.int64), *weights], align=True)
