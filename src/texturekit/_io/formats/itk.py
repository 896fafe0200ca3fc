"""NRRD, MetaImage and DICOM files, through SimpleITK."""

import contextlib
import errno
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from texturekit._io.decoded import DecodedImage
from texturekit._io.formats.common import check_volume_size
from texturekit._io.formats.voxels import decode_voxels
from texturekit._io.grid import Grid
from texturekit._runtime.extras import require_extra

with require_extra("medical"):
    import SimpleITK

_DEFLATE_VALUES, _ZLIB_OR_GZIP = ("true", "gzip", "gz"), zlib.MAX_WBITS | 32


def read_itk_file(path: Path, image_io: str) -> DecodedImage:
    """Read a file with the ITK reader named `image_io`."""
    reader = read_header(path, image_io)
    _check_compressed_data(path)
    return read_voxels(reader)


def read_voxels(reader: Any) -> DecodedImage:
    """Read the file whose header `reader` has read."""
    sizes, component_count = (*reader.GetSize(), 1)[:3], reader.GetNumberOfComponents()
    with _translate_errors():
        voxels = np.asarray(_ImageBuffer(reader.Execute()))
    is_color = voxels.dtype == np.uint8 and component_count in (3, 4)
    voxels = voxels.reshape(-1, *sizes[::-1], component_count)
    return decode_voxels(voxels, _read_grid(reader), is_color)


class _ImageBuffer:
    """Owns a SimpleITK image for as long as an array uses its memory, which saves a copy."""

    def __init__(self, image: Any) -> None:
        self._image = image
        interface = SimpleITK.GetArrayViewFromImage(image).__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], False)}


def read_header(path: Path, image_io: str) -> Any:
    """Return a SimpleITK reader that has read the header of `path`."""
    if re.search("[\ud800-\udfff]", name := os.fspath(path)):  # It would abort the process.
        raise OSError(errno.EILSEQ, "SimpleITK needs a path that is valid UTF-8: rename it", name)
    path.open("rb").close()  # Unlike ITK's, the system's error names the cause.
    reader = SimpleITK.ImageFileReader()
    with _translate_errors():
        reader.SetImageIO(image_io)
        reader.SetFileName(name)
        reader.ReadImageInformation()
    check_volume_size((*reader.GetSize(), reader.GetNumberOfComponents()), 1)
    return reader


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # ITK's last line has the cause, apart from a "Reason" that is an unrelated errno.
        line = str(error).partition("\nReason:")[0].strip().rpartition("\n")[2]
        raise ValueError(
            re.sub(r"^(ITK ERROR: \S+|sitk::ERROR:|\[nrrd\] \S+) ", "", line)
        ) from error


def _check_compressed_data(path: Path) -> None:
    """Verify the checksum of a MetaImage or NRRD file, because ITK returns corrupt voxels."""
    with path.open("rb") as file:
        fields: dict[str, str] = {}
        while "elementdatafile" not in fields and (line := os.fsdecode(file.readline()).strip()):
            key, *value = re.split("[=:]", line, maxsplit=1)
            fields[key.replace(" ", "").lower()] = "".join(value).strip()
        if fields.get("compresseddata", fields.get("encoding", "")).lower() not in _DEFLATE_VALUES:
            return
        name = fields.get("elementdatafile", fields.get("datafile", "LOCAL"))
        if name.upper() == "LOCAL":
            zlib.decompress(file.read(), _ZLIB_OR_GZIP)
        elif (data_path := path.parent / name).is_file():  # Otherwise it is a list of files.
            zlib.decompress(data_path.read_bytes(), _ZLIB_OR_GZIP)


def _read_grid(reader: Any) -> Grid:
    count, direction = reader.GetDimension(), np.eye(max(reader.GetDimension(), 3))
    direction[:count, :count] = np.reshape(reader.GetDirection(), (count, count))
    return Grid(
        (*reader.GetSpacing(), 1.0)[2::-1],
        (*reader.GetOrigin(), 0.0)[2::-1],
        tuple(map(tuple, direction[2::-1, 2::-1].tolist())),
    )
