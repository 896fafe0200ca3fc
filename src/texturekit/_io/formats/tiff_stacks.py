"""TIFF stacks, with the spacing of their ImageJ or OME metadata."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile

from texturekit._io.decoded import DecodedImage, FileMetadata
from texturekit._io.formats import tiff_pages
from texturekit._io.formats.common import UnsupportedFileError, check_volume_size
from texturekit._io.grid import UNIT_SPACING, Grid, Vector

_MILLIMETERS_PER_UNIT = {"m": 1e3, "cm": 10.0, "mm": 1.0, "nm": 1e-6, "Å": 1e-7, "inch": 25.4}
_MILLIMETERS_PER_UNIT |= dict.fromkeys(("um", "µm", "μm", "\\u00B5m", "micron", "microns"), 1e-3)


def read_stack(path: Path) -> DecodedImage:
    """Return the stored values of the slices or frames of a TIFF file."""
    with TiffFile(path) as tiff:
        first, *others = series = tiff_pages.list_image_series(tiff)
        _check_complete(tiff, series)
        # A file that was written page by page has a series for each page.
        sizes = {"I": len(series)} | dict(zip(first.axes.lower(), first.shape, strict=True))
        depth_axes = [axis for axis, size in sizes.items() if axis not in "yxcs" and size > 1]
        if any((each.shape, each.dtype) != (first.shape, first.dtype) for each in others):
            raise UnsupportedFileError("its images differ in shape or dtype")
        if len(depth_axes) != 1:
            raise UnsupportedFileError(
                f"it has {len(series)} series with the axes {first.axes} and the shape "
                f"{first.shape}, but a volume has one axis of slices or frames"
            )
        check_volume_size(list(sizes.values()), first.dtype.itemsize)
        for each in series:
            tiff_pages.forbid_padding(each.keyframe)
        voxels = np.stack([each.asarray() for each in series]) if others else first.asarray()[None]
        voxels = np.moveaxis(voxels, [[*sizes].index(a) for a in (*depth_axes, *"yx")], range(3))
        voxels = voxels.reshape(*voxels.shape[:3], -1)
        names: tuple[str, ...] = ()
        if voxels.shape[3] == 1:
            voxels = voxels[..., 0]
        elif "c" in sizes or first.keyframe.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
            names = tiff_pages.read_channel_names(tiff, count := voxels.shape[3])
            names = names or tuple(f"ch{index}" for index in range(count))
        return DecodedImage(
            voxels, FileMetadata(bool(names), names, grid=Grid(_read_spacing(tiff)))
        )


def _check_complete(tiff: TiffFile, series: list[Any]) -> None:
    """Reject a file with missing pages, at which tifffile would stop or which it would fill."""
    pages = [page for each in series for page in each]
    if tiff_pages.read_next_offset(tiff) or any(page is None for page in pages):
        raise UnsupportedFileError("it is truncated, or some slices are missing")
    tiff_pages.check_complete(pages)


def _read_spacing(tiff: TiffFile) -> Vector:
    """Return millimetres. A size that the file omits is one of its units."""
    if tiff.is_ome:
        pixels: Any = ElementTree.fromstring(tiff.ome_metadata or "").find("{*}Image/{*}Pixels")
        default_unit = "µm" if pixels.get("PhysicalSizeX") else ""
        sizes = [float(pixels.get(f"PhysicalSize{axis}", 1)) for axis in "ZYX"]
        units = [pixels.get(f"PhysicalSize{axis}Unit", default_unit) for axis in "ZYX"]
    elif metadata := tiff.imagej_metadata:
        densities = tiff.pages.first.resolution[::-1]
        sizes = [float(metadata.get("spacing", 1)), *(1 / (each or 1) for each in densities)]
        units = [metadata.get(f"{axis}unit", metadata.get("unit")) for axis in "zyx"]
    else:
        return UNIT_SPACING
    return tuple(
        (abs(size) or 1) * _MILLIMETERS_PER_UNIT.get(unit, 1.0)
        for size, unit in zip(sizes, units, strict=True)
    )
