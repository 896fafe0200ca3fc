"""Volumes: three-dimensional images with their geometry."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, override

import numpy as np

from texturekit._io.decoded import DecodedImage, FileMetadata
from texturekit._io.grid import UNIT_SPACING, Grid
from texturekit._io.volumes import read_volume_file
from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.typing import Array, Box, FilePath
from texturekit._runtime.validation import check_number, check_sequence


@dataclass(eq=False, repr=False, frozen=True)
class Volume:
    """A three-dimensional image or a video. A bare array is never taken for one.

    Parameters
    ----------
    voxels
        Real numbers on the axes `(z, y, x)` or `(z, y, x, channels)`; for a video, z is time. They
        are not copied. Of a memory map, a Zarr array or a Dask array, only the region is read.
    spacing
        The distance between voxels along `(z, y, x)`, in millimetres.
    origin
        The position of the first voxel, as the `(z, y, x)` of DICOM's patient coordinates. If both
        an image and its mask have one, they are aligned by position, and otherwise by index.
    direction
        A 3 x 3 matrix whose columns are the directions of the axes, in the coordinates of `origin`.
    channel_names
        The names of channels that are measurements, and not colours.

    Examples
    --------
    >>> import texturekit as tk
    >>> tk.Volume(np.zeros((20, 64, 64), np.int16), spacing=(3, 0.98, 0.98))
    <Volume of int16, shape (20, 64, 64), spacing (3, 0.98, 0.98)>
    """

    voxels: Any
    spacing: Sequence[float] = UNIT_SPACING
    _: KW_ONLY
    origin: Sequence[float] | None = None
    direction: Sequence[Sequence[float]] | None = None
    channel_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        is_array = isinstance(getattr(self.voxels, "dtype", None), np.dtype)
        voxels = self.voxels if is_array else np.asarray(self.voxels)
        if voxels.ndim not in (3, 4) or not all(length > 0 for length in voxels.shape):
            raise ValueError(
                f"voxels has shape {voxels.shape}; a volume is (D, H, W) or (D, H, W, C), and not "
                "empty"
            )
        if voxels.dtype.kind not in "buif":
            raise TypeError(f"voxels must hold real numbers, but its dtype is {voxels.dtype}")
        if len(spacing := check_sequence("spacing", self.spacing)) != 3:
            raise ValueError(f"spacing must be three numbers, (z, y, x), got {self.spacing!r}")
        vars(self).update(
            voxels=voxels,
            spacing=tuple(check_number("spacing", each, 0, above=True) for each in spacing),
            channel_names=tuple(self.channel_names),
        )
        if self.origin is not None:
            vars(self)["origin"] = tuple(_check_coordinates("origin", self.origin, (3,)).tolist())
        if self.direction is not None:
            direction = _check_coordinates("direction", self.direction, (3, 3))
            if np.linalg.matrix_rank(direction) < 3:
                raise ValueError(f"direction must be invertible, got {direction.tolist()}")
            vars(self)["direction"] = tuple(map(tuple, direction.tolist()))
        vars(self)["_grid"] = Grid(self.spacing, self.origin, self.direction)  # type: ignore[arg-type]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `voxels`."""
        return tuple(self.voxels.shape)

    @override
    def __repr__(self) -> str:
        geometry = vars(self)["_grid"].format_geometry(self.shape)
        channels = f", {self.shape[3]} channels" if len(self.shape) == 4 else ""
        return f"<Volume of {self.voxels.dtype}, {geometry}{channels}>"


def read_volume(path: FilePath) -> Volume:
    """Read a volume with its geometry. All formats but TIFF need the `medical` extra.

    Parameters
    ----------
    path
        A NIfTI, NRRD or MetaImage file, a DICOM file, the directory of one DICOM series, or a TIFF
        stack. DICOM slices are sorted by position, and a file's rescale is applied.

    Returns
    -------
    Volume
        Its axes are the file's, as `(z, y, x)`. The fourth axis of a file becomes channels.

    Raises
    ------
    ImageReadError
        If the file is missing or damaged, or if a directory has several series or lacks a slice.
    """
    return create_volume(read_volume_file(path))


class VolumeInputError(ImageReadError, ValueError):
    """A volume was given where only an image can be used. `skip_unreadable` skips it."""


def create_volume_error(name: str, shape: tuple[int, ...], user: str) -> VolumeInputError:
    """Return the error for a volume that is given to the 2-D descriptor or function `user`."""
    return VolumeInputError(
        f"cannot use {name}: it is a stack of {shape[0]} images, a volume, and {user} is 2-D only; "
        "pass its slices as images, or use a descriptor that supports volumes, such as Radiomics"
    )


class Scan(NamedTuple):
    """The whole volume that a region was cropped from."""

    source: DecodedImage
    offset: tuple[int, ...] = (0, 0, 0)
    """The index of the first voxel that was loaded."""
    channel: int | None = None
    """The channel that has been selected, or None for luma."""
    frame: Box | None = None
    """For a window of a map, the part of `source` that counts as the whole volume."""
    convert: Callable[[Array], Array] | None = None
    """Instead of `channel`, computes a plane of a colour space from voxels of `source`."""


def decode_volume(volume: Volume) -> DecodedImage:
    """Return a volume in the form that a file's decoder gives."""
    has_bands = bool(volume.channel_names) or volume.shape[3:] not in ((), (1,), (3,), (4,))
    metadata = FileMetadata(has_bands, tuple(volume.channel_names), grid=vars(volume)["_grid"])
    return DecodedImage(volume.voxels, metadata)


def create_volume(decoded: DecodedImage) -> Volume:
    """The inverse of `decode_volume`."""
    voxels, metadata = decoded
    spacing, origin, direction, *_ = metadata.grid
    volume = Volume(
        voxels, spacing, origin=origin, direction=direction, channel_names=metadata.channel_names
    )
    vars(volume)["_grid"] = metadata.grid
    return volume


def _check_coordinates(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    values = np.asarray(value)
    if values.shape != shape or values.dtype.kind not in "uif" or not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite numbers of shape {shape}, got {value!r}")
    return values.astype(np.float64)
