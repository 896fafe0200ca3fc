"""Reading a volume file, and telling it from an image file."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from texturekit._io.decoded import DecodedImage
from texturekit._io.directories import is_hidden, is_image_name, walk_directory
from texturekit._io.formats.common import StackError, UnsupportedFileError
from texturekit._io.images import (
    TIFF_MAGIC,
    open_image,
    open_image_file,
    read_header_shape,
    read_image_file,
    wrap_read_errors,
)
from texturekit._runtime.errors import ImageReadError, format_name_list
from texturekit._runtime.typing import FilePath

NIFTI_SUFFIXES = (".nii", ".nii.gz")
_IMAGE_IO_BY_SUFFIX = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO"}
_IMAGE_IO_BY_SUFFIX |= {".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, *_IMAGE_IO_BY_SUFFIX)
_NUMBER = re.compile(r"\d+")
_DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
# The SOP classes that accompany a series: DICOMDIR, presentation states, registrations and
# segmentations, reports, documents, and the objects of radiotherapy.
_AUXILIARY_CLASS = re.compile(
    rb"1\.2\.840\.10008\.(1\.3\.10|5\.1\.4\.1\.1\.(11|66|88|104|481))(?!\d)"
)


def read_input_file(path: FilePath, as_stored: bool = False) -> DecodedImage:
    """Read an image file or a volume file; see `read_image_file`."""
    return _read_either(lambda: read_image_file(path, as_stored), path, as_stored)


def open_input_file(path: FilePath, as_stored: bool, stack: contextlib.ExitStack) -> DecodedImage:
    """Read a volume file, or open an image file until `stack` closes; see `open_image`."""
    return _read_either(lambda: stack.enter_context(open_image(path, as_stored)), path, as_stored)


def read_volume_file(path: FilePath, as_stored: bool = False) -> DecodedImage:
    """Read a volume with its grid. The decoders are slow to import, or need an extra."""
    with wrap_read_errors(path):
        if (path := Path(path)).name.lower().endswith(NIFTI_SUFFIXES):
            from texturekit._io.formats.nifti import read_nifti

            return read_nifti(path, as_stored)
        if image_io := _IMAGE_IO_BY_SUFFIX.get(path.suffix.lower()):
            from texturekit._io.formats.itk import read_itk_file

            return read_itk_file(path, image_io)
        if not path.is_dir() and _read_start(path).startswith(TIFF_MAGIC) and not _is_dicom(path):
            from texturekit._io.formats.tiff_stacks import read_stack

            return read_stack(path)
        if not (paths := list_dicom_images(path)):
            raise UnsupportedFileError(_format_unsupported_cause(path))
        from texturekit._io.formats.dicom import read_series

        return read_series(paths)


def find_volumes(directory: Path) -> list[Path]:
    """Return the volume files and the directories of DICOM images in and below `directory`."""
    paths: set[Path] = set()
    for name, _ in walk_directory(directory):
        if (path := directory / name).name.lower().endswith(VOLUME_SUFFIXES) and not path.is_dir():
            paths.add(path)
        elif not (is_image_name(name) or path.parent in paths):
            with contextlib.suppress(OSError):
                if is_dicom_image(path):
                    paths.add(path.parent)
    return sorted(paths)


def is_volume_path(path: FilePath) -> bool:
    """Whether `path` is a volume. Of a TIFF file, this reads the directories."""
    if os.fspath(path).lower().endswith(VOLUME_SUFFIXES + _DICOM_SUFFIXES):
        return True
    if Path(path).is_fifo():  # It can be read only once.
        return False
    try:
        with open_image_file(path) as file:
            read_header_shape(file)
    except ImageReadError as error:
        return _is_volume_error(error, Path(path))
    return False


def remove_suffix(path: Path) -> Path:
    """Return `path` without its suffix, which has two parts in `a.nii.gz` and `a.seg.nrrd`."""
    has_two_parts = path.name.lower().endswith((".nii.gz", ".seg.nrrd"))
    return (path.with_suffix("") if has_two_parts else path).with_suffix("")


def list_dicom_images(path: Path) -> list[Path]:
    """Return the DICOM images that lie directly in a directory, or the file if it is one."""
    paths = sorted(p for p in path.iterdir() if not is_hidden(p.name)) if path.is_dir() else [path]
    images = set(filter(is_dicom_image, paths))
    # A slice that lost its header is still named like the others, and must not be dropped.
    patterns = {_NUMBER.sub("0", each.name) for each in images}
    similar_paths = (p for p in paths if p not in images and _NUMBER.sub("0", p.name) in patterns)
    return sorted(images | {p for p in similar_paths if p.is_file() and not _is_dicom(p)})


def is_dicom_image(path: Path) -> bool:
    """Whether `path` is a DICOM file, and not a report or a structure set."""
    return _is_dicom(path) and not _AUXILIARY_CLASS.search(_read_start(path))


def _is_dicom(path: Path) -> bool:
    has_suffix = path.suffix.lower() in _DICOM_SUFFIXES
    return path.is_file() and (has_suffix or _read_start(path)[128:132] == b"DICM")


def _read_start(path: Path) -> bytes:
    """Return enough bytes for the magic number, and for the SOP class of a DICOM file."""
    with path.open("rb") as file:
        return file.read(256)


def _format_unsupported_cause(path: Path) -> str:
    if path.is_dir():
        names = format_name_list([str(each) for each in find_volumes(path)], 20)
        return "no DICOM image lies directly in it" + (names and f"; pass one of {names}")
    if _is_dicom(path):
        return "it is a DICOM structure set, segmentation or report: convert it to NIfTI or NRRD"
    return "it is not NIfTI, NRRD, MetaImage, DICOM or a TIFF stack"


def _read_either(
    read_image: Callable[[], DecodedImage], path: FilePath, as_stored: bool
) -> DecodedImage:
    """Read `path` as a volume if its name says so, or else the error of `read_image`."""
    if not os.fspath(path).lower().endswith(VOLUME_SUFFIXES + _DICOM_SUFFIXES):
        try:
            return read_image()
        except ImageReadError as error:
            if not _is_volume_error(error, Path(path)):
                raise
    return read_volume_file(path, as_stored)


def _is_volume_error(error: ImageReadError, path: Path) -> bool:
    with contextlib.suppress(OSError):
        if isinstance(error.__cause__, StackError):
            return _read_start(path).startswith(TIFF_MAGIC)
        return _is_dicom(path) or bool(list_dicom_images(path))
    return False
