"""The mask or the labels of a volume: aligned with its grid, and cropped to what they select."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from texturekit._io.decoded import DecodedImage
from texturekit._io.grid import UNIT_SPACING, Grid
from texturekit._runtime.errors import emit_warning
from texturekit._runtime.typing import Array, Box, Mask

# In voxels. Headers store positions as float32, or as decimals of a few digits.
_POSITION_TOLERANCE = 0.05
_MIN_SPARSE_VOXELS = 2**17


class Patch(NamedTuple):
    """The values in a box of a volume that is zero everywhere else."""

    box: Box
    values: Array

    def reframe(self, box: Box) -> Array:
        """Return the values in another box of the same volume."""
        if box == self.box:
            return self.values
        values = np.zeros([axis.stop - axis.start for axis in box], self.values.dtype)
        overlap = tuple(
            slice(start := max(own.start, other.start), max(min(own.stop, other.stop), start))
            for own, other in zip(self.box, box, strict=True)
        )
        source, target = (
            subtract_origin(overlap, [axis.start for axis in each]) for each in (self.box, box)
        )
        values[target] = self.values[source]
        return values


def cover_shape(shape: Sequence[int]) -> Box:
    """Return the box of a whole array."""
    return tuple(slice(0, size) for size in shape)


def shift_box(box: Box, offset: Sequence[int]) -> Box:
    """Return `box` moved by `offset`."""
    return tuple(slice(a.start + step, a.stop + step) for a, step in zip(box, offset, strict=True))


def subtract_origin(box: Box, origin: Sequence[int]) -> Box:
    """Return `box` relative to `origin`."""
    return shift_box(box, [-start for start in origin])


def find_nonzero(values: Array) -> Mask:
    """Return where the values of a mask are neither zero, NaN nor masked."""
    values = np.ma.filled(values, 0)
    return np.abs(values) > 0 if values.dtype.kind == "f" else values != 0


def find_nonzero_box(values: Array) -> Box | None:
    """Return the bounding box of the values that are not zero, or None if all are."""
    values = values.view(f"u{values.itemsize}") if values.itemsize <= 8 else values != 0
    box = [slice(None)] * values.ndim
    # NumPy's reductions are fast only forwards, and along long runs of memory.
    flipped = tuple(axis for axis, stride in enumerate(values.strides) if stride < 0)
    plane = values = np.flip(values, flipped) if flipped else values
    for axis in sorted(range(values.ndim), key=values.strides.__getitem__, reverse=True):
        others = tuple(each for each in range(values.ndim) if each != axis)
        if not len(indices := plane.max(others).nonzero()[0]):
            return None
        box[axis] = slice(int(indices[0]), int(indices[-1]) + 1)
        plane = plane[(slice(None),) * axis + (box[axis],)].max(axis, keepdims=True)
    for axis in flipped:
        box[axis] = slice(values.shape[axis] - box[axis].stop, values.shape[axis] - box[axis].start)
    return tuple(box)


def project_sparse_mask(mask: Mask | None) -> list[Mask] | None:
    """Return for each axis which indices have a valid voxel, if the mask is large and sparse."""
    if mask is None or mask.size < _MIN_SPARSE_VOXELS or 8 * np.count_nonzero(mask) > mask.size:
        return None
    projections = []
    for _ in range(mask.ndim):
        projections.append(is_used := mask.any(tuple(range(1, mask.ndim))))
        mask = np.asarray(mask[is_used].any(0))
    return projections


def shorten_gaps(is_used: Mask) -> Mask:
    """Return `is_used` and the first index of each gap, so that separate runs stay separate."""
    return is_used | np.roll(is_used, 1)


def align_with_volume(
    mask: DecodedImage, name: str, volume: DecodedImage, is_binary: bool
) -> Patch:
    """Return the bounding box of a mask on the grid of `volume`: one voxel if it selects none.

    With `is_binary`, it is the union of its layers, in which 3D Slicer stores overlapping segments.

    Raises
    ------
    ValueError
        Unless flips, axis permutations and whole-voxel shifts bring the mask onto that grid.
    """
    shape, values = tuple(volume.pixels.shape[:3]), np.ma.filled(mask.pixels, 0)
    values = values[..., 0] if values.shape[3:] == (1,) else values
    if values.ndim == 4 and is_binary:
        union = functools.reduce(np.logical_or, map(find_nonzero, np.moveaxis(values, 3, 0)))
        values = values if union.all() else union  # One layer is the background, or alpha.
    values = values[None] if values.ndim == 2 and shape[0] == 1 else values
    if values.ndim == 4:
        raise ValueError(
            f"{name} has {values.shape[3]} layers or channels, but must have one value for each "
            "voxel: export overlapping segments to separate files"
        )
    if values.ndim != 3:
        raise ValueError(f"{name} has shape {values.shape}, but the volume has {shape}")
    own, grid = mask.grid or Grid(), volume.grid or Grid()

    def create_error(problem: str, remedy: str) -> ValueError:
        return ValueError(
            f"{name} {problem}: it has {own.format_geometry(mask.pixels.shape)}, but the volume "
            f"has {grid.format_geometry(shape)}, all as (z, y, x); {remedy}"
        )

    if own.origin is None or grid.origin is None:
        has_spacing = own.spacing == UNIT_SPACING or np.allclose(own.spacing, grid.spacing, 1e-3, 0)
        aligned = (values, [0, 0, 0]) if values.shape == shape and has_spacing else None
    else:
        aligned = _reorient_values(values, own, grid, name)
    if aligned is None:
        remedy = "resample it to the grid of the volume"
        if values.shape == shape:
            remedy += ", or pass only its voxels if its geometry is wrong"
        elif own.origin is None and values.shape == shape[::-1]:
            remedy = "transpose it if its axes are (x, y, z), as in nibabel"
        raise create_error("is on another grid", remedy)
    values, offset = aligned
    if (box := find_nonzero_box(values)) is None:
        return Patch((slice(0, 1),) * 3, np.zeros((1, 1, 1), values.dtype))
    patch = Patch(shift_box(box, offset), values[box])
    if any(axis.start < 0 or axis.stop > size for axis, size in zip(patch.box, shape, strict=True)):
        raise create_error("selects voxels outside the volume", "check that they belong together")
    return patch


def _reorient_values(
    values: Array, own: Grid, grid: Grid, name: str
) -> tuple[Array, list[int]] | None:
    """Return a view on the axes of `grid`, and its first voxel's index.

    If the volume's header has several readings, the mask was drawn in the one that moves it least.
    """
    corners = np.array([*itertools.product(*((0, size - 1) for size in values.shape), [1])]).T
    matches = {}
    for index, reading in enumerate((grid, *grid.alternatives)):
        transform = np.linalg.solve(reading.compute_affine(), own.compute_affine())
        exact = transform.round()
        is_permutation = np.array_equal(exact[:3, :3].T @ exact[:3, :3], np.eye(3))
        if is_permutation and np.abs((transform - exact) @ corners).max() <= _POSITION_TOLERANCE:
            matches[index] = exact
    if not matches:
        return None
    exact = min(matches.values(), key=lambda each: (each.trace() < 4, (each != np.eye(4)).any()))
    if (matches.get(0, exact) != exact).any():
        emit_warning(f"the volume's qform and sform differ, and {name} is aligned with the qform")
    axes, signs = np.abs(exact[:3, :3]).argmax(axis=1), exact[:3, :3].sum(axis=1)
    view = np.flip(values.transpose(axes), tuple(np.flatnonzero(signs < 0).tolist()))
    return view, (exact @ corners)[:3].min(axis=1).astype(int).tolist()
