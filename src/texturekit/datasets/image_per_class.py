"""Layouts with one large image per class: Brodatz and VisTex."""

import contextlib
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from pathlib import PurePosixPath

import numpy as np

from texturekit._image.loader import get_item_name
from texturekit._runtime.errors import ImageReadError
from texturekit.datasets.dataset import Dataset
from texturekit.datasets.file_index import FileIndex, IndexedFile, get_source_identity
from texturekit.datasets.headers import read_header
from texturekit.datasets.mask_files import attach_masks, split_off_masks

_VISTEX_SIZE, _BRODATZ_SIZE, _BRODATZ_COUNT = 512, 640, 112
# The name of an image and one or two indices: c001_016, Bark.0000-3, D12/r0_c2.
_TILE_NAME = re.compile(r"([^/]*?\d)(?:[-_./ ]+[a-zA-Z]*[-_]?\d+){1,2}")


def is_image_per_class(index: FileIndex) -> bool:
    """Whether one directory contains all images, and the only others are its ancestors."""
    index = split_off_masks(index)[0]
    parents = {name.rpartition("/")[0] for name in index.images}
    return len(parents) == 1 and len(index.directories) == len(PurePosixPath(*parents).parts)


def read_image_per_class(index: FileIndex) -> Dataset:
    """Label each image with its file name's stem."""
    index, masks = split_off_masks(index)
    if not (files := _build_unique_dict(index.list_image_stems())):
        hint = "; unpack the archives inside it" * any(name.endswith(".Z") for name in index.files)
        raise ValueError(f"there are no images in {index.path}{hint}")
    images = {n: file for n, file in index.images.items() if files[PurePosixPath(n).stem] is file}
    return Dataset(attach_masks(images, masks), list(files))


def read_vistex(index: FileIndex) -> Dataset:
    """Read whole images, or a copy that is already cut into tiles."""
    if not index.images or index.match_images(r"[A-Za-z]+\.\d{4}"):
        return read_image_per_class(index)
    with contextlib.suppress(ImageReadError):  # It is reported when the image is described.
        if min(read_header(next(iter(index.images.values()))).shape) < _VISTEX_SIZE:
            return _read_tiles(index, _VISTEX_SIZE, "Bark.0000")
    return read_image_per_class(index)


def read_brodatz(index: FileIndex) -> Dataset:
    """Read the images D1 to D112, or a copy that is already cut into tiles."""
    files = _build_unique_dict((int(m[1]), file) for m, file in index.match_images(r"[Dd](\d+)"))
    if not files and not any(re.search(r"(^|/)[Dd]\d", name) for name in index.images):
        raise ValueError(f"{index.path} has no Brodatz images, which have names like D1.gif")
    if not files or max(files) > _BRODATZ_COUNT:
        return _read_tiles(index, _BRODATZ_SIZE, "D1")
    numbers = sorted(files)
    return Dataset([files[number] for number in numbers], [f"D{number}" for number in numbers])


def _read_tiles(index: FileIndex, image_size: int, example: str) -> Dataset:
    """Label each tile with its image. The first half of an image's tiles is the training set."""
    remedy = (
        f"pass the whole {image_size} x {image_size} images, name the tiles like "
        f"{example}_01.png, or load one directory per class without the dataset's name"
    )
    labels = []
    for name in index.images:
        path = PurePosixPath(name)
        stems = path.stem, f"{path.parent.name}/{path.stem}"
        if not (match := _TILE_NAME.fullmatch(stems[0]) or _TILE_NAME.fullmatch(stems[1])):
            raise ValueError(
                f"{index.path} holds tiles, but {name} does not name its image: {remedy}"
            )
        labels.append(match[1])
    files, counts = list(index.images.values()), Counter(labels)
    height, width = read_header(files[0]).shape
    for label, count in counts.items():
        # Tiles that overlap would put the same pixels in the training and the test set.
        if not 2 <= count <= (image_size // height) * (image_size // width):
            raise ValueError(
                f"{index.path} has {count} tiles of {height} x {width} pixels for {label}, but a "
                f"split needs at least 2 that do not overlap: {remedy}"
            )
    is_train = np.zeros(len(labels), bool)
    for label, count in counts.items():
        is_train[np.flatnonzero(np.equal(labels, label))[: count // 2]] = True
    return Dataset(files, labels, splits=[("area", is_train, ~is_train)])


def read_rotated_brodatz(index: FileIndex) -> Dataset:
    """Read USC-SIPI's images at seven angles. Angle 0 is the training set."""
    matches = index.match_images(r"([^.]+)\.(\d{3})")
    files = _build_unique_dict(((match[1], int(match[2])), file) for match, file in matches)
    labels = [label for label, _ in files]
    is_upright = np.array([angle == 0 for _, angle in files], bool)
    if is_upright.all():
        raise ValueError(f"{index.path} has no rotated images, which have names like bark.030.tiff")
    if missing := [label for label in labels if (label, 0) not in files]:
        raise ValueError(f"{index.path} has no {missing[0]}.000 image to train on")
    split = "rotated", is_upright, ~is_upright
    return Dataset(list(files.values()), labels, splits=[split], sources=labels)


def _build_unique_dict[K: Hashable](pairs: Iterable[tuple[K, IndexedFile]]) -> dict[K, IndexedFile]:
    files: dict[K, IndexedFile] = {}
    for key, file in pairs:
        first = files.setdefault(key, file)
        if first is not file and get_source_identity(first) != get_source_identity(file):
            raise ValueError(
                f"{get_item_name(files[key])} and {get_item_name(file)} name the same image: "
                "remove one"
            )
    return files
