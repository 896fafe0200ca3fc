"""IBSI's resampling of a region, from the voxels around it only.

The new grid has `ceil(size * spacing / new_spacing)` voxels along an axis and shares its centre
with the scan. Beyond the edge of the scan, the nearest voxel is repeated.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from texturekit._image.channels import select_channel
from texturekit._image.fill import fill_outside
from texturekit._image.grey import GreyImage
from texturekit._image.loader import LoadedImage, load_volume_box
from texturekit._image.masks import MAX_MAGNITUDE, crop_to_mask
from texturekit._image.quantization import WHOLE, classify_floats, has_only_whole_numbers
from texturekit._image.volume import Scan, Volume, decode_volume
from texturekit._image.volume_masks import (
    Patch,
    cover_shape,
    find_nonzero_box,
    project_sparse_mask,
    shift_box,
    shorten_gaps,
)
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.typing import Array, Box, Floats, Mask
from texturekit._runtime.validation import check_number, check_sequence

INTERPOLATIONS = ("linear", "cubic")
# A voxel's weight in a cubic spline falls by 0.27 per voxel, so beyond this it is below 1e-14.
_SPLINE_MARGIN = 25
# Values are rounded to this many decimals before a comparison, so that 0.4999... is 0.5.
_DECIMALS = 6
_BYTES_PER_VOXEL = 32
# The voxels that are read on each side of a gap between positions, besides the margin.
_MIN_GAP_RADIUS = 4

type Spacing = tuple[float | None, ...]


def check_spacing(value: Any) -> Spacing:
    """Return the new spacing of each axis, from one number or three. None keeps an axis."""
    if len(steps := check_sequence("spacing", value)) not in (1, 3):
        raise ValueError(f"spacing must be one number or three, (z, y, x); got {value!r}")
    return tuple(
        None if step is None else check_number("spacing", step, 0, above=True)
        for step in steps * (3 // len(steps))
    )


def compute_steps(old_spacing: tuple[float, ...], spacing: Spacing) -> list[float]:
    """Return the new spacing in old voxels: exactly 1 for an axis that stays as it is."""
    pairs = zip(spacing[-len(old_spacing) :], old_spacing, strict=True)
    return [new / old if new and round(new / old, _DECIMALS) != 1 else 1 for new, old in pairs]


def resample_region(image: GreyImage, spacing: Spacing, interpolation: str) -> GreyImage | None:
    """Return the region on the new grid, or None if its mask vanishes there.

    The mask is interpolated linearly and kept from 0.5. Whole numbers stay whole. In a large,
    sparse mask, each run of empty slices, rows or columns is shortened to one.
    """
    if (scan := image.scan) is None:
        return _resample_image(image, spacing, interpolation)
    spacing = tuple(new or old for new, old in zip(spacing, image.spacing, strict=True))
    if set(steps := compute_steps(image.spacing, spacing)) == {1}:
        return image
    frame = scan.frame or cover_shape(scan.source.pixels.shape[:3])
    box = shift_box(cover_shape(image.pixels.shape), image.origin)
    projections = project_sparse_mask(image.mask)
    sizes = [shorten_gaps(each).sum() for each in projections or ()] or image.pixels.shape
    counts = ((size + 1) / step for size, step in zip(sizes, steps, strict=True))
    byte_count = _BYTES_PER_VOXEL * int(min(math.prod(max(each, 1) for each in counts), 1e30))
    check_memory_available(byte_count, f"resampling to spacing={spacing}", "use a larger spacing")
    positions = list(map(_list_positions, frame, box, steps, strict=True))
    if projections:
        positions = list(map(_skip_gaps, positions, box, projections, strict=True))
    if not all(map(len, positions)):
        return None
    mask = Patch(box, np.ones(image.pixels.shape, bool) if image.mask is None else image.mask)
    support, local_positions = _read_support(mask.reframe, positions, frame, 0)
    fractions = _interpolate_values(support, local_positions, "linear")
    if (new_box := find_nonzero_box(new_mask := fractions.round(_DECIMALS) >= 0.5)) is None:
        return None
    positions = [each[axis] for each, axis in zip(positions, new_box, strict=True)]
    margin = _SPLINE_MARGIN if interpolation == "cubic" else 0
    source, positions = _read_support(functools.partial(_read_box, scan), positions, frame, margin)
    voxels = _interpolate_values(source := _fill_missing(source), positions, interpolation)
    if source.dtype.kind != "f" or has_only_whole_numbers(source):
        voxels = _round_voxels(voxels, source.dtype)
    new_scan = Scan(decode_volume(Volume(voxels, spacing)))  # type: ignore[arg-type]
    region: Any = crop_to_mask(LoadedImage(voxels, new_mask[new_box], "the volume", None, new_scan))
    region.value_range, region.n_jobs = image.value_range, image.n_jobs
    return region


def read_unmasked_voxels(image: GreyImage) -> Array | None:
    """Return a volume's voxels as they are in its scan, or None for an image or missing values."""
    if image.scan is None:
        return None
    voxels = _read_box(image.scan, shift_box(cover_shape(image.pixels.shape), image.origin))
    return voxels if voxels.dtype.kind != "f" or _find_valid(voxels).all() else None


