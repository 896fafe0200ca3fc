"""What a decoder returns: the pixels, and what the file says about them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texturekit._io.grid import Grid
from texturekit._runtime.typing import Array, Mask

_MIN_OPAQUE_FRACTION = 0.1


class Footprint(NamedTuple):
    """The position of a raster on the ground: its rasterio CRS or None, and its transform."""

    crs: Any
    transform: Any
    shape: tuple[int, int]

    def is_aligned_with(self, other: Footprint) -> bool:
        """Whether the corners of both rasters are within half a pixel of each other."""
        if self.crs and other.crs and self.crs != other.crs:
            codes = {self.crs.to_epsg(), other.crs.to_epsg()}  # One CRS has many definitions.
            if len(codes - {None}) == 2:
                return False
        (height, width), to_pixels = self.shape, ~self.transform @ other.transform
        corners = (0, 0), (width, 0), (0, height), (width, height)
        return all(math.dist(to_pixels @ corner, corner) < 0.5 for corner in corners)

    def format_extent(self) -> str:
        """Return the coordinates of the first and the last corner."""
        (left, top), (right, bottom) = self.transform @ (0, 0), self.transform @ self.shape[::-1]
        crs = f" in {self.crs}" if self.crs else ""
        return f"x {left:.10g} to {right:.10g}, y {top:.10g} to {bottom:.10g}{crs}"


class FileMetadata(NamedTuple):
    """The properties of a file that decide how its pixels are used."""

    has_bands: bool = False
    """Whether the channels are measurements, and not grey or colours."""
    channel_names: tuple[str, ...] = ()
    footprint: Footprint | None = None
    is_lossy: bool = False
    """Set only when stored values are decoded."""
    is_cutout: bool = False
    """Whether the masked pixels are transparent, as opposed to no-data."""
    grid: Grid | None = None
    """Set for a volume, whose first three axes are spatial."""


@dataclass(slots=True)
class DecodedImage:
    """The pixels, masked where the file marks them invalid. Metadata is None for a bare array."""

    pixels: Any
    metadata: FileMetadata | None = None

    @property
    def grid(self) -> Grid | None:
        """The geometry of a volume, or None for an image."""
        return self.metadata and self.metadata.grid

    def __iter__(self) -> Iterator[Any]:  # As a tuple, it would pass for an `(image, mask)` pair.
        return iter((self.pixels, self.metadata))


def broadcast_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    """Return a read-only view of `shape`, in which an `(H, W)` mask covers all channels."""
    return np.broadcast_to(mask.T, shape[::-1]).T


def mask_pixels(pixels: Array, invalid: Mask | None) -> Array:
    """Return a masked array if any sample is invalid. An `(H, W)` mask covers all channels."""
    if invalid is None or not invalid.any():
        return pixels
    invalid = broadcast_mask(invalid, pixels.shape)
    return np.ma.MaskedArray(np.ma.getdata(pixels), invalid | np.ma.getmaskarray(pixels))


def is_alpha_channel(samples: Array) -> bool:
    """Whether a channel that a TIFF or JPEG 2000 calls alpha is one, by how often it is opaque.

    Writers such as tifffile give that name to the last of any four channels of data.
    """
    count = np.count_nonzero(samples)
    return bool(np.count_nonzero(samples == samples.max()) >= _MIN_OPAQUE_FRACTION * count > 0)


def mask_transparent(pixels: Array, alpha: Array | None) -> Array:
    """Mask the pixels whose alpha is 0. Programs write an unused alpha channel as all zeros."""
    if alpha is None or alpha.all() or not alpha.any():
        return pixels
    return mask_pixels(pixels, alpha == 0)
