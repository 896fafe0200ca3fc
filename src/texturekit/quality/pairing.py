"""Listing the images of a directory or a batch, and pairing them with their references."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import Image

from texturekit._image.batches import as_batch
from texturekit._image.loader import Item, LazyImage, get_item_name, read_source
from texturekit._io.directories import find_images
from texturekit._runtime.errors import format_name_list
from texturekit._runtime.text import normalize_name
from texturekit.datasets.dataset import Dataset


def list_images(images: Any) -> Sequence[Item]:
    """Return the items of a directory, a `Dataset` or a batch, without reading them."""
    if _is_directory(images):
        if not (paths := find_images(images)):
            raise FileNotFoundError(f"there are no images in {images}")
        return list(map(str, paths))
    if isinstance(images, str | os.PathLike) and not Path(images).exists():
        raise FileNotFoundError(f"{images} does not exist")
    items = as_batch(images.images if isinstance(images, Dataset) else images)
    if not len(items):
        raise ValueError("there are no images")
    return items


def list_references(reference: Any, images: Any, items: Sequence[Item]) -> Sequence[Item | None]:
    """Return one reference, or None, for each of `items`, which were listed from `images`."""
    if _is_directory(reference):
        return _pair_by_name(Path(reference), images, items)
    if reference is None or _is_single_image(reference) or _is_masked_image(reference, len(items)):
        return [reference] * len(items)
    references = list_images(reference)
    if len(references) != len(items):
        raise ValueError(f"there are {len(items)} images but {len(references)} references")
    return references


def _pair_by_name(directory: Path, images: Any, items: Sequence[Item]) -> list[str]:
    """Pair by relative path if `images` is a directory too, or else by file name."""
    has_image_directory = _is_directory(images)
    references = list(map(str, list_images(directory)))
    by_name, by_stem = defaultdict(list), defaultdict(list)
    for path in references:
        key = _make_key(Path(path).relative_to(directory), has_image_directory)
        by_name[key].append(path)
        by_stem[key.with_suffix("")].append(path)

    paired, unpaired = [], []
    for index, item in enumerate(items):
        name = get_item_name(item, index)
        key = _make_key(
            PurePath(name).relative_to(images) if has_image_directory else name, has_image_directory
        )
        # A copy saved in another format keeps its stem.
        matches = by_name.get(key) or by_stem.get(key.with_suffix(""), [])
        if len(matches) > 1:
            raise ValueError(f"{name} matches several references: {format_name_list(matches)}")
        paired += matches
        unpaired += [] if matches else [name]
    problems = [f"no reference in {directory} for {format_name_list(unpaired)}"] if unpaired else []
    if has_image_directory and (unused_references := sorted(set(references) - set(paired))):
        problems.append(f"no image in {images} for {format_name_list(unused_references)}")
    if problems:
        raise ValueError(f"files are paired by name, but there is {', and '.join(problems)}")
    return paired


def _make_key(path: PurePath | str, keep_directories: bool) -> PurePath:
    return PurePath(normalize_name(str(path) if keep_directories else PurePath(path).name))


def _is_directory(images: Any) -> bool:
    return isinstance(images, str | os.PathLike) and Path(images).is_dir()


def _is_masked_image(value: Any, image_count: int) -> bool:
    """Whether `value` is `(image, mask)`. For two images, it may also be their two references."""
    if not (isinstance(value, tuple) and len(value) == 2 and _is_single_image(value[0])):
        return False
    if image_count != 2 or value[1] is None:
        return True
    if isinstance(value[1], tuple):
        return False
    values = np.ma.filled(read_source(value[1], "the mask of the reference", True).pixels, 0)
    return len(np.unique(values[values != 0])) <= 1


def _is_single_image(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        is_color = value.ndim == 3 and value.shape[2] in (1, 3, 4)
        return value.dtype.kind in "buif" and (value.ndim == 2 or is_color)
    return isinstance(value, LazyImage | Image.Image) or (
        isinstance(value, str | os.PathLike) and Path(value).is_file()
    )
