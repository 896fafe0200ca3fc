"""Labelled images, with the metadata that splits need to avoid leakage."""

from collections.abc import Hashable, Iterable, Sequence, Set
from typing import Any, NamedTuple, override

import numpy as np
from numpy.typing import ArrayLike

from texturekit._image.batches import as_batch
from texturekit._image.loader import Images, Item, get_item_name, load_image, split_item
from texturekit._runtime.errors import emit_warning, format_name_list
from texturekit._runtime.text import escape_surrogates
from texturekit._runtime.typing import Array, Integers
from texturekit._runtime.validation import check_distinct
from texturekit.datasets.file_index import get_source_identity

_NA_STRINGS = ("nan", "<NA>", "NaT")  # `str` of NumPy's and pandas' missing values.


class Split(NamedTuple):
    """One division of a dataset: its name, and the indices to train on and to test on."""

    name: str
    train: Integers
    test: Integers


class RotationTest(NamedTuple):
    """A protocol that trains on unrotated copies of images, and tests on rotated ones."""

    test_angles: tuple[float, ...]
    angles: Array
    """Each image's angle in degrees."""
    parents: Integers
    """Equal for the copies of one image."""

    def find_test_copies(self, indices: Integers) -> Integers:
        """Return the indices of the copies at `test_angles` of the images at `indices`."""
        is_copy = np.isin(self.parents, self.parents[indices])
        return np.flatnonzero(is_copy & np.isin(self.angles, self.test_angles))

    def format_summary(self) -> str:
        """Return a phrase that says which images are rotated."""
        angles = format_name_list([f"{angle:g}" for angle in self.test_angles])
        return f"trains unrotated and tests at {angles} degrees"


