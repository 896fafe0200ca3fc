"""NIfTI files, whose headers nibabel parses.

ITK would turn NaN into 0, pad a truncated file, and refuse NIfTI-2 and sheared grids.
"""

import contextlib
import gzip
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from texturekit._io.decoded import DecodedImage
from texturekit._io.formats.common import UnsupportedFileError, check_volume_size
from texturekit._io.formats.voxels import decode_voxels
from texturekit._io.grid import Grid
from texturekit._runtime.extras import require_extra
from texturekit._runtime.typing import Array, Floats

with require_extra("medical"):
    import nibabel

MAX_NIFTI_SIZE = 32767
_CHUNK_BYTES = 2**22
_MILLIMETERS_PER_UNIT_CODE = {1: 1e3, 3: 1e-3}
_MAX_LABEL_SLOPE = 0.25


def read_nifti(path: Path, as_stored: bool) -> DecodedImage:
    """Read a file with its rescale applied. `as_stored` restores the whole numbers of a mask."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        is_version_2 = nibabel.Nifti2Header.may_contain_header(file.read(540))
        file.seek(0)
        header_class = nibabel.Nifti2Header if is_version_2 else nibabel.Nifti1Header
        header = header_class.from_fileobj(file)
        sizes: tuple[int, ...] = (*header.get_data_shape(), 1, 1)
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        shape = math.prod(sizes[3:]), *sizes[2::-1]
        voxels = _read_samples(file, shape, header.get_data_dtype())
    if voxels.dtype.names:
        return decode_voxels(structured_to_unstructured(voxels), _read_grid(header), is_color=True)
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept) != (1, 0):
        voxels = _rescale_voxels(voxels, slope, intercept, as_stored)
    return decode_voxels(voxels[..., None], _read_grid(header), is_color=False)


def write_nifti(file: Any, bands: Array, source: Grid, to_source: Floats) -> None:
    """Write `(features, D, H, W)` as a 4-D image, or a single feature as a 3-D one.

    `to_source` maps their indices to those of the volume on `source`. Programs choose differently
    between qform and sform, so both follow that volume's.
    """
    header: Any = nibabel.Nifti1Header()
    header.set_data_dtype(bands.dtype)
    header.set_data_shape(bands.shape[:0:-1] if len(bands) == 1 else bands.shape[::-1])
    affine = _reverse_axes(source.compute_affine())
    affine[:2] *= -1
    forms = [(affine, 1)] * 2
    header.set_xyzt_units("mm")
    if source.header is not None and (source.header["qform_code"] or source.header["sform_code"]):
        forms = [source.header.get_qform(coded=True), source.header.get_sform(coded=True)]
        affine, header["xyzt_units"] = (
            source.header.get_best_affine(),
            source.header["xyzt_units"] % 8,
        )
    for set_form, (form, code) in zip((header.set_qform, header.set_sform), forms, strict=True):
        set_form((form if code else affine) @ _reverse_axes(to_source), code)
    header.write_to(file)
    for plane in bands.reshape(-1, *bands.shape[2:]):  # gzip copies all that one call writes.
        file.write(plane.data)


def _read_samples(file: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    check_volume_size(shape, dtype.itemsize)
    voxels = np.empty(shape, dtype)
    buffer = voxels.reshape(-1).view(np.uint8)
    for start in range(0, len(buffer), _CHUNK_BYTES):  # gzip copies all that one call reads.
        if file.readinto(chunk := buffer[start : start + _CHUNK_BYTES]) < len(chunk):
            raise UnsupportedFileError("it is truncated")
    file.seek(0, os.SEEK_END)  # At the end of its stream, gzip verifies the checksum.
    return voxels if dtype.isnative else voxels.byteswap(inplace=True).view(dtype.newbyteorder())


def _rescale_voxels(stored: Array, slope: float, intercept: float, as_stored: bool) -> Array:
    """With `as_stored`, round labels that nibabel scaled to an integer dtype, such as 0.99998."""
    voxels = stored.astype(np.result_type(stored, np.float32), copy=False)
    voxels *= slope
    voxels += intercept
    if as_stored and stored.dtype.kind in "iu" and abs(slope) < _MAX_LABEL_SLOPE:
        tolerance = abs(slope) / 2 + 1e-6 * max(voxels.max(), abs(intercept))
        if all(np.abs(each - each.round()).max() <= tolerance for each in voxels[0]):
            voxels.round(out=voxels)
    return voxels


def _read_grid(header: Any) -> Grid:
    """Use the sform, or else the qform. The other readings of the header are alternatives."""
    scale = _MILLIMETERS_PER_UNIT_CODE.get(header["xyzt_units"] % 8, 1)
    forms = [header.get_sform(coded=True)[0]]
    with contextlib.suppress(ValueError):  # The quaternion is invalid.
        forms.append(header.get_qform(coded=True)[0])
    affines = [each for each in forms if each is not None and abs(np.linalg.det(each)) > 0]
    # Without either, ITK and nibabel each have their own convention.
    readings = affines or [np.diag([*np.nan_to_num(header["pixdim"][1:4]) * (-1, -1, 1), 1])]
    grids = [_create_grid(each, scale) for each in readings]
    grids.append(_create_grid(affines[0] if affines else header.get_base_affine(), 1))
    return grids[0]._replace(alternatives=tuple(grids[1:]), header=header)


def _create_grid(affine: Floats, scale: float) -> Grid:
    """Convert from NIfTI's coordinates, in which x and y have the opposite sign to DICOM's."""
    return Grid.from_affine(_reverse_axes(affine * [[-scale], [-scale], [scale], [1]]))


def _reverse_axes(affine: Floats) -> Floats:
    """Convert between the orders `(x, y, z)` and `(z, y, x)`."""
    return affine[np.ix_([2, 1, 0, 3], [2, 1, 0, 3])]
