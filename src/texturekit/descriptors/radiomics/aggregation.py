"""IBSI's six ways to combine the matrices of slices and directions."""

import itertools
from typing import NamedTuple

import numpy as np

from texturekit._runtime.jit import as_readonly

PLANE_DIRECTION_COUNT = 4
_IN_PLANE = [(0, 0, 1), (0, 1, 1), (0, 1, 0), (0, 1, -1)]
DIRECTIONS = as_readonly(
    np.array([*_IN_PLANE, *itertools.product([1], (-1, 0, 1), (-1, 0, 1))], np.int64)
)
"""The `(dz, dy, dx)` of the 13 neighbours that follow a voxel. The first 4 are in its slice."""


class Aggregation(NamedTuple):
    """The extent of one matrix, and whether directions share it."""

    scope: str  # "2d": one slice. "2.5d": all slices, in-plane directions. "3d": all directions.
    is_merged: bool

    def get_suffix(self, has_directions: bool) -> str:
        """Return the end of IBSI's tags, such as `2_5D_comb`."""
        scope = self.scope.upper().replace(".", "_")
        return f"{scope}_{'comb' if self.is_merged else 'avg'}" if has_directions else scope


AGGREGATIONS = {
    f"{scope}-{method}": Aggregation(scope, method == "merged")
    for scope in ("2d", "2.5d", "3d")
    for method in ("averaged", "merged")
}
