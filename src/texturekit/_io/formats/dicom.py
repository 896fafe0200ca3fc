"""A DICOM series as one volume.

SimpleITK decodes each slice. Its series reader would drop a damaged slice, and convert all slices
to the type of the first, whatever their rescale.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from texturekit._io.decoded import DecodedImage
from texturekit._io.formats.common import UnsupportedFileError, check_volume_size
from texturekit._io.formats.itk import read_header, read_voxels
from texturekit._io.grid import Grid
from texturekit._runtime.errors import format_name_list

_SERIES_UID, _SERIES_DESCRIPTION = "0020|000e", "0008|103e"
# As a fraction of the distance between slices. Some scanners round positions to 0.1 mm.
_MAX_POSITION_ERROR = 0.2


def read_series(paths: list[Path]) -> DecodedImage:
    """Read the files of one series, sorted by position and with their rescale applied."""
    by_series: dict[str, dict[str, DecodedImage]] = defaultdict(dict)
    descriptions = {}
    for path in paths:
        try:
            image = read_voxels(reader := read_header(path, "GDCMImageIO"))
        except ValueError as error:
            raise UnsupportedFileError(f"{path.name} is truncated or damaged ({error})") from error
        check_volume_size((len(paths), *image.pixels.shape[1:]), image.pixels.itemsize)
        by_series[uid := _get_tag(reader, _SERIES_UID)][path.name] = image
        descriptions[uid] = _get_tag(reader, _SERIES_DESCRIPTION)
    if len(by_series) > 1:
        names = [
            f"{uid} ({descriptions[uid] or 'no description'}; {format_name_list([*files], 1)})"
            for uid, files in by_series.items()
        ]
        raise UnsupportedFileError(
            f"it has {len(names)} DICOM series, {format_name_list(names, 20)}; put each in its own "
            "directory"
        )
    (slices,) = by_series.values()
    return _stack_slices(slices) if len(slices) > 1 else image


def _get_tag(reader: Any, key: str) -> str:
    return reader.GetMetaData(key).strip(" \0") if reader.HasMetaDataKey(key) else ""


def _stack_slices(slices: dict[str, DecodedImage]) -> DecodedImage:
    (first_name, first), *_ = slices.items()
    grids: dict[str, Any] = {name: image.grid for name, image in slices.items()}
    affine = grids[first_name].compute_affine()
    for name, image in slices.items():
        if len(image.pixels) > 1:
            raise UnsupportedFileError(f"{name} is a volume of its own: pass that file")
        is_parallel = np.allclose(grids[name].compute_affine()[:3, 1:3], affine[:3, 1:3], 0, 1e-3)
        if image.pixels.shape != first.pixels.shape or not is_parallel:
            raise UnsupportedFileError(
                f"{first_name} and {name} differ in size, pixel spacing or orientation"
            )
    # ITK reverses its own normal where SpacingBetweenSlices is negative.
    normal = np.cross(*np.transpose(grids[first_name].direction)[1:])
    names = sorted(slices, key=lambda name: normal @ grids[name].origin)
    positions = np.array([grids[name].origin for name in names])
    _check_positions(names, positions, normal)
    # With a tilted gantry, the step between slices is not along their normal.
    affine[:3, 0] = (positions[-1] - positions[0]) / (len(names) - 1)
    affine[:3, 3] = positions[0]
    grid = Grid.from_affine(affine)
    voxels = np.concatenate([slices[name].pixels for name in names])
    return DecodedImage(voxels, first.metadata and first.metadata._replace(grid=grid))


def _check_positions(names: list[str], positions: Any, normal: Any) -> None:
    """Reject sorted slices that are not evenly spaced."""
    heights = positions @ normal
    gaps = np.diff(heights)
    step = np.quantile(gaps, 0.5, method="lower")

    def list_pairs(is_selected: Any) -> str:
        pairs = [
            f"{names[i]} at {heights[i]:g} mm and {names[i + 1]} at {heights[i + 1]:g} mm"
            for i in np.flatnonzero(is_selected)
        ]
        return format_name_list(pairs)

    if (is_repeated := gaps < 1e-3).any():
        raise UnsupportedFileError(
            f"it has several slices at one position, {list_pairs(is_repeated)}; remove copies, "
            "and put each time point or echo in its own directory"
        )
    if (is_missing := gaps > 1.5 * step).any():
        raise UnsupportedFileError(
            f"slices are {step:g} mm apart, so a slice is missing between {list_pairs(is_missing)}"
        )
    errors = np.linalg.norm(
        positions - np.linspace(positions[0], positions[-1], len(names)), axis=1
    )
    if errors.max() > _MAX_POSITION_ERROR * step:
        raise UnsupportedFileError(
            f"its slices are not evenly spaced: {names[errors.argmax()]} is {errors.max():g} mm "
            "from its expected position"
        )
