"""Mask files among the images of a dataset, recognized by their names."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import override

import numpy as np

from texturekit._image.loader import Item, LazyImage, get_item_name
from texturekit._image.mask_values import convert_to_mask
from texturekit._io.decoded import DecodedImage
from texturekit._io.images import read_image_file
from texturekit._io.volumes import is_volume_path
from texturekit._runtime.errors import format_name_list
from texturekit._runtime.typing import Array
from texturekit.datasets.archives import ArchiveMember
from texturekit.datasets.file_index import FileIndex, IndexedFile
from texturekit.datasets.headers import read_header

_MASK_WORD = r"(?:mask|msk|roi|seg|segmentation|label|annotation|gt|ground[-_. ]?truth)s?"
_IMAGE_WORD = r"(?:image|img|photo|raw|orig|original)s?"
_MASK_DIRECTORY = re.compile(rf"(?:.+[-_. ](?=masks))?{_MASK_WORD}", re.IGNORECASE)
_IMAGE_DIRECTORY = re.compile(_IMAGE_WORD, re.IGNORECASE)
_MASK_AFFIX = re.compile(
    rf"(?:[-_. ]|(?<=\d)){_MASK_WORD}(?:[-_ ]?\d+)?$|^{_MASK_WORD}(?:[-_. ]|(?=\d)|$)"
)
_IMAGE_AFFIX = re.compile(rf"[-_. ]{_IMAGE_WORD}$|^{_IMAGE_WORD}(?:[-_. ]|(?=\d)|$)")
# The name of a DICOM directory may end in a dot and digits.
_SUFFIX = re.compile(r"(?:\.nii\.gz|\.seg\.nrrd|\.[a-z]\w*)$")
# Lossy compression leaves at most this fraction of a binary mask far from black and white.
_MAX_INTERMEDIATE_FRACTION = 0.01
_REMEDY = (
    "move the masks out of the dataset, rename files that are not masks, or pass (image, mask) "
    "pairs to tk.Dataset"
)


@dataclass(slots=True)
class _MemberMask(LazyImage):
    """A mask in an archive. Read as an image, it would give colours and not stored values."""

    name: str
    member: ArchiveMember

    @override
    def read(self) -> Array:
        return convert_to_mask(self.member.decode_image(as_stored=True), self.name)


def split_off_masks(index: FileIndex) -> tuple[FileIndex, dict[str, list[IndexedFile]]]:
    """Return the index without masks and their directories, and the masks of each image name."""
    if not re.search("mask|roi|seg|label|annotation|gt|truth", "/".join(index.images).lower()):
        return index, {}
    owners = _find_mask_owners(index.images)
    mask_names = {name for name, images in owners.items() if images}
    unpaired = [name for name in owners if name not in mask_names]
    if not (mask_names or index.has_volumes):
        # face_mask.png can be a photograph, so one file per directory is decoded.
        samples = {name.rpartition("/")[0]: name for name in unpaired}.values()
        has_others = len(unpaired) < len(index.images)
        unpaired = [n for n in samples if has_others and _is_binary(_decode_mask(index.images[n]))]
    if unpaired:
        raise ValueError(
            f"{index.path} has masks that match no image ({format_name_list(unpaired)}): {_REMEDY}"
        )
    masks = defaultdict(list)
    for name in sorted(mask_names):
        if len(owners[name]) > 1:
            images = format_name_list(owners[name])
            raise ValueError(f"the mask {name} in {index.path} matches {images}: {_REMEDY}")
        masks[owners[name][0]].append(index.images[name])
    files = {name: file for name, file in index.files.items() if name not in mask_names}
    mask_directories = _list_parents(mask_names) - _list_parents(index.images.keys() - mask_names)
    return replace(index, files=files, directories=index.directories - mask_directories), masks


def attach_masks(images: dict[str, IndexedFile], masks: dict[str, list[IndexedFile]]) -> list[Item]:
    """Return `(image, mask)` pairs if each image has one binary mask, or images if none has any."""
    if masks.keys().isdisjoint(images):
        return list(images.values())
    if unmasked := [get_item_name(file) for name, file in images.items() if name not in masks]:
        example = get_item_name(next(masks[name][0] for name in images if name in masks))
        raise ValueError(
            f"some images have a mask, such as {example}, but {format_name_list(unmasked)} "
            f"has none: add the missing masks, {_REMEDY}"
        )
    return [(file, _validate_mask(file, masks[name])) for name, file in images.items()]


def _find_mask_owners(names: Collection[str]) -> dict[str, list[str]]:
    """Return the matching images of each file that is named like a mask."""
    images, mask_keys = defaultdict(list), {}
    for name in names:
        *parents, stem = _SUFFIX.sub("", name.lower()).split("/")
        parents = [part for part in parents if not _IMAGE_DIRECTORY.fullmatch(part)]
        directory = tuple(part for part in parents if not _MASK_DIRECTORY.fullmatch(part))
        stems = {stem, _IMAGE_AFFIX.sub("", stem, 1)}
        for each in stems:
            images[tuple(parents), each].append(name)
        # The second form is a.png.mask.png.
        bases = {base := _MASK_AFFIX.sub("", stem, 1), re.sub(r"\.[a-z]{3,4}$", "", base)}
        keys = {(tuple(parents), each) for each in bases if base != stem}
        if len(directory) < len(parents):
            keys |= {(directory, each) for each in stems | bases}
        if keys:
            mask_keys[name] = keys
    return {
        name: sorted({image for key in keys for image in images.get(key, ())} - {name})
        for name, keys in mask_keys.items()
    }


def _list_parents(names: Collection[str]) -> set[str]:
    return {name[:index] for name in names for index, char in enumerate(name) if char == "/"}


def _validate_mask(image: IndexedFile, masks: list[IndexedFile]) -> str | LazyImage:
    """A crop, an overlay or a label image can have the name of a mask."""
    mask, *others = masks
    if others:
        names = format_name_list([get_item_name(each) for each in masks])
        raise ValueError(f"{get_item_name(image)} has several masks ({names}): {_REMEDY}")
    if isinstance(mask, str) and is_volume_path(mask):  # Its geometry is checked on reading.
        return mask
    decoded = _decode_mask(mask)
    if decoded.pixels.shape[:2] != read_header(image).shape or not _is_binary(decoded):
        raise ValueError(
            f"{get_item_name(mask)} is named like the mask of {get_item_name(image)}, but is not "
            f"a binary image of the same shape: {_REMEDY}"
        )
    return mask if isinstance(mask, str) else _MemberMask(mask.name, mask)


def _decode_mask(file: IndexedFile) -> DecodedImage:
    return (
        read_image_file(file, True) if isinstance(file, str) else file.decode_image(as_stored=True)
    )


def _is_binary(decoded: DecodedImage) -> bool:
    pixels, metadata = decoded
    values = np.atleast_3d(np.ma.filled(pixels, 0))[..., :3].max(axis=2)
    peak = values.max()
    if metadata and metadata.is_lossy:
        return ((values > peak / 4) & (values < 0.75 * peak)).mean() <= _MAX_INTERMEDIATE_FRACTION
    return not ((values > 0) & (values < peak)).any()