class Dataset:
    """Images and their labels. No file is read until its image is described.

    Parameters
    ----------
    images
        Arrays, paths, `LazyImage` objects or `(image, mask)` pairs, of any sizes. A file that is
        listed twice, or through a link, counts once, and must have one label.
    labels
        The class of each image: strings or integers. Other values are converted to strings.
    groups
        Units that a split never divides, such as the photograph that a patch was cut from.
        Equal values are one group, even across classes.
    name
        The dataset's name in tables and reports.
    splits
        The dataset's own protocol, as `Split` objects or `(name, train, test)` tuples.
    sources
        Equal values mark copies of one image region, such as the rotations of a tile. The results
        flag a protocol that has copies in both the training and the test set.
    names
        Each image's name in tables. By default its path, or its index.

    Examples
    --------
    >>> import texturekit as tk
    >>> data = tk.Dataset(["a.png", "b.png", "c.png"], ["wool", "cork", "wool"], name="mine")
    >>> data
    Dataset('mine', 3 images, 2 classes)
    >>> data.subset(classes=["wool"]).names
    ['a.png', 'c.png']
    """

    rotation_test: RotationTest | None = None
    """Set by `angles`, which rotates only the test images of each split."""

    def __init__(
        self,
        images: Images,
        labels: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        name: str = "dataset",
        splits: Iterable[tuple[str, ArrayLike, ArrayLike]] = (),
        sources: ArrayLike | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.images: Sequence[Item] = as_batch(images)
        if not len(self):
            raise ValueError("a dataset needs at least one image")
        self.name = str(name)
        self.labels = _validate_column("labels", labels, len(self))
        self.groups = None if groups is None else _validate_column("groups", groups, len(self))
        self.knows_origins = groups is not None
        """Whether `groups` was passed, rather than derived by tiling or rotation."""
        self.sources = None if sources is None else _validate_column("sources", sources, len(self))
        self.splits = tuple(_validate_split(split, len(self)) for split in splits)
        check_distinct("the names of splits", [split.name for split in self.splits])
        self._names = None if names is None else list(map(escape_surrogates, names))
        if self._names is not None and len(self._names) != len(self):
            raise ValueError(f"there are {len(self)} images but {len(self._names)} names")
        first_indices = _find_first_occurrences(self.images)
        self.is_reindexed = first_indices is not None
        """Whether repeated files were skipped, which changes the indices of later images."""
        if first_indices is not None:
            self._merge_repeated_files(first_indices)

    def _merge_repeated_files(self, first_indices: Integers) -> None:
        names = self.names
        for index in np.flatnonzero(self.labels != self.labels[first_indices])[:1]:
            first = first_indices[index]
            raise ValueError(
                f"{names[first]} and {names[index]} are one file with two labels, "
                f"{self.labels[first].item()!r} and {self.labels[index].item()!r}: remove one"
            )
        selected, new_indices = np.unique_inverse(first_indices)
        splits = []
        for name, train, test in self.splits:
            for index in test[np.isin(new_indices[test], new_indices[train])][:1]:
                first = train[new_indices[train] == new_indices[index]][0]
                raise ValueError(
                    f"split {name!r} trains and tests on one file: {names[first]} and "
                    f"{names[index]} are identical, so remove one"
                )
            splits.append(Split(name, np.unique(new_indices[train]), np.unique(new_indices[test])))
        repeated = format_name_list([names[i] for i in np.setdiff1d(range(len(self)), selected)])
        emit_warning(f"skipped repeated files, so later images have lower indices: {repeated}")
        self.images = [self.images[i] for i in selected.tolist()]
        self._names = [names[i] for i in selected]
        self.labels, self.splits = self.labels[selected], tuple(splits)
        self.groups = None if self.groups is None else self.groups[selected]
        self.sources = None if self.sources is None else self.sources[selected]

    def __len__(self) -> int:
        return len(self.images)

    @override
    def __repr__(self) -> str:
        parts = [repr(self.name), f"{len(self)} images", f"{len(self.classes)} classes"]
        if self.groups is not None:
            parts.append(f"{len(np.unique(self.groups))} groups")
        if self.splits:
            parts.append(f"splits: {format_name_list([split.name for split in self.splits])}")
        if self.rotation_test:
            parts.append(self.rotation_test.format_summary())
        return f"Dataset({', '.join(parts)})"

    @property
    def classes(self) -> Array:
        """The distinct labels, sorted as in a scikit-learn classifier's `classes_`."""
        return np.unique(self.labels)

    @property
    def has_one_group_per_class(self) -> bool:
        """Whether there are groups, but no class has two, so that no split can separate them."""
        _, first_indices, codes, _ = np.unique_all(self.labels)
        return self.groups is not None and np.array_equal(
            self.groups, self.groups[first_indices[codes]]
        )

    @property
    def names(self) -> list[str]:
        """One name per image."""
        if self._names is None:
            names = (get_item_name(item, index) for index, item in enumerate(self.images))
            self._names = list(map(escape_surrogates, names))
        return self._names

    def read(self, index: int) -> Array:
        """Return the pixels of one image, as a masked array if it has a mask."""
        return load_image(self.images[index], index).as_array()

    def subset(
        self, indices: ArrayLike | slice | None = None, *, classes: ArrayLike | None = None
    ) -> Dataset:
        """Select images, with their labels, groups and split membership.

        A split whose training or test set becomes empty is dropped.

        Parameters
        ----------
        indices
            Indices, a slice, or one True or False per image.
        classes
            Keep only the images with these labels.
        """
        selected = np.arange(len(self))
        if isinstance(indices, slice):
            selected = selected[indices]
        elif indices is not None:
            selected = _validate_indices("indices", indices, len(self))
        if classes is not None:
            requested = check_classes(self.name, classes, self.classes.tolist())
            selected = selected[np.isin(self.labels[selected], requested)]
        images: Any = self.images
        rows, names = selected.tolist(), self.names
        images = images[selected] if isinstance(images, np.ndarray) else [images[i] for i in rows]
        return self.derive(images, selected, [names[i] for i in rows])

    def derive(self, images: Images, parents: Integers, names: Sequence[str]) -> Dataset:
        """Return a dataset of new images that inherit label, group and split membership.

        `parents` has, for each of `images`, the index of the image that it inherits from.
        """
        splits = []
        for name, train, test in self.splits:
            is_train, is_test = np.isin(parents, train), np.isin(parents, test)
            if is_train.any() and is_test.any():
                splits.append((name, is_train, is_test))
        derived = Dataset(
            images,
            self.labels[parents],
            None if self.groups is None else self.groups[parents],
            name=self.name,
            splits=splits,
            sources=None if self.sources is None else self.sources[parents],
            names=names,
        )
        derived.knows_origins = self.knows_origins
        if test_protocol := self.rotation_test:
            derived.rotation_test = test_protocol._replace(
                angles=test_protocol.angles[parents], parents=test_protocol.parents[parents]
            )
        return derived


def check_classes(name: str, classes: Any, available: Sequence[Any]) -> list[Any]:
    """Return `classes` as a list, if the dataset called `name` has them all."""
    requested = list(classes) if isinstance(classes, Set) else np.atleast_1d(classes).tolist()
    if not requested:
        raise ValueError("classes must not be empty")
    if unknown := [repr(label) for label in requested if label not in available]:
        raise ValueError(
            f"{name} has no class {format_name_list(unknown)}; "
            f"its classes are {format_name_list([repr(label) for label in available])}"
        )
    return requested


def _find_first_occurrences(images: Sequence[Item]) -> Integers | None:
    """Return the first index of each item's file and mask, or None if no file is repeated."""
    if not isinstance(images, list | tuple):  # A stack of arrays.
        return None
    first_indices: dict[Hashable, int] = {}
    indices = np.arange(len(images))
    for index, (image, mask) in enumerate(map(split_item, images)):
        if (identity := get_source_identity(image)) is not None:
            key = identity, get_source_identity(mask) or id(mask)
            indices[index] = first_indices.setdefault(key, index)
    return None if (indices == np.arange(len(images))).all() else indices


def _validate_column(name: str, values: Any, image_count: int) -> Array:
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must hold one value per image, got shape {array.shape}")
    if len(array) != image_count:
        raise ValueError(f"there are {image_count} images but {len(array)} {name}")
    # NumPy converts a NaN among strings to "nan".
    if array.dtype.kind in "Of" or not isinstance(values, np.ndarray):
        for index, value in enumerate(values):
            if value is None or (not isinstance(value, str) and str(value) in _NA_STRINGS):
                raise ValueError(f"{name} has no value for image {index}")
    if array.dtype.kind in "OT":
        array = np.array(array.tolist())
    if array.dtype.kind == "S":
        return np.strings.decode(array, "utf-8")
    # scikit-learn treats fractions as a regression target, and objects may not be sortable.
    is_fractional = array.dtype.kind == "f" and (array != np.rint(array)).any()
    return array.astype(str) if is_fractional or array.dtype.kind == "O" else array


def _validate_indices(name: str, values: Any, image_count: int) -> Integers:
    array = np.asarray(values)
    if array.dtype == bool and array.shape == (image_count,):
        return np.flatnonzero(array)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"{name} must be a list of indices, or one True or False per image")
    if array.size and not -image_count <= array.min() <= array.max() < image_count:
        raise ValueError(f"{name} must lie within the {image_count} images")
    indices = array.astype(np.int64) % image_count
    if np.bincount(indices, minlength=1).max() > 1:
        raise ValueError(f"{name} must not repeat an image")
    return indices


def _validate_split(value: Any, image_count: int) -> Split:
    if not isinstance(value, tuple | list) or len(value) != 3:
        raise ValueError("splits must be a list of (name, train, test)")
    name, train, test = value
    train = _validate_indices(f"the training set of split {name!r}", train, image_count)
    test = _validate_indices(f"the test set of split {name!r}", test, image_count)
    if not len(train) or not len(test):
        raise ValueError(f"split {name!r} needs images to train on and images to test on")
    if len(overlap := test[np.isin(test, train)]):
        raise ValueError(f"split {name!r} both trains and tests on image {overlap[0]}")
    return Split(str(name), train, test)