def resample_windows(
    voxels: Array, masks: Mask, steps: list[float], interpolation: str
) -> tuple[Floats, Mask]:
    """Resample windows that are stacked on the first axis, each as a scan of its own."""
    box = cover_shape(voxels.shape[1:])
    byte_count = _BYTES_PER_VOXEL * int(
        min(voxels.size * math.prod(1 / min(each, 1) for each in steps), 1e30)
    )
    check_memory_available(byte_count, "resampling the windows", "use a larger spacing")
    positions = list(map(_list_positions, box, box, steps, strict=True))
    fractions, values = (
        np.moveaxis(_interpolate_values(np.moveaxis(stack, 0, -1), positions, method), -1, 0)
        for stack, method in ((masks, "linear"), (voxels, interpolation))
    )
    is_whole = classify_floats(voxels).max((1, 2, 3)) == WHOLE if voxels.dtype.kind == "f" else ...
    values[is_whole] = _round_voxels(values[is_whole], values.dtype)
    return values, fractions.round(_DECIMALS) >= 0.5


def _resample_image(image: GreyImage, spacing: Spacing, interpolation: str) -> GreyImage | None:
    """Resample an image's bounding box as a volume of one slice, whose spacing is 1."""
    voxels, mask = fill_outside(image)[None], None if image.mask is None else image.mask[None]
    scan = Scan(decode_volume(Volume(voxels)))
    volume = GreyImage(image.pixels[None], mask, origin=(0, 0, 0), scan=scan)
    if (region := resample_region(volume, (None, *spacing[1:]), interpolation)) is None:
        return None
    mask = None if region.mask is None else region.mask[0]
    return GreyImage(region.pixels[0], mask, image.value_range, image.n_jobs)


def _list_positions(frame: slice, region: slice, step: float) -> Floats:
    """Return the new voxels within half a voxel of `region`, as indices of the old ones."""
    if step == 1:
        return np.arange(region.start, region.stop, dtype=np.float64)
    # A header's float32 spacing must not add a voxel.
    count = math.ceil((frame.stop - frame.start) / step * (1 - 10.0**-_DECIMALS))
    center, middle = (frame.start + frame.stop - 1) / 2, (count - 1) / 2
    first = math.floor((region.start - 0.5 - center) / step + middle)
    last = math.ceil((region.stop - 0.5 - center) / step + middle)
    return center + (np.arange(max(first, 0), min(last + 1, count)) - middle) * step


def _skip_gaps(positions: Floats, region: slice, is_used: Mask) -> Floats:
    """Of each run of positions that are next to no valid voxel, keep one."""
    weights = np.interp(positions, np.arange(region.start, region.stop), is_used)
    return positions[shorten_gaps(weights > 0)]


