"""The layout with one directory per class."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from texturekit._runtime.errors import emit_warning, format_name_list
from texturekit._runtime.typing import Array, Mask
from texturekit.datasets.dataset import Dataset, check_classes
from texturekit.datasets.file_index import FileIndex
from texturekit.datasets.mask_files import attach_masks, split_off_masks

_TRAIN_PARTITIONS = {"train", "training"}
_TEST_PARTITIONS = {"test", "testing", "val", "valid", "validation"}
_PARTITIONS = _TRAIN_PARTITIONS | _TEST_PARTITIONS
# As in `Training_set` and `test-images`.
_PARTITION_SUFFIX = re.compile(r"[-_ ]?(set|data|dataset|images|imgs)$")


class _PathFields(NamedTuple):
    """The values that an image's parent directories encode."""

    partition: str = ""
    label: str = ""
    group: str = ""


def read_directory_per_class(index: FileIndex, classes: Sequence[str] | None = None) -> Dataset:
    """Read subdirectories as classes, theirs as groups, and train and test as a split."""
    index, masks = split_off_masks(index)
    path, directories = index.path, _list_directory_parts(index)
    if not directories:
        raise ValueError(
            f"{path} has no subdirectories: put each class's images in its own directory"
            + ", or set tile to make each image a class" * bool(index.images)
        )
    depth = _find_partition_depth(directories.values())
    parsed = {name: _parse_path(parts, depth) for name, parts in directories.items()}
    images = {name: parsed.get(name.rpartition("/")[0], _PathFields()) for name in index.images}
    if unlabeled := format_name_list([name for name in images if not images[name].label]):
        emit_warning(f"skipped images outside the class directories of {path}: {unlabeled}")
    selected = {fields.label for fields in parsed.values()} - {""}
    if classes is not None:
        selected = set(check_classes(str(path), classes, sorted(selected)))
    images = {name: fields for name, fields in images.items() if fields.label in selected}
    labels = [fields.label for fields in images.values()]
    if empty_classes := [repr(label) for label in sorted(selected.difference(labels))]:
        raise ValueError(
            f"there are no images in the class {format_name_list(empty_classes)} of {path}: "
            "remove the directory, or name the classes to load"
        )
    if not images:
        raise ValueError(f"there are no class directories in {path}")
    splits = [] if depth is None else _build_splits(index, images)
    files = attach_masks({name: index.images[name] for name in images}, masks)
    return Dataset(files, labels, _assign_groups(images.values()), splits=splits)


def _list_directory_parts(index: FileIndex) -> dict[str, list[str]]:
    """Return each directory's path components below the dataset's root."""
    # The output directory of a saved study is not an empty class.
    reports = {name.removesuffix("/report.html") for name in index.files} & index.directories
    reports = {each for each in reports if not any(n.startswith(f"{each}/") for n in index.images)}
    directories, children = index.directories - reports, defaultdict(list)
    for directory in directories:
        children[directory.rpartition("/")[0]].append(directory)
    # Skip directories that only wrap the dataset, such as the top level of an archive.
    root, image_parents = "", {name.rpartition("/")[0] for name in index.images}
    while len(children[root]) == 1 and root not in image_parents and children[children[root][0]]:
        root = children[root][0]
    prefix = root and root + "/"
    return {name: name[len(prefix) :].split("/") for name in directories if name.startswith(prefix)}


def _assign_groups(images: Collection[_PathFields]) -> Array | None:
    """Return each image's group. The images directly in a class directory form one more."""
    distinct = set(images)
    # A single subdirectory in every class, as in wool/images, is not a group.
    is_wrapped = len(distinct) == len({fields.label for fields in distinct})
    if is_wrapped or not any(fields.group for fields in distinct):
        return None
    return np.array([group or f"{part}/{label}/".lstrip("/") for part, label, group in images])


def _find_partition_depth(directories: Collection[list[str]]) -> int | None:
    """Return 0 if train and test directories are above the classes, and 1 if inside them."""
    for depth in 0, 1:
        names = {_parse_partition(parts[depth]) for parts in directories if len(parts) > depth}
        if names & _TRAIN_PARTITIONS and names & _TEST_PARTITIONS:
            return depth
    return None


def _parse_partition(directory_name: str) -> str:
    return _PARTITION_SUFFIX.sub("", directory_name.lower())


def _parse_path(parts: list[str], partition_depth: int | None) -> _PathFields:
    parts = [*parts, "", ""]
    partition = "" if partition_depth is None else _parse_partition(parts.pop(partition_depth))
    is_unlabeled = partition_depth == 0 and partition not in _PARTITIONS
    return _PathFields() if is_unlabeled else _PathFields(partition, *parts[:2])


def _build_splits(index: FileIndex, images: dict[str, _PathFields]) -> list[tuple[str, Mask, Mask]]:
    if names := format_name_list([n for n in images if images[n].partition not in _PARTITIONS]):
        raise ValueError(f"{index.path} has train and test directories, but neither has {names}")
    partitions, labels, _ = np.array(list(images.values())).T
    is_train = np.isin(partitions, list(_TRAIN_PARTITIONS))
    test_partitions = sorted(set(partitions[~is_train]))
    if not test_partitions or not is_train.any():
        raise ValueError(f"{index.path} has no {'training' if test_partitions else 'test'} images")
    if untrained := sorted(map(repr, np.setdiff1d(labels, labels[is_train]).tolist())):
        names = format_name_list(untrained)
        raise ValueError(f"{index.path} has no training images of the class {names}")
    return [(partition, is_train, partitions == partition) for partition in test_partitions]
