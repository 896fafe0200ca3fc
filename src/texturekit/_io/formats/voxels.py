"""The axes of the voxels of a medical file."""

import numpy as np

from texturekit._io.decoded import DecodedImage, FileMetadata
from texturekit._io.formats.common import UnsupportedFileError
from texturekit._io.grid import Grid
from texturekit._runtime.typing import Array


def decode_voxels(voxels: Array, grid: Grid, is_color: bool) -> DecodedImage:
    """Return `(series, D, H, W, components)` voxels as a volume. A series counts as channels."""
    if voxels.dtype.kind == "c":
        raise UnsupportedFileError("its voxels are complex numbers")
    voxels = np.moveaxis(voxels, 0, 3).reshape(*voxels.shape[1:4], -1)
    names = () if is_color else tuple(f"ch{index}" for index in range(voxels.shape[3]))
    if voxels.shape[3] == 1:
        voxels, names = voxels[..., 0], ()
    return DecodedImage(voxels, FileMetadata(bool(names), names, grid=grid))