def _read_support(
    read_box: Callable[[Box], Array], positions: list[Floats], frame: Box, margin: int
) -> tuple[Array, list[Floats]]:
    """Read the voxels of `frame` that `positions` lie between, and `margin` more.

    Also return the positions as indices of those voxels, from which long gaps are left out.
    """
    box, selections, local_positions = [], [], []
    for each, axis in zip(positions, frame, strict=True):
        lower = np.floor(each).astype(np.int64).clip(axis.start, axis.stop - 1)
        start, stop = max(lower[0] - margin, axis.start), min(lower[-1] + 2 + margin, axis.stop)
        is_selected, radius = np.ones(stop - start, bool), margin + _MIN_GAP_RADIUS
        for index in np.flatnonzero(np.diff(lower) > 2 * radius):
            is_selected[lower[index] + radius - start : lower[index + 1] - radius - start] = False
        box.append(slice(int(start), int(stop)))
        selections.append(is_selected)
        local_positions.append(each - lower + (is_selected.cumsum() - 1)[lower - start])
    voxels = read_box(tuple(box))
    return voxels if all(map(np.all, selections)) else voxels[np.ix_(*selections)], local_positions


def _read_box(scan: Scan, box: Box) -> Array:
    volume = load_volume_box(scan.source, "the volume", box)
    if scan.convert:
        return scan.convert(volume.pixels)
    return select_channel(volume, scan.channel).pixels


def _find_valid(voxels: Array) -> Mask:
    return np.abs(voxels) <= np.float64(MAX_MAGNITUDE)


def _fill_missing(voxels: Array) -> Array:
    """Give the voxels without a value the nearest one."""
    if voxels.dtype.kind != "f" or (is_valid := _find_valid(voxels)).all():
        return voxels
    from scipy.ndimage import distance_transform_edt

    indices = distance_transform_edt(~is_valid, return_distances=False, return_indices=True)
    return voxels[tuple(indices)]


def _interpolate_values(values: Array, positions: list[Floats], interpolation: str) -> Floats:
    for axis, each in enumerate(positions):
        indices = np.floor(each).astype(np.int64)
        fractions = (each - np.floor(each)).reshape(-1, *(1,) * (values.ndim - 1 - axis))
        if not fractions.any():
            values = values.take(indices, axis, mode="clip")
        elif interpolation == "linear":
            lower, upper = (values.take(indices + step, axis, mode="clip") for step in (0, 1))
            values = np.subtract(upper, lower, dtype=np.float64)
            values *= fractions
            values += lower
        else:
            values = _interpolate_spline(values, indices, fractions, axis)
    return values.astype(np.float64, copy=False)


def _interpolate_spline(values: Array, indices: Array, fractions: Floats, axis: int) -> Floats:
    """Evaluate a cubic B-spline through `values` along one axis."""
    from scipy.ndimage import spline_filter1d

    start = indices[0] - _SPLINE_MARGIN
    padded = values.take(np.arange(start, indices[-1] + 2 + _SPLINE_MARGIN), axis, mode="clip")
    # Relative to one of its values, a constant line stays exactly constant.
    base = padded.take([_SPLINE_MARGIN], axis).astype(np.float64)
    coefficients, t = spline_filter1d(padded - base, 3, axis), fractions
    weights = (1 - t) ** 3, 4 - 3 * t**2 * (2 - t), 4 - 3 * (1 - t) ** 2 * (1 + t), t**3
    return base + sum(
        coefficients.take(indices - start + tap, axis) * (weight / 6)
        for tap, weight in enumerate(weights, -1)
    )


def _round_voxels(voxels: Floats, dtype: np.dtype[Any]) -> Array:
    """Round to whole numbers, in `dtype` unless a spline has overshot its range."""
    # Rounding the fraction alone cannot change a large number.
    rounded = np.floor(voxels)
    rounded = np.rint(rounded + (voxels - rounded).round(_DECIMALS))
    if dtype.kind == "f":
        return rounded
    limits = np.iinfo(dtype)
    fits = limits.min <= float(rounded.min()) and float(rounded.max()) <= limits.max
    return rounded.astype(dtype) if fits else rounded
