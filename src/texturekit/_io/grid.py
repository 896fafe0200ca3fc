"""The geometry of a volume."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from texturekit._runtime.typing import Floats

type Vector = tuple[float, ...]

UNIT_SPACING = (1.0, 1.0, 1.0)


class Grid(NamedTuple):
    """Where the voxels of a volume lie. `Volume` documents the first three fields."""

    spacing: Vector = UNIT_SPACING
    origin: Vector | None = None
    direction: tuple[Vector, ...] | None = None
    alternatives: tuple[Grid, ...] = ()
    """Where other programs would locate the same file, and so a mask that was drawn in them."""
    header: Any = None
    """The header of a NIfTI file."""

    @classmethod
    def from_affine(cls, affine: Floats) -> Grid:
        """The inverse of `compute_affine`."""
        spacing = np.linalg.norm(affine[:3, :3], axis=0)
        direction = tuple(map(tuple, (affine[:3, :3] / spacing).tolist()))
        return cls(tuple(spacing.tolist()), tuple(affine[:3, 3].tolist()), direction)

    def compute_affine(self) -> Floats:
        """Return the 4 x 4 matrix from a voxel's index to its position."""
        affine = np.eye(4)
        affine[:3, :3] = np.array(self.direction or np.eye(3)) * self.spacing
        affine[:3, 3] = self.origin or 0
        return affine

    def format_geometry(self, shape: tuple[int, ...]) -> str:
        """Return the geometry of a volume of `shape`, for a message."""
        text = f"shape {shape[:3]}, spacing {_format_vector(self.spacing)}"
        if self.origin is not None:
            text += f", origin {_format_vector(self.origin)}"
        if self.direction is not None:
            text += f", direction ({', '.join(map(_format_vector, self.direction))})"
        return text


def _format_vector(vector: Iterable[float]) -> str:
    return f"({', '.join(f'{round(value, 6) + 0:.7g}' for value in vector)})"
